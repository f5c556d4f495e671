"""Quantile regression, the objective of a forecaster."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Tensor
from kseq.objectives.base import Objective, token_mean

# In units. A jump in a flat series may be millions, and would drown all else in the reported loss.
_FARTHEST = 100.0
_TOTALS_WEIGHT = 0.1  # Small, so that early stopping follows the steps.


@keras.saving.register_keras_serializable("kseq")
class Pinball(Objective):
    """The pinball loss (Koenker and Bassett 1978), in each window's own unit.

    It is the mean over levels, and over an ensemble's members, which so learn apart. The
    quantiles of totals add their own loss for each step, as far as all targets are known.
    """

    def compute(
        self, model: keras.Model, inputs: Any, targets: Tensor, logits: Any, weights: Tensor
    ) -> Tensor:
        """`logits` is what a call of `kseq.Forecaster` returns."""
        levels, unit = np.array(model.schema.levels, "float32"), logits["unit"]
        seen = weights > 0
        targets = ops.where(seen, targets, 0.0)
        counts = np.arange(1, model.schema.horizon + 1, dtype="float32")
        unbroken = ops.equal(ops.cumsum(ops.cast(seen, "float32"), axis=1), counts)
        steps = _pinball(targets, logits["quantiles"], unit, levels)
        totals = _pinball(ops.cumsum(targets, axis=1), logits["total"], unit * counts, levels)
        return token_mean(steps + _TOTALS_WEIGHT * ops.where(unbroken, totals, 0.0), weights)


def _pinball(targets: Tensor, quantiles: Tensor, unit: Tensor, levels: np.ndarray) -> Tensor:
    errors = (targets[..., None, None] - quantiles) / unit[..., None, None]
    errors = errors - ops.stop_gradient(errors - ops.clip(errors, -_FARTHEST, _FARTHEST))
    return ops.mean(ops.maximum(levels * errors, (levels - 1) * errors), axis=(2, 3))
