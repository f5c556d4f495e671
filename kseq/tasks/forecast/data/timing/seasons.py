"""Detects the seasonal periods of time series, in NumPy or in an exported file."""

import math
from collections.abc import Sequence

import numpy as np

from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.frequency import Frequency
from kseq.text import ops
from kseq.text.ops import Tensor

MAX_CONTEXT = 4096

MAX_SEASON = 1440  # A day of minutes, which a pretrained network's context still outlasts.
_CLEARLY_BETTER = 0.6
_MAX_SERIES = 200  # A larger sample would not change the result.
_MIN_CORRELATION = 0.15
_VALUES_PER_OUTLIER = 60
_STEPS_IN_A_DAY = np.array([24, 48, 96, 144, 288], "int32")


def calendar_seasons(cycles: Sequence[int], length: int) -> tuple[int, ...]:
    """Returns the calendar cycles that repeat often enough in `length` steps to be learnt."""
    return tuple(cycle for cycle in cycles if 2 * cycle < length and cycle <= MAX_CONTEXT // 2)


def calendar_pair(frequency: Frequency) -> tuple[int, ...]:
    """Returns the seasons that a pretrained network is told of, for dates with this frequency.

    The network itself judges whether a series has them, so its length does not matter.
    """
    seasons = frequency.seasonal_periods()
    if seasons and DAY <= frequency.seconds < 7 * DAY and seasons[-1] <= 7:  # A week of days.
        seasons.append(365 if seasons[-1] == 7 else round(seasons[-1] * 365.25 / 7))
    return tuple(season for season in seasons if season <= MAX_SEASON)


def season_pair(seasons: tuple[int, ...]) -> np.ndarray:
    """Returns the shortest and the longest season, with 1 for none, in the shape `(1, 2)`."""
    pair = [min(seasons, default=1), max(seasons) if len(seasons) > 1 else 1]
    return np.array([pair], "int32")


def seasons_in(history: np.ndarray, by_calendar: tuple[int, ...] | None) -> np.ndarray:
    """Returns two seasons of one history, with NaN where missing. `by_calendar` is for dates."""
    history = history[np.isfinite(history).argmax() :]
    measured = season_pair(measured_seasons([history], len(history)))[0]
    if by_calendar is None:
        return np.asarray(measured)
    values, seen = np.nan_to_num(history).astype("float32"), ~np.isnan(history)
    return np.asarray(better_seasons(values, seen, season_pair(by_calendar)[0], measured[0]))


def better_seasons(values: Tensor, seen: Tensor, by_calendar: Tensor, measured: Tensor) -> Tensor:
    """Returns the calendar's two seasons, unless the `measured` one repeats far more closely.

    `values` and `seen` are as for `autocorrelation`.
    """
    values, weights = _without_outliers(values, seen), ops.cast(seen, "float32")
    short, long = by_calendar[0], ops.max(by_calendar)
    earlier = (
        np.arange(values.shape[0], dtype="int32") - ops.stack([measured, short, long])[:, None]
    )
    places = ops.maximum(earlier, 0)
    pairs = weights * ops.gather(weights, places) * ops.cast(earlier >= 0, "float32")
    counts = ops.sum(pairs, axis=1)
    errors = ops.sum(ops.abs(values - ops.gather(values, places)) * pairs, axis=1)
    errors = ops.where(counts > 0, errors / ops.maximum(counts, 1.0), 1e31)
    is_own = (ops.min(10 * ops.abs(by_calendar - measured) - by_calendar) >= 0) & (measured > 1)
    is_better = is_own & (long % measured > 0) & (errors[0] < _CLEARLY_BETTER * ops.min(errors[1:]))
    keeps_short = (short > 1) & ops.equal(measured % short, 0)
    found = ops.where(keeps_short, ops.stack([short, measured]), ops.stack([measured, 1]))
    return ops.cast(ops.where(is_better, found, by_calendar), "int32")


def measured_seasons(series: Sequence[np.ndarray], length: int) -> tuple[int, ...]:
    """Returns seasons from the first strong peak of the mean autocorrelation, or `()` if none.

    It is used for series without dates, or without a usable calendar cycle.
    """
    longest = min(length // 3, MAX_CONTEXT // 2)
    sample = [y[-8 * MAX_CONTEXT :] for y in series[:: -(-len(series) // _MAX_SERIES)]]
    sample = [y.astype("float32") for y in sample if len(y) > 2 * longest]
    if longest < 2 or not sample:
        return ()
    curves = [autocorrelation(np.nan_to_num(y), ~np.isnan(y), longest + 2) for y in sample]
    seasons = seasons_at_peak(np.mean(curves, axis=0), length, len(curves))
    return tuple(int(season) for season in seasons if season > 1)


def autocorrelation(values: Tensor, seen: Tensor, lags: int) -> Tensor:
    """Returns the autocorrelation of a series without its outliers and its linear trend.

    Args:
        values: A float32 vector of a static size, with zero where a value is missing.
        seen: The mask of the values that are not missing.
        lags: The size of the result, which starts with the lag 0.
    """
    size, weights = values.shape[0], ops.cast(seen, "float32")
    count = ops.maximum(ops.sum(weights), 1.0)
    values = _without_outliers(values, seen)
    values = values / ops.maximum(ops.max(ops.abs(values)), 1e-30)  # Squares must not overflow.
    steps = np.arange(size, dtype="int32")
    time = ops.cumsum(weights + ops.cast(~seen, "float32"), axis=0)
    time, values = ((x - ops.sum(x * weights) / count) * weights for x in (time, values))
    residuals = values - time * (ops.sum(time * values) / ops.maximum(ops.sum(time * time), 1e-9))
    residuals = _without_outliers(residuals, seen)  # A steep trend has hidden some of them.

    # LiteRT has no inverse FFT. The lag `side * a + b` is the product of the series moved back by
    # `side * a` and that moved on by `b`, so one matrix product gives all lags.
    side = math.isqrt(lags - 1) + 1
    shifts = np.arange(side, dtype="int32")[:, None]
    padded = ops.pad(residuals, [(side, side * side)])
    # An offset that is known only at run time keeps these large indices out of the file.
    steps = steps + ops.minimum(ops.cast(count, "int32") * side, side)
    later, earlier = ops.gather(padded, steps + side * shifts), ops.gather(padded, steps - shifts)
    products = ops.reshape(ops.matmul(later, ops.transpose(earlier)), (-1,))[:lags]
    return products / ops.maximum(products[0], 1e-10 * count)  # Less is only rounding.


def seasons_at_peak(curve: Tensor, length: Tensor, num_series: int = 1) -> Tensor:
    """Returns two seasons, of which either may be 1 for none.

    Args:
        curve: The mean `autocorrelation` of some series.
        length: The number of steps in a series.
        num_series: The number of those series.
    """
    lags, heights = np.arange(2, curve.shape[0] - 1, dtype="int32"), curve[2:-1]
    # Score a peak by its rise above the lowest earlier point, because a trend gives no such rise.
    is_earlier = ops.minimum(lags, length)[:, None] >= lags - 1
    lowest = ops.min(ops.where(is_earlier, curve[1:-2], 1.0), axis=1)
    noise = 3.0 / ops.sqrt(ops.cast(ops.maximum(length, 1) * num_series, "float32"))
    is_strong = ops.minimum((heights - lowest) / 2, heights) > ops.maximum(noise, _MIN_CORRELATION)
    is_peak = (heights >= ops.maximum(curve[1:-2], curve[3:])) & (lags <= length // 3) & is_strong
    is_high = is_peak & (heights >= 0.8 * ops.max(ops.where(is_peak, heights, 0.0)))
    first = ops.where(ops.any(is_high), ops.min(ops.where(is_high, lags, MAX_CONTEXT)), 1)
    # A period that is a usual number of steps in a day suggests a weekly season too.
    has_week = ops.any(ops.equal(first, _STEPS_IN_A_DAY)) & (14 * first < length)
    return ops.stack([first, ops.where(has_week, 7 * first, 1)])


def _without_outliers(values: Tensor, seen: Tensor) -> Tensor:
    """Returns `values`, clipped to a little beyond the range of all but the few most extreme."""
    last = ops.maximum(ops.sum(ops.cast(seen, "int32")) - 1, 0)
    extreme = ops.minimum(1 + last // _VALUES_PER_OUTLIER, last // 2)
    descending, _ = ops.top_k(ops.where(seen, values, -1e31), values.shape[0])
    high, low = ops.gather(descending, extreme), ops.gather(descending, last - extreme)
    clipped = ops.minimum(ops.maximum(values, low - (high - low) / 2), high + (high - low) / 2)
    return ops.where(seen & (high > low), clipped, values)
