"""The batches of one long text, in windows."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from kseq.data.batching.feeds import Arrays, Batching, Weights, digest

MAX_ROWS = 256


def weights_by_token(weights: Weights, lines: Sequence[np.ndarray]) -> np.ndarray | None:
    """Returns each line's weight once for each of its tokens, or None if there are no weights."""
    if weights is None:
        return None
    return np.repeat(np.array(weights, "float32"), list(map(len, lines)))


class TextFeed:
    """A feed of batches `((tokens, slots, continues), next tokens)` from one long text.

    The text is cut into a part for each row, and each batch continues where the last one ended. A
    row's slot, counted from 1, names the state that it carries; `continues` is 0 where that state
    is reset. With `weights`, one for each token of `stream`, a batch also has its targets' weights.
    If the model `carries` no state, a batch's inputs are the tokens alone.
    """

    def __init__(
        self,
        stream: np.ndarray,
        pad_id: int,
        window: int,
        batching: Batching,
        weights: np.ndarray | None = None,
        carries: bool = True,
    ) -> None:
        if (batching.batch_size or 0) > MAX_ROWS:
            raise ValueError(f"A language model's batch_size is at most {MAX_ROWS} rows of text.")
        rows = batching.batch_size or min(MAX_ROWS, max(1, batching.batch_tokens // window))
        self._rows = min(rows, math.ceil(len(stream) / window))
        self._stream, self._pad_id, self._window = stream, pad_id, window
        self._seed, self._weights, self._carries = batching.seed, weights, carries

    def __len__(self) -> int:
        return math.ceil(len(self._stream) / self._rows / self._window)

    def repeat(self, first_step: int = 0) -> Iterator[Arrays]:
        first, skip = divmod(first_step, len(self))
        batches = itertools.chain.from_iterable(map(self._epoch, itertools.count(first)))
        return itertools.islice(batches, skip, None)

    def fingerprint(self) -> str:
        return digest([self._stream, self._window, self._weights], None)

    def _epoch(self, number: int) -> Iterator[Arrays]:
        """Yields the batches of the epoch with this number."""
        # The text is a ring, which each epoch cuts at different positions.
        size, slots = len(self._stream), np.arange(1, self._rows + 1, dtype="int32")
        offset = 0
        if self._seed is not None:
            offset = int(np.random.default_rng([self._seed, number]).integers(size))
        edges = np.arange(self._rows + 1)[:, None] * size // self._rows
        for step in range(len(self)):
            indices = edges[:-1] + step * self._window + np.arange(self._window)
            tokens, targets = (
                np.where(indices < edges[1:], self._stream[(indices + shift) % size], self._pad_id)
                for shift in (offset - 1, offset)
            )
            continues = np.full(self._rows, step > 0, "float32")
            batch = (tokens, slots, continues) if self._carries else tokens, targets
            weights = () if self._weights is None else (self._weights[(indices + offset) % size],)
            yield *batch, *weights
