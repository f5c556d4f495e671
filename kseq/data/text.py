"""Reading of text files, with gzip, pipes and detection of the encoding."""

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
"""The longest line that is read. It allows corpora that are a single line, such as text8."""

ZIP, PARQUET, OLD_EXCEL = _BINARY_TABLES = (b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0")
_BLOCK_BYTES = 1 << 20
_BOM = "\N{BYTE ORDER MARK}"
_NON_ASCII_WORD = re.compile(rb"[\x80-\xff][\x80-\xffA-Za-z]|[A-Za-z][\x80-\xff]")
_ENCODING_HINT = "name its encoding with --encoding"


def read_lines(path: PathLike, *, encoding: str | None = None) -> list[str]:
    """Reads the lines of a text file, gzipped or not.

    LF and CRLF end a line, and so does CR in a file with no LF.

    Args:
        path: The file, or "-" for standard input.
        encoding: By default UTF-8 or, if the file is not UTF-8, the one that `chardet` finds,
            which a warning names.

    Returns:
        The lines, without their line endings.

    Raises:
        ValueError: If the file is not text in that encoding, or a line is too long.
    """
    return list(Lines(InputFile(path), encoding))


def is_pipe(path: PathLike) -> bool:
    """Returns whether `path` can be read only once: standard input, a pipe or a device."""
    return path == "-" or Path(path).is_fifo() or Path(path).is_char_device()


class InputFile:
    """A file, gzipped or not, that can be read many times. A pipe is kept in memory for that.

    Attributes:
        signature: The first four bytes of its unzipped contents.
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
            message = f"{self.path} is a damaged gzip file ({error}). Copy it again."
            raise ValueError(message) from error

    def read(self) -> bytes:
        """Returns the whole unzipped contents."""
        return b"".join(self.blocks())

    def blocks(self) -> Iterator[bytes]:
        """Yields the contents in blocks. A line over the limit is refused before its end."""
        line, line_bytes, is_text = 1, 0, None
        with self.open() as stream:
            while block := stream.read(_BLOCK_BYTES):
                if is_text is None:
                    is_text = not block.startswith(_BINARY_TABLES)
                line_bytes = 0 if b"\n" in block or b"\r" in block else line_bytes + len(block)
                if is_text and line_bytes > MAX_LINE_BYTES:
                    raise ValueError(
                        f"{self.path}, line {line} is over the limit of "
                        f"{MAX_LINE_BYTES / 1e6:g} MB. Split it."
                    )
                line += block.count(b"\n")
                yield block


class _StandardInput(io.RawIOBase):
    """A raw stream over standard input that can be closed without closing `sys.stdin`."""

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
        bad_line = self._scan(encoding or "utf-8")
        if bad_line and not encoding:
            encoding = _detect_encoding(file, bad_line)
            if not (bad_line := self._scan(encoding)):
                self._warn_detected(encoding)
        if bad_line:
            raise ValueError(
                f"{self.path}, line {bad_line} is not {encoding} text. "
                f"Save the file as UTF-8, or {_ENCODING_HINT}."
            )

    def __iter__(self) -> Iterator[str]:
        with self.open() as text:
            for line in text:
                # Files that were joined have a byte-order mark at the start of each.
                yield line.removesuffix(self._newline).removesuffix("\r").removeprefix(_BOM)

    @contextmanager
    def open(self, universal_newlines: bool = False) -> Iterator[TextIO]:
        """Yields the text. With `universal_newlines`, CR always ends a line, and reads as LF."""
        end = None if universal_newlines else self._newline
        with self.file.open() as stream, io.TextIOWrapper(stream, self._codec, newline=end) as text:
            yield text

    def _scan(self, encoding: str) -> int | None:
        """Sets the codec and line ending. Returns the first undecodable line, if any."""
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
            if (offset := text.find("\0")) >= 0:
                line += text.count("\n", 0, offset)
                raise ValueError(
                    f"{self.path} is not text in a known encoding: line {line} has a NUL "
                    f"character. Remove that, save the file as UTF-8, or {_ENCODING_HINT}."
                )
            line += text.count("\n")
            self.has_quotes |= '"' in text
        self._newline = "\n" if line > 1 else "\r"
        return None

    def _warn_detected(self, encoding: str) -> None:
        """Warns of the detected encoding, with a non-ASCII word by which the user can check it."""
        words = (word for line in self if not line.isascii() for word in re.split("[ \t,;]", line))
        example = next((f", as in {word[:30]!r}" for word in words if not word.isascii()), "")
        message = f"{self.path} is not UTF-8, and was read as {encoding}{example}."
        warnings.warn(f"{message} If that is wrong, {_ENCODING_HINT}.", stacklevel=1)


def _detect_encoding(file: InputFile, bad_line: int) -> str:
    """Returns the encoding of a file that stops being valid UTF-8 at `bad_line`."""
    import chardet  # Most files never need it.

    with file.open() as stream:
        sample = stream.read(chardet.DEFAULT_MAX_BYTES)
        if b"\0" not in sample:  # ASCII lines would outweigh the few words that are evidence.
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
            f"{file.path} is not text in a known encoding. Save it as UTF-8, or {_ENCODING_HINT}."
        )
    if not encoding.lower().startswith("utf") and _is_partly_utf8(file):
        raise ValueError(
            f"{file.path}, line {bad_line} is not text in UTF-8, as other parts of the file are. "
            f"Mend that line or, if the file is not UTF-8, {_ENCODING_HINT}."
        )
    return encoding


def _is_partly_utf8(file: InputFile) -> bool:
    """Returns whether more than a fifth of the file's runs of non-ASCII bytes are valid UTF-8.

    In a legacy encoding such runs are seldom valid. But one stray byte makes a UTF-8 file pass
    for a legacy encoding, which would garble all its accents.
    """
    matches = (run[0] for block in file.blocks() for run in re.finditer(rb"[\x80-\xff]+", block))
    runs = list(itertools.islice(matches, 100_000))
    return 5 * sum(run.decode(errors="ignore").encode() == run for run in runs) > len(runs)
