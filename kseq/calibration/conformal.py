"""Conformalized quantile regression (Romano et al. 2019)."""

import math
from collections.abc import Sequence

import numpy as np

_MIN_SCORES = 200  # Neighbouring steps pool their scores until they have this many.


def conformal_quantile(scores: np.ndarray, coverage: float) -> float:
    """Computes a bound that one more score stays within, with probability at least `coverage`.

    Args:
        scores: The nonconformity scores of held-out examples, in one dimension.
        coverage: The probability, between 0 and 1.

    Returns:
        The bound, which is one of `scores`. With too few scores the true bound is infinite, and the
            largest score is returned instead.

    >>> conformal_quantile(np.arange(1, 20), 0.9)
    18.0
    """
    rank = min(len(scores), math.ceil(round((len(scores) + 1) * coverage, 9)))
    return float(np.partition(scores, rank - 1)[rank - 1])


def widening(
    quantiles: np.ndarray,
    width: np.ndarray,
    actual: np.ndarray,
    levels: Sequence[float],
    whole: bool = False,
) -> np.ndarray:
    """Computes how far to move each forecast quantile so that intervals reach their coverage.

    Args:
        quantiles: The forecasts for held-out windows, shape `(windows, horizon, levels)`.
        width: The uncertainty of each forecast, shape `(windows, horizon)`. Shifts are measured in
            this unit, so less certain forecasts move further.
        actual: The true values, shape `(windows, horizon)`, with NaN where they are unknown.
        levels: The quantile levels in increasing order. They must be symmetric around 0.5.
        whole: Whether the quantiles will be rounded. Intervals of whole numbers rightly cover more
            than their level says, so they are never narrowed.

    Returns:
        The multiple of `width` to add to each quantile, shape `(horizon, levels)`.
    """
    horizon = actual.shape[1]
    shifts = np.zeros((horizon, len(levels)), "float32")
    if not len(steps := np.flatnonzero(np.isfinite(actual).any(axis=0))):
        return shifts
    pools = np.clip(np.isfinite(actual).sum() // _MIN_SCORES, 1, len(steps))
    for low in range(len(levels) // 2):
        outside = np.maximum(quantiles[..., low] - actual, actual - quantiles[..., -1 - low])
        scores = (outside - 0.5 * whole) / width
        for pool in np.array_split(steps, pools):
            known = scores[:, pool][np.isfinite(scores[:, pool])]
            shift = conformal_quantile(known, 1 - 2 * levels[low])
            shift = max(shift, 0) if whole else shift
            # Later steps that no window reached keep this shift.
            shifts[pool[0] :, low], shifts[pool[0] :, -1 - low] = -shift, shift
    return shifts
