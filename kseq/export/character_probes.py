"""What the package `tokenizers` does to each character, found by giving it all of them.

Its tables follow several versions of Unicode, and none need be Python's.
"""

import json
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import tokenizers

from kseq.text.code_points import BREAK, ITSELF

Rules = dict[int, tuple[int, ...]]
"""The replacement of each code point that changes, as `CharacterMap` takes it."""

# Planes 4 to 13 are unassigned, and are assumed to stay as they are.
_CODES = np.r_[:0xD800, 0xE000:0x40000, 0xE0000:BREAK]
_CHUNK = 4096  # `tokenizers` needs some 100 bytes for each character of a text.


@cache
def members(character_class: str) -> list[int]:
    """Returns the code points that a regular expression for one character matches."""
    remove = tokenizers.normalizers.Replace(tokenizers.Regex(f"(?:{character_class})+"), "")
    others = "".join(map(remove.normalize_str, _chunks()))
    return list(np.setdiff1d(_CODES, _to_codes(others), assume_unique=True).tolist())


@cache
def normalizer_rules(definition: str) -> Rules:
    """Returns what the normaliser with this JSON definition does to each character on its own."""
    normalize = _build("normalizer", definition).normalize_str
    rules = {}
    for chunk in _chunks():
        if normalize(chunk) != chunk or normalize(chunk[::-1]) != chunk[::-1]:
            for character in chunk:
                if (new := normalize(character)) != character:
                    codes = (ITSELF if part == character else ord(part) for part in new)
                    rules[ord(character)] = tuple(codes)
    return rules


@cache
def splitter_rules(definition: str) -> Rules:
    """Returns the characters that a pre-tokenizer removes, or makes into words of their own."""
    split = _build("pre_tokenizer", definition).pre_tokenize_str
    rules: Rules = {}
    for chunk in _chunks():
        # Each character comes twice, so that only an isolated one is a word of length 1.
        words = [word for word, _ in split(_to_text(_to_codes(chunk).repeat(2)))]
        rules |= dict.fromkeys(map(ord, set(chunk).difference(*words)), (BREAK,))
        rules |= {ord(word): (BREAK, ITSELF, BREAK) for word in words if len(word) == 1}
    return rules


@cache
def combining_classes() -> dict[int, int]:
    """Returns the canonical combining class of each mark that `tokenizers` puts in order."""
    sort = tokenizers.normalizers.NFD().normalize_str
    lowest, highest = "\N{COMBINING TILDE OVERLAY}", "\N{COMBINING GREEK YPOGEGRAMMENI}"
    marks = (mark for chunk in _chunks() for mark in chunk if unicodedata.combining(mark))
    probes = {mark: highest + mark + lowest for mark in marks}
    return {
        ord(mark): unicodedata.combining(mark)
        for mark, probe in probes.items()
        if not sort(probe).startswith(highest)
    }


@cache
def compositions() -> list[tuple[int, int, int]]:
    """Returns the two parts and the code point of each character that NFC composes."""
    compose, found = tokenizers.normalizers.NFC().normalize_str, []
    for code, parts in normalizer_rules(json.dumps({"type": "NFD"})).items():
        first, last = compose(_to_text(parts[:-1])), parts[-1]
        if len(first) == 1 and compose(first + chr(last)) == chr(code):
            found.append((ord(first), last, code))
    return found


def _build(role: str, definition: str) -> Any:
    """Returns the normaliser or the pre-tokenizer that has this JSON definition."""
    empty = json.loads(tokenizers.Tokenizer(tokenizers.models.BPE()).to_str())
    return getattr(
        tokenizers.Tokenizer.from_str(json.dumps(empty | {role: json.loads(definition)})), role
    )


def _chunks() -> list[str]:
    """Returns all characters, in short texts."""
    return [_to_text(_CODES[start : start + _CHUNK]) for start in range(0, len(_CODES), _CHUNK)]


def _to_text(codes: Sequence[int] | np.ndarray) -> str:
    return np.array(codes, "<u4").tobytes().decode("utf-32-le")


def _to_codes(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")
