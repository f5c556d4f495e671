"""Find how often series repeat themselves."""

from collections.abc import Sequence

import numpy as np

MAX_CONTEXT = 4096

_SAMPLE = 200  # Series. More would not change the answer.
_LEAST_CORRELATION = 0.15


def calendar_seasons(cycles: Sequence[int], length: int) -> tuple[int, ...]:
    """Those of the calendar's cycles that series of `length` steps show often enough to learn."""
    return tuple(cycle for cycle in cycles if 2 * cycle < length and cycle <= MAX_CONTEXT // 2)


def measured_seasons(series: Sequence[np.ndarray], length: int) -> tuple[int, ...]:
    """For series with no dates: the lag at which their changes correlate most, if clearly."""
    longest = min(length // 3, MAX_CONTEXT // 2)
    sample = [one[-8 * MAX_CONTEXT :] for one in series[:: -(-len(series) // _SAMPLE)]]
    curves = [_autocorrelation(one, longest + 2) for one in sample if len(one) > 2 * longest]
    if longest < 2 or not curves:
        return ()
    curve = np.mean(curves, axis=0)
    # A peak counts by its rise from the lowest point before it, which a trend does not give.
    rise = (curve - np.minimum.accumulate(curve)) / 2
    lags = np.arange(2, longest + 1)
    peaks = lags[(curve[lags] >= curve[lags - 1]) & (curve[lags] >= curve[lags + 1])]
    noise = 3 / np.sqrt(length * len(curves))
    peaks = peaks[np.minimum(rise, curve)[peaks] > max(_LEAST_CORRELATION, noise)]
    if not len(peaks):
        return ()
    first = int(peaks[curve[peaks] >= 0.8 * curve[peaks].max()][0])
    # With no dates to go by, the steps in a day are a hint that there is also a week.
    daily = first in (24, 48, 96, 144, 288)
    return calendar_seasons([first, 7 * first][: 1 + daily], length)


def _autocorrelation(values: np.ndarray, lags: int) -> np.ndarray:
    """Of a series less its straight trend, with zeros for what is missing."""
    steps = np.flatnonzero(~np.isnan(values))
    residuals = np.zeros(len(values))
    if len(steps) > 2 and np.ptp(values[steps]):
        line = np.polynomial.Polynomial.fit(steps, values[steps].astype("float64"), 1)
        residuals[steps] = values[steps] - line(steps)
    power = abs(np.fft.rfft(residuals, 2 * len(values) + lags)) ** 2
    products = np.fft.irfft(power)[:lags]
    return np.asarray(products / (products[0] or 1))
