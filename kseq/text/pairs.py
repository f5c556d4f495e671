"""A hash table in which a graph looks up pairs of integers."""

from collections.abc import Sequence

import numpy as np

from kseq.text import ops
from kseq.text.ops import Tensor
from kseq.text.vectors import look_up

_MULTIPLIER = 1021  # A prime whose product with any code point fits in int32.


class PairTable:
    """A hash table of pairs, which are stored by bucket with no gaps between them.

    Args:
        rows: For each of at least one entry, its two keys and its values. None is negative.

    >>> table = PairTable([(1, 2, 30), (2, 1, 40)])
    >>> entries = table.find(np.array([2, 2]), np.array([1, 2]))
    >>> table.values(0, entries).tolist()
    [40, 0]
    """

    def __init__(self, rows: Sequence[Sequence[int]]) -> None:
        table, self._num_buckets = np.array(rows), len(rows) | 1
        buckets = self._buckets(table[:, 0], table[:, 1])
        sizes = np.bincount(buckets, minlength=self._num_buckets)
        self._width = int(sizes.max())
        self._starts = np.minimum(1 + np.cumsum(sizes) - sizes, 1 + len(rows) - self._width)
        # Entry 0 is for the pairs that are missing.
        self._columns = np.pad(table[np.argsort(buckets, kind="stable")], [(1, 0), (0, 0)]).T

    def find(self, left: Tensor, right: Tensor) -> Tensor:
        """Returns the number of each pair's entry, or 0 if it has none."""
        starts = _look_up_unsigned(self._starts, self._buckets(left, right))
        entries = starts[:, None] + np.arange(self._width, dtype="int32")
        lefts, rights = (_look_up_unsigned(column, entries) for column in self._columns[:2])
        matches = ops.equal(lefts, left[:, None]) & ops.equal(rights, right[:, None])
        return ops.max(ops.where(matches, entries, 0), axis=1)

    def values(self, index: int, entries: Tensor) -> Tensor:
        """Returns value number `index` of each of `entries`, or 0 for entry 0."""
        return _look_up_unsigned(self._columns[2 + index], entries)

    def _buckets(self, left: Tensor, right: Tensor) -> Tensor:
        return (left * _MULTIPLIER + right) % self._num_buckets


def _look_up_unsigned(table: np.ndarray, indices: Tensor) -> Tensor:
    """Returns `table[indices]`. LiteRT gathers no uint16, so such values are shifted into int16."""
    shift = 2**15 if table.max() >= 2**15 else 0
    return look_up(table - shift, indices) + shift
