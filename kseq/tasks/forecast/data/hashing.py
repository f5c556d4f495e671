"""Hashes that replace ids and rare labels in a model's files, as those may be personal data."""

import re
import zlib


def hashed(text: str) -> str:
    """Returns the hash of `text`. An existing hash and the empty string are returned unchanged.

    The hash is short on purpose: it can confirm a guess, but countless texts share each hash.

    >>> hashed("ann@example.com")
    'crc32:725bd90e'
    """
    if re.fullmatch("(crc32:[0-9a-f]{8})?", text):
        return text
    return f"crc32:{zlib.crc32(text.encode(errors='replace')):08x}"


def hashed_label(label: str) -> str:
    """Returns the hash of a label, after a case folding that every host language can reproduce."""
    return hashed(label.upper().lower())
