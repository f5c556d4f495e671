"""Batching by length bucket, which keeps padding small, and the padding itself."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

BATCH_TOKENS = 3000
"""The default number of tokens on one side of a batch."""


class Batch(NamedTuple):
    """The indices of a batch's examples, and a shape that fits every batch of their bucket."""

    indices: np.ndarray
    rows: int
    length: int


BatchShape: TypeAlias = tuple[int, int] | None
"""The rows and the length to pad a batch to, or None for the smallest shape that holds it."""


class Batcher:
    """A schedule of batches, in which examples are grouped by length bucket.

    The batch at a step depends only on the lengths, the seed and that step. So a run can
    resume anywhere, with no state to save but its step.

    Args:
        lengths: Each example's length on each side, `(examples, sides)`.
        batch_tokens: The most tokens on one side of a batch, padding included. A longer
            example gets a batch of its own.
        batch_size: If given, a fixed number of examples a batch instead.
        seed: Fixes each epoch's order. With None, every epoch runs from short to long.
        full_rows: Whether a bucket with few examples is still padded to a full batch.

    >>> batcher = Batcher([[3], [30], [4]], batch_tokens=32)
    >>> [batch.indices.tolist() for batch in batcher.epoch(0)]
    [[0, 2], [1]]
    """

    def __init__(
        self,
        lengths: Sequence[Sequence[int]] | np.ndarray,
        batch_tokens: int,
        batch_size: int | None = None,
        seed: int | None = None,
        full_rows: bool = False,
    ) -> None:
        if batch_tokens < 1 or (batch_size is not None and batch_size < 1):
            sizes = f"batch_tokens={batch_tokens}, batch_size={batch_size}"
            raise ValueError(f"A batch cannot be empty: got {sizes}.")
        self._lengths = np.asarray(lengths)
        self._seed = seed
        self._longest = self._lengths.max(axis=1)
        distinct, inverse = np.unique(self._longest, return_inverse=True)
        bounds = np.array([bucket_length(length) for length in distinct])[inverse]
        self._buckets = []
        for bound in np.unique(bounds).tolist():
            members = np.flatnonzero(bounds == bound)
            rows = batch_size or max(1, batch_tokens // bound)
            if not full_rows:  # Rounded, so that a small bucket's shape hardly depends on its size.
                rows = min(rows, bucket_length(len(members)))
            self._buckets.append(Batch(members, rows, bound))

    def __len__(self) -> int:
        """Returns the number of batches in an epoch."""
        return sum(-(-len(bucket.indices) // bucket.rows) for bucket in self._buckets)

    def epoch(self, number: int) -> list[Batch]:
        """Returns the batches of the epoch `number`, which hold every example once."""
        rng = None if self._seed is None else np.random.default_rng([self._seed, number])
        batches = []
        for members, rows, length in self._buckets:
            if rng:
                members = rng.permutation(members)
            # Sorting is stable, so examples of equal lengths keep their shuffled order.
            members = members[np.lexsort((*self._lengths[members].T, self._longest[members]))]
            parts = np.array_split(members, -(-len(members) // rows))
            batches += [Batch(part, rows, length) for part in parts]
        return [batches[i] for i in rng.permutation(len(batches))] if rng else batches

    def repeat(self, first_step: int = 0) -> Iterator[Batch]:
        """Yields batches for ever, starting with the one for `first_step`."""
        number, skip = divmod(first_step, len(self))
        while True:
            yield from self.epoch(number)[skip:]
            number, skip = number + 1, 0


def bucket_length(length: int) -> int:
    """Returns the first of 8, 12, 16, 24, 32, 48, ... that is at least `length`."""
    power = 1 << (max(int(length), 8) - 1).bit_length()
    return power * 3 // 4 if 8 < length <= power * 3 // 4 else power


def pad(sequences: Sequence[Sequence[int]], value: int, shape: BatchShape = None) -> np.ndarray:
    """Pads sequences of ids into an int32 array of `shape`, by default the smallest that fits."""
    padded = np.full(shape or (len(sequences), max(map(len, sequences))), value, np.int32)
    for row, sequence in zip(padded, sequences, strict=False):
        row[: len(sequence)] = sequence
    return padded


def pad_steps(
    arrays: Sequence[np.ndarray], step: np.ndarray, shape: BatchShape = None
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a zero-padded batch of `arrays`, and their lengths. `step` is a sample time step."""
    rows, time = shape or (len(arrays), max(map(len, arrays)))
    batch, lengths = np.zeros((rows, time, *step.shape), step.dtype), np.zeros(rows, "int32")
    for row, steps in enumerate(arrays):
        batch[row, : len(steps)], lengths[row] = steps, len(steps)
    return batch, lengths
