"""Read users' text files."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import charset_normalizer

from kseq.data.files import PathLike

MAX_LINE_BYTES = 128_000_000
"""Above the corpora that come as one line, such as text8."""

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_MOST_MESS = 0.8  # A long German word can score 0.6; Cyrillic or Greek read as cp1252, over 1.2.
_HEAD_BYTES = 1 << 20
ZIP, PARQUET, OLD_EXCEL = _BINARY_TABLES = (b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0")


def read_lines(path: PathLike, *, encoding: str | None = None) -> list[str]:
    """The lines of a text file, gzipped or not; "-" is standard input.

    LF and CRLF end a line, and so does CR in a file with no LF. Without `encoding` the file
    is UTF-8, cp1252, or UTF-16 or UTF-32 with a byte-order mark.
    """
    text = decode(read_bytes(path), encoding, path)
    lines = [line.removesuffix("\r") for line in text.split("\n" if "\n" in text else "\r")]
    return lines if lines[-1] else lines[:-1]


class Lines:
    """`read_lines` for a file of any size: each pass reads it anew, a line at a time.

    The file's first megabyte decides its encoding and its line ends.
    """

    def __init__(self, path: PathLike, encoding: str | None = None) -> None:
        if path == "-" or Path(path).is_fifo():
            raise ValueError(f"{path} is a pipe, which can be read only once. Name a file.")
        self.path = path
        with _opened(path) as file:
            head = file.read(_HEAD_BYTES)
        lines = head if len(head) < _HEAD_BYTES else _whole_lines(head, path)
        self._encoding = encoding or _guess(lines, path).encoding
        decode(lines, self._encoding, path)  # It refuses one that was wrongly named.
        self._end = "\n" if "\n" in head.decode(self._encoding, "ignore") else "\r"

    def __iter__(self) -> Iterator[str]:
        number = 0
        try:
            with (
                _opened(self.path) as file,
                io.TextIOWrapper(file, self._encoding, newline=self._end) as text,
            ):
                for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES), "")):
                    if len(line) == MAX_LINE_BYTES:
                        raise _long_line(self.path, number + 1)
                    line = line.removesuffix(self._end).removesuffix("\r")
                    yield line if number else line.removeprefix("\N{BYTE ORDER MARK}")
        except UnicodeError as error:
            raise ValueError(
                f"{self.path} is not {self._encoding} text soon after line {number}. "
                "Save it as UTF-8, or name its encoding."
            ) from error


def _whole_lines(head: bytes, path: PathLike) -> bytes:
    """Up to the last line end, and so not into the middle of a character."""
    end = max(head.rfind(b"\n"), head.rfind(b"\r"))
    if end < 0:
        raise ValueError(f"{path} has no line end in its first megabyte. Give one text a line.")
    width = 4 if b"\0\0\0" in head else 2 if b"\0" in head else 1  # Of UTF-32 and UTF-16.
    return head[: end - end % width]


def read_bytes(path: PathLike) -> bytes:
    """All of a file. Text with a line over the limit is refused as soon as that is seen."""
    data, unended = io.BytesIO(), 0
    with _opened(path) as file:
        is_text = not file.peek(4).startswith(_BINARY_TABLES)
        while block := file.read(_HEAD_BYTES):
            data.write(block)
            unended = 0 if b"\n" in block or b"\r" in block else unended + len(block)
            if is_text and unended > MAX_LINE_BYTES:
                raise _long_line(path, data.getvalue().count(b"\n") + 1)
    return data.getvalue()


def _long_line(path: PathLike, number: int) -> ValueError:
    return ValueError(
        f"{path}, line {number} is over the limit of {MAX_LINE_BYTES / 1e6:g} MB. Split it."
    )


@contextmanager
def _opened(path: PathLike) -> Iterator[Any]:
    raw: Any = _StandardInput() if path == "-" else io.FileIO(Path(path))
    try:
        with io.BufferedReader(raw) as file:
            yield gzip.GzipFile(fileobj=file) if file.peek().startswith(b"\x1f\x8b") else file
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is a damaged gzip file ({error}). Copy it again.") from error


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


def decode(data: bytes, encoding: str | None, path: PathLike) -> str:
    if encoding:
        try:
            return data.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
        except (UnicodeError, LookupError) as error:
            raise ValueError(f"Cannot read {path}: {error}. Name another encoding.") from error
    return str(_guess(data, path))


def _guess(data: bytes, path: PathLike) -> charset_normalizer.CharsetMatch:
    if data.startswith(_BINARY_TABLES):
        raise ValueError(f"{path} is a workbook, an archive or Parquet. Save it as CSV or text.")
    match = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=_MOST_MESS, preemptive_behaviour=False
    ).best()
    if match is not None and (place := str(match).find("\0")) >= 0:
        line = str(match).count("\n", 0, place) + 1
        raise ValueError(
            f"{path} is not text in a known encoding: line {line} has a NUL character. "
            "Remove that, save the file as UTF-8, or name its encoding."
        )
    if match is None or _is_broken_utf8(data, match):
        raise ValueError(
            f"{path} is not text in just one of UTF-8, UTF-16 and cp1252. "
            "Save it as UTF-8, or name its encoding."
        )
    return match


def _is_broken_utf8(data: bytes, match: charset_normalizer.CharsetMatch) -> bool:
    """One stray byte makes a UTF-8 file pass for cp1252, which would garble all its accents."""
    if match.encoding != "cp1252":
        return False
    text = data.decode(errors="replace")
    broken = text.count("\N{REPLACEMENT CHARACTER}")
    return 0 < broken <= len(text) - len(text.encode("ascii", "ignore")) - broken
