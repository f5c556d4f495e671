"""Finds a lone reading that is dozens of a series' own steps from its neighbours, such as a typo.

A reading's *departure* is how far it lies outside the range of its two neighbours, so a trend or a
change of level has none. The neighbours are the nearest readings, however many steps are missing.
Those of the first and of the last reading are both on one side.
"""

from typing import NamedTuple

import numpy as np

from kseq.tasks.forecast.data.traced.glitch_candidates import (
    MIN_READINGS,
    TINY,
    Suspects,
    find_candidates,
    recurrence,
    spread_out,
    take,
)
from kseq.tasks.forecast.data.traced.intervals import above, sum_over_time
from kseq.text import ops
from kseq.text.ops import Tensor

_LONE_STEPS = 14.1  # The limit in mean steps, for a long and very steady series.
_STEADY = 0.025  # A mean step of this share of the level doubles it, as sales have true peaks.
_FEW_READINGS = 9.0  # So does a context of this many readings, whose mean step is uncertain.
_BURST_STEPS, _BURST_WEIGHT = 4.1, 2.0  # What a lesser burst is, and how many limits it adds.
_ORDINARY_STEPS = 10.1  # A step this many times the body's mean step is left out of the mean.
_STILL_STEP = 0.02  # The mean step of a series that never moves, as a share of its level.
_DROPPED_DIGIT = 0.151  # A fall to this share of the level, seen once, is no season's dip.

# A departure must also exceed these multiples.
_MIN_EDGES = 5.1  # Of the largest departure that is no candidate.
_MIN_DISCORDS = 4.1  # Of the neighbours' disagreement.
_MIN_SHIFTS = 2.05  # Of the largest step, for a first or last reading.
_GAP_STEPS = 2.05  # Of the mean step, for each step that is missing before the nearer neighbour.


class _Neighbours(NamedTuple):
    """Where each reading's two neighbours are. Shapes are `(batch, steps)`."""

    before: Tensor  # A step, as int32.
    after: Tensor
    is_first: Tensor
    is_last: Tensor


def lone_readings(values: Tensor, seen: Tensor, seasons: Tensor, leeway: Tensor | None) -> Suspects:
    """Returns the lone readings. The arguments are those of `find_glitches`.

    A reading stays if it recurs with a season, or has any leeway. The limit rises with the number
    of lesser departures, so the bursts of a heavy-tailed series stay too.
    """
    steps, count = values.shape[1], ops.maximum(sum_over_time(seen), 1.0)
    neighbours = _neighbours(seen, count)
    before, after = take(values, neighbours.before), take(values, neighbours.after)
    low, high = ops.minimum(before, after), ops.maximum(before, after)
    departures = (values - ops.minimum(ops.maximum(values, low), high)) * seen
    candidates = find_candidates(departures, seen, seasons)

    # The body is the context with its candidates pulled in to the edges.
    edges = ops.maximum(candidates.edges, 0.0)
    body = ops.minimum(ops.maximum(values, low - edges[:, 1]), high + edges[:, 0]) * seen
    level, is_later = sum_over_time(ops.abs(body)) / count, seen - neighbours.is_first
    shifts = ops.abs(body - take(body, neighbours.before)) * is_later
    step, is_still = _mean_step(ops.abs(values - before) * is_later, shifts, level)
    limit = _LONE_STEPS * step * (1.0 + step / ops.maximum(_STEADY * level, TINY))
    limit = ops.maximum(limit[..., None], _MIN_EDGES * edges)

    is_far = above(candidates.values, limit)
    is_plausible = take(above(ops.abs(values), _DROPPED_DIGIT * ops.abs(before)), candidates.places)
    recurs, factor = recurrence(candidates, seasons, steps, is_far, is_plausible)
    factor = factor ** (1.0 + is_still[..., None])  # A fixed bill may have a large yearly fee.
    is_burst = above(candidates.values, _BURST_STEPS * step[..., None]) * (1.0 - is_far)
    bursts = ops.sum(is_burst * (1.0 - recurs), axis=(1, 2), keepdims=True)
    doubt = (1.0 + _BURST_WEIGHT * bursts) * (1.0 + (_FEW_READINGS / count[..., None]) ** 3)
    is_lone = above(candidates.values / ops.maximum(factor, doubt), limit) * (1.0 - recurs)
    is_lone = spread_out(is_lone, candidates.places, steps)

    is_lone *= above(ops.abs(departures), _local_limit(before, after, neighbours, shifts, step))
    is_lone *= above(count, MIN_READINGS - 0.5) * above(level, TINY)  # Among zeros it is a sale.
    if leeway is not None:
        is_lone *= above(1.5, leeway)
    odd_last = is_lone * neighbours.is_last
    return Suspects(is_lone - odd_last, odd_last, sum_over_time(odd_last * (values - before)))


def _neighbours(seen: Tensor, count: Tensor) -> _Neighbours:
    steps = seen.shape[1]
    rank = ops.maximum(ops.cumsum(seen, axis=1) - 1.0, 0.0)
    is_first, is_last = above(0.5, rank) * seen, above(rank, count - 1.5) * seen
    by_rank = spread_out(seen * np.arange(steps, dtype="float32"), ops.cast(rank, "int32"), steps)
    before, after = (
        take(ops.cast(by_rank, "int32"), ops.cast(ops.clip(other, 0.0, steps - 1.0), "int32"))
        for other in (rank - 1.0 + 3.0 * is_first, rank + 1.0 - 3.0 * is_last)
    )
    return _Neighbours(before, after, is_first, is_last)


def _mean_step(changes: Tensor, shifts: Tensor, level: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the mean size of a context's ordinary moves, and a mask of the contexts with none.

    `changes` are the steps of the context, and `shifts` those of its body. The second are too
    small, but free of glitches, so they tell which of the first are ordinary.
    """
    moves = sum_over_time(above(shifts, 0.0))
    total = sum_over_time(shifts) + _STILL_STEP * level * above(0.5, moves)
    guess = total / ops.maximum(moves, 1.0)
    changes = changes * above(_ORDINARY_STEPS * guess, changes)
    moves = sum_over_time(above(changes, 0.0))
    return (sum_over_time(changes) + guess) / (moves + 1.0), above(0.5, moves)


def _local_limit(
    before: Tensor, after: Tensor, neighbours: _Neighbours, shifts: Tensor, step: Tensor
) -> Tensor:
    """Returns the departure that each reading's own surroundings could explain."""
    # The neighbours must agree, and so must one of them with its other neighbour. Otherwise a peak
    # builds up or dies away, or the reading is a true one between two typos.
    discord = ops.abs(after - before) + ops.minimum(
        ops.abs(before - take(before, neighbours.before)),
        ops.abs(after - take(after, neighbours.after)),
    )
    # At either end, a change of level looks like a lone reading.
    shift = ops.max(shifts, axis=1, keepdims=True) * (neighbours.is_first + neighbours.is_last)
    # A trend goes on while readings are missing.
    places = np.arange(before.shape[1], dtype="float32")
    gaps = (ops.abs(ops.cast(other, "float32") - places) for other in neighbours[:2])
    drift = step * (ops.minimum(*gaps) - 1.0)
    return ops.maximum(_MIN_DISCORDS * discord, _MIN_SHIFTS * shift) + _GAP_STEPS * drift
