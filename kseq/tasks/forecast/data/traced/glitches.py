"""Finds the readings in a context that are glitches, such as a spike, a sentinel or a typo.

Three rules run in turn, each on what the last has left: that for sentinels, `far_readings` and
`lone_readings`. They run on NumPy and in a model's graph: see `kseq.text.ops`. They use only ratios
of values, so units do not matter. Masks are floats.

Many of their limits end in an odd digit, such as 5.1 for 5. That keeps round data off the borders,
where rounding would decide, and could decide differently in each runtime.
"""

from typing import NamedTuple

from kseq.tasks.forecast.data.traced.far_readings import far_readings
from kseq.tasks.forecast.data.traced.glitch_candidates import LEEWAY, MIN_READINGS
from kseq.tasks.forecast.data.traced.intervals import above, sum_over_time
from kseq.tasks.forecast.data.traced.lone_readings import lone_readings
from kseq.text import ops
from kseq.text.ops import Tensor

__all__ = ["GLITCH", "LEEWAY", "ODD_LAST", "Glitches", "find_glitches", "known_leeway"]

GLITCH, ODD_LAST = 1, 2
"""The marks of readings that a forecast sets aside. Every other reading is marked 0."""

_MIN_SENTINELS, _MAX_SENTINEL_SHARE = 4, 0.3
_RARE_DEVIATIONS = 3.5  # A flag passes this limit if it is set on under a seventh of the steps.
_KNOWN_LEEWAY = 1e6


class Glitches(NamedTuple):
    """The readings of a batch of contexts that a forecast sets aside.

    Attributes:
        marks: `GLITCH`, `ODD_LAST` or 0 for each reading, as floats of shape `(batch, steps)`.
        jump: The change of level if the odd last readings are true, shape `(batch, 1)`. Without
            such readings it is zero.
    """

    marks: Tensor
    jump: Tensor


def find_glitches(
    values: Tensor, seen: Tensor, seasons: Tensor, leeway: Tensor | None = None
) -> Glitches:
    """Marks the readings that lie far from the rest of their context, and that nothing explains.

    Args:
        values: The contexts, latest last, shape `(batch, steps)`. They are zero where missing.
        seen: One where a value was observed, and zero elsewhere.
        seasons: Two seasons in steps, the shorter first and 1 for none, as int32 of shape
            `(batch or 1, 2)`.
        leeway: A factor of 1 or more on each reading's limits, shape `(batch, steps)`. Above 1, it
            also keeps a drop to zero, and a reading that is only lone.

    >>> import numpy as np
    >>> values = np.float32([[5, 6, 5, 7, 600, 5, 6, 7, 5, 6, 5, 0]])
    >>> found = find_glitches(values, np.ones_like(values), np.int32([[1, 1]]))
    >>> found.marks.astype(int).tolist(), found.jump.tolist()
    ([[0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 2]], [[-5.0]])
    """
    if values.shape[1] < MIN_READINGS:
        return Glitches(ops.zeros_like(values), ops.zeros_like(values[:, :1]))
    sentinels = _sentinels(values, seen)
    seen = seen - sentinels
    far = far_readings(values * seen, seen, seasons, leeway)
    seen = seen * (1.0 - far.is_glitch - far.is_odd_last)
    lone = lone_readings(values * seen, seen, seasons, leeway)
    is_glitch = sentinels + far.is_glitch + lone.is_glitch
    marks = GLITCH * is_glitch + ODD_LAST * (far.is_odd_last + lone.is_odd_last)
    return Glitches(marks, far.jump + lone.jump)


def known_leeway(known: Tensor, seen: Tensor) -> Tensor:
    """Returns a `leeway` that keeps any reading at which a known column has a rare value.

    `known` holds numbers and category codes. It and `seen` have the shape `(batch, steps, any)`.
    """
    count = ops.maximum(sum_over_time(seen), 1.0)
    mean = sum_over_time(known) / count
    distance = ops.abs(known - mean) * seen
    limit = _RARE_DEVIATIONS * sum_over_time(distance) / count + 1e-5 * ops.abs(mean)
    return 1.0 + _KNOWN_LEEWAY * above(ops.max(distance - limit, axis=2), 0.0)


def _sentinels(values: Tensor, seen: Tensor) -> Tensor:
    """Marks a value such as -999 that repeats far below an otherwise unsigned, varying context.

    There may be too many of them for the other rules.
    """
    lowest, highest = (pick(values, axis=1, keepdims=True) for pick in (ops.min, ops.max))
    others = above(values, lowest) * seen
    least = ops.min(values * others + highest * (1.0 - others), axis=1, keepdims=True)
    is_apart = above(-lowest, highest - least) * (1.0 - above(0.0, least)) * above(highest, least)
    count, most = sum_over_time(seen - others), _MAX_SENTINEL_SHARE * sum_over_time(seen)
    return (seen - others) * is_apart * above(count, _MIN_SENTINELS - 0.5) * above(most, count)
