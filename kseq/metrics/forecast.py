"""Error measures for quantile forecasts."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ForecastScores:
    """Scores of forecasts, over all steps whose true value is known. An undefined score is NaN.

    Attributes:
        values: The number of steps that were scored.
        mae: The mean absolute error of the median.
        mse: The mean squared error of the median.
        smape: The symmetric mean absolute percentage error, as the M4 competition defines it. A
            forecast of zero for a true zero has no error.
        mase: The mean absolute scaled error. Each window's MAE is divided by the seasonal naive
            error in its history, and these ratios are averaged.
        pinball: The mean pinball loss over the quantiles.
        weighted_quantile_loss: Twice `pinball`, divided by the mean absolute true value.
        coverage: The percentage of true values between the 0.1 and 0.9 quantiles, inclusive.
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
    """Scores quantile forecasts against the true values.

    Args:
        quantiles: The forecasts for each level, each of shape `(windows, horizon)`. The levels must
            include 0.1, 0.5 and 0.9.
        actual: The true values in the same shape, with NaN where they are unknown.
        naive_errors: For each window, the mean absolute change over a season in its history.
            Windows for which it is zero or unknown do not count for MASE.

    Returns:
        The scores over all known values.

    Raises:
        ValueError: If no true value is known.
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
