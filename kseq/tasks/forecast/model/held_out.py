"""Calibrates a forecaster's intervals on windows that it was not trained on."""

from collections.abc import Mapping
from typing import Protocol

import keras
import numpy as np

from kseq.calibration import widening
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.windows import FixedWindows, Span

_MAX_WINDOWS, _MAX_TARGETS, _BATCH_SIZE = 4000, 400_000, 128


class Calibratable(Protocol):
    """The parts of a `Forecaster` that calibration uses."""

    schema: Schema
    widening: keras.Variable

    def run_uncalibrated(self, windows: Mapping[str, np.ndarray]) -> tuple[np.ndarray, ...]: ...


class HeldOutErrors:
    """The errors of a model's median on windows of `span`, recorded before it trains on them.

    The model may then train on those windows. That makes its errors there small and its intervals
    narrow, so `calibrate` makes the intervals cover the recorded errors instead.
    """

    def __init__(self, model: Calibratable, span: Span) -> None:
        context, horizon = model.schema.context, model.schema.horizon
        limit = min(_MAX_WINDOWS, _MAX_TARGETS // horizon)
        self._model = model
        self._windows = FixedWindows(span, context, horizon, _BATCH_SIZE, limit)
        steps = np.concatenate([_mask_unweighted(*batch[1:]) for batch in self._windows])
        self._errors = np.stack([steps, steps.cumsum(axis=1)], axis=1) - self._forecast()[1]

    def calibrate(self) -> None:
        """Sets the model's `widening` so that its present intervals cover the recorded errors."""
        schema = self._model.schema
        quantiles, median, width = self._forecast()
        actual = median + self._errors
        shifts = [
            widening(quantiles[:, n], width[:, n], actual[:, n], schema.levels, schema.counts)
            for n in range(2)  # Steps, then totals.
        ]
        self._model.widening.assign(np.stack(shifts))

    def _forecast(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the uncalibrated quantiles, median and interval width of every window."""
        batches = [self._model.run_uncalibrated(batch[0]) for batch in self._windows]
        quantiles, width = map(np.concatenate, zip(*batches, strict=True))
        return quantiles, quantiles[..., quantiles.shape[-1] // 2], width


def _mask_unweighted(targets: np.ndarray, weights: np.ndarray | int = 1) -> np.ndarray:
    """Returns `targets` with NaN where the weight is zero, so that calibration ignores those."""
    return np.where(weights > 0, targets, np.float32("nan"))
