"""The keys and values that self-attention keeps between decoding steps."""

from typing import NamedTuple

from keras import ops

from kseq.layers.types import Tensor

_FILLERS = 2  # Positions before 0, one from each part of a new cache: a tensor may not be empty.


class KeysAndValues(NamedTuple):
    keys: Tensor  # (batch, heads, time, head_units)
    values: Tensor  # (batch, heads, time, head_units)

    def take_rows(self, rows: Tensor) -> "KeysAndValues":
        return KeysAndValues(*(ops.take(part, rows, axis=0) for part in self))


class Cache(NamedTuple):
    """In two parts, because LiteRT copies whatever a loop changes, several times a step.

    Steps write and beams reorder only the short `recent` part. `grown` settles it.
    """

    settled: KeysAndValues
    ancestors: Tensor  # (rows,) Each hypothesis's row of `settled`.
    recent: KeysAndValues

    @classmethod
    def empty(cls, rows: Tensor, heads: int, head_units: int, dtype: str) -> "Cache":
        zeros = ops.zeros((rows, heads, 1, head_units), dtype)
        return cls(KeysAndValues(zeros, zeros), ops.arange(rows), KeysAndValues(zeros, zeros))

    def grown(self, position: Tensor, count: int) -> "Cache":
        """All that lies before `position`, and room for `count` steps from there."""
        used, both = self._place_in_recent(position), zip(*self.parts(), strict=True)
        settled = (ops.concatenate([old, new[:, :, :used]], axis=2) for old, new in both)
        rows, heads, _, units = ops.shape(self.recent.keys)
        zeros = ops.zeros((rows, heads, count, units), self.recent.keys.dtype)
        return Cache(KeysAndValues(*settled), ops.arange(rows), KeysAndValues(zeros, zeros))

    def written(self, position: Tensor, step: KeysAndValues) -> "Cache":
        corner = ops.stack([0, 0, self._place_in_recent(position), 0])
        both = zip(self.recent, step, strict=True)
        recent = (ops.slice_update(part, corner, new) for part, new in both)
        return self._replace(recent=KeysAndValues(*recent))

    def take_rows(self, rows: Tensor) -> "Cache":
        return Cache(self.settled, ops.take(self.ancestors, rows), self.recent.take_rows(rows))

    def parts(self) -> tuple[KeysAndValues, KeysAndValues]:
        """Each hypothesis's own past. Together they hold `positions`."""
        alone = self.ancestors.shape[0] == 1
        return self.settled if alone else self.settled.take_rows(self.ancestors), self.recent

    def positions(self) -> Tensor:
        return ops.arange(ops.shape(self.settled.keys)[2] + self.recent.keys.shape[2]) - _FILLERS

    def _place_in_recent(self, position: Tensor) -> Tensor:
        return position + _FILLERS - ops.shape(self.settled.keys)[2]
