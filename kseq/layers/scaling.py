"""Bring series of any size and level to one scale, by their recent past alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from keras import ops

from kseq.layers.types import Tensor

_MOST_LAGS = 12


class Scaled(NamedTuple):
    """A context in its own measures. A forecast is `base + unit * something near zero`."""

    base: Tensor  # (batch, horizon): the seasonal naive forecast.
    unit: Tensor  # (batch, 1): that forecast's mean error within the context.
    size: Tensor  # (batch, 1): the mean of the absolute values.
    spread: Tensor  # (batch, 1): their mean distance from their mean.
    values: Tensor  # (batch, context): less their mean, in spreads; zero where missing.
    changes: Tensor  # (batch, context): since a season before, in units.
    lags: Tensor  # (batch, horizon, lags): `values` at the same point of earlier seasons.
    lags_seen: Tensor  # The same shape: one where that was observed.
    pulls: Tensor  # (batch, horizon, lags + 1): from `base` to each lag and the mean, in units.


def scale(
    context: Tensor,
    seen: Tensor,
    seasons: Sequence[int],
    horizon: int,
    typical: float,
    grain: float,
) -> Scaled:
    """`context` is `(batch, steps)`, and zero where `seen` is.

    The unit is that of MASE. So a series that repeats itself almost exactly counts for as much
    as a noisy one, although its errors are tiny beside its swings.

    Args:
        typical: The size to assume of a context that is empty or all zeros.
        grain: The least unit, such as half an item.
    """
    season = min(seasons, default=1)

    def total(values: Tensor) -> Tensor:
        return ops.sum(values, axis=1, keepdims=True)

    count = ops.maximum(total(seen), 1.0)
    mean, size = total(context) / count, total(ops.abs(context)) / count
    centred = (context - mean) * seen
    # A few equal values do not prove that a series is constant, but many do.
    doubt = ops.where(size > 1e-30, size, typical) * (1.0 / (count * count) + 1e-6)
    spread = total(ops.abs(centred)) / count + doubt
    paired = seen * delayed(seen, season)
    changes = (context - delayed(context, season)) * paired
    unit = (total(ops.abs(changes)) + spread) / (total(paired) + 1.0)
    unit = ops.maximum(unit, 1e-6 * size + grain)

    places = lag_places(seasons, context.shape[1], horizon)
    lags, lags_seen = ops.take(centred, places, axis=1), ops.take(seen, places, axis=1)
    lags_count = ops.maximum(ops.sum(lags_seen, axis=2, keepdims=True), 1.0)
    lags = lags + (1.0 - lags_seen) * (ops.sum(lags, axis=2, keepdims=True) / lags_count)
    latest = lags[..., :1]
    pulls = [(lags - latest) / unit[..., None], -latest / ops.maximum(unit, spread)[..., None]]
    return Scaled(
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


def lag_places(seasons: Sequence[int], context: int, horizon: int) -> np.ndarray:
    """For each future step, its latest twins in the context: `(horizon, lags)`.

    >>> lag_places([2], context=6, horizon=3).tolist()
    [[4, 2, 0], [5, 3, 1], [4, 2, 0]]
    """
    steps, columns = np.arange(horizon), []
    for season in sorted(seasons) or [1]:
        most = 7 if len(seasons) > 1 else _MOST_LAGS
        for back in range(1, min(most, context // season) + 1):
            columns.append(context + steps % season - back * season)
    return np.stack(columns, axis=1).astype("int32")


def delayed(values: Tensor, steps: int) -> Tensor:
    """`(batch, time, ...)` moved `steps` later in time, after zeros."""
    padding = [(0, 0), (steps, 0), *[(0, 0)] * (len(values.shape) - 2)]
    return ops.pad(values, padding)[:, :-steps]


def squash(values: Tensor) -> Tensor:
    """Leaves small values as they are, and keeps outliers within 4."""
    return values * ops.rsqrt(1.0 + values * values * (1 / 16))
