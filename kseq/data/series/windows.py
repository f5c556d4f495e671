"""Batches of windows for training. Each is cut when it is needed, so none is ever stored."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kseq.data.feeds import Arrays
from kseq.data.series.panel import Panel

HELD_OUT_SHARE = 0.1
_NEWCOMERS = 0.03  # The share of windows that lose their history, to teach new items.


@dataclass(frozen=True, eq=False)
class Span:
    """The targets of each series from the step `first` to before `end`."""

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
        """The earlier and the later steps: a share, or more to have a horizon or two."""
        steps = self.end - self.first
        least = np.maximum(np.minimum(horizon, steps // 3), np.minimum(2 * horizon, steps // 5))
        later = np.maximum(least, (share * steps).astype(int))
        cut = self.end - later
        return Span(self.panel, self.first, cut), Span(self.panel, cut, self.end)

    def pick(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The series and the step of each of `places`, from 0 to below `size`."""
        ends = (self.end - self.first).cumsum()
        series = np.searchsorted(ends, places, side="right")
        return series, self.end[series] - (ends[series] - places)

    def sample(self, horizon: int, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Series and origins of windows, whole ones where there is room. Always the same ones."""
        last = np.minimum(self.end, np.maximum(self.first + 1, self.end - horizon + 1))
        origins = Span(self.panel, self.first, last)
        places = np.random.default_rng(0).choice(origins.size, min(most, origins.size), False)
        return origins.pick(np.sort(places))

    def batch(self, series: np.ndarray, origins: np.ndarray, context: int, horizon: int) -> Arrays:
        """Inputs, and targets with NaN for those that are missing or past the end."""
        inputs = self.panel.windows(series, origins, context, horizon)
        beyond = origins[:, None] + np.arange(horizon) >= self.end[series, None]
        inputs["observed"][:, context:, 0] *= ~beyond
        seen = inputs["observed"][:, context:, 0] > 0
        return inputs, np.where(seen, inputs["values"][:, context:, 0], np.float32("nan"))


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
        series, origins = map(np.concatenate, zip(*picks, strict=True))
        inputs, targets = self._spans[-1].batch(series, origins, *self._shape)
        panel, context = self._spans[0].panel, self._shape[0]
        if len(panel) > 1:
            new = random.random(len(series)) < _NEWCOMERS
            inputs["observed"][new, :context] *= panel.static
        return inputs, targets


class FixedWindows:
    """A feed of the same windows of a span, every time."""

    def __init__(self, span: Span, context: int, horizon: int, rows: int, most: int) -> None:
        self._span = span
        self._shape = (context, horizon)
        self._series, self._origins = span.sample(horizon, most)
        self._parts = [slice(row, row + rows) for row in range(0, len(self._series), rows)]

    def __len__(self) -> int:
        return len(self._parts)

    def __iter__(self) -> Iterator[Arrays]:
        for part in self._parts:
            yield self._span.batch(self._series[part], self._origins[part], *self._shape)

    def repeat(self, first_step: int = 0) -> Iterator[Arrays]:
        epochs = itertools.chain.from_iterable(itertools.repeat(self))
        return itertools.islice(epochs, first_step, None)

    def fingerprint(self) -> str:
        return self._span.panel.fingerprint()
