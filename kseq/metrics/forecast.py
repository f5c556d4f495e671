"""Scores of forecasts."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ForecastScores:
    """Over all steps whose true value is known. A score that has no meaning is NaN.

    Attributes:
        values: How many steps those are.
        mae, mse: The mean absolute and squared error of the median.
        smape: In percent, as the M4 competition has it. Zero for zero is no error.
        mase: The mean over windows of their MAE, each over the seasonal naive error in its history.
        pinball: The mean pinball loss over the quantiles.
        weighted_quantile_loss: Twice that, over the mean absolute true value.
        coverage: The percentage of true values from q10 to q90, ends included.
    """

    values: int
    mae: float
    mse: float
    smape: float
    mase: float
    pinball: float
    weighted_quantile_loss: float
    coverage: float


def forecast_scores(
    quantiles: Mapping[float, np.ndarray], actual: np.ndarray, naive_errors: np.ndarray
) -> ForecastScores:
    """Score `quantiles`, by level and with 0.1, 0.5 and 0.9, each `(windows, horizon)`.

    Args:
        actual: The same shape, with NaN where the truth is unknown.
        naive_errors: For each window, the mean absolute change over a season in its history.
            Windows in which that is zero or unknown do not count for MASE.
    """
    actual = np.asarray(actual, "float64")
    known = ~np.isnan(actual)
    if not known.any():
        raise ValueError("There are no true values to score the forecasts against.")
    misses = np.where(known, abs(actual - quantiles[0.5]), 0)
    truth, median, miss = actual[known], quantiles[0.5][known], misses[known]
    sizes = abs(truth) + abs(median)
    scales = np.asarray(naive_errors) * known.sum(axis=1)
    scaled = misses.sum(axis=1)[scales > 0] / scales[scales > 0]
    errors = {level: truth - values[known] for level, values in quantiles.items()}
    pinball = float(np.mean([np.maximum(q * e, (q - 1) * e).mean() for q, e in errors.items()]))
    return ForecastScores(
        values=len(truth),
        mae=float(miss.mean()),
        mse=float(np.square(miss).mean()),
        smape=float(200 * (miss / np.where(sizes > 0, sizes, 1)).mean()),
        mase=float(scaled.mean()) if len(scaled) else np.nan,
        pinball=pinball,
        weighted_quantile_loss=float(2 * pinball / (abs(truth).mean() or np.nan)),
        coverage=float(100 * ((errors[0.1] >= 0) & (errors[0.9] <= 0)).mean()),
    )
