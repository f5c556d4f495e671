"""Conformalized quantile regression (Romano et al. 2019)."""

import math
from collections.abc import Sequence

import numpy as np

_LEAST_SCORES = 200  # Neighbouring steps pool their scores until they have so many.


def conformal_quantile(scores: np.ndarray, coverage: float) -> float:
    """What one more score stays within, with at least that probability.

    With too few scores the true answer is infinite. It is then the largest of them.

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
    """How many widths to add to each quantile, `(horizon, levels)`, for intervals to hold.

    Args:
        quantiles: `(windows, horizon, levels)`, on held-out windows.
        width: `(windows, horizon)`: how unsure each forecast is. Those that are more move more.
        actual: `(windows, horizon)`, NaN where unknown.
        levels: Rising, each with its mirror image.
        whole: Whether quantiles will be rounded. Intervals of whole numbers rightly hold more
            than their level says, so they are never narrowed.
    """
    horizon = actual.shape[1]
    shifts = np.zeros((horizon, len(levels)), "float32")
    if not len(steps := np.flatnonzero(np.isfinite(actual).any(axis=0))):
        return shifts
    pools = np.clip(np.isfinite(actual).sum() // _LEAST_SCORES, 1, len(steps))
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
