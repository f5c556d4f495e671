"""Read users' text files."""

import gzip
import sys
import zlib
from pathlib import Path

import charset_normalizer

from kseq.data.files import PathLike

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_MOST_MESS = 0.8  # A long German word can score 0.6; Cyrillic or Greek read as cp1252, over 1.2.


def read_lines(path: PathLike, encoding: str | None = None) -> list[str]:
    """The lines of a text file, gzipped or not; "-" is standard input.

    LF and CRLF end a line, and so does CR in a file with no LF. Without `encoding` the file
    is UTF-8, cp1252, or UTF-16 or UTF-32 with a byte-order mark.
    """
    text = decode(read_bytes(path), encoding, path)
    lines = [line.removesuffix("\r") for line in text.split("\n" if "\n" in text else "\r")]
    return lines if lines[-1] else lines[:-1]


def read_bytes(path: PathLike) -> bytes:
    data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    try:
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (EOFError, OSError, zlib.error) as error:
        raise ValueError(f"{path} is a damaged gzip file ({error}). Copy it again.") from error


def decode(data: bytes, encoding: str | None, path: PathLike) -> str:
    if encoding:
        try:
            return data.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
        except (UnicodeError, LookupError) as error:
            raise ValueError(f"Cannot read {path}: {error}. Name another encoding.") from error
    match = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=_MOST_MESS, preemptive_behaviour=False
    ).best()
    if match is None or "\0" in str(match) or _is_broken_utf8(data, match):
        raise ValueError(
            f"{path} is not text in just one of UTF-8, UTF-16 and cp1252. "
            "Save it as UTF-8, or name its encoding."
        )
    return str(match)


def _is_broken_utf8(data: bytes, match: charset_normalizer.CharsetMatch) -> bool:
    """One stray byte makes a UTF-8 file pass for cp1252, which would garble all its accents."""
    if match.encoding != "cp1252":
        return False
    text = data.decode(errors="replace")
    broken = text.count("\N{REPLACEMENT CHARACTER}")
    return 0 < broken <= len(text) - len(text.encode("ascii", "ignore")) - broken
