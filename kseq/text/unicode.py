"""Graph operations that validate UTF-8 bytes and find their white space."""

import sys
from functools import cache

import numpy as np

from kseq.text import ops
from kseq.text.ops import Tensor
from kseq.text.vectors import (
    gather,
    indices_of,
    last_index,
    look_up,
    next_values,
    where_true,
)

END = 0xFE  # No UTF-8 has this byte.
SPACE = ord(" ")
NEW_LINE = ord("\n")

# Table 3-7 of the Unicode standard, indexed by first byte: the character's size (0 if the byte
# starts no character), and the valid range of the next byte (empty if the byte is never valid).
_SIZES = np.repeat([1, 0, 2, 3, 4, 0], [0x80, 0x42, 0x1E, 0x10, 5, 11])
_LOWEST, _HIGHEST = np.zeros(256, int), np.full(256, 0xFF)
_LOWEST[[0xE0, 0xF0, 0xC0, 0xC1, *range(0xF5, 256)]] = [0xA0, 0x90, *[256] * 13]
_HIGHEST[[0xED, 0xF4]] = [0x9F, 0x8F]


@cache
def white_space() -> str:
    """Returns every character that `str.strip` and `str.split` treat as white space."""
    return "".join(filter(str.isspace, map(chr, range(sys.maxunicode + 1))))


def append_end(values: Tensor, end: int = END) -> Tensor:
    """Returns `values` with `end` appended."""
    return ops.concatenate([values, ops.array([end], "int32")])


def character_sizes(text: Tensor) -> Tensor:
    """Returns, for each byte, the size of the character that starts there, or 0 if none does."""
    return look_up(_SIZES, text)


def is_utf8(text: Tensor) -> Tensor:
    """Returns whether all values but the last form valid UTF-8. They may be any integers."""
    is_end, byte = ops.equal(indices_of(text), last_index(text)), ops.clip(text, 0, 0xFF)
    byte = ops.where(is_end, SPACE, byte)
    sizes, after = character_sizes(byte), next_values(byte)
    in_range = (after >= look_up(_LOWEST, byte)) & (after <= look_up(_HIGHEST, byte))
    well_placed = ops.logical_xor(sizes > 0, _is_continuation(sizes))
    return ops.all(in_range & well_placed & (is_end | ops.equal(byte, text)))


def match_sizes(characters: str, text: Tensor) -> Tensor:
    """Returns, for each byte, the size of the member of `characters` that starts there, or 0.

    Each of `characters` must be at most 3 bytes long.
    """
    encoded = [character.encode() for character in characters]
    lowest, highest = (
        np.array([int.from_bytes(char.ljust(3, fill)) for char in encoded], "int32")
        for fill in (b"\0", b"\xff")
    )
    next_three = ((text * 256 + next_values(text)) * 256 + next_values(next_values(text)))[:, None]
    matches = (next_three >= lowest) & (next_three <= highest)
    return ops.max(ops.where(matches, np.array([*map(len, encoded)], "int32"), 0), axis=1)


def replace_with_spaces(characters: str, text: Tensor) -> Tensor:
    """Returns `text` with each of `characters` replaced by one space."""
    sizes = match_sizes(characters, text)
    return gather(ops.where(sizes > 0, SPACE, text), where_true(~_is_continuation(sizes)))


def is_non_space(text: Tensor) -> Tensor:
    """Returns, for each byte, whether it is neither the end marker nor part of white space."""
    sizes = match_sizes(white_space(), text)
    return ops.equal(sizes, 0) & ~_is_continuation(sizes) & (indices_of(text) < last_index(text))


def strip_to_mask(text: Tensor, keep: Tensor) -> Tensor:
    """Returns `text` from the first to the last byte where `keep` is true, followed by `END`."""
    start = ops.min(ops.where(keep, indices_of(text), last_index(text)))
    return append_end(text[start : ops.max(ops.where(keep, indices_of(text) + 1, start))])


def strip_end(text: Tensor) -> Tensor:
    """Returns `text` without the plain spaces at its end."""
    keep = ops.not_equal(text, SPACE) & ops.not_equal(text, END)
    return append_end(text[: ops.max(ops.where(keep, indices_of(text) + 1, 0))])


def _is_continuation(sizes: Tensor) -> Tensor:
    """Returns, for each byte, whether it lies inside a character that starts before it."""
    second, third, fourth = (ops.pad(sizes, [(back, 0)])[:-back] > back for back in (1, 2, 3))
    return second | third | fourth
