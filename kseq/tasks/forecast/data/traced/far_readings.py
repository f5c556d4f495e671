"""Finds the readings far outside the range of their context, such as a spike or a dropout."""

import numpy as np

from kseq.tasks.forecast.data.traced.far_limits import (
    Limits,
    context_limits,
    is_outer,
    stark_limits,
)
from kseq.tasks.forecast.data.traced.glitch_candidates import (
    LEEWAY,
    MAX_RUN,
    Candidates,
    Suspects,
    find_candidates,
    recurrence,
    spread_out,
    take,
)
from kseq.tasks.forecast.data.traced.intervals import above
from kseq.text import ops
from kseq.text.ops import Tensor

_SHORT = 8  # In a context of fewer readings, a last one is odd only if it is a glitch.
_BURST_RATE = 0.6  # Each lesser burst adds this to the logarithm of the limit.
_RUN_DROP = 0.25  # A reading this share of the way to a dropout is part of a run or a shoulder.
_MAX_ODD_LAST = 2  # More odd last readings are a change of level.
_CALM = 0.2  # The reading before odd last ones is at most this share of their limit past an edge.


def far_readings(values: Tensor, seen: Tensor, seasons: Tensor, leeway: Tensor | None) -> Suspects:
    """Returns the readings far past an edge. The arguments are those of `find_glitches`.

    A reading stays if it is part of a run of four that is not stuck, or recurs with a season. The
    limits rise with the context's own roughness, so the bursts of a heavy-tailed or mostly-zero
    series stay too.
    """
    steps = values.shape[1]
    candidates = find_candidates(values, seen, seasons)
    limits = context_limits(values, seen, candidates.edges, seasons[:, :1])
    stark, far = stark_limits(candidates, limits)
    excess = ops.maximum(candidates.values - candidates.edges, 0.0) / limits.reach
    is_odd = above(excess, ops.minimum(limits.odd, limits.dropout))
    is_far = above(excess, ops.minimum(far, limits.dropout))

    in_run, has_shoulder = _surroundings(candidates, limits)
    in_run = in_run * (1.0 - _is_stuck(candidates, seen, is_odd))
    recurs, factor = recurrence(candidates, seasons, steps, is_far, is_outer(candidates, limits))
    unexplained = (1.0 - in_run) * (1.0 - recurs)
    if leeway is not None:
        factor = ops.maximum(factor, take(leeway, candidates.places))

    # Each lesser burst makes a large one more credible.
    lesser = ops.sum(is_odd * (1.0 - is_far) * above(stark, excess), axis=2, keepdims=True)
    doubt = ops.maximum(factor, LEEWAY * has_shoulder)
    is_spike = above(excess, far * ops.exp(_BURST_RATE * lesser) * ops.maximum(doubt, limits.few))
    is_dropout = above(excess, limits.dropout) * above(1.5, doubt)
    is_glitch = ops.maximum(is_spike, is_dropout) * unexplained

    # Odd readings with no ordinary one after them may be the start of a new level.
    is_last, before = _last_run(candidates, values, seen, ops.maximum(is_odd, is_glitch))
    is_sudden = above(limits.span + _CALM * limits.odd, (before - candidates.edges) / limits.reach)
    is_short = above(_SHORT - 0.5, ops.sum(seen, axis=1)[:, None, None])
    is_startling = above(excess, limits.odd * factor) * is_sudden * unexplained * (1.0 - is_short)
    is_new = above(_MAX_ODD_LAST + 0.5, ops.sum(is_last, axis=(1, 2), keepdims=True))
    odd_last = is_last * is_new * ops.maximum(is_startling, is_glitch)
    jumps = ops.sum(odd_last * (candidates.values - before), axis=2)
    jump = (jumps[:, :1] - jumps[:, 1:]) / ops.maximum(ops.sum(odd_last, axis=(1, 2))[:, None], 1.0)
    masks = (is_glitch * (1.0 - is_last), odd_last)
    is_glitch, odd_last = (spread_out(mask, candidates.places, steps) for mask in masks)
    return Suspects(is_glitch, odd_last, jump)


def _surroundings(candidates: Candidates, limits: Limits) -> tuple[Tensor, Tensor]:
    """Returns which candidates are in a run of odd readings, and which have a shoulder.

    A true peak or trough often builds up or dies away, but a glitch stands alone.
    """
    excess = ops.maximum(candidates.beside - candidates.edges[..., None], 0.0)
    excess = excess / limits.reach[..., None]
    is_odd = above(excess, ops.minimum(limits.odd, _RUN_DROP * limits.dropout)[..., None])
    is_far = above(excess, ops.minimum(limits.far, limits.dropout)[..., None])
    shape = (2 * MAX_RUN, MAX_RUN + 1)
    runs = np.float32(np.tri(*shape) - np.tri(*shape, -MAX_RUN))
    in_run = above(ops.max(ops.matmul(is_odd, runs), axis=3), MAX_RUN - 0.5)
    return in_run, ops.max((is_odd - is_far)[..., 1:-1], axis=3)


def _is_stuck(candidates: Candidates, seen: Tensor, is_odd: Tensor) -> Tensor:
    """Returns which candidates repeat a neighbour exactly, unless their side ends the context.

    A run of one exact value that has ended is a stuck sensor.
    """
    difference = ops.min(ops.abs(candidates.next_door - candidates.values[..., None]), axis=3)
    is_end = above(ops.cast(candidates.places, "float32"), _latest(seen) - 0.5)
    goes_on = ops.max(is_odd * is_end, axis=2, keepdims=True)
    return (1.0 - above(difference, 0.0)) * (1.0 - goes_on)


def _last_run(
    candidates: Candidates, values: Tensor, seen: Tensor, is_odd: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns which odd candidates follow the latest ordinary reading, and that reading by side."""
    latest = _latest(seen - spread_out(is_odd, candidates.places, values.shape[1]))
    before = take(values, ops.cast(latest, "int32")) * np.array([[1], [-1]], "float32")
    return is_odd * above(ops.cast(candidates.places, "float32"), latest), before


def _latest(mask: Tensor) -> Tensor:
    """Returns the last step that is set in `mask`, as floats of shape `(batch, 1, 1)`."""
    return ops.max(mask * np.arange(mask.shape[1], dtype="float32"), axis=1)[:, None, None]
