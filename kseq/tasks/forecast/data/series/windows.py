"""Batches of training windows. Each window is cut on demand, so none is stored."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kseq.data.batching.feeds import Arrays
from kseq.tasks.forecast.data.series.panel import Panel

HELD_OUT_SHARE = 0.1
_MAX_BLOCKS, _MIN_BLOCK_STEPS = 8, 50
_COLD_START_SHARE = 0.03  # These windows lose their history, to teach forecasting new items.


class Windows(NamedTuple):
    """The positions of some windows in a panel."""

    series: np.ndarray
    origins: np.ndarray
    ends: np.ndarray  # From this step on, a window's targets are hidden.

    def batch(self, panel: Panel, context: int, horizon: int) -> Arrays:
        """Returns `(inputs, targets)`, and weights if there are any. Unobserved targets are NaN."""
        inputs = panel.windows(self.series, self.origins, context, horizon)
        visible = np.arange(horizon) < (self.ends - self.origins)[:, None]
        inputs["observed"][:, context:, 0] *= visible
        observed = inputs["observed"][:, context:, 0] > 0
        targets = np.where(observed, inputs["values"][:, context:, 0], np.float32("nan"))
        if panel.weights is None:
            return inputs, targets
        steps = (panel.start[self.series] + self.origins)[:, None] + np.arange(horizon)
        return inputs, targets, panel.weights[steps * observed] * observed


@dataclass(frozen=True, eq=False)
class Span:
    """The ranges of target steps in a panel's series, from `first` up to but excluding `end`.

    Both have the shape `(series,)`, or `(blocks, series)` if a series has several ranges.
    """

    panel: Panel
    first: np.ndarray
    end: np.ndarray

    @classmethod
    def whole(cls, panel: Panel) -> "Span":
        """Returns the span that covers the whole history of every series."""
        return cls(panel, np.zeros_like(panel.history), panel.history)

    @property
    def size(self) -> int:
        """The total number of steps in the span."""
        return int((self.end - self.first).sum())

    def split(self, horizon: int, share: float = HELD_OUT_SHARE) -> tuple["Span", "Span"]:
        """Returns the steps to train on and the steps to hold out.

        It holds out `share` of each series, or more so as to cover a horizon or two. In a long
        series, the held-out steps form blocks that are spread evenly up to its end, so that no
        single season decides the weights and the intervals.
        """
        steps = self.end - self.first
        minimum = np.maximum(np.minimum(horizon, steps // 3), np.minimum(2 * horizon, steps // 5))
        held = np.maximum(minimum, (share * steps).astype(int))
        blocks = np.clip(held // max(4 * horizon, _MIN_BLOCK_STEPS), 1, _MAX_BLOCKS)
        block = np.minimum(np.arange(blocks.max() + 1)[:, None], blocks)
        edges = self.first + steps * block // blocks
        cuts = np.maximum(edges[:-1], edges[1:] - held // blocks)
        return Span(self.panel, edges[:-1], cuts), Span(self.panel, cuts, edges[1:])

    def windows_at(self, indices: np.ndarray) -> Windows:
        """Returns the windows that start at the span's steps `indices`, each below `size`."""
        counts, ends = (self.end - self.first).cumsum(), self.end.ravel()
        blocks = np.searchsorted(counts, indices, side="right")
        origins = ends[blocks] - counts[blocks] + indices
        return Windows(blocks % len(self.panel), origins, ends[blocks])

    def sample(self, horizon: int, limit: int) -> Windows:
        """Returns a fixed sample of up to `limit` windows, with whole horizons where they fit."""
        origins = np.clip(self.end - self.first - horizon + 1, self.end > self.first, None)
        chosen = np.random.default_rng(0).choice(origins.sum(), min(limit, origins.sum()), False)
        chosen.sort()
        blocks = np.searchsorted(origins.cumsum(), chosen, side="right")
        skipped = (self.end - self.first - origins).ravel()
        return self.windows_at(chosen + (skipped.cumsum() - skipped)[blocks])


class RandomWindows:
    """A training feed that draws an equal share of each batch at random from each span.

    A batch depends only on the seed and the step number, so training can resume at any step.
    """

    def __init__(
        self, spans: list[Span], context: int, horizon: int, rows: int, steps: int, seed: int
    ) -> None:
        self._spans = spans
        self._shape = (context, horizon)
        self._batch_size = rows
        self._steps = steps
        self._seed = seed

    def __len__(self) -> int:
        return self._steps

    def repeat(self, first_step: int = 0) -> Iterator[Arrays]:
        return map(self._batch, itertools.count(first_step))

    def fingerprint(self) -> str:
        return repr((self._spans[0].panel.fingerprint(), [span.size for span in self._spans]))

    def _batch(self, step: int) -> Arrays:
        """Returns the batch of one training step."""
        random = np.random.default_rng([self._seed, step])
        rows = -(-self._batch_size // len(self._spans))
        picks = [span.windows_at(random.integers(span.size, size=rows)) for span in self._spans]
        windows = Windows(*map(np.concatenate, zip(*picks, strict=True)))
        panel, context = self._spans[0].panel, self._shape[0]
        if len(self._spans) > 1:  # The spans cover the whole history, so windows may cross them.
            windows = windows._replace(ends=panel.history[windows.series])
        batch = windows.batch(panel, *self._shape)
        if len(panel) > 1:
            cold_start = random.random(len(windows.series)) < _COLD_START_SHARE
            batch[0]["observed"][cold_start, :context] *= panel.static
        return batch


class FixedWindows:
    """A feed that yields the same sample of a span's windows in every epoch."""

    def __init__(self, span: Span, context: int, horizon: int, rows: int, limit: int) -> None:
        self._span = span
        self._shape = (context, horizon)
        windows = span.sample(horizon, limit)
        self._batches = [
            Windows(*(field[row : row + rows] for field in windows))
            for row in range(0, len(windows.series), rows)
        ]

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Arrays]:
        return (windows.batch(self._span.panel, *self._shape) for windows in self._batches)

    def repeat(self, first_step: int = 0) -> Iterator[Arrays]:
        epochs = itertools.chain.from_iterable(itertools.repeat(self))
        return itertools.islice(epochs, first_step, None)

    def fingerprint(self) -> str:
        return self._span.panel.fingerprint()
