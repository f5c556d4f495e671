"""Stores pairs of ids in two arrays, which are small, and quick to write and to pad."""

import itertools
from collections.abc import Iterable

import numpy as np

from kseq.data.batching.batcher import BatchShape
from kseq.data.batching.feeds import Batching, ExampleFeed, Weights, padded_feed
from kseq.data.tokenizers.tokenizer import SpecialIds
from kseq.tasks.seq2seq.data.codec import Pair


class PackedPairs:
    """Pairs of token ids, packed into one flat array.

    `ids` holds each source followed by its target, and `lengths` their lengths, `(pairs, 2)`.

    >>> pairs = PackedPairs.of([([7, 8], [9]), ([5], [6, 6])])
    >>> (sources, shifted), expected = pairs.batch(np.array([0, 1]), SpecialIds())
    >>> sources.tolist(), shifted.tolist(), expected.tolist()
    ([[7, 8], [5, 0]], [[1, 9, 0], [1, 6, 6]], [[9, 2, 0], [6, 6, 2]])
    """

    def __init__(self, ids: np.ndarray, lengths: np.ndarray) -> None:
        self.ids, self.lengths = ids, lengths
        self._starts = lengths.cumsum().reshape(lengths.shape) - lengths

    @classmethod
    def of(cls, pairs: Iterable[Pair]) -> "PackedPairs":
        """Packs pairs of source ids and target ids."""
        sides = list(itertools.chain.from_iterable(pairs))
        ids = np.fromiter(itertools.chain.from_iterable(sides), "int32")
        return cls(ids, np.fromiter(map(len, sides), "int32").reshape(-1, 2))

    def batch(
        self, indices: np.ndarray, special: SpecialIds, shape: BatchShape = None
    ) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
        """Returns `((sources, targets after the start id), targets before the end id)`, padded."""
        rows, lengths = np.arange(len(indices)), self.lengths[indices]

        def padded(side: int, offset: int, width: int) -> np.ndarray:
            array = np.full(shape or (len(rows), width), special.pad, "int32")
            row, step = np.nonzero(np.arange(width) < lengths[:, side, None])
            array[row, offset + step] = self.ids[self._starts[indices, side][row] + step]
            return array

        source_width, target_width = lengths.max(axis=0) + np.array([0, 1])
        shifted, expected = padded(1, 1, target_width), padded(1, 0, target_width)
        shifted[rows, 0], expected[rows, lengths[:, 1]] = special.start, special.end
        return (padded(0, 0, source_width), shifted), expected

    def feed(self, special: SpecialIds, batching: Batching, weights: Weights = None) -> ExampleFeed:
        """Returns the training batches of these pairs."""
        return padded_feed(
            self.lengths + np.array([0, 1]),  # A target gets its start or end id.
            lambda indices, shape: self.batch(indices, special, shape),
            lambda: [self.lengths, self.ids],
            batching,
            weights,
        )
