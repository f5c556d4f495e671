"""Training batches in which each context is compared with the replies of all the others."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from kseq.data.batching.batcher import Batch, Batcher, bucket_length, pad
from kseq.data.batching.feeds import Arrays, Batching, ExampleFeed, Weights, digest
from kseq.tasks.seq2seq.data.codec import Pair

_GROUPS = 3
_NO_WEIGHT = -1e9


class ReplyFeed(ExampleFeed):
    """A feed of batches `((contexts, replies, log_weights), column of each context's reply)`.

    The replies of a batch must be a fair draw from all, so pairs are not sorted into batches by
    length. Instead each side is sorted, and padded in groups. Replies are distinct, and a weight is
    how often a reply was drawn over how often it should be. A filler row's column is -1.
    """

    def __init__(
        self, pairs: Iterable[Pair], pad_id: int, batching: Batching, weights: Weights = None
    ) -> None:
        self._weights = weights
        self._pairs = [(tuple(context), tuple(reply)) for context, reply in pairs]
        self._counts = Counter(reply for _, reply in self._pairs)
        if len(self._counts) < 2 and not batching.part:
            raise ValueError("A reply model learns by comparing, so it needs different replies.")
        self._pad_id = pad_id
        self._multiple = _GROUPS * batching.replicas  # Later filler would shift the columns.
        lengths = np.array([list(map(len, pair)) for pair in self._pairs])
        self._length = bucket_length(lengths.max()) if batching.static_shapes else None
        rows = max(2, batching.batch_size or round(batching.batch_tokens / lengths.mean()))
        batcher = Batcher(np.ones_like(lengths), 1, rows, batching.seed or 0)
        super().__init__(batcher, self._collate, lambda: digest(self._pairs, weights))

    def _collate(self, batch: Batch, step: int) -> Arrays:
        rows = self._multiple * math.ceil(batch.rows / self._multiple)
        indices = sorted(batch.indices, key=lambda index: len(self._pairs[index][0]))
        pairs = [self._pairs[index] for index in indices]
        drawn = Counter(reply for _, reply in pairs)
        replies = sorted(drawn, key=len)
        draws = max(1, len(pairs) - 1) / len(self._pairs)
        weights = [math.log(drawn[text] / (draws * self._counts[text])) for text in replies]
        columns = {reply: column for column, reply in enumerate(replies, rows - len(replies))}

        def filled(values: list[float] | list[int], filler: float, dtype: str) -> np.ndarray:
            return np.array([filler] * (rows - len(values)) + [*values], dtype)[:, None]

        inputs = (
            self._pad_in_groups([context for context, _ in pairs], rows),
            self._pad_in_groups(replies, rows),
            filled(weights, _NO_WEIGHT, "float32"),
        )
        targets = filled([columns[reply] for _, reply in pairs], -1, "int32")
        if self._weights is None:
            return inputs, targets
        return inputs, targets, filled([self._weights[index] for index in indices], 0, "float32")

    def _pad_in_groups(self, sequences: list[tuple[int, ...]], rows: int) -> tuple[np.ndarray, ...]:
        """Puts filler before the sequences to make `rows`, and pads each group on its own."""
        filled: Sequence[Sequence[int]] = [(self._pad_id,)] * (rows - len(sequences)) + sequences
        size = rows // _GROUPS
        shape = (size, self._length) if self._length else None
        return tuple(pad(filled[i : i + size], self._pad_id, shape) for i in range(0, rows, size))
