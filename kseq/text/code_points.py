"""Graph operations on a text's code points, in which `BREAK` separates words and ends the text."""

import sys
from collections.abc import Mapping, Sequence

import numpy as np

from kseq.text import ops
from kseq.text.characters import Characters, CodeTable
from kseq.text.ops import Tensor
from kseq.text.unicode import END
from kseq.text.vectors import as_int, gather, look_up, repeat, where_true

BREAK = sys.maxunicode + 1
"""What `END` is among bytes."""

ITSELF = BREAK + 1
"""In a replacement, the character that is replaced. Thus many characters can share one rule."""

_TABLE_SIZE = BREAK + 0x100  # Whole blocks of a `CodeTable`.


def to_code_points(text: Tensor) -> Tensor:
    """Returns the code points of valid UTF-8 bytes, with `BREAK` for `END`."""
    characters = Characters(text)
    codes = ops.where(ops.equal(text, END), BREAK, characters.codes)
    return gather(codes, where_true(characters.is_first))


def to_utf8(codes: Tensor) -> Tensor:
    """Returns the UTF-8 bytes of code points, with `END` for `BREAK`.

    >>> bytes(to_utf8(np.array([ord("é"), ord("猫"), BREAK])).tolist())
    b'\\xc3\\xa9\\xe7\\x8c\\xab\\xfe'
    """
    sizes = 1 + as_int(codes >= 0x80) + as_int(codes >= 0x800) + as_int(codes >= 0x10000)
    sources, offsets = repeat(ops.where(codes < BREAK, sizes, 1))
    codes, sizes = gather(codes, sources), gather(sizes, sources)
    bits = codes // look_up(64 ** np.arange(4), sizes - 1 - offsets)
    first = look_up(np.array([0, 0, 0xC0, 0xE0, 0xF0]), sizes) + bits
    return ops.where(codes < BREAK, ops.where(offsets > 0, 0x80 + bits % 64, first), END)


def insert_before(codes: Tensor, mask: Tensor, code: int) -> Tensor:
    """Returns `codes` with `code` inserted before each position where `mask` is true."""
    sources, offsets = repeat(1 + as_int(mask))
    return ops.where(offsets < gather(as_int(mask), sources), code, gather(codes, sources))


def code_table(values: Mapping[int, int]) -> CodeTable:
    """Returns a table of `values` by code point, with 0 for all other code points."""
    table = np.zeros(_TABLE_SIZE, "int32")
    table[list(values)] = list(values.values())
    return CodeTable(table)


class CharacterMap:
    """Replaces each code point that has a rule by any number of code points.

    >>> CharacterMap({1: (), 2: (7, ITSELF)})(np.array([1, 2, 3])).tolist()
    [7, 2, 3]
    """

    def __init__(self, rules: Mapping[int, Sequence[int]]) -> None:
        numbers: dict[Sequence[int], int] = {(ITSELF,): 0}
        self._rules = code_table(
            {code: numbers.setdefault(tuple(new), len(numbers)) for code, new in rules.items()}
        )
        self._sizes = np.array([*map(len, numbers)])
        self._starts = np.cumsum(self._sizes) - self._sizes
        # Indices into an alphabet are narrower than code points.
        joined = [code for replacement in numbers for code in replacement]
        self._alphabet, self._letters = np.unique(joined, return_inverse=True)

    def __call__(self, codes: Tensor) -> Tensor:
        """Returns `codes` with the rules applied."""
        rules = self._rules(codes)
        sources, offsets = repeat(look_up(self._sizes, rules))
        places = look_up(self._starts, gather(rules, sources)) + offsets
        new = look_up(self._alphabet, look_up(self._letters, places))
        return ops.where(ops.equal(new, ITSELF), gather(codes, sources), new)
