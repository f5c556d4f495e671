"""Forecasts past a model's horizon, by feeding each forecast back as history.

A forecast is smoother than real history, and the model takes it for certain. So the later calls
give the centre of the intervals and their seasonal pattern, but their width and shape go on from
the first call's.
The operations are those of `kseq.text.ops`, so that an export can trace them.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.traced.intervals import (
    are_whole,
    level_shares,
    median_of,
    running_maximum,
    sum_over_time,
)
from kseq.text import ops
from kseq.text.ops import Tensor

Tensors: TypeAlias = Mapping[str, Tensor]

# The mean correlation of a random walk's errors at two leads, which is nearly the same for any
# horizon. Its intervals grow with the square root of the lead.
_RANDOM_WALK = 0.72
_MIN_CORRELATION, _MAX_CORRELATION = 0.05, 0.9
_UNKNOWN_CORRELATION = 0.4  # A horizon of one step does not show it.
_POWERS = (0.05, 0.7)
_PRIOR_CYCLES = 1.5  # The first call's power counts for as much as this many seasons of changes.
_SMALL_COUNT = 5  # Below this, a median of whole numbers is a poor stand-in for the mean.
_TINY = 1e-30


class RollState(NamedTuple):
    """What one call of `roll` hands to the next. Each is float32, and `(batch, 1)` unless noted.

    A step's spread is the standard deviation that its quantiles imply.

    Attributes:
        steps: The number of steps forecast so far.
        floored: One if forecasts are clipped at zero.
        whole: One if they are whole numbers.
        correlation: The mean correlation between the errors of two steps, in the first call.
        slope: The power of the lead by which that call's own spreads grew.
        far_power: The power of the lead by which spreads grow after the first season.
        unit: The mean spread over the first season, while the history was still mostly real.
        spreads: The model's own spreads over the latest season, shape `(batch, season)`.
        shown: The widened spreads of the latest season, in a call of over two seasons.
        shape: The sum of the quantiles' offsets from their median over the first season, shape
            `(batch, levels)`.
        spread_sum: The sum of the spreads so far.
        spread_norm: The square root of the sum of their squares.
        first_spread: The spread of the first call's last total, as those two sums give it.
        offsets: That total's quantiles minus its mean, shape `(batch, levels)`.
        total: The quantiles of the total so far, shape `(batch, levels)`.
        mean: The mean of the total so far.
        owed: What rounding has left out of the counts that were fed back.
    """

    steps: Tensor
    floored: Tensor
    whole: Tensor
    correlation: Tensor
    slope: Tensor
    far_power: Tensor
    unit: Tensor
    spreads: Tensor
    shown: Tensor
    shape: Tensor
    spread_sum: Tensor
    spread_norm: Tensor
    first_spread: Tensor
    offsets: Tensor
    total: Tensor
    mean: Tensor
    owed: Tensor

    @classmethod
    def zeros(cls, schema: Schema, batch: int) -> "RollState":
        """Returns the state before the first call."""
        sizes = dict.fromkeys(["shape", "offsets", "total"], len(schema.levels))
        sizes |= {"spreads": max(schema.season, schema.horizon), "shown": schema.season}
        return cls(*(np.zeros((batch, sizes.get(name, 1)), "float32") for name in cls._fields))


def roll(
    schema: Schema, window: Tensors, outputs: Tensors, state: RollState
) -> tuple[dict[str, Tensor], dict[str, Tensor], RollState]:
    """Turns one call's outputs into the next part of a long forecast.

    Args:
        schema: The model's schema.
        window: The call's inputs, of which `values` and `observed` are read.
        outputs: Its `quantiles`, `total` and `mean`.
        state: The state from the previous call, or zeros.

    Returns:
        That part's `quantiles`, `total` and `mean`, which for the first call are unchanged; the
            `values` and `observed` of the next call's history; and the next state.
    """
    first = state.steps < 1
    spreads = _spread(schema, outputs["quantiles"])
    state = _begun(schema, window, outputs, spreads, state)
    factors, state = _widening(schema, spreads, state)
    factors = ops.where(first, 1.0, factors)
    median = median_of(outputs["quantiles"])[..., None]
    offsets, state = _reshaped(schema, outputs["quantiles"], spreads, state)
    quantiles = median + factors[..., None] * offsets
    total, state = _totals(schema, outputs, factors * spreads, state)
    part = {
        name: ops.where(first[..., None], outputs[name], _rounded(values, state))
        for name, values in {"quantiles": quantiles, "total": total}.items()
    }
    history, state = _next_history(schema, window, outputs, state)
    state = state._replace(steps=state.steps + schema.horizon, total=part["total"][:, -1])
    return part | {"mean": outputs["mean"]}, history, state


def _begun(
    schema: Schema, window: Tensors, outputs: Tensors, spreads: Tensor, state: RollState
) -> RollState:
    """Returns the state with what only the first call can tell, if this is that call."""
    seen = ops.cast(window["observed"][:, : schema.context, 0], "float32")
    context = ops.where(seen > 0, window["values"][:, : schema.context, 0], 0.0)
    floored = (ops.min(context, axis=1, keepdims=True) >= 0) & (schema.floor != "none")
    if schema.floor == "counts":
        floored &= are_whole(context)
    quantiles = outputs["quantiles"]
    all_zero = ops.max(ops.abs(quantiles), axis=(1, 2))[:, None] <= 0  # That is no sign of counts.
    whole = are_whole(quantiles) & (are_whole(context) | ~all_zero) & schema.counts

    # The total's spread lies between that of independent errors and the sum of the spreads.
    last = outputs["total"][:, -1:]
    size = sum_over_time(spreads) + _TINY
    independent = sum_over_time(ops.square(spreads / size))
    excess = ops.square(ops.minimum(_spread(schema, last), size) / size) - independent
    correlation = excess / ops.maximum(1.0 - independent, 0.01)
    bounds = (_MIN_CORRELATION, _MAX_CORRELATION)
    if schema.horizon == 1:
        bounds = (_UNKNOWN_CORRELATION, _UNKNOWN_CORRELATION)
    correlation = ops.clip(correlation, *bounds)
    logs = np.log(np.arange(1, schema.horizon + 1, dtype="float32"))
    sizes = ops.log(ops.maximum(spreads / size, 0.1 / schema.horizon))
    slope = sum_over_time(sizes * (logs - logs.mean())) / max(float(logs.var()) * len(logs), 0.1)
    found = {
        "floored": ops.cast(floored, "float32"),
        "whole": ops.cast(whole, "float32"),
        "correlation": correlation,
        "slope": ops.maximum(slope, 0.0),
        "far_power": _far_power(schema, context, seen, correlation * (0.5 / _RANDOM_WALK)),
        "first_spread": size * ops.sqrt(correlation + (1.0 - correlation) * independent),
        "offsets": last[:, 0] - sum_over_time(outputs["mean"]),
    }
    kept = state._asdict()
    return state._replace(**{n: ops.where(state.steps < 1, found[n], kept[n]) for n in found})


def _far_power(schema: Schema, context: Tensor, seen: Tensor, near_power: Tensor) -> Tensor:
    """Returns the power by which errors grow from one season to the next, shape `(batch, 1)`.

    Errors that add up within hours may still fade by the next day. The first call cannot show that,
    but the context does, by how its changes grow with their lag. It counts for more if it is long.
    """
    near = -(-max(schema.season, schema.horizon) // schema.season) * schema.season
    far = schema.context // 2 // schema.season * schema.season
    if far < 2 * near:
        return near_power
    sizes = []
    for lag in (near, far):
        pairs = seen[:, lag:] * seen[:, :-lag]
        roots = ops.sqrt(ops.abs(context[:, lag:] - context[:, :-lag]))  # They tame a glitch.
        sizes.append(
            ops.log(sum_over_time(roots * pairs) / ops.maximum(sum_over_time(pairs), 1.0) + _TINY)
        )
    power = ops.clip(2.0 * (sizes[1] - sizes[0]) / math.log(far / near), *_POWERS)
    weight = sum_over_time(pairs) / (sum_over_time(pairs) + _PRIOR_CYCLES * near)
    return weight * power + (1.0 - weight) * near_power


def _widening(schema: Schema, spreads: Tensor, state: RollState) -> tuple[Tensor, RollState]:
    """Returns the factor on each step's intervals, shape `(batch, horizon)`, and the next state.

    It undoes the narrowing that the smooth history caused, measured over a whole season so that a
    quiet night does not count as such. Intervals then grow with a power of the lead: not at all if
    the errors are independent, and with its square root if they are those of a random walk.
    """
    span = max(schema.season, schema.horizon)
    latest = ops.concatenate([state.spreads, spreads], axis=1)[:, -span:]
    recent = sum_over_time(latest) / ops.minimum(state.steps + schema.horizon, float(span))
    unit = ops.where(state.steps < span, recent, state.unit)
    restoring = ops.maximum(unit, recent) / ops.maximum(recent, 1e-6 * unit + _TINY)
    leads = np.arange(1, schema.horizon + 1, dtype="float32") / schema.horizon
    power = state.correlation * (0.5 / _RANDOM_WALK)
    # Each call starts narrow again. But within a season, a steep slope may be that of a morning.
    own_growth = ops.power(leads, ops.minimum(state.slope, power if schema.seasons else 1.0))
    ahead, knee = leads + state.steps / schema.horizon, span / schema.horizon
    growth = ops.power(ops.minimum(ahead, knee), power) / own_growth
    growth = growth * ops.power(ops.maximum(ahead / knee, 1.0), state.far_power)
    factors, season = restoring * growth, schema.season
    if schema.horizon > 2 * season:  # A long call ends far wider than the next one starts.
        earlier = ops.take(state.shown, np.arange(schema.horizon, dtype="int32") % season, axis=1)
        factors = ops.maximum(factors, earlier / (spreads + 1e-3 * earlier + _TINY))
        shown = ops.where(state.steps < 1, spreads, factors * spreads)[:, -season:]
        state = state._replace(shown=shown)
    return factors, state._replace(spreads=latest, unit=unit)


def _reshaped(
    schema: Schema, quantiles: Tensor, spreads: Tensor, state: RollState
) -> tuple[Tensor, RollState]:
    """Returns offsets from the median with the first season's shape, and the next state.

    A smooth history can skew a later call until one side has no width. But a step whose interval
    reaches down to a floor at zero is truly skewed, so it neither lends a shape nor takes one.
    """
    offsets = quantiles - median_of(quantiles)[..., None]
    is_clear = (state.floored < 1) | (quantiles[..., schema.levels.index(0.1)] > 0)
    clear = ops.cast(is_clear, "float32")[..., None]
    is_early = ops.cast(state.steps < schema.season, "float32")
    shape = (state.shape + is_early * ops.sum(clear * offsets, axis=1))[:, None]
    size = _spread(schema, shape)[..., None]
    weight = clear * ops.cast(size > 0, "float32")
    shaped = spreads[..., None] * (shape / ops.maximum(size, _TINY))
    return weight * shaped + (1.0 - weight) * offsets, state._replace(shape=shape[:, 0])


def _totals(
    schema: Schema, outputs: Tensors, spreads: Tensor, state: RollState
) -> tuple[Tensor, RollState]:
    """Returns the quantiles of the running total, and the next state.

    Means add up, which medians do not. Around them lie the first call's quantiles, stretched to
    the spread of a sum of equally correlated errors. Only the correlated share stays skewed.
    """
    sums = state.spread_sum + ops.cumsum(spreads, axis=1)
    size = sums[:, -1:] + _TINY  # Squares of the raw spreads could overflow.
    squares = ops.square(state.spread_norm / size) + ops.cumsum(ops.square(spreads / size), axis=1)
    shared = state.correlation
    variance = shared * ops.square(sums / size) + (1.0 - shared) * squares
    stretch = (size * ops.sqrt(variance) / (state.first_spread + _TINY))[..., None]
    offsets = state.offsets[:, None]
    mirrored = ops.take(offsets, np.arange(len(schema.levels), dtype="int32")[::-1], axis=2)
    skew = (1.0 + shared[..., None] * (stretch - 1.0)) * (offsets + mirrored)
    means = state.mean + ops.cumsum(outputs["mean"], axis=1)
    total = means[..., None] + 0.5 * (stretch * (offsets - mirrored) + skew)
    rising = running_maximum(ops.maximum(total, state.total[:, None]))
    norm = size * ops.sqrt(squares[:, -1:])
    state = state._replace(spread_sum=sums[:, -1:], spread_norm=norm, mean=means[:, -1:])
    return ops.where(state.floored[..., None] > 0, rising, total), state


def _next_history(
    schema: Schema, window: Tensors, outputs: Tensors, state: RollState
) -> tuple[dict[str, Tensor], RollState]:
    """Returns the history that ends with this call's forecast, and the next state.

    The target is the median, or the mean where the median says little, as for rare sales. Counts
    are rounded so that their sum is kept. A past-only column repeats its last season.
    """
    now, horizon, quantiles = schema.context, schema.horizon, outputs["quantiles"]
    median = median_of(quantiles)
    small = (state.whole > 0) & (ops.abs(median) < _SMALL_COUNT)
    target = ops.where(small | (median <= quantiles[..., 0]), outputs["mean"], median)
    if schema.counts:
        owed = state.owed + ops.cumsum(target - ops.floor(target), axis=1)
        paid = ops.floor(ops.concatenate([state.owed, owed], axis=1) + 0.5)
        target = ops.where(state.whole > 0, ops.floor(target) + paid[:, 1:] - paid[:, :-1], target)
        state = state._replace(owed=owed[:, -1:] - paid[:, -1:])
    last_season = (now - schema.season + np.arange(horizon) % schema.season).astype("int32")
    end = 1 + sum(column.role == "past" for column in schema.covariates)
    history = {}
    for name, fed in {"values": target, "observed": ops.ones_like(target, "int32")}.items():
        rows, columns = window[name], [fed[..., None]]
        if end > 1:
            columns.append(ops.take(rows[..., 1:end], last_season, axis=1))
        if end < schema.width:
            columns.append(rows[:, now:, end:])
        joined = ops.concatenate([rows[:, :now], ops.concatenate(columns, axis=2)], axis=1)
        history[name] = joined[:, horizon:]
    return history, state


def _rounded(quantiles: Tensor, state: RollState) -> Tensor:
    """Returns `quantiles` clipped at zero and rounded, as the model's own would be."""
    quantiles = ops.where(state.floored[..., None] > 0, ops.maximum(quantiles, 0.0), quantiles)
    return ops.where(state.whole[..., None] > 0, ops.floor(quantiles + 0.5), quantiles)


def _spread(schema: Schema, quantiles: Tensor) -> Tensor:
    """Returns the standard deviation of each step, shape `(batch, steps)`."""
    shares, extent = level_shares(schema.levels), quantiles[..., -1:] - quantiles[..., :1] + _TINY
    scaled = (quantiles - quantiles[..., :1]) / extent  # Squares of raw values could overflow.
    centred = scaled - ops.sum(shares * scaled, axis=2, keepdims=True)
    return extent[..., 0] * ops.sqrt(ops.sum(shares * ops.square(centred), axis=2))
