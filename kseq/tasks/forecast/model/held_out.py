"""Calibrates a forecaster's intervals on windows that it was not trained on."""

from collections.abc import Mapping
from typing import Protocol

import keras
import numpy as np

from kseq.calibration import widening
from kseq.networks import ForecastNetwork, PretrainedForecaster
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.windows import FixedWindows, Span, Windows
from kseq.tasks.forecast.data.traced.intervals import median_of
from kseq.tasks.forecast.model.modesty import Modesty

_MAX_WINDOWS, _MAX_TARGETS, _BATCH_SIZE = 4000, 400_000, 128
_BLOCK_STEPS = 4


class Calibratable(Protocol):
    """The parts of a `Forecaster` that calibration uses."""

    schema: Schema
    widening: keras.Variable
    networks: list[ForecastNetwork]
    pretrained: PretrainedForecaster | None
    modesty: Modesty | None

    def run_uncalibrated(self, windows: Mapping[str, np.ndarray]) -> tuple[np.ndarray, ...]: ...


class HeldOutErrors:
    """The errors of a model's median on windows of `span`, recorded before it trains on them.

    The model may then train on those windows. That makes its errors there small and its intervals
    narrow, so `calibrate` makes the intervals cover the recorded errors instead. With `weigh`, the
    errors also decide how much of its correction of a pretrained forecast the model keeps.
    """

    def __init__(self, model: Calibratable, span: Span, *, weigh: bool = False) -> None:
        context, horizon = model.schema.context, model.schema.horizon
        limit = min(_MAX_WINDOWS, _MAX_TARGETS // horizon)
        self._model = model
        self._windows = FixedWindows(span, context, horizon, _BATCH_SIZE, limit)
        steps = np.concatenate([_mask_unweighted(*batch[1:]) for batch in self._windows])
        self._actual = np.stack([steps, steps.cumsum(axis=1)], axis=1)
        self._merit = self._find_merit(span.sample(horizon, limit)) if weigh else None
        self._apply_merit()
        self._errors = self._actual - median_of(self._forecast()[0])
        # Windows that overlap repeat each other's errors.
        self._independent = span.size / max(1, horizon / 2)

    def calibrate(self) -> None:
        """Sets the model's `widening` so that its present intervals cover the recorded errors."""
        schema = self._model.schema
        self._apply_merit()
        quantiles, width, _ = self._forecast()
        actual = median_of(quantiles) + self._errors
        shifts = np.stack([
            widening(quantiles[:, n], width[:, n], actual[:, n], schema.levels, schema.counts)
            for n in range(2)  # Steps, then totals.
        ])  # fmt: skip
        if self._model.pretrained:
            # Its intervals are about right, so it takes evidence to move them.
            doubt = np.where(shifts * (np.array(schema.levels) - 0.5) > 0, 2, 10)
            shifts = shifts * self._independent / (self._independent + doubt)
        self._model.widening.assign(shifts)

    def _find_merit(self, windows: Windows) -> float | None:
        """Returns the share of the networks' correction of a pretrained forecast to keep.

        A few held-out steps are easily fitted by luck. So the share grows with a test statistic of
        the gain in pinball loss, over blocks of steps. Other columns make a real gain likely.
        """
        model = self._model
        if not (model.pretrained and model.networks and model.modesty):
            return None
        model.modesty.merit.assign(1.0)
        quantiles, _, prior = (array[:, 0] for array in self._forecast())
        levels, actual = np.array(model.schema.levels), self._actual[:, 0, :, None]
        before, after = (
            np.maximum(levels * (actual - q), (levels - 1) * (actual - q)).mean(axis=2)
            for q in (prior, quantiles)
        )
        widths = np.ptp(prior, axis=2) + np.ptp(quantiles, axis=2) + 1e-30
        gains = np.nan_to_num((before - after) / widths)
        steps = windows.origins[:, None] + np.arange(model.schema.horizon)
        blocks = windows.series[:, None] * (steps.max() + 1) + steps // _BLOCK_STEPS
        sums = np.bincount(np.unique(blocks.ravel(), return_inverse=True)[1], gains.ravel())
        statistic = sums.sum() / (np.linalg.norm(sums) + 1e-30)
        return float(np.clip(statistic / 2 + (0.75 if model.schema.covariates else -0.25), 0, 1))

    def _apply_merit(self) -> None:
        """Sets the model's merit, which any training resets."""
        if self._merit is not None and self._model.modesty:
            self._model.modesty.merit.assign(self._merit)

    def _forecast(self) -> list[np.ndarray]:
        """Returns the results of `run_uncalibrated` for every window."""
        batches = [self._model.run_uncalibrated(batch[0]) for batch in self._windows]
        return list(map(np.concatenate, zip(*batches, strict=True)))


def _mask_unweighted(targets: np.ndarray, weights: np.ndarray | int = 1) -> np.ndarray:
    """Returns `targets` with NaN where the weight is zero, so that calibration ignores those."""
    return np.where(weights > 0, targets, np.float32("nan"))
