"""Takes glitches out of a context, and puts back into a forecast what its context was rid of.

No function here needs a static horizon.
"""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from kseq.layers.scaling import shift_later
from kseq.layers.types import Tensor
from kseq.networks.heads import mean_weights, normal_scores, sort_ascending
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.traced.glitches import find_glitches
from kseq.text.ops import provided_by


class CleanContext(NamedTuple):
    """A context in which glitches and odd last readings are missing.

    Attributes:
        context: The values, shape `(batch, steps)`. They are zero where `seen` is zero.
        seen: One where a value was observed and kept, and zero elsewhere.
        glitches: 1 for a glitch, 2 for an odd last reading, and 0 elsewhere, as int32.
        jump: The change of level if the odd last readings are true, shape `(batch, 1)`.
    """

    context: Tensor
    seen: Tensor
    glitches: Tensor
    jump: Tensor


def clean_context(
    context: Tensor, seen: Tensor, seasons: Tensor, leeway: Tensor | None = None
) -> CleanContext:
    """Sets aside the glitches of a context. It takes the arguments of `find_glitches`."""
    with provided_by(keras.ops):
        marks, jump = find_glitches(context, seen, ops.convert_to_tensor(seasons), leeway)
    kept = ops.relu(1.0 - marks)
    return CleanContext(context * kept, seen * kept, ops.cast(marks, "int32"), jump)


def is_whole(context: Tensor) -> Tensor:
    """Returns 1 for each context that has only whole numbers, and else 0, shape `(batch, 1)`."""
    return ops.cast(ops.max(context - ops.floor(context), axis=1, keepdims=True) <= 0, "float32")


def with_holidays(steps: Tensor, totals: Tensor, factors: Tensor | None) -> tuple[Tensor, Tensor]:
    """Returns the quantiles of steps and of running totals, with each step scaled by its factor.

    A total moves as the steps' medians do, and its interval is scaled by their mean factor.

    Args:
        steps: The quantiles of each step, shape `(batch, horizon, ..., levels)`. The middle level
            is the median.
        totals: The quantiles of the running totals, in the same shape.
        factors: The holiday factors, shape `(batch, horizon)`, or `None` for none.
    """
    if factors is None:
        return steps, totals
    factors = factors[(..., *[None] * (len(steps.shape) - 2))]
    median = ops.stop_gradient(steps[..., steps.shape[-1] // 2][..., None])
    excess = factors - 1.0
    mean_excess = ops.cumsum(excess, axis=1) / ops.cumsum(ops.ones_like(excess), axis=1)
    moved = ops.cumsum(median * excess, axis=1)
    return steps * factors, totals + moved + mean_excess * (totals - ops.cumsum(median, axis=1))


def with_payments(
    steps: Tensor, totals: Tensor, ahead: Tensor | None, levels: Sequence[float]
) -> tuple[Tensor, Tensor]:
    """Returns the quantiles of steps and of running totals, with the payments that are due.

    A payment's error is independent of the forecast's, so their variances add up.

    Args:
        steps: The quantiles of each step, shape `(batch, horizon, ..., levels)`.
        totals: The quantiles of the running totals, in the same shape.
        ahead: `Payments.ahead`, or `None` for none.
        levels: The quantiles' levels.
    """
    if ahead is None:
        return steps, totals
    scores = normal_scores(levels)
    sides = np.stack([np.maximum(-scores, 0), np.maximum(scores, 0)]).astype("float32")

    def moved(quantiles: Tensor, amount: Tensor, deviations: Tensor) -> Tensor:
        extra = ops.matmul(deviations, sides)
        for _ in quantiles.shape[3:]:
            amount, extra = ops.expand_dims(amount, 2), ops.expand_dims(extra, 2)
        median = ops.expand_dims(quantiles[..., len(levels) // 2], -1)
        share = extra / (extra + ops.stop_gradient(ops.abs(quantiles - median)) + 1e-30)
        # This is what a hypotenuse adds to a side, in a form that cannot overflow.
        gain = extra * share / (ops.sqrt(ops.square(share) + ops.square(1.0 - share)) + 1.0 - share)
        return quantiles + amount + gain * np.sign(np.subtract(levels, 0.5), dtype="float32")

    amount, deviations = ahead[..., :1], ahead[..., 1:]
    size = ops.max(deviations, axis=1, keepdims=True) + 1e-30
    so_far = size * ops.sqrt(ops.cumsum(ops.square(deviations / size), axis=1))
    return moved(steps, amount, deviations), moved(totals, ops.cumsum(amount, axis=1), so_far)


def finished(
    schema: Schema, quantiles: Tensor, floored: Tensor, whole: Tensor, jump: Tensor | None
) -> dict[str, Tensor]:
    """Sorts, clips and rounds the quantiles of steps and totals, `(batch, 2, horizon, levels)`.

    The other tensors are as in `ScaledWindow`.

    Returns:
        `quantiles` and `total`, each `(batch, horizon, levels)`, and `mean`.
    """
    floor = ops.reshape(ops.where(floored, 0.0, -np.inf), (-1, 1, 1))
    quantiles = ops.maximum(sort_ascending(quantiles), floor[:, None])
    mean = ops.sum(quantiles[:, 0] * mean_weights(schema.levels), axis=2)
    if jump is not None:  # After the mean, which an odd last reading must not move.
        parts = stretched(quantiles[:, 0], quantiles[:, 1], jump, schema.levels)
        quantiles = ops.maximum(ops.stack(parts, axis=1), floor[:, None])
    if schema.counts:
        quantiles = rounded(quantiles, whole)
    steps = quantiles[:, 0]
    is_later = ops.minimum(ops.cumsum(ops.ones_like(steps[..., :1]), axis=1) - 1.0, 1.0)
    total = is_later * quantiles[:, 1] + (1.0 - is_later) * steps
    if schema.floor != "none":
        # Strides that double give the running maximum. Their zeros suit only totals with a floor.
        highest = total
        for power in range((schema.horizon - 1).bit_length()):
            highest = ops.maximum(highest, shift_later(highest, 2**power))
        total = ops.maximum(total, highest + floor)
    return {"quantiles": steps, "total": total, "mean": mean}


def stretched(
    steps: Tensor, totals: Tensor, jump: Tensor, levels: Sequence[float]
) -> tuple[Tensor, Tensor]:
    """Returns the quantiles of steps and totals, with those on the side of `jump` moved by it.

    The levels from 0.9 up, or from 0.1 down, take all of the jump, and those up to the quartile
    none. So the quantiles stay in order.

    Args:
        steps: The quantiles of each step, shape `(batch, horizon, levels)`.
        totals: The quantiles of the running totals, in the same shape.
        jump: The change of level that odd last readings suggest, shape `(batch, 1)`.
        levels: The quantiles' levels.
    """
    distances = np.outer([1, -1], np.subtract(levels, 0.5))
    upper, lower = np.clip((distances - 0.25) / 0.15, 0, 1).astype("float32")
    shift = (ops.relu(jump) * upper - ops.relu(-jump) * lower)[:, None]
    return steps + shift, totals + shift * ops.cumsum(ops.ones_like(steps[..., :1]), axis=1)


def rounded(quantiles: Tensor, whole: Tensor) -> Tensor:
    """Rounds the quantiles `(batch, ...)` of each window whose `whole`, `(batch, 1)`, is 1."""
    whole = whole[(..., *[None] * (len(quantiles.shape) - 2))]
    return whole * ops.floor(quantiles + 0.5) + (1.0 - whole) * quantiles
