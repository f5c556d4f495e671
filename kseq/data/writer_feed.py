"""Batches of arrays with their targets' tokens."""

from collections.abc import Iterator, Sequence

import numpy as np

from kseq.data.batching import Batch, pad_steps
from kseq.data.feeds import Arrays, Batching, Weights, digest, teacher_forced, weighted
from kseq.data.tokenizer import SpecialIds

Example = tuple[np.ndarray, list[int]]
"""An input's steps, and its target's ids."""


class WriterFeed:
    """Yields `((steps, lengths, ids after the start id), expected ids)`."""

    def __init__(
        self,
        examples: Sequence[Example],
        ids: SpecialIds,
        batching: Batching,
        weights: Weights = None,
    ) -> None:
        self._weights = weights
        self._examples, self._ids, self._static_shapes = examples, ids, batching.static_shapes
        lengths = [[len(steps), len(target) + 1] for steps, target in examples]
        self._batcher = batching.batcher(lengths)

    def __len__(self) -> int:
        return len(self._batcher)

    def epoch(self) -> Iterator[tuple[np.ndarray, Arrays]]:
        """Every example once: the examples' places, and their batch."""
        return ((batch.indices, self._collate(batch)) for batch in self._batcher.epoch(0))

    def repeat(self, first_step: int = 0) -> Iterator[Arrays]:
        return map(self._collate, self._batcher.repeat(first_step))

    def fingerprint(self) -> str:
        # Of the shapes alone, as the last bits of an image's regions depend on the machine.
        return digest(((len(x), y) for x, y in self._examples), self._weights)

    def _collate(self, batch: Batch) -> Arrays:
        shape = (batch.rows, batch.length) if self._static_shapes else None
        arrays = collated([self._examples[index] for index in batch.indices], self._ids, shape)
        return weighted(arrays, self._weights, batch.indices)


def collated(
    examples: Sequence[Example], ids: SpecialIds, shape: tuple[int, int] | None = None
) -> Arrays:
    inputs, targets = zip(*examples, strict=True)
    steps, lengths = pad_steps(inputs, inputs[0][0], shape)
    given, expected = teacher_forced([ids.start], targets, ids, shape)
    return (steps, lengths, given), expected
