"""Splitting raw text into words, in any script. Python and the exported file run the same code."""

from functools import cache

import numpy as np

from kseq.text import ops
from kseq.text.characters import CATEGORIES, NUM_CODES, CodeTable, category_indices
from kseq.text.code_points import BREAK
from kseq.text.ops import Tensor
from kseq.text.vectors import gather, next_values, previous_true, previous_values, where_true

# The kinds of characters. Those from `_LETTER` on join neighbours of their own kind.
_SPACE, _INVISIBLE, _MARK, _SINGLE, _LETTER, _EMOJI = range(6)
_KIND_OF_CATEGORY = {"Zs": _SPACE, "Cc": _SPACE, "Cf": _INVISIBLE, "Lx": _SINGLE, "Sx": _EMOJI}
_KIND_OF_GROUP = {"M": _MARK, "L": _LETTER, "N": _LETTER}
_MORE_UNSPACED = ((0x1000, 0x10A0), (0xF900, 0xFB00))  # Burmese, and variants of Chinese.
_JAMO_ENDINGS = slice(0x1160, 0x1200)  # NFC joins them to the syllable before them.
_ZERO_WIDTH_SPACE = 0x200B
_RARE_CHINESE_END = 0x40000


def word_bounds(codes: Tensor, by_character: bool) -> tuple[Tensor, Tensor]:
    """Returns where each word starts and ends in `codes`. Both vectors have a spare last element.

    A word is a run of letters and digits, a run of emoji, or any other single character. In scripts
    without spaces each letter is a word. Marks stay with their letter, so NFC moves no border.

    Args:
        codes: The text's code points, followed by `BREAK`.
        by_character: Whether each letter is a word in all scripts.
    """
    is_rare_chinese = (codes >= NUM_CODES) & (codes < _RARE_CHINESE_END)
    kinds = ops.where(is_rare_chinese, _SINGLE, _kind_table(by_character)(codes))
    kinds = ops.where(codes < BREAK, kinds, _SPACE)
    visible = where_true(ops.not_equal(kinds, _INVISIBLE))
    kinds = gather(kinds, visible)
    is_mark, in_word = ops.equal(kinds, _MARK), kinds > _SPACE
    kinds_before = previous_values(gather(kinds, previous_true(~is_mark)))
    joins = (kinds >= _LETTER) & ops.equal(kinds, kinds_before)
    joins |= is_mark & previous_values(in_word)
    starts = gather(visible, where_true(in_word & ~joins))
    return starts, gather(visible, where_true(in_word & ~next_values(joins))) + 1


def split_words(text: str, by_character: bool = False) -> tuple[list[str], np.ndarray]:
    """Returns the words of `text`, and the start and the end of each, shape `(words, 2)`.

    >>> words, bounds = split_words("Smith, 北京")
    >>> words, bounds.tolist()
    (['Smith', ',', '北', '京'], [[0, 5], [5, 6], [7, 8], [8, 9]])
    """
    codes = np.array([*map(ord, text), BREAK], "int32")
    bounds = np.stack(word_bounds(codes, by_character), axis=1)[:-1]
    return [text[start:end] for start, end in bounds.tolist()], bounds


@cache
def _kind_table(by_character: bool) -> CodeTable:
    """Returns the kind of each code point."""
    of_category = [
        _KIND_OF_CATEGORY.get(name, _KIND_OF_GROUP.get(name[0], _SINGLE)) for name in CATEGORIES
    ]
    kinds = np.array(of_category)[category_indices()]
    kinds[_JAMO_ENDINGS], kinds[_ZERO_WIDTH_SPACE] = _MARK, _SPACE
    for start, stop in [(0, NUM_CODES)] if by_character else _MORE_UNSPACED:
        block = kinds[start:stop]
        block[block == _LETTER] = _SINGLE
    return CodeTable(kinds)
