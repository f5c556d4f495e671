"""Detects the seasonal periods of time series."""

from collections.abc import Sequence

import numpy as np

MAX_CONTEXT = 4096

_MAX_SERIES = 200  # A larger sample would not change the result.
_MIN_CORRELATION = 0.15


def calendar_seasons(cycles: Sequence[int], length: int) -> tuple[int, ...]:
    """Returns the calendar cycles that repeat often enough in `length` steps to be learnt."""
    return tuple(cycle for cycle in cycles if 2 * cycle < length and cycle <= MAX_CONTEXT // 2)


def measured_seasons(series: Sequence[np.ndarray], length: int) -> tuple[int, ...]:
    """Returns seasons from the first strong peak of the mean autocorrelation, or `()` if none.

    It is used for series without dates, or without a usable calendar cycle.
    """
    longest = min(length // 3, MAX_CONTEXT // 2)
    sample = [y[-8 * MAX_CONTEXT :] for y in series[:: -(-len(series) // _MAX_SERIES)]]
    curves = [_autocorrelation(y, longest + 2) for y in sample if len(y) > 2 * longest]
    if longest < 2 or not curves:
        return ()
    curve = np.mean(curves, axis=0)
    # Score a peak by its rise above the lowest earlier point, because a trend gives no such rise.
    rise = (curve - np.minimum.accumulate(curve)) / 2
    lags = np.arange(2, longest + 1)
    peaks = lags[(curve[lags] >= curve[lags - 1]) & (curve[lags] >= curve[lags + 1])]
    noise = 3 / np.sqrt(length * len(curves))
    peaks = peaks[np.minimum(rise, curve)[peaks] > max(_MIN_CORRELATION, noise)]
    if not len(peaks):
        return ()
    first = int(peaks[curve[peaks] >= 0.8 * curve[peaks].max()][0])
    # A period that is a usual number of steps in a day suggests a weekly season too.
    daily = first in (24, 48, 96, 144, 288)
    return calendar_seasons([first, 7 * first][: 1 + daily], length)


def _autocorrelation(values: np.ndarray, lags: int) -> np.ndarray:
    """Returns the autocorrelation of a linearly detrended series, with missing values as zero."""
    steps = np.flatnonzero(~np.isnan(values))
    residuals = np.zeros(len(values))
    if len(steps) > 2 and np.ptp(values[steps]):
        line = np.polynomial.Polynomial.fit(steps, values[steps].astype("float64"), 1)
        residuals[steps] = values[steps] - line(steps)
    power = abs(np.fft.rfft(residuals, 2 * len(values) + lags)) ** 2
    products = np.fft.irfft(power)[:lags]
    return np.asarray(products / (products[0] or 1))
