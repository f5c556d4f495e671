"""The classical decomposition of a series into trend and seasons, with no weights to learn.

Time runs backwards here: a step's *age* is 0 for the latest value, and negative in the future. So
nothing depends on how much padding precedes a series. Seasons are tensors, so one graph serves
every frequency.
"""

from typing import Any, NamedTuple

import numpy as np
from keras import ops

from kseq.layers.types import Tensor

RECENT = 64
"""The number of latest steps from which a level is estimated."""

PROPORTIONAL = np.isin(np.arange(12), [5, 6, 9]).astype("float32")
"""One for each of the `Seasons.profiles` that grows with the level."""

LEAP_CYCLE = 1461
"""The number of days from one 29 February to the next."""

_VARIOGRAM_STEPS = 400
_SEARCHED_CYCLES = 300  # A context of 2,048 days has fewer weeks.
_SHORT_CYCLES, _LONG_CYCLES = np.arange(-3, 11, dtype="int32"), np.arange(-1, 6, dtype="int32")


class History(NamedTuple):
    """A batch of standardised series. Each attribute but the first two has shape `(batch, 1)`.

    Attributes:
        steps: For each age, the value and whether it was seen, shape `(batch, length, 2)`.
        sums: The sums of `steps` before each age, shape `(batch, length + 1, 2)`.
        mean: The mean that was subtracted. It weighs recent values most.
        spread: The mean absolute deviation, by which the values were divided.
        zero: Where zero lies after that.
        unsigned: One if no value is negative.
        gap: The number of missing steps that were dropped from the end.
        span: The number of steps from the first value to the last.
        short: The shorter season, or 1 if the series does not outlast it.
        long: The longer season, or `short` if the series does not outlast it.
        leap: The age of the latest 29 February if `long` is a year of days, and else -1.
    """

    steps: Tensor
    sums: Tensor
    mean: Tensor
    spread: Tensor
    zero: Tensor
    unsigned: Tensor
    gap: Tensor
    span: Tensor
    short: Tensor
    long: Tensor
    leap: Tensor


class Seasons(NamedTuple):
    """Rival estimates of the seasonal effect at some ages, each from the other cycles.

    Attributes:
        profiles: The estimates, shape `(batch, ages, 12)`. The first is that of no season.
        scatter: How far the cycles disagree, for each season, shape `(batch, ages, 2)`.
        cycles: The number of other cycles that were seen, in the same shape.
        latest: The effects in the three latest cycles of each season, shape `(batch, ages, 6)`.
        trend: The latest mean over each season, shape `(batch, 2)`.
    """

    profiles: Tensor
    scatter: Tensor
    cycles: Tensor
    latest: Tensor
    trend: Tensor


def standardize(context: Tensor, seen: Tensor, seasons: Tensor) -> History:
    """Returns raw series, as a `PretrainedForecaster` takes them, by age and free of units."""
    length = context.shape[1]
    ages = np.arange(length, dtype="int32")
    positions = np.arange(1, length + 1, dtype="float32")
    last = ops.cast(ops.max(seen * positions, axis=1, keepdims=True), "int32")
    oldest = ops.cast(ops.max(seen * positions[::-1], axis=1, keepdims=True), "int32")
    gap, span = ops.minimum(length - last, oldest), ops.maximum(oldest + last - length, 1)
    steps = gather(ops.stack([context, seen], axis=2), last - 1 - ages)
    values, seen = steps[..., 0], steps[..., 1]
    short = ops.where(seasons[:, :1] < span, seasons[:, :1], 1)
    long = ops.where(seasons[:, 1:2] < span, ops.maximum(seasons[:, 1:2], short), short)
    leap = ops.zeros_like(gap) - 1
    if seasons.shape[1] > 2:
        has_leaps = (seasons[:, 2:] >= 0) & ops.equal(long, 365)
        leap = ops.where(has_leaps, (seasons[:, 2:] - gap) % LEAP_CYCLE, leap)

    weights = seen * recency(length, 32.0 + 4.0 * ops.cast(long, "float32"))
    mean, count = average(values, weights), ops.sum(seen, axis=1, keepdims=True)
    # A few equal values do not prove that a series is constant, but many do.
    least = average(ops.abs(values), weights) * (0.2 / ops.maximum(count, 1.0) ** 3 + 1e-5)
    spread = average(ops.abs(values - mean), weights) + least + 1e-30
    steps = ops.stack([(values - mean) / spread * seen, seen], axis=2)
    sums = ops.pad(ops.cumsum(steps, axis=1), ((0, 0), (1, 0), (0, 0)))
    unsigned = ops.cast(ops.min(values, axis=1, keepdims=True) >= 0, "float32")
    zero = -mean / spread
    return History(steps, sums, mean, spread, zero, unsigned, gap, span, short, long, leap)


def variogram(history: History, lags: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the mean absolute change and the mean change over each of `lags`, `(batch, lags)`.

    The third tensor is the weight of the pairs behind them.
    """
    steps = history.steps[:, None, :_VARIOGRAM_STEPS]
    length = steps.shape[2]
    earlier = gather(history.steps, lags[..., None] + np.arange(length, dtype="int32"))
    memory = 24.0 + 4.0 * ops.cast(history.long, "float32")
    weights = steps[..., 1] * earlier[..., 1] * recency(length, memory)[:, None]
    changes, total = (steps[..., 0] - earlier[..., 0]) * weights, ops.sum(weights, axis=2)
    absolute = (ops.sum(ops.abs(changes), axis=2) + 0.01) / (total + 0.01)
    return absolute, ops.sum(changes, axis=2) / (total + 0.01), total


def seasonal_effects(history: History, drift: Tensor, leads: Tensor) -> Seasons:
    """Estimates the seasonal effect at the `RECENT` latest steps, and then at each of `leads`.

    `drift` is the mean change in a step. `leads` count from the latest value, `(batch, steps)`.
    """
    values, seen = history.steps[..., 0], history.steps[..., 1]
    short, long = history.short, history.long
    width = ops.minimum(short // 16 * 2 + 3, short)
    smooth, fast, slow = (_moving_average(history, w, drift) for w in (width, short, long))
    # Near zero a proportion means nothing, so the effect there is taken as an amount.
    fast_size, slow_size = (ops.relu(mean - history.zero) + 0.05 for mean in (fast, slow))
    by_short = [values - fast, smooth - fast, (values - fast) / fast_size]
    by_long = [values - slow, fast - slow, (values - slow) / slow_size]

    def parts_at(parts: list[Tensor], ages: Tensor) -> Any:
        return ops.unstack(gather(ops.stack([*parts, seen], axis=2), ages), axis=3)

    def over_cycles(effects: Tensor, seen: Tensor, cycles: np.ndarray, decay: float) -> Tensor:
        """Averages over cycles. A step's own cycle counts only if there is no other."""
        weights = np.where(cycles == 0, 1e-4, decay ** (abs(cycles) - 1.0) + 1e-3)
        return average(effects, seen * weights.astype("float32"))

    near_parts = parts_at(by_short, _same_points(history, leads, short, _SHORT_CYCLES))
    far_ages = _same_points(history, leads, long, _LONG_CYCLES, history.leap)
    far_parts = parts_at(by_long, far_ages)
    usual, *others = (
        over_cycles(near_parts[part], near_parts[3], _SHORT_CYCLES, decay)
        for part, decay in [(0, 0.92), (0, 0.6), (0, 0.05), (1, 0.85), (2, 0.9), (2, 0.5)]
    )
    # A year is no whole number of weeks, so last year's date had another weekday's effect.
    weekday = gather(recent_part(usual), far_ages % short[..., None])[..., 0]
    whole, last, proportion, slow_wave, dated = (
        over_cycles(part, far_parts[3], _LONG_CYCLES, decay)
        for part, decay in [
            *((far_parts[0], 0.85), (far_parts[0], 0.2), (far_parts[2], 0.75)),
            *((far_parts[1], 0.8), (far_parts[0] - weekday, 0.8)),
        ]
    )
    ages = ops.maximum(far_ages[:, :, -_LONG_CYCLES[0]], 0)  # The future takes the latest size.
    sizes = gather(ops.stack([fast_size, slow_size], axis=2), ages)
    profiles = [
        *(ops.zeros_like(usual), usual, *others[:3]),
        *(other * sizes[..., :1] for other in others[3:]),
        *(whole, last, proportion * sizes[..., 1:], usual + slow_wave, usual + dated),
    ]
    pairs = [(near_parts, usual, _SHORT_CYCLES), (far_parts, whole, _LONG_CYCLES)]
    scatter = [over_cycles(ops.abs(p[0] - mean), p[3], cycles, 0.9) for p, mean, cycles in pairs]
    counts = [ops.sum(p[3] * (cycles != 0).astype("float32"), 2) for p, _, cycles in pairs]
    latest = [(p[0] * p[3])[..., 1 - cycles[0] : 4 - cycles[0]] for p, _, cycles in pairs]
    return Seasons(
        profiles=ops.concatenate(profiles, axis=2),
        scatter=ops.concatenate(scatter, axis=2),
        cycles=ops.stack(counts, axis=2),
        latest=ops.concatenate(latest, axis=2),
        trend=ops.concatenate([fast[:, :1], slow[:, :1]], axis=1),
    )


def recent_part(effects: Tensor) -> Tensor:
    """Returns the `RECENT` ages of `effects`, with a static shape even if the leads have none."""
    return ops.reshape(effects[:, :RECENT], (-1, RECENT, effects.shape[2]))


def block_means(history: History, edges: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the mean between each two ages of `edges`, and whether a value was seen there."""
    sums = gather(history.sums, ops.minimum(edges, history.span))
    blocks = sums[:, 1:] - sums[:, :-1]
    return blocks[..., 0] / ops.maximum(blocks[..., 1], 1.0), ops.minimum(blocks[..., 1], 1.0)


def gather(table: Tensor, rows: Tensor) -> Tensor:
    """Returns each series' `rows` of `table` `(batch, length, columns)`, with zeros outside it."""
    _, length, columns = table.shape
    padded = ops.reshape(ops.pad(table, ((0, 0), (1, 1), (0, 0))), (-1, columns))
    starts = ops.arange(ops.shape(table)[0], dtype="int32") * (length + 2) + 1
    starts = ops.reshape(starts, (-1,) + (1,) * (len(rows.shape) - 1))
    return ops.take(padded, starts + ops.clip(rows, -1, length), axis=0)


def recency(length: int, memory: Tensor) -> Tensor:
    """Returns a weight for each age, which falls to a quarter after `memory` steps."""
    return ops.square(memory / (memory + np.arange(length, dtype="float32")))


def average(values: Tensor, weights: Tensor) -> Tensor:
    """Returns the weighted mean over the last axis, which is kept. Without weights it is zero."""
    total = ops.sum(weights, axis=-1, keepdims=True)
    return ops.sum(values * weights, axis=-1, keepdims=True) / (total + 1e-20)


def _same_points(
    history: History, leads: Tensor, season: Tensor, cycles: np.ndarray, leap: Tensor | None = None
) -> Tensor:
    """Returns the ages at the same point of `cycles` around each recent step and each lead.

    Given `History.leap`, it counts as if no year had a 29 February, so that a date meets itself.
    """

    def leap_days(ages: Tensor, cycle: int) -> Tensor:
        """Returns the number of leap days between now and `ages`."""
        if leap is None:
            return 0
        first = ops.reshape(leap, (-1,) + (1,) * (len(ages.shape) - 1))
        return (ages - first + (LEAP_CYCLE - 1)) // cycle * ops.minimum(first + 1, 1)

    recent, future = np.arange(RECENT, dtype="int32") + ops.zeros_like(season), -1 - leads
    recent, future = (ages - leap_days(ages, LEAP_CYCLE) for ages in (recent, future))
    ages = ops.concatenate([recent, -1 - (-1 - future) % season], axis=1)
    own = ages // season
    shifts = _skip_empty_cycles(history, season, own, cycles) - ops.expand_dims(own, 2)
    ages = ops.expand_dims(ages, 2) + shifts * season[..., None]
    return ages + leap_days(ages, LEAP_CYCLE - 1)


def _skip_empty_cycles(
    history: History, season: Tensor, own: Tensor, offsets: np.ndarray
) -> Tensor:
    """Returns the cycles at `offsets` from each of `own`, counting only cycles that have a value.

    So a season outlasts a long gap. The latest cycle is 0, and the future is -1.
    """
    _, filled = block_means(history, np.arange(_SEARCHED_CYCLES + 1, dtype="int32") * season)
    counts = ops.cumsum(filled, axis=1)

    def look_up(table: Tensor, rows: Tensor) -> Tensor:
        return ops.cast(ops.squeeze(gather(ops.expand_dims(table, 2), rows), -1), "int32")

    empty_before = np.arange(_SEARCHED_CYCLES, dtype="float32") - (counts - filled)
    wanted = ops.expand_dims(own - look_up(empty_before, own), 2) + offsets
    ranks = np.arange(RECENT + offsets.max(), dtype="float32")
    cycles = ops.sum(ops.cast(counts[:, None] <= ranks[:, None], "float32"), axis=2)
    return wanted + look_up(cycles - ranks, wanted)


def _moving_average(history: History, width: Tensor, drift: Tensor) -> Tensor:
    """Returns the mean of `width` steps around each age, which `drift` carries on to the ends."""
    ages = np.arange(history.steps.shape[1], dtype="int32")
    start = ops.minimum(ops.maximum(ages - width // 2, 0), history.span - width)
    sums = gather(history.sums, start + width) - gather(history.sums, start)
    offset = 0.5 * ops.cast(2 * (start - ages) + width - 1, "float32")
    return sums[..., 0] / ops.maximum(sums[..., 1], 1.0) + drift * offset
