"""Bytes as UTF-8: whether they are, and where their white space is."""

import sys
from functools import cache

import numpy as np
from keras import ops

from kseq.layers.text.vectors import at, following, last, look_up, places, where_true
from kseq.layers.types import Tensor

END = 0xFE  # No UTF-8 has this byte.
SPACE = ord(" ")

# By first byte, from table 3-7 of the Unicode standard: the character's size, which is 0 for a
# byte that starts none; and the range of the next byte, which is empty for a byte never used.
_SIZES = np.repeat([1, 0, 2, 3, 4, 0], [0x80, 0x42, 0x1E, 0x10, 5, 11])
_LOWEST, _HIGHEST = np.zeros(256, int), np.full(256, 0xFF)
_LOWEST[[0xE0, 0xF0, 0xC0, 0xC1, *range(0xF5, 256)]] = [0xA0, 0x90, *[256] * 13]
_HIGHEST[[0xED, 0xF4]] = [0x9F, 0x8F]


@cache
def white_space() -> str:
    """All that `str.strip` and `str.split` take for it."""
    return "".join(filter(str.isspace, map(chr, range(sys.maxunicode + 1))))


def ended(values: Tensor, end: int = END) -> Tensor:
    return ops.concatenate([values, ops.array([end], "int32")])


def character_sizes(text: Tensor) -> Tensor:
    """For each byte the size of the character that it starts, or 0."""
    return look_up(_SIZES, text)


def is_utf8(text: Tensor) -> Tensor:
    """Whether all before the last value is, whatever integers they are."""
    is_end, byte = ops.equal(places(text), last(text)), ops.clip(text, 0, 0xFF)
    byte = ops.where(is_end, SPACE, byte)
    sizes, after = character_sizes(byte), following(byte)
    in_range = (after >= look_up(_LOWEST, byte)) & (after <= look_up(_HIGHEST, byte))
    in_place = ops.logical_xor(sizes > 0, _is_claimed(sizes))
    return ops.all(in_range & in_place & (is_end | ops.equal(byte, text)))


def sizes_of(characters: str, text: Tensor) -> Tensor:
    """For each byte, the size of the one of `characters` that it starts, or 0. None may have 4."""
    spelt = [one.encode() for one in characters]
    lowest, highest = (
        np.array([int.from_bytes(one.ljust(3, rest)) for one in spelt], "int32")
        for rest in (b"\0", b"\xff")
    )
    three = ((text * 256 + following(text)) * 256 + following(following(text)))[:, None]
    found = (three >= lowest) & (three <= highest)
    return ops.max(ops.where(found, np.array([*map(len, spelt)], "int32"), 0), axis=1)


def as_spaces(characters: str, text: Tensor) -> Tensor:
    sizes = sizes_of(characters, text)
    return at(ops.where(sizes > 0, SPACE, text), where_true(~_is_claimed(sizes)))


def is_ink(text: Tensor) -> Tensor:
    """For each byte, whether it is neither the end nor part of white space."""
    sizes = sizes_of(white_space(), text)
    return ops.equal(sizes, 0) & ~_is_claimed(sizes) & (places(text) < last(text))


def stripped(text: Tensor, ink: Tensor) -> Tensor:
    """`text` from its first byte of `ink` to its last."""
    start = ops.min(ops.where(ink, places(text), last(text)))
    return ended(text[start : ops.max(ops.where(ink, places(text) + 1, start))])


def _is_claimed(sizes: Tensor) -> Tensor:
    """For each byte, whether a character that starts before it reaches that far."""
    one, two, three = (ops.pad(sizes, [(back, 0)])[:-back] > back for back in (1, 2, 3))
    return one | two | three
