"""How far past the edges of its context a reading must be, to be odd or a glitch."""

from typing import NamedTuple

import numpy as np

from kseq.tasks.forecast.data.traced.glitch_candidates import (
    TINY,
    Candidates,
    is_present,
    take,
)
from kseq.tasks.forecast.data.traced.intervals import above, sum_over_time
from kseq.text import ops
from kseq.text.ops import Tensor

# These limits are multiples of an edge, or of the span between the edges.
_FAR_HIGH, _FAR_LOW = 5.1, -0.05
_ODD_HIGH, _ODD_LOW = 2.05, 0.48
_DROPOUT = 0.049
_MIN_SPANS = 2.05
# A stark reading is this many times the upper edge, and this many times its point of the season.
_STARK_HIGH, _STARK_SEASONAL = 1.51, 15.1
_STARK_CYCLES = 3

# A series can reach zero by itself if it is this many steps or this share of its highs away from
# it, or if it is this rough.
_ZERO_STEPS, _ZERO_SHARE, _ZERO_ROUGHNESS = 1.5, 0.151, 0.33

# The edges of a few readings understate their range. So each kind of limit is doubled in a context
# of this many readings, and rises with the inverse square of their number.
_FEW_FOR_TAIL, _FEW_FOR_ZERO = 9.1, 20.1

_SEASONAL_HANDICAP = 1.25  # Without it, chance would make noise look smoother than it is.
_NEGLIGIBLE = 1e-3  # A smaller share of the highs counts as zero.
_SPARSE_SHARE, _SPARSE_SLOPE = 0.6, 4.0  # Roughness rises with the share of zeros past the first.
_EVEN_SKEW, _MAX_SKEW = 1.5, 3.0
_TAIL_RATE, _MAX_LOG_TAIL = 8.0, 15.0
_MAX_TAIL_PAST_ZERO = 10.0  # Values of one sign have no tail past zero.
_NEVER = 1e15  # No excess reaches this limit.


class Limits(NamedTuple):
    """How far past an edge a reading must be, in units of `reach`. Shapes are `(batch, 2, 1)`."""

    reach: Tensor  # The larger magnitude of the two edges.
    span: Tensor  # From one edge to the other.
    tail: Tensor  # The factor, from 1, by which the context's roughness raises the limits.
    few: Tensor  # The factor, from 1, on the limit of a spike in a short context.
    odd: Tensor  # For a last reading.
    far: Tensor  # For a glitch.
    dropout: Tensor  # For a glitch at or past zero, in a series that is otherwise far from it.


def context_limits(values: Tensor, seen: Tensor, edges: Tensor, season: Tensor) -> Limits:
    """Returns the limits on each side, from the context with its candidates clipped to `edges`."""
    largest = ops.max(ops.abs(edges), axis=1)
    is_blank = above(TINY, largest)
    reach, never = largest + is_blank, _NEVER * is_blank
    body = ops.minimum(ops.maximum(values, -edges[:, 1]), edges[:, 0]) * seen / reach
    edge = edges[..., 0] / reach
    span, count = sum_over_time(edge), ops.maximum(sum_over_time(seen), 1.0)
    change, moves = _changes(body, seen, span, season)
    roughness, tail = _tail(body, seen, count, edge, change)

    # An edge faces either away from zero, or towards it.
    away, towards = ops.maximum(edge, 0.0), ops.maximum(-edge, 0.0)
    tail = ops.minimum(tail, _MAX_TAIL_PAST_ZERO + _NEVER * away)
    few, few_for_zero = (1.0 + ops.square(n / count) for n in (_FEW_FOR_TAIL, _FEW_FOR_ZERO))
    odd = (_ODD_HIGH - 1.0) * away + (1.0 - _ODD_LOW) * towards
    odd = ops.maximum(odd, _MIN_SPANS * span * tail * few)
    far = ops.maximum((_FAR_HIGH - 1.0) * away, _MIN_SPANS * span) * tail
    far = far + (1.0 - _FAR_LOW) * towards
    # Small counts seldom change, but when they do, one step can take them to zero.
    step = change / ops.maximum(moves / count, 1e-6) * few_for_zero
    near = ops.maximum(_ZERO_STEPS * step, _ZERO_SHARE) + above(roughness, _ZERO_ROUGHNESS)
    near = near + above(_NEGLIGIBLE, span) * (few_for_zero - 1.0)  # No step has shown its size.
    dropout = (1.0 - _DROPOUT) * towards + _NEVER * above(near, towards)
    parts = (reach, span, tail, few, odd + never, far + never, dropout)
    return Limits(*(part[..., None] for part in parts))


def stark_limits(candidates: Candidates, limits: Limits) -> tuple[Tensor, Tensor]:
    """Returns the excess at which each candidate dwarfs a neighbour and its seasons, and its `far`.

    A hundred times a quiet hour's reading may be only a few times the busiest one's.
    """
    cycles, edge = candidates.short_cycles, candidates.edges / limits.reach
    count = ops.sum(is_present(cycles), axis=3)
    total = ops.sum(ops.minimum(ops.maximum(cycles, 0.0), candidates.edges[..., None]), axis=3)
    usual = ops.maximum(total / ops.maximum(count, 1.0), ops.min(candidates.next_door, axis=3))
    is_unfit = above(_STARK_CYCLES - 0.5, count) + (1.0 - is_outer(candidates, limits))
    stark = _STARK_SEASONAL * usual / limits.reach + _NEVER * is_unfit
    far = limits.tail * ops.maximum(stark, _STARK_HIGH * edge) - edge
    return stark - edge, ops.minimum(limits.far, far)


def is_outer(candidates: Candidates, limits: Limits) -> Tensor:
    """Returns a mask of the side whose edge is furthest from zero, shape `(batch, 2, 1)`."""
    return above(candidates.edges / limits.reach, 0.99)


def _changes(body: Tensor, seen: Tensor, span: Tensor, season: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the error of the better naive forecast, and the number of steps with a change.

    One naive forecast repeats the last step, and the other the last season.
    """

    def mean_error(earlier: Tensor, earlier_seen: Tensor) -> Tensor:
        pairs = seen * earlier_seen
        total = sum_over_time(ops.abs(body - earlier) * pairs)
        return (total + 0.5 * span) / (sum_over_time(pairs) + 1.0)

    padded = [ops.pad(part, ((0, 0), (1, 0))) for part in (body, seen)]
    previous, previous_seen = (part[:, :-1] for part in padded)
    lagged = ops.maximum(np.arange(1, body.shape[1] + 1, dtype="int32") - season, 0)
    seasonal_error = mean_error(*(take(part, lagged) for part in padded))
    error = ops.minimum(mean_error(previous, previous_seen), _SEASONAL_HANDICAP * seasonal_error)
    return error, sum_over_time(above(ops.abs(body - previous), 0.0) * seen)


def _tail(
    body: Tensor, seen: Tensor, count: Tensor, edge: Tensor, change: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns a context's roughness, and the factor by which that raises its limits.

    Roughness is 0.1 for a smooth series, 0.65 for normal noise around zero, and over 1 for a heavy
    tail. A series that is mostly zero counts as rough.
    """
    mean, size = sum_over_time(body) / count, sum_over_time(ops.abs(body)) / count
    depth = ops.minimum(edge[:, :1] - mean, edge[:, 1:] + mean)
    roughness = change / ops.maximum(ops.maximum(size, depth), 1e-6)
    zeros = sum_over_time(above(_NEGLIGIBLE, ops.abs(body)) * seen) / count
    roughness = ops.maximum(roughness, _SPARSE_SLOPE * (zeros - _SPARSE_SHARE))
    skew = (sum_over_time(edge) - depth) / ops.maximum(_EVEN_SKEW * depth, 1e-6)
    log_tail = _TAIL_RATE * ops.square(ops.square(roughness)) * ops.clip(skew, 1.0, _MAX_SKEW)
    return roughness, ops.exp(ops.minimum(log_tail, _MAX_LOG_TAIL))
