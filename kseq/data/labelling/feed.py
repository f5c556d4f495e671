"""Batches of labelled inputs."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from kseq.data.batching import Batch, Batcher, pad
from kseq.data.feeds import Arrays, Batching
from kseq.data.labelling.readers import Reader

Example = tuple[np.ndarray, list[int]]
"""An input's steps, and the ids of its one label or of each step's."""

NO_LABEL = -1


class LabelFeed:
    """Yields `((steps, lengths), labels)`. The labels are `(batch, time)` if `each_step`."""

    def __init__(
        self, examples: Sequence[Example], reader: Reader, batching: Batching, each_step: bool
    ) -> None:
        self._examples, self._reader, self._each_step = examples, reader, each_step
        self._static_shapes = batching.static_shapes
        lengths = [[len(steps)] for steps, _ in examples]
        self._batcher = Batcher(lengths, batching.batch_tokens, batching.batch_size, batching.seed)

    def __len__(self) -> int:
        return len(self._batcher)

    def repeat(self, first_step: int = 0) -> Iterator[Arrays]:
        return map(self._collate, self._batcher.repeat(first_step))

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for steps, labels in self._examples:
            digest.update(steps.tobytes() + repr(labels).encode())
        return digest.hexdigest()

    def _collate(self, batch: Batch) -> Arrays:
        inputs, labels = zip(*(self._examples[index] for index in batch.indices), strict=True)
        shape = (batch.rows, batch.length) if self._static_shapes else None
        steps, lengths = self._reader.padded(inputs, shape)
        columns = steps.shape[1] if self._each_step else 1
        return (steps, lengths), pad(labels, NO_LABEL, (len(steps), columns))
