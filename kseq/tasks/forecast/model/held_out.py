"""Calibrate a forecaster's intervals on windows that it had not seen."""

from typing import TYPE_CHECKING

import numpy as np

from kseq.calibration import widening
from kseq.tasks.forecast.data.windows import FixedWindows, Span

if TYPE_CHECKING:
    from kseq.tasks.forecast.model.forecaster import Forecaster


_MOST_WINDOWS, _MOST_TARGETS, _BATCH = 4000, 400_000, 128


class HeldOut:
    """The errors of a model's median on windows of `span`, taken while these are new to it.

    The model may then train on them. That makes its errors there small and its intervals narrow,
    so it is these earlier errors that `calibrate` makes the intervals cover.
    """

    def __init__(self, model: "Forecaster", span: Span) -> None:
        context, horizon = model.schema.context, model.schema.horizon
        most = min(_MOST_WINDOWS, _MOST_TARGETS // horizon)
        self._model = model
        self._windows = FixedWindows(span, context, horizon, _BATCH, most)
        steps = np.concatenate([_counted_targets(*batch[1:]) for batch in self._windows])
        self._errors = np.stack([steps, steps.cumsum(axis=1)], axis=1) - self._forecast()[1]

    def calibrate(self) -> None:
        schema = self._model.schema
        quantiles, median, width = self._forecast()
        actual = median + self._errors
        shifts = [
            widening(quantiles[:, n], width[:, n], actual[:, n], schema.levels, schema.counts)
            for n in range(2)  # Steps, then totals.
        ]
        self._model.widening.assign(np.stack(shifts))

    def _forecast(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        batches = [self._model.run_uncalibrated(batch[0]) for batch in self._windows]
        quantiles, width = map(np.concatenate, zip(*batches, strict=True))
        return quantiles, quantiles[..., quantiles.shape[-1] // 2], width


def _counted_targets(targets: np.ndarray, weights: np.ndarray | int = 1) -> np.ndarray:
    """A target of weight zero has no say in the intervals either."""
    return np.where(weights > 0, targets, np.float32("nan"))
