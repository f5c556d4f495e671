"""Scaling of time series of any size and level to one range, from their recent past alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from keras import ops

from kseq.layers.types import Tensor

_MAX_LAGS = 12


class ScaledContext(NamedTuple):
    """A scaled context and its scale. A forecast is `base + unit * x`, where `x` is near zero.

    Attributes:
        base: The seasonal naive forecast, shape `(batch, horizon)`.
        unit: That forecast's mean absolute error within the context, shape `(batch, 1)`.
        size: The mean absolute value of the context, shape `(batch, 1)`.
        spread: The context's mean absolute deviation from its mean, shape `(batch, 1)`.
        values: The context minus its mean, divided by `spread`, shape `(batch, context)`. It is
            zero where a value is missing.
        changes: Each value minus the value one season earlier, divided by `unit`, shape
            `(batch, context)`.
        lags: For each future step, `values` at the same point of earlier seasons, shape
            `(batch, horizon, lags)`.
        lags_seen: One where a lag was observed, and zero elsewhere. It has the shape of `lags`.
        pulls: The differences from `base` to each lag and to the mean, in multiples of `unit`,
            shape `(batch, horizon, lags + 1)`.
    """

    base: Tensor
    unit: Tensor
    size: Tensor
    spread: Tensor
    values: Tensor
    changes: Tensor
    lags: Tensor
    lags_seen: Tensor
    pulls: Tensor


def scale_context(
    context: Tensor,
    seen: Tensor,
    seasons: Sequence[int],
    horizon: int,
    typical_size: float,
    min_unit: float | Tensor,
) -> ScaledContext:
    """Scales each series by statistics of its own context, and collects its seasonal lags.

    The unit is that of MASE. So a series that repeats itself almost exactly counts for as much as a
    noisy one, although its errors are tiny compared with its range.

    Args:
        context: The past values, shape `(batch, steps)`. They are zero where `seen` is zero.
        seen: One where a value was observed, and zero elsewhere.
        seasons: The lengths of the seasons, in steps.
        horizon: The number of future steps.
        typical_size: The size to assume for a context that is empty or all zeros.
        min_unit: The smallest unit, such as half an item: one number, or shape `(batch, 1)`.
    """
    season = min(seasons, default=1)

    def total(values: Tensor) -> Tensor:
        """Sums over time, keeping that axis."""
        return ops.sum(values, axis=1, keepdims=True)

    count = ops.maximum(total(seen), 1.0)
    mean, size = total(context) / count, total(ops.abs(context)) / count
    centred = (context - mean) * seen
    # A few equal values do not prove that a series is constant, but many do.
    min_spread = ops.where(size > 1e-30, size, typical_size) * (1.0 / (count * count) + 1e-6)
    spread = total(ops.abs(centred)) / count + min_spread
    paired = seen * shift_later(seen, season)
    changes = (context - shift_later(context, season)) * paired
    unit = (total(ops.abs(changes)) + spread) / (total(paired) + 1.0)
    unit = ops.maximum(unit, 1e-6 * size + min_unit)

    indices = lag_indices(seasons, context.shape[1], horizon)
    lags, lags_seen = ops.take(centred, indices, axis=1), ops.take(seen, indices, axis=1)
    lags_count = ops.maximum(ops.sum(lags_seen, axis=2, keepdims=True), 1.0)
    lags = lags + (1.0 - lags_seen) * (ops.sum(lags, axis=2, keepdims=True) / lags_count)
    latest = lags[..., :1]
    pulls = [(lags - latest) / unit[..., None], -latest / ops.maximum(unit, spread)[..., None]]
    return ScaledContext(
        base=mean + latest[..., 0],
        unit=unit,
        size=size,
        spread=spread,
        values=centred / spread,
        changes=changes / unit,
        lags=lags / spread[..., None],
        lags_seen=lags_seen,
        pulls=ops.concatenate(pulls, axis=2),
    )


def describe_changes(
    scaled: ScaledContext, seen: Tensor, seasons: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """Returns what kind of series a context is, and how far it has lately run above its seasons.

    Both have the shape `(batch, any)` and are free of units. The first describes the changes over
    a step and over each season: their size, and how they go on. The second holds the latest
    seasonal changes, averaged over several spans, in multiples of `scaled.unit`.
    """
    season, values = min(seasons, default=1), scaled.values * (scaled.spread / scaled.unit)
    kinds, runs = [], []
    for lag in sorted({1, *seasons}):
        paired = seen * shift_later(seen, lag)
        changes = (values - shift_later(values, lag)) * paired

        def mean(terms: Tensor, span: int = seen.shape[1], paired: Tensor = paired) -> Tensor:
            total, count = (ops.sum(x[:, -span:], 1, keepdims=True) for x in (terms, paired))
            return total / (count + 0.5)

        size = mean(ops.abs(changes)) + 1e-3
        shape = soft_clip(changes / size)
        kinds += [0.5 * ops.log(size), mean(shape * shape) - 1.0]
        kinds += [mean(shape * shift_later(shape, step)) for step in sorted({1, season})]
        if lag >= season:
            kinds.append(mean(ops.abs(shape), max(season, 4)) - 1.0)
            runs += [mean(changes, span) for span in (1, 4, max(season, 8), seen.shape[1])]
    return soft_clip(ops.concatenate(kinds, axis=1)), ops.concatenate(runs, axis=1)


def fill_short_gaps(context: Tensor, seen: Tensor, season: int) -> tuple[Tensor, Tensor]:
    """Returns the context and its mask, with a value for each gap that is next to a reading.

    The value is that of one season earlier, plus the change that its neighbours had since then. It
    is not negative unless a reading is. Without a season, it is the mean of the neighbours.
    """
    earlier, earlier_seen = 0.0, 1.0
    if season > 1:
        earlier, earlier_seen = shift_later(context, season), shift_later(seen, season)

    def sum_of_neighbours(values: Tensor) -> Tensor:
        padded = ops.pad(values, ((0, 0), (1, 1)))
        return padded[:, :-2] + padded[:, 2:]

    paired = seen * earlier_seen
    count = sum_of_neighbours(paired)
    guess = earlier + sum_of_neighbours((context - earlier) * paired) / ops.maximum(count, 1.0)
    guess = ops.maximum(guess, ops.min(context, axis=1, keepdims=True))
    filled = (1.0 - seen) * earlier_seen * ops.minimum(count, 1.0)
    return context + filled * guess, seen + filled


def lag_indices(seasons: Sequence[int], context: int, horizon: int) -> np.ndarray:
    """Returns each future step's context indices at the same point of the latest seasons.

    The shape is `(horizon, lags)`.

    >>> lag_indices([2], context=6, horizon=3).tolist()
    [[4, 2, 0], [5, 3, 1], [4, 2, 0]]
    """
    steps, columns = np.arange(horizon), []
    for season in sorted(seasons) or [1]:
        max_lags = 7 if len(seasons) > 1 else _MAX_LAGS
        for lag in range(1, min(max_lags, context // season) + 1):
            columns.append(context + steps % season - lag * season)
    return np.stack(columns, axis=1).astype("int32")


def shift_later(values: Tensor, steps: int) -> Tensor:
    """Shifts `values` `(batch, time, ...)` later in time by `steps`, and fills in zeros."""
    padding = [(0, 0), (steps, 0), *[(0, 0)] * (len(values.shape) - 2)]
    return ops.pad(values, padding)[:, :-steps]


def soft_clip(values: Tensor) -> Tensor:
    """Clips `values` softly: small ones barely change, and outliers stay between -4 and 4."""
    return values * ops.rsqrt(1.0 + values * values * (1 / 16))
