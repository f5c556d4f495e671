"""Batches of labelled inputs."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from kseq.data.batching import Batch, pad
from kseq.data.feeds import Arrays, Batching, Weights, digest, weighted
from kseq.data.labelling.readers import Reader

Example = tuple[np.ndarray, list[int]]
"""An input's steps, and the ids of its one label or of each step's."""

NO_LABEL = -1


class LabelFeed:
    """Yields `((steps, lengths), labels)`. The labels are `(batch, time)` if `each_step`."""

    def __init__(
        self,
        examples: Sequence[Example],
        reader: Reader,
        batching: Batching,
        each_step: bool,
        weights: Weights = None,
    ) -> None:
        self._examples, self._reader, self._each_step = examples, reader, each_step
        self._static_shapes, self._weights = batching.static_shapes, weights
        lengths = [[len(steps)] for steps, _ in examples]
        self._batcher = batching.batcher(lengths)

    def __len__(self) -> int:
        return len(self._batcher)

    def repeat(self, first_step: int = 0) -> Iterator[Arrays]:
        return map(self._collate, self._batcher.repeat(first_step))

    def fingerprint(self) -> str:
        return digest(itertools.chain.from_iterable(self._examples), self._weights)

    def _collate(self, batch: Batch) -> Arrays:
        inputs, labels = zip(*(self._examples[index] for index in batch.indices), strict=True)
        shape = (batch.rows, batch.length) if self._static_shapes else None
        steps, lengths = self._reader.padded(inputs, shape)
        columns = steps.shape[1] if self._each_step else 1
        arrays = (steps, lengths), pad(labels, NO_LABEL, (len(steps), columns))
        return weighted(arrays, self._weights, batch.indices)
