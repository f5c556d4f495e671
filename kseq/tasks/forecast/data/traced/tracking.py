"""Judges each new reading by the last forecast, and adapts the intervals to those errors.

This is quantile tracking (Gibbs and Candès 2021, Angelopoulos et al. 2023) on the logarithm of a
factor that stretches every interval around its median. The factor learns only whether a reading
lay outside q10 to q90, so it has no unit, and a glitch moves it no more than any other miss.
The operations are those of `kseq.text.ops`, so that an export can trace them.
"""

import math

import numpy as np

from kseq.tasks.forecast.data.parsing.numbers import MAX_MAGNITUDE
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.traced.intervals import (
    ANOMALY_COVERAGE,
    are_whole,
    central_interval,
    level_shares,
    median_of,
    running_maximum,
    side_of,
)
from kseq.text import ops
from kseq.text.ops import Tensor

_TAIL = 0.1
_LEARNING_RATE = 0.08
_MAX_LOG_FACTOR = math.log(10)  # It bounds the time to recover from a stuck sensor.

# The state has these entries, and then the last forecast's quantiles for the next reading.
_LOG_FACTOR, _STARTED, _NEGATIVE, _FRACTIONAL, _QUANTILES = range(5)


def empty_tracker(schema: Schema) -> np.ndarray:
    """Returns the `state` of `update` before any forecast."""
    return np.zeros((1, _QUANTILES + len(schema.levels)), "float32")


def unadapted(state: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Returns a state that has learnt nothing, and judges by the model's own `quantiles`."""
    state = state.copy()
    state[:, _LOG_FACTOR], state[:, _QUANTILES:] = 0, quantiles[:, 0]
    return state


def update(
    schema: Schema,
    reading: Tensor,
    observed: Tensor,
    quantiles: Tensor,
    total: Tensor,
    state: Tensor,
) -> dict[str, Tensor]:
    """Takes a reading and the forecast from just after it. This is the signature `update`.

    Args:
        schema: The model's schema.
        reading: The new value of the target, shape `(1,)`.
        observed: 1 if there is such a value, and 0 if it is missing.
        quantiles: The model's own forecast of the following steps, shape `(1, horizon, levels)`.
        total: That of their running total.
        state: The previous call's `next_state`, or zeros.

    Returns:
        The adapted `quantiles` and `total`; the quantiles that were `expected` for the reading;
            the flags `outside` and `anomaly`, as from `side_of`; and `next_state`.
    """
    usable = (ops.abs(reading) <= MAX_MAGNITUDE) & (observed > 0)  # False for NaN.
    reading = ops.where(usable, reading, 0.0)
    judged, expected = usable & (state[:, _STARTED] > 0), state[:, _QUANTILES:]
    error = ops.where(judged, _miss(schema, reading, expected) - 2 * _TAIL, 0.0)
    log_factor = state[:, _LOG_FACTOR] + _LEARNING_RATE * error
    log_factor = ops.clip(log_factor, -_MAX_LOG_FACTOR, _MAX_LOG_FACTOR)
    negative = ops.maximum(state[:, _NEGATIVE], ops.cast(reading < 0, "float32"))
    fractional = ops.maximum(state[:, _FRACTIONAL], reading - ops.floor(reading))
    counts = (fractional <= 0) & schema.counts

    whole = (counts & are_whole(quantiles)[:, 0])[:, None, None]
    lowest = ops.min(quantiles, axis=(1, 2))
    floored = ((negative <= 0) & (lowest >= 0) & (schema.floor != "none"))[:, None, None]
    factor = ops.exp(log_factor)[:, None, None]
    quantiles, total = (_stretched(schema, q, factor, whole, floored) for q in (quantiles, total))
    total = ops.where(floored, running_maximum(total), total)

    sides, was_whole = {}, counts & are_whole(expected)[:, 0]
    for name, coverage in {"outside": 1 - 2 * _TAIL, "anomaly": ANOMALY_COVERAGE}.items():
        bounds = central_interval(expected, schema.levels, coverage, was_whole)
        sides[name] = side_of(reading, *bounds) * ops.cast(judged, "int32")
    entries = ops.stack([log_factor, ops.ones_like(log_factor), negative, fractional], axis=1)
    next_state = ops.concatenate([entries, quantiles[:, 0]], axis=1)
    outputs = {"quantiles": quantiles, "total": total, "expected": expected, **sides}
    return outputs | {"next_state": next_state}


def _miss(schema: Schema, reading: Tensor, quantiles: Tensor) -> Tensor:
    """Returns 1 if the reading lay outside q10 to q90, 0 if inside, and a share if it is a tie.

    A count stands for all the levels at which it is the quantile (Czado et al. 2009). If rare sales
    counted as inside whenever they are zero, their intervals would shrink to nothing.
    """
    shares = level_shares(schema.levels)
    low, high = (
        ops.sum(ops.cast(below, "float32") * shares, axis=1) + margin
        for below, margin in [
            (quantiles < reading[:, None], -1e-3),
            (quantiles <= reading[:, None], 1e-3),
        ]
    )
    inside = ops.clip(high, _TAIL, 1 - _TAIL) - ops.clip(low, _TAIL, 1 - _TAIL)
    return 1.0 - inside / (high - low)


def _stretched(
    schema: Schema, quantiles: Tensor, factor: Tensor, whole: Tensor, floored: Tensor
) -> Tensor:
    """Returns `quantiles` with their distances from the median multiplied by `factor`."""
    # Counts get back what rounding took, or else an interval from 0 to 0 could never widen.
    fractions = ops.cast(whole, "float32") * (np.array(schema.levels, "float32") - 0.5)
    median = median_of(quantiles)[..., None]
    quantiles = median + factor * (quantiles - median + fractions)
    quantiles = ops.where(whole, ops.floor(quantiles + 0.5), quantiles)
    return ops.where(floored, ops.maximum(quantiles, 0.0), quantiles)
