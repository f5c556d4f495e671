"""Batches of windows for training. Each is cut when it is needed, so none is ever stored."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kseq.data.batching.feeds import Arrays
from kseq.tasks.forecast.data.panel import Panel

HELD_OUT_SHARE = 0.1
_MOST_BLOCKS, _SHORTEST_BLOCK = 8, 50
_NEWCOMERS = 0.03  # The share of windows that lose their history, to teach new items.


class Windows(NamedTuple):
    """Where some windows lie."""

    series: np.ndarray
    origins: np.ndarray
    ends: np.ndarray  # From this step on, a window's targets are hidden.

    def batch(self, panel: Panel, context: int, horizon: int) -> Any:
        """Returns inputs, targets with NaN for the missing or hidden, and any weights of them."""
        inputs = panel.windows(self.series, self.origins, context, horizon)
        inputs["observed"][:, context:, 0] *= (
            np.arange(horizon) < (self.ends - self.origins)[:, None]
        )
        seen = inputs["observed"][:, context:, 0] > 0
        targets = np.where(seen, inputs["values"][:, context:, 0], np.float32("nan"))
        if panel.weights is None:
            return inputs, targets
        steps = (panel.start[self.series] + self.origins)[:, None] + np.arange(horizon)
        return inputs, targets, panel.weights[steps * seen] * seen


@dataclass(frozen=True, eq=False)
class Span:
    """The targets from the step `first` to before `end`, each `(series,)` or in rows of blocks."""

    panel: Panel
    first: np.ndarray
    end: np.ndarray

    @classmethod
    def whole(cls, panel: Panel) -> "Span":
        return cls(panel, np.zeros_like(panel.history), panel.history)

    @property
    def size(self) -> int:
        return int((self.end - self.first).sum())

    def split(self, horizon: int, share: float = HELD_OUT_SHARE) -> tuple["Span", "Span"]:
        """Steps to train on, and steps to hold out: a share, or more to have a horizon or two.

        A long series has them in blocks, evenly spread up to its end, so that no one season
        chooses the weights and the intervals.
        """
        steps = self.end - self.first
        least = np.maximum(np.minimum(horizon, steps // 3), np.minimum(2 * horizon, steps // 5))
        held = np.maximum(least, (share * steps).astype(int))
        blocks = np.clip(held // max(4 * horizon, _SHORTEST_BLOCK), 1, _MOST_BLOCKS)
        edges = (
            self.first + steps * np.minimum(np.arange(blocks.max() + 1)[:, None], blocks) // blocks
        )
        cuts = np.maximum(edges[:-1], edges[1:] - held // blocks)
        return Span(self.panel, edges[:-1], cuts), Span(self.panel, cuts, edges[1:])

    def pick(self, places: np.ndarray) -> Windows:
        """Those that start at `places`, from 0 to below `size`."""
        counts, ends = (self.end - self.first).cumsum(), self.end.ravel()
        blocks = np.searchsorted(counts, places, side="right")
        return Windows(
            blocks % len(self.panel), ends[blocks] - counts[blocks] + places, ends[blocks]
        )

    def sample(self, horizon: int, most: int) -> Windows:
        """Always the same windows, and whole ones where there is room."""
        origins = np.clip(self.end - self.first - horizon + 1, self.end > self.first, None)
        chosen = np.random.default_rng(0).choice(origins.sum(), min(most, origins.sum()), False)
        chosen.sort()
        blocks = np.searchsorted(origins.cumsum(), chosen, side="right")
        passed_over = (self.end - self.first - origins).ravel()
        return self.pick(chosen + (passed_over.cumsum() - passed_over)[blocks])


class RandomWindows:
    """A feed that draws an equal part of each batch from each span. The step is its only state."""

    def __init__(
        self, spans: list[Span], context: int, horizon: int, rows: int, steps: int, seed: int
    ) -> None:
        self._spans = spans
        self._shape = (context, horizon)
        self._rows = rows
        self._steps = steps
        self._seed = seed

    def __len__(self) -> int:
        return self._steps

    def repeat(self, first_step: int = 0) -> Iterator[Arrays]:
        return map(self._batch, itertools.count(first_step))

    def fingerprint(self) -> str:
        return repr((self._spans[0].panel.fingerprint(), [span.size for span in self._spans]))

    def _batch(self, step: int) -> Arrays:
        random = np.random.default_rng([self._seed, step])
        rows = -(-self._rows // len(self._spans))
        picks = [span.pick(random.integers(span.size, size=rows)) for span in self._spans]
        windows = Windows(*map(np.concatenate, zip(*picks, strict=True)))
        panel, context = self._spans[0].panel, self._shape[0]
        if len(self._spans) > 1:  # Together they are the whole, so a window may cross between them.
            windows = windows._replace(ends=panel.history[windows.series])
        batch: Arrays = windows.batch(panel, *self._shape)
        if len(panel) > 1:
            new = random.random(len(windows.series)) < _NEWCOMERS
            batch[0]["observed"][new, :context] *= panel.static
        return batch


class FixedWindows:
    """A feed of the same windows of a span, every time."""

    def __init__(self, span: Span, context: int, horizon: int, rows: int, most: int) -> None:
        self._span = span
        self._shape = (context, horizon)
        windows = span.sample(horizon, most)
        self._parts = [
            Windows(*(field[row : row + rows] for field in windows))
            for row in range(0, len(windows.series), rows)
        ]

    def __len__(self) -> int:
        return len(self._parts)

    def __iter__(self) -> Iterator[Arrays]:
        return (part.batch(self._span.panel, *self._shape) for part in self._parts)

    def repeat(self, first_step: int = 0) -> Iterator[Arrays]:
        epochs = itertools.chain.from_iterable(itertools.repeat(self))
        return itertools.islice(epochs, first_step, None)

    def fingerprint(self) -> str:
        return self._span.panel.fingerprint()
