"""One long text as batches for truncated backpropagation through time."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from kseq.data.batching.feeds import Arrays, Batching, digest

MOST_ROWS = 256


class TextFeed:
    """Yields `((tokens, slots, goes_on), next tokens)`.

    The text is cut into a part for each row, and each batch goes on where the last one ended.
    A row's slot, from 1, names the state that it carries; `goes_on` is 0 where that starts anew.
    With `weights`, one for each token of `stream`, a batch has those of its targets too.
    """

    def __init__(
        self,
        stream: np.ndarray,
        pad_id: int,
        window: int,
        batching: Batching,
        weights: np.ndarray | None = None,
    ) -> None:
        if (batching.batch_size or 0) > MOST_ROWS:
            raise ValueError(f"A language model's batch_size is at most {MOST_ROWS} rows of text.")
        rows = batching.batch_size or min(MOST_ROWS, max(1, batching.batch_tokens // window))
        self._rows = min(rows, math.ceil(len(stream) / window))
        self._stream, self._pad_id, self._window = stream, pad_id, window
        self._seed, self._weights = batching.seed, weights

    def __len__(self) -> int:
        return math.ceil(len(self._stream) / self._rows / self._window)

    def repeat(self, first_step: int = 0) -> Iterator[Arrays]:
        first, skip = divmod(first_step, len(self))
        batches = itertools.chain.from_iterable(map(self._epoch, itertools.count(first)))
        return itertools.islice(batches, skip, None)

    def fingerprint(self) -> str:
        return digest([self._stream, self._window, self._weights], None)

    def _epoch(self, number: int) -> Iterator[Arrays]:
        # The text is a ring, which each epoch cuts at other places.
        size, slots = len(self._stream), np.arange(1, self._rows + 1, dtype="int32")
        turn = (
            0 if self._seed is None else np.random.default_rng([self._seed, number]).integers(size)
        )
        edges = np.arange(self._rows + 1)[:, None] * size // self._rows
        for step in range(len(self)):
            places = edges[:-1] + step * self._window + np.arange(self._window)
            tokens, targets = (
                np.where(places < edges[1:], self._stream[(places + shift) % size], self._pad_id)
                for shift in (turn - 1, turn)
            )
            batch = (tokens, slots, np.full(self._rows, step > 0, "float32")), targets
            yield (
                batch if self._weights is None else (*batch, self._weights[(places + turn) % size])
            )
