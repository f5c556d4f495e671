"""Finds the readings in a context that are glitches, such as a spike, a sentinel or a dropout.

The same functions run on NumPy and in a model's graph: see `kseq.text.ops`. They use only ratios
of values, so units do not matter.

The *edges* of a context are its highest and lowest values once a few at each end are set aside.
Those few are the candidates, and all later steps work on them alone, which keeps a long context
cheap. Low candidates are negated, so that one formula serves both sides. Masks are floats.
"""

from typing import NamedTuple

import numpy as np

from kseq.tasks.forecast.data.traced.intervals import sum_over_time
from kseq.text import ops
from kseq.text.ops import Tensor

GLITCH, ODD_LAST = 1, 2
"""The marks of readings that a forecast sets aside. Every other reading is marked 0."""

LEEWAY = 10.0
"""A peak that may well be true must be this many times further out to count as a glitch."""

_MIN_READINGS = 8
_MAX_RUN = 3  # More odd readings in a row are a change of level.
_MISSING = -4e30  # It is below every usable value.
_NEVER = 1e15  # No excess reaches this limit.
_CYCLES = np.array([-3, -2, -1, 1, 2, 3], "int32")
_NEIGHBOURS = np.array([*range(-_MAX_RUN, 0), *range(1, _MAX_RUN + 1)], "int32")


class Glitches(NamedTuple):
    """The readings of a batch of contexts that a forecast sets aside.

    Attributes:
        marks: `GLITCH`, `ODD_LAST` or 0 for each reading, as floats of shape `(batch, steps)`.
        jump: The change of level if the odd last readings are true, shape `(batch, 1)`. Without
            such readings it is zero.
    """

    marks: Tensor
    jump: Tensor


class _Limits(NamedTuple):
    """How far past an edge a reading must be, in units of `reach`. Shapes are `(batch, 2, 1)`."""

    reach: Tensor  # The larger magnitude of the two edges.
    span: Tensor  # From one edge to the other.
    tail: Tensor  # The factor, from 1, by which the context's roughness raises the limits.
    odd: Tensor  # For a last reading.
    far: Tensor  # For a glitch.
    dropout: Tensor  # For a glitch at or past zero, in a series that is otherwise far from it.


def find_glitches(
    values: Tensor, seen: Tensor, seasons: Tensor, leeway: Tensor | None = None
) -> Glitches:
    """Marks the readings that lie far outside the rest of their context, and that nothing explains.

    A reading stays if it is part of a run of four that is not stuck, or recurs with a season. The
    limits rise with the context's own roughness, so the bursts of a heavy-tailed or mostly-zero
    series stay too.

    Args:
        values: The contexts, latest last, shape `(batch, steps)`. They are zero where missing.
        seen: One where a value was observed, and zero elsewhere.
        seasons: Two seasons in steps, the shorter first and 1 for none, as int32 of shape
            `(batch or 1, 2)`.
        leeway: A factor of 1 or more on each reading's limits, shape `(batch, steps)`. Above 1, it
            also keeps a drop to zero.

    >>> values = np.float32([[5, 6, 5, 7, 600, 5, 6, 7, 5, 6, 5, 0]])
    >>> found = find_glitches(values, np.ones_like(values), np.int32([[1, 1]]))
    >>> found.marks.astype(int).tolist(), found.jump.tolist()
    ([[0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 2]], [[-5.0]])
    """
    steps = values.shape[1]
    if steps < _MIN_READINGS:
        return Glitches(ops.zeros_like(values), ops.zeros_like(values[:, :1]))
    sentinels = _sentinels(values, seen)
    values, seen = values * (1.0 - sentinels), seen - sentinels
    absent = (1.0 - seen) * _MISSING
    sides = ops.stack([absent + values, absent - values], axis=1)
    top, places = ops.top_k(sides, 1 + min(4 + 3 * steps // 100, steps // 4))
    places = ops.cast(places, "int32")
    edges = _edges(top, ops.sum(seen, axis=1)[:, None, None])
    limits = _limits(values, seen, edges, seasons[:, :1])
    excess = ops.maximum(top - edges, 0.0) / limits.reach

    # Each candidate is compared with its neighbours, and with the same point of other seasons.
    padded = ops.pad(sides, ((0, 0), (0, 0), (1, 1)), constant_values=_MISSING)
    others = places[..., None] + (_offsets(seasons)[:, None, None] + 1)
    others = _take(padded, ops.minimum(ops.maximum(others, 0), steps + 1))
    others_excess = ops.maximum(others - edges[..., None], 0.0) / limits.reach[..., None]
    beside, seasonal = (..., slice(len(_NEIGHBOURS))), (..., slice(len(_NEIGHBOURS), None))
    edge, stark = edges / limits.reach, _stark_limit(others, edges, limits.reach)
    far = ops.minimum(limits.far, limits.tail * ops.maximum(stark, 1.51 * edge) - edge)
    is_odd = _above(excess, ops.minimum(limits.odd, limits.dropout))
    is_far = _above(excess, ops.minimum(far, limits.dropout))
    in_run, has_shoulder = _surroundings(others_excess[beside], limits)
    # A run of one exact value that has ended is a stuck sensor.
    next_door = others[..., _MAX_RUN - 1 : _MAX_RUN + 1]
    is_stuck = 1.0 - _above(ops.min(ops.abs(next_door - top[..., None]), axis=3), 0.0)
    end = ops.max(seen * np.arange(steps, dtype="float32"), axis=1)[:, None, None]
    goes_on = ops.max(is_odd * _above(ops.cast(places, "float32"), end - 0.5), axis=2)[..., None]
    in_run = in_run * (1.0 - is_stuck * (1.0 - goes_on))
    cycles, peaks = _count_cycles(others[seasonal], others_excess[seasonal], excess)
    ages = ops.cast(steps - places, "float32")
    recurs, may_recur = _recurrence(cycles, peaks, ages, is_far, edge, seasons)
    unexplained = (1.0 - in_run) * (1.0 - recurs)
    factor = 1.0 + (LEEWAY - 1.0) * may_recur
    if leeway is not None:
        factor = ops.maximum(factor, _take(leeway, places))
    # Each lesser burst makes a large one more credible.
    lesser = ops.sum(is_odd * (1.0 - is_far) * _above(stark, edge + excess), axis=2, keepdims=True)
    doubt = ops.maximum(factor, LEEWAY * has_shoulder)
    is_spike = _above(excess, far * ops.exp(0.6 * lesser) * doubt)
    is_dropout = _above(excess, limits.dropout) * _above(1.5, doubt)
    is_glitch = ops.maximum(is_spike, is_dropout) * unexplained

    # One or two odd readings with no ordinary one after them may be the start of a new level.
    is_odd = ops.maximum(is_odd, is_glitch)
    ordinary = seen - _spread_out(is_odd, places, steps)
    latest = ops.max(ordinary * np.arange(steps, dtype="float32"), axis=1)[:, None, None]
    before = _take(values, ops.cast(latest, "int32")) * np.array([[1], [-1]], "float32")
    is_last = is_odd * _above(ops.cast(places, "float32"), latest)
    is_sudden = _above(limits.span + 0.2 * limits.odd, (before - edges) / limits.reach)
    is_startling = _above(excess, limits.odd * factor) * is_sudden * unexplained
    is_new = _above(2.5, ops.sum(is_last, axis=(1, 2), keepdims=True))
    odd_last = is_last * is_new * ops.maximum(is_startling, is_glitch)
    jumps = ops.sum(odd_last * (top - before), axis=2)
    jump = (jumps[:, :1] - jumps[:, 1:]) / ops.maximum(ops.sum(odd_last, axis=(1, 2))[:, None], 1.0)
    marks = GLITCH * is_glitch * (1.0 - is_last) + ODD_LAST * odd_last
    return Glitches(_spread_out(marks, places, steps) + GLITCH * sentinels, jump)


def known_leeway(known: Tensor, seen: Tensor) -> Tensor:
    """Returns a `leeway` that keeps any reading at which a known column has a rare value.

    `known` holds numbers and category codes. It and `seen` have the shape `(batch, steps, any)`.
    """
    count = ops.maximum(ops.sum(seen, axis=1, keepdims=True), 1.0)
    mean = ops.sum(known, axis=1, keepdims=True) / count
    distance = ops.abs(known - mean) * seen
    # A flag passes this limit if it is set on under a seventh of the steps.
    limit = 3.5 * ops.sum(distance, axis=1, keepdims=True) / count + 1e-5 * ops.abs(mean)
    return 1.0 + 1e6 * _above(ops.max(distance - limit, axis=2), 0.0)


def _sentinels(values: Tensor, seen: Tensor) -> Tensor:
    """Marks a value such as -999 that repeats far below an otherwise unsigned, varying context.

    There may be too many of them for the candidates.
    """
    lowest, highest = (pick(values, axis=1, keepdims=True) for pick in (ops.min, ops.max))
    others = _above(values, lowest) * seen
    least = ops.min(values * others + highest * (1.0 - others), axis=1, keepdims=True)
    count, total = (ops.sum(mask, axis=1, keepdims=True) for mask in (seen - others, seen))
    is_apart = (
        _above(-lowest, highest - least) * (1.0 - _above(0.0, least)) * _above(highest, least)
    )
    return (seen - others) * is_apart * _above(count, 3.5) * _above(0.3 * total, count)


def _edges(top: Tensor, count: Tensor) -> Tensor:
    """Returns the edges of contexts of `count` readings, or zeros if those are too few to judge."""
    rank = ops.floor(ops.minimum(4.005 + 0.03 * count, 0.25 * count))
    chosen = ops.maximum(1.0 - ops.abs(rank - np.arange(top.shape[2], dtype="float32")), 0.0)
    return ops.sum(top * (chosen * _above(count, _MIN_READINGS - 0.5)), axis=2, keepdims=True)


def _limits(values: Tensor, seen: Tensor, edges: Tensor, season: Tensor) -> _Limits:
    """Returns the limits on each side, from the context with its candidates clipped to `edges`."""

    largest = ops.max(ops.abs(edges), axis=1)
    is_blank = _above(1e-25, largest)
    reach = largest + is_blank
    body = ops.minimum(ops.maximum(values, -edges[:, 1]), edges[:, 0]) * seen / reach
    edge = edges[..., 0] / reach
    span, count = sum_over_time(edge), ops.maximum(sum_over_time(seen), 1.0)
    mean, size = sum_over_time(body) / count, sum_over_time(ops.abs(body)) / count

    def mean_change(earlier: Tensor, earlier_seen: Tensor) -> Tensor:
        pairs = seen * earlier_seen
        return (sum_over_time(ops.abs(body - earlier) * pairs) + 0.5 * span) / (
            sum_over_time(pairs) + 1.0
        )

    # It is the error of the better naive forecast, from the last step or from the last season. The
    # second must be clearly better, or chance would make noise look smoother than it is.
    padded = [ops.pad(part, ((0, 0), (1, 0))) for part in (body, seen)]
    lagged = ops.maximum(np.arange(1, values.shape[1] + 1, dtype="int32") - season, 0)
    change = ops.minimum(
        mean_change(*(part[:, :-1] for part in padded)),
        1.25 * mean_change(*(_take(part, lagged) for part in padded)),
    )

    # Roughness is 0.1 for a smooth series, 0.65 for normal noise around zero, and over 1 for a
    # heavy tail. A series that is mostly zero counts as rough.
    depth = ops.minimum(edge[:, :1] - mean, edge[:, 1:] + mean)
    roughness = change / ops.maximum(ops.maximum(size, depth), 1e-6)
    zeros = sum_over_time(_above(1e-3, ops.abs(body)) * seen) / count
    roughness = ops.maximum(roughness, 4.0 * zeros - 2.4)
    skew = ops.clip((span - depth) / ops.maximum(1.5 * depth, 1e-6), 1.0, 3.0)
    tail = ops.exp(ops.minimum(8.0 * ops.square(ops.square(roughness)) * skew, 15.0))
    # An edge faces either away from zero, or towards it.
    away, towards = ops.maximum(edge, 0.0), ops.maximum(-edge, 0.0)
    tail = ops.minimum(tail, 10.0 + 1e9 * away)  # Values of one sign have no tail past zero.
    never = _NEVER * is_blank
    odd = ops.maximum(2.05 * span * tail, 1.05 * away + 0.52 * towards) + never
    far = ops.maximum(4.1 * away, 2.05 * span) * tail + 1.05 * towards + never
    # Small counts seldom change, but when they do, one step can take them to zero.
    moves = sum_over_time(_above(ops.abs(body - padded[0][:, :-1]), 0.0) * seen) / count
    step = change / ops.maximum(moves, 1e-6)
    is_near_zero = _above(ops.maximum(1.5 * step, 0.151) + _above(roughness, 0.33), towards)
    dropout = 0.951 * towards + _NEVER * is_near_zero
    return _Limits(*(part[..., None] for part in (reach, span, tail, odd, far, dropout)))


def _offsets(seasons: Tensor) -> Tensor:
    """Returns the steps from a reading to its neighbours and to its other seasons.

    The shape is `(batch or 1, offsets)`. A year is no whole number of weeks, and its peaks move by
    a day, so each lag of a long season comes with a step to either side.
    """
    is_inexact = ops.cast(seasons > 40, "int32") * ops.minimum(seasons % 24, 1)
    slack = is_inexact[..., None, None] * np.array([[-1], [0], [1]], "int32")
    lags = ops.reshape(seasons[..., None, None] * _CYCLES + slack, (-1, 6 * len(_CYCLES)))
    return ops.concatenate([ops.minimum(seasons[:, :1], 1) * _NEIGHBOURS, lags], axis=1)


def _surroundings(beside: Tensor, limits: _Limits) -> tuple[Tensor, Tensor]:
    """Returns which candidates are in a run of odd readings, and which have a shoulder.

    A true peak or trough often builds up or dies away, but a glitch stands alone. `beside` holds
    the excess of each candidate's `_NEIGHBOURS`.
    """
    is_odd = _above(beside, ops.minimum(limits.odd, 0.25 * limits.dropout)[..., None])
    is_far = _above(beside, ops.minimum(limits.far, limits.dropout)[..., None])
    shape = (len(_NEIGHBOURS), _MAX_RUN + 1)
    runs = np.float32(np.tri(*shape) - np.tri(*shape, -_MAX_RUN))
    in_run = _above(ops.max(ops.matmul(is_odd, runs), axis=3), _MAX_RUN - 0.5)
    return in_run, ops.max((is_odd - is_far)[..., 1:-1], axis=3)


def _stark_limit(others: Tensor, edges: Tensor, reach: Tensor) -> Tensor:
    """Returns the value, over `reach`, at which a candidate dwarfs a neighbour and its seasons.

    A hundred times a quiet hour's reading may be only a few times the busiest one's. `others` holds
    the readings at the `_offsets`.
    """
    start = len(_NEIGHBOURS) + len(_CYCLES)  # The shorter season, without slack.
    cycles = others[..., start : start + len(_CYCLES)]
    count = ops.sum(_above(cycles, 0.5 * _MISSING), axis=3)
    usual = ops.sum(ops.minimum(ops.maximum(cycles, 0.0), edges[..., None]), axis=3)
    neighbour = ops.min(others[..., _MAX_RUN - 1 : _MAX_RUN + 1], axis=3)
    usual = ops.maximum(usual / ops.maximum(count, 1.0), neighbour) / reach
    # It holds only on a side that faces away from zero, and with a few seasons to go by.
    return 15.1 * usual + _NEVER * (_above(2.5, count) + _above(0.99, edges / reach))


def _count_cycles(others: Tensor, others_excess: Tensor, excess: Tensor) -> tuple[Tensor, Tensor]:
    """Returns how many other cycles show a candidate's point of a season, and how many peak there.

    `others` holds the readings at the seasonal `_offsets`. The results have a last axis of seasons.
    """

    def count(is_so: Tensor) -> Tensor:
        by_slack = ops.reshape(is_so, (-1, 3, len(_CYCLES)))
        return ops.reshape(ops.sum(ops.max(by_slack, axis=1), axis=1), (-1, 2, excess.shape[2], 2))

    is_peak = _above(others_excess, 0.2 * excess[..., None])
    return count(_above(others, 0.5 * _MISSING)), count(is_peak)


def _recurrence(
    cycles: Tensor, peaks: Tensor, ages: Tensor, is_far: Tensor, edge: Tensor, seasons: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns which candidates recur with a season, and which may, for all the context shows."""
    lengths = ops.cast(seasons, "float32")[:, None, None]
    is_season = _above(lengths, 1.5)
    agreed = _above(peaks, ops.maximum(0.6 * cycles - 0.3, 0.5)) * is_season
    # A peak with no other cycle to go by is worth the risk only if it would be due again soon.
    is_due = _above(ages[..., None], ops.minimum(0.5 * lengths, lengths - 12.0))
    untested = ops.max(_above(0.5, cycles) * is_season * is_due, axis=3) * _above(edge, 0.99)
    # Two glitches may be a long season apart by chance, but then there are usually others too.
    only_twice = agreed[..., 1] * _above(1.5, peaks[..., 1])
    most = _above(ops.sum(is_far * (only_twice - 0.5), axis=(1, 2), keepdims=True), -0.25)
    recurs = ops.maximum(agreed[..., 0], agreed[..., 1] - only_twice)
    return recurs, ops.maximum(untested, only_twice * most)


def _above(values: Tensor, limit: Tensor) -> Tensor:
    return ops.cast(values - limit > 0, "float32")


def _flat_places(places: Tensor, outer: Tensor, steps: int) -> Tensor:
    """Returns `places` as indices of a flattened array, whose rows have the shape of `outer`."""
    rows = ops.cumsum(ops.reshape(ops.cast(ops.ones_like(outer), "int32"), (-1,)), axis=0) - 1
    shape = (-1, *outer.shape[1:], *[1] * (len(places.shape) - len(outer.shape)))
    return places + ops.reshape(rows * steps, shape)


def _take(values: Tensor, places: Tensor) -> Tensor:
    """Returns `values` at `places` along their last axis. The leading axes of both agree."""
    flat = _flat_places(places, values[..., 0], values.shape[-1])
    return ops.take(ops.reshape(values, (-1,)), flat, axis=0)


def _spread_out(numbers: Tensor, places: Tensor, steps: int) -> Tensor:
    """Returns the candidates' `numbers` at their `places` among zeros, shape `(batch, steps)`."""
    flat = ops.reshape(_flat_places(places, places[:, 0, 0], steps), (-1, 1))
    size = ops.shape(places)[0] * steps
    return ops.reshape(ops.scatter(flat, ops.reshape(numbers, (-1,)), (size,)), (-1, steps))
