"""Turn users' files into lines of text."""

import codecs
import gzip
import io
import itertools
import re
import sys
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from kseq.data.files import PathLike

MAX_LINE_BYTES = 128_000_000
"""Above the corpora that come as one line, such as text8."""

ZIP, PARQUET, OLD_EXCEL = _BINARY_TABLES = (b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0")
_BLOCK_BYTES = 1 << 20
_BOM = "\N{BYTE ORDER MARK}"
_NON_ASCII_WORD = re.compile(rb"[\x80-\xff][\x80-\xffA-Za-z]|[A-Za-z][\x80-\xff]")
_NAME_ENCODING = "name its encoding with --encoding"


def read_lines(path: PathLike, *, encoding: str | None = None) -> list[str]:
    """Returns the lines of a text file, gzipped or not. The path "-" is standard input.

    LF and CRLF end a line, and so does CR in a file with no LF.

    Args:
        encoding: By default UTF-8 or, if the file is not UTF-8, the one that `chardet` finds,
            which a warning names.
    """
    return list(Lines(InputFile(path), encoding))


def is_pipe(path: PathLike) -> bool:
    return path == "-" or Path(path).is_fifo() or Path(path).is_char_device()


class InputFile:
    """A file, gzipped or not, that can be read many times. A pipe is kept in memory for that.

    Attributes:
        signature: Its first four bytes.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = path
        self._piped: bytes | None = None
        if is_pipe(path):
            self._piped = self.read()
        with self.open() as stream:
            self.signature: bytes = stream.read(4)

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Yields a binary stream of the unzipped contents."""
        if self._piped is not None:
            yield io.BytesIO(self._piped)
            return
        raw: Any = _StandardInput() if self.path == "-" else io.FileIO(Path(self.path))
        try:
            with io.BufferedReader(raw) as file:
                yield gzip.GzipFile(fileobj=file) if file.peek().startswith(b"\x1f\x8b") else file
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(
                f"{self.path} is a damaged gzip file ({error}). Copy it again."
            ) from error

    def read(self) -> bytes:
        return b"".join(self.blocks())

    def blocks(self) -> Iterator[bytes]:
        """Yields the contents in parts. A line over the limit is refused before its end is read."""
        line, unended, is_text = 1, 0, None
        with self.open() as stream:
            while block := stream.read(_BLOCK_BYTES):
                if is_text is None:
                    is_text = not block.startswith(_BINARY_TABLES)
                unended = 0 if b"\n" in block or b"\r" in block else unended + len(block)
                if is_text and unended > MAX_LINE_BYTES:
                    raise ValueError(
                        f"{self.path}, line {line} is over the limit of "
                        f"{MAX_LINE_BYTES / 1e6:g} MB. Split it."
                    )
                line += block.count(b"\n")
                yield block


class _StandardInput(io.RawIOBase):
    """Closing it leaves the real one open."""

    _ended = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b"" if self._ended else sys.stdin.buffer.read(len(buffer))
        self._ended = len(data) < len(buffer)  # A terminal would wait for Ctrl-D again.
        buffer[: len(data)] = data
        return len(data)


class Lines:
    """The lines of a text file of any size. Each pass reads the file anew, a line at a time.

    The whole file is checked at once, so no pass fails on its encoding.

    Attributes:
        has_quotes: Whether the text has a quotation mark anywhere.
    """

    def __init__(self, file: InputFile, encoding: str | None = None) -> None:
        self.file, self.path = file, file.path
        if file.signature in _BINARY_TABLES:
            raise ValueError(f"{self.path} is a workbook, an archive or Parquet. Save it as text.")
        bad = self._scan(encoding or "utf-8")
        if bad and not encoding:
            encoding = _detect_encoding(file, bad)
            if not (bad := self._scan(encoding)):
                self._report(encoding)
        if bad:
            raise ValueError(
                f"{self.path}, line {bad} is not {encoding} text. "
                f"Save the file as UTF-8, or {_NAME_ENCODING}."
            )

    def __iter__(self) -> Iterator[str]:
        with self.open() as text:
            for line in text:
                # Files that were joined have a byte-order mark at the start of each.
                yield line.removesuffix(self._end).removesuffix("\r").removeprefix(_BOM)

    @contextmanager
    def open(self, universal_newlines: bool = False) -> Iterator[TextIO]:
        """Yields the text. With `universal_newlines`, CR always ends a line, and reads as LF."""
        newline = None if universal_newlines else self._end
        with (
            self.file.open() as stream,
            io.TextIOWrapper(stream, self._codec, None, newline) as text,
        ):
            yield text

    def _scan(self, encoding: str) -> int | None:
        """Takes on `encoding`, and returns the first line that it cannot decode, if any."""
        try:
            "".encode(encoding)  # It also refuses codecs that are not for text, such as hex.
        except LookupError as error:
            raise ValueError(f"Cannot read {self.path}: {error}. Name another.") from error
        self._codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        decoder = codecs.getincrementaldecoder(encoding)()
        line, self.has_quotes = 1, False
        for block in itertools.chain(self.file.blocks(), [b""]):
            try:
                text = decoder.decode(block, final=not block)
            except UnicodeError as error:
                return line + block.count(b"\n", 0, getattr(error, "start", 0))
            if (place := text.find("\0")) >= 0:
                line += text.count("\n", 0, place)
                raise ValueError(
                    f"{self.path} is not text in a known encoding: line {line} has a NUL "
                    f"character. Remove that, save the file as UTF-8, or {_NAME_ENCODING}."
                )
            line += text.count("\n")
            self.has_quotes |= '"' in text
        self._end = "\n" if line > 1 else "\r"
        return None

    def _report(self, encoding: str) -> None:
        """A word that depends on the encoding lets the user see at once whether it is right."""
        words = (word for line in self if not line.isascii() for word in re.split("[ \t,;]", line))
        example = next((f", as in {word[:30]!r}" for word in words if not word.isascii()), "")
        warnings.warn(
            f"{self.path} is not UTF-8, and was read as {encoding}{example}. "
            f"If that is wrong, {_NAME_ENCODING}.",
            stacklevel=1,
        )


def _detect_encoding(file: InputFile, bad: int) -> str:
    """Returns the encoding of a file that stops being UTF-8 at the line `bad`."""
    import chardet  # Most files never need it.

    with file.open() as stream:
        sample = stream.read(chardet.DEFAULT_MAX_BYTES)
        if b"\0" not in sample:  # Lines of ASCII would drown the few words that tell.
            stream.seek(0)
            sample = b"".join(itertools.islice(filter(_NON_ASCII_WORD.search, stream), 10_000))
    # With the encodings of DOS and the rarer ones of the Mac, a euro sign passes for a letter.
    eras = chardet.EncodingEra
    encoding = chardet.detect(
        sample,
        encoding_era=eras.MODERN_WEB | eras.LEGACY_ISO | eras.LEGACY_MAC,
        exclude_encodings=("mac-cyrillic", "mac-greek", "mac-iceland", "mac-latin2", "mac-turkish"),
        prefer_superset=True,
        no_match_encoding=None,
        empty_input_encoding="cp1252",
    )["encoding"]
    if not encoding:
        raise ValueError(
            f"{file.path} is not text in a known encoding. Save it as UTF-8, or {_NAME_ENCODING}."
        )
    if not encoding.lower().startswith("utf") and _is_partly_utf8(file):
        raise ValueError(
            f"{file.path}, line {bad} is not text in UTF-8, as other parts of the file are. "
            f"Mend that line or, if the file is not UTF-8, {_NAME_ENCODING}."
        )
    return encoding


def _is_partly_utf8(file: InputFile) -> bool:
    """One stray byte makes UTF-8 pass for a legacy encoding, which would garble all its accents.

    In a legacy encoding, a run of bytes above 127 is seldom valid UTF-8.
    """
    found = (run[0] for block in file.blocks() for run in re.finditer(rb"[\x80-\xff]+", block))
    runs = list(itertools.islice(found, 100_000))
    return 5 * sum(run.decode(errors="ignore").encode() == run for run in runs) > len(runs)
