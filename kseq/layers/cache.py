"""The keys and values that self-attention keeps between decoding steps."""

from typing import NamedTuple

from keras import ops

from kseq.layers.types import Tensor

_FILLERS = 2  # A tensor may not be empty, so each part of a new cache has one dummy position.


class KeysAndValues(NamedTuple):
    """The projected keys and values of multi-head attention."""

    keys: Tensor  # (batch, heads, time, head_units)
    values: Tensor  # (batch, heads, time, head_units)

    def take_rows(self, rows: Tensor) -> "KeysAndValues":
        """Returns the keys and values of the given batch rows, which may repeat."""
        return KeysAndValues(*(ops.take(part, rows, axis=0) for part in self))


class Cache(NamedTuple):
    """The key-value cache of one self-attention layer during decoding.

    The cache has two parts, because LiteRT copies every tensor that a loop changes, several times a
    step. Decoding steps write, and beam search reorders, only the short `recent` part. `grow` moves
    that part to the end of the long `settled` part.
    """

    settled: KeysAndValues
    ancestors: Tensor  # (rows,) For each hypothesis, the row of `settled` that holds its past.
    recent: KeysAndValues

    @classmethod
    def empty(cls, rows: Tensor, heads: int, head_units: int, dtype: str) -> "Cache":
        """Returns a cache for `rows` hypotheses that holds only dummy positions."""
        zeros = ops.zeros((rows, heads, 1, head_units), dtype)
        return cls(KeysAndValues(zeros, zeros), ops.arange(rows), KeysAndValues(zeros, zeros))

    def grow(self, position: Tensor, count: int) -> "Cache":
        """Returns a cache with room for `count` steps from `position`, and earlier ones settled."""
        used, pairs = self._index_in_recent(position), zip(*self.parts(), strict=True)
        settled = (ops.concatenate([old, new[:, :, :used]], axis=2) for old, new in pairs)
        rows, heads, _, units = ops.shape(self.recent.keys)
        zeros = ops.zeros((rows, heads, count, units), self.recent.keys.dtype)
        return Cache(KeysAndValues(*settled), ops.arange(rows), KeysAndValues(zeros, zeros))

    def write(self, position: Tensor, step: KeysAndValues) -> "Cache":
        """Returns a cache that also holds one step's keys and values, at `position`."""
        corner = ops.stack([0, 0, self._index_in_recent(position), 0])
        pairs = zip(self.recent, step, strict=True)
        recent = (ops.slice_update(part, corner, new) for part, new in pairs)
        return self._replace(recent=KeysAndValues(*recent))

    def take_rows(self, rows: Tensor) -> "Cache":
        """Returns the cache of the hypotheses in `rows`, without copying the settled part."""
        return Cache(self.settled, ops.take(self.ancestors, rows), self.recent.take_rows(rows))

    def parts(self) -> tuple[KeysAndValues, KeysAndValues]:
        """Returns the settled and the recent part, each with one row for each hypothesis."""
        one_row = self.ancestors.shape[0] == 1
        return self.settled if one_row else self.settled.take_rows(self.ancestors), self.recent

    def positions(self) -> Tensor:
        """Returns the position of each entry of both parts. Dummy positions are negative."""
        return ops.arange(ops.shape(self.settled.keys)[2] + self.recent.keys.shape[2]) - _FILLERS

    def _index_in_recent(self, position: Tensor) -> Tensor:
        """Returns the index of `position` on the time axis of the recent part."""
        return position + _FILLERS - ops.shape(self.settled.keys)[2]
