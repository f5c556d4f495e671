"""GPT-2's regular expression for words, which byte-level vocabularies apply before they merge.

`Scanner` cannot run it: it looks ahead, and its first alternative wins, not its longest.
"""

from collections.abc import Callable, Iterable

from kseq.text import ops
from kseq.text.code_points import BREAK, code_table, insert_before
from kseq.text.ops import Tensor
from kseq.text.vectors import (
    gather_clamped,
    greedy_starts,
    indices_of,
    mask_of,
    next_true,
    next_values,
)

GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"

_OTHER, _LETTER, _NUMBER, _SPACE, _BREAK = range(5)
_CLASSES = {_LETTER: r"\p{L}", _NUMBER: r"\p{N}", _SPACE: r"\s"}


class WordSplitter:
    r"""Puts `BREAK` between the matches of `GPT2_PATTERN`. No match crosses an earlier `BREAK`.

    Args:
        members: Returns the code points in a class of characters, such as `\s`. They depend on the
            Unicode version of the library that is to be reproduced.
    """

    def __init__(self, members: Callable[[str], Iterable[int]]) -> None:
        kinds = {code: kind for kind, name in _CLASSES.items() for code in members(name)}
        self._kinds = code_table(kinds | {BREAK: _BREAK})

    def __call__(self, codes: Tensor) -> Tensor:
        """Returns `codes` with `BREAK` before each match."""
        kinds = self._kinds(codes)
        run_ends = next_true(ops.not_equal(kinds, next_values(kinds))) + 1
        # A run of white space leaves its last character to the word after it.
        precedes_word = ops.equal(kinds, _SPACE) & (gather_clamped(kinds, run_ends) < _BREAK)
        ends = ops.where(precedes_word, run_ends - 1, run_ends)
        opens_word = ops.equal(codes, ord(" ")) & (next_values(kinds) < _SPACE)
        ends = ops.where(opens_word, next_values(run_ends), ends)
        contractions = _contraction_sizes(codes)
        sizes = ops.where(contractions > 0, contractions, ends - indices_of(codes))
        return insert_before(codes, mask_of(greedy_starts(sizes), codes) & (codes < BREAK), BREAK)


def _contraction_sizes(codes: Tensor) -> Tensor:
    """Returns the size of the English ending, such as "'ll", that starts at each position, or 0."""
    second = ops.minimum(next_values(codes), 0xFF)
    both = 256 * second + next_values(second)
    is_short = ops.equal(second[:, None], ops.array([*b"stmd"], "int32"))
    long_endings = ops.array([*map(int.from_bytes, (b"re", b"ve", b"ll"))], "int32")
    sizes = ops.where(ops.any(ops.equal(both[:, None], long_endings), axis=1), 3, 0)
    sizes = ops.where(ops.any(is_short, axis=1), 2, sizes)
    return ops.where(ops.equal(codes, ord("'")), sizes, 0)
