"""Quantile regression, the objective of a forecaster."""

from typing import Any, Protocol

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Tensor
from kseq.objectives.base import Objective, token_mean

# A jump in a flat series can be millions of units, and would dominate the reported loss.
_MAX_ERROR = 100.0
_TOTALS_WEIGHT = 0.1  # It is small, so that early stopping follows the loss of single steps.


class ForecastSchema(Protocol):
    """The quantile levels that a forecaster learns, and the number of steps that it forecasts."""

    levels: tuple[float, ...]
    horizon: int


class ForecastModel(Protocol):
    """The part of a `kseq.Forecaster` that `Pinball` needs."""

    schema: ForecastSchema


@keras.saving.register_keras_serializable("kseq")
class Pinball(Objective):
    """The pinball loss (Koenker and Bassett 1978), measured in each window's own unit.

    It is averaged over the quantile levels and over an ensemble's members, so the members learn
    independently. The quantiles of the running totals add their own loss at each step, up to the
    first unknown target.

    Args:
        **kwargs: Arguments of `keras.layers.Layer`, such as `name`.
    """

    def compute(
        self, model: ForecastModel, inputs: object, targets: Tensor, logits: Any, weights: Tensor
    ) -> Tensor:
        """Returns the batch's loss. Here `logits` is the dict that a `kseq.Forecaster` returns."""
        levels, unit = np.array(model.schema.levels, "float32"), logits["unit"]
        known = weights > 0
        targets = ops.where(known, targets, 0.0)
        counts = np.arange(1, model.schema.horizon + 1, dtype="float32")
        all_known = ops.equal(ops.cumsum(ops.cast(known, "float32"), axis=1), counts)
        steps = _pinball(targets, logits["quantiles"], unit, levels)
        totals = _pinball(ops.cumsum(targets, axis=1), logits["total"], unit * counts, levels)
        return token_mean(steps + _TOTALS_WEIGHT * ops.where(all_known, totals, 0.0), weights)


def _pinball(targets: Tensor, quantiles: Tensor, unit: Tensor, levels: np.ndarray) -> Tensor:
    """Returns the pinball loss averaged over members and levels, shape `(batch, horizon)`.

    Errors are clipped to `_MAX_ERROR` units in the value, but not in the gradient.
    """
    errors = (targets[..., None, None] - quantiles) / unit[..., None, None]
    errors = errors - ops.stop_gradient(errors - ops.clip(errors, -_MAX_ERROR, _MAX_ERROR))
    return ops.mean(ops.maximum(levels * errors, (levels - 1) * errors), axis=(2, 3))
