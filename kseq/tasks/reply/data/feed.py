"""Training batches in which each context is compared with the replies of all the others."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from kseq.data.batching.batcher import Batch, Batcher, bucket_length, pad
from kseq.data.batching.feeds import Arrays, Batching, ExampleFeed, Weights, digest
from kseq.data.tokenizers.tokenizer import SpecialIds
from kseq.tasks.seq2seq.data.codec import Pair

_GROUPS = 3
_NO_WEIGHT = -1e9
_MIN_PACKED_LENGTH = 32

_Texts = list[tuple[int, ...]]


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

        contexts, laid_replies, *shared = self._lay_out([x for x, _ in pairs], replies, rows)
        inputs = (
            contexts,
            laid_replies,
            filled(weights, _NO_WEIGHT, "float32"),
            *shared,
        )
        targets = filled([columns[reply] for _, reply in pairs], -1, "int32")
        if self._weights is None:
            return inputs, targets
        return inputs, targets, filled([self._weights[index] for index in indices], 0, "float32")

    def _lay_out(self, contexts: _Texts, replies: _Texts, rows: int) -> tuple[Any, ...]:
        """Returns `rows` contexts and replies in groups, and then any arrays that both need."""
        return self._pad_in_groups(contexts, rows), self._pad_in_groups(replies, rows)

    def _pad_in_groups(self, sequences: _Texts, rows: int) -> tuple[np.ndarray, ...]:
        """Puts filler before the sequences to make `rows`, and pads each group on its own."""
        filled: Sequence[Sequence[int]] = [(self._pad_id,)] * (rows - len(sequences)) + sequences
        size = rows // _GROUPS
        shape = (size, self._length) if self._length else None
        return tuple(pad(filled[i : i + size], self._pad_id, shape) for i in range(0, rows, size))


class PackedReplyFeed(ReplyFeed):
    """A feed for one `BertEncoder`, which packs all of a batch's texts into rows of equal length.

    Its inputs are `(contexts, replies, log_weights, (ids, positions))`. In place of its ids, a text
    has the place of each in the flattened rows, and then -1. One call on full rows takes half the
    time of a call on each padded group.
    """

    def __init__(
        self, pairs: Iterable[Pair], special: SpecialIds, batching: Batching, weights: Weights
    ) -> None:
        super().__init__(pairs, special.pad, batching, weights)
        self._special, self._replicas = special, batching.replicas

    def _lay_out(self, contexts: _Texts, replies: _Texts, rows: int) -> tuple[Any, ...]:
        start, end = self._special.start, self._special.end
        texts = [(start, *ids) for ids in contexts] + [(start, *ids, end) for ids in replies]
        longest = self._length + 2 if self._length else max(map(len, texts))
        length = max(longest, _MIN_PACKED_LENGTH)
        starts = _pack(list(map(len, texts)), length)
        count = max(starts) // length + 1
        count = bucket_length(count) if self._length else count
        count = self._replicas * math.ceil(count / self._replicas)

        ids = np.full(count * length, self._pad_id, "int32")
        positions, places = np.zeros_like(ids), []
        for first, text in zip(starts, texts, strict=True):
            places.append(range(first, first + len(text)))
            ids[places[-1]], positions[places[-1]] = text, range(len(text))
        sides = places[: len(contexts)], places[len(contexts) :]
        groups = ((pad([[0]] * (rows - len(side)) + side, -1, (rows, longest)),) for side in sides)
        return *groups, (ids.reshape(count, length), positions.reshape(count, length))


def _pack(sizes: Sequence[int], length: int) -> list[int]:
    """Returns where each text starts in flattened rows: the longest first, in the first with room.

    >>> _pack([2, 3, 1, 2], 4)
    [4, 0, 3, 6]
    """
    starts, used = [0] * len(sizes), np.zeros(len(sizes), int)
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index]):
        row = int(np.argmax(used + sizes[index] <= length))
        starts[index] = row * length + int(used[row])
        used[row] += sizes[index]
    return starts
