"""Hashes that stand in a model's files for ids and rare labels, which may be personal."""

import re
import zlib


def hashed(text: str) -> str:
    """Returns the hash of `text`. A hash stays as it is, and so does the empty label.

    It is short on purpose: it can confirm a guess, but countless texts share each hash.

    >>> hashed("ann@example.com")
    'crc32:725bd90e'
    """
    if re.fullmatch("(crc32:[0-9a-f]{8})?", text):
        return text
    return f"crc32:{zlib.crc32(text.encode(errors='replace')):08x}"


def hashed_label(label: str) -> str:
    """Hashes a label in the letter case that every host can reach."""
    return hashed(label.upper().lower())
