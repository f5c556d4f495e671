"""The base class of networks that forecast any series from its past alone."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Tensor
from kseq.networks.heads import Quantiles, mean_weights, normal_scores


class PretrainedForecaster(keras.layers.Layer):
    """The base class of networks that forecast any series from its past alone.

    A subclass sets the attributes, and defines `build` and `call`.

    Args:
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    Attributes:
        context: The most past steps that the network reads.
        horizon: The number of steps that a general model's file gives in one call.
        levels: The levels of the network's quantiles, in ascending order.
        learning_rate: The peak learning rate for fine-tuning.
    """

    context: int
    horizon: int
    levels: tuple[float, ...]
    learning_rate: float = 1e-4

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})

    def call(
        self, context: Tensor, seen: Tensor, seasons: Tensor, leads: Tensor, training: bool = False
    ) -> Quantiles:
        """Forecasts raw series.

        Args:
            context: The past values with the latest last, shape `(batch, any length)`. They are
                zero where `seen` is zero.
            seen: One where a value was observed, and zero elsewhere, in float32.
            seasons: The lengths of two seasons, the shorter first and 1 for none, shape
                `(batch, 2)`. For daily steps, a third column may give the steps from the latest
                29 February to the end of `context`, or -1 for other steps.
            leads: The future steps to forecast, counted from 0, shape `(batch or 1, steps)`. A
                forecaster asks for 0, 1, 2 and so on.
            training: Whether to apply dropout.

        Returns:
            The quantiles at `levels` of each step and of the running mean, in the series' units.
        """
        raise NotImplementedError(f"{type(self).__name__} must define call.")

    def with_running_mean(self, quantiles: Tensor, correlation: Tensor = 0.0) -> Quantiles:
        """Adds the quantiles of the running mean to those of the steps.

        They lie between those for errors that move together and for errors that cancel. A positive
        `correlation`, shape `(batch, steps, 1)`, moves them towards the first.
        """
        count = ops.cumsum(ops.ones_like(quantiles[..., :1]), axis=1)
        together = ops.cumsum(quantiles, axis=1) / count
        mean = ops.sum(together * mean_weights(self.levels), axis=2, keepdims=True)
        share = ops.exp(-0.5 * ops.log(count) / (1.0 + ops.exp(correlation)))
        # As errors cancel, their sum also loses its skew.
        scores, weights = normal_scores(self.levels), mean_weights(self.levels)
        deviations = together - mean
        slope = ops.sum(deviations * (weights * scores), axis=2, keepdims=True)
        normal = slope * (scores / (weights @ scores**2))
        return Quantiles(quantiles, mean + share * (normal + share * (deviations - normal)))


def at_levels(quantiles: Tensor, known: Sequence[float], wanted: Sequence[float]) -> Tensor:
    """Interpolates `quantiles` on their last axis from the `known` levels to the `wanted` ones.

    It is linear in the normal scores, so the tails go on as those of a normal distribution do.
    """
    if tuple(known) == tuple(wanted):
        return quantiles
    old, new = normal_scores(known), normal_scores(wanted)
    upper = np.clip(np.searchsorted(old, new), 1, len(old) - 1).astype("int32")
    low, high = (ops.take(quantiles, index, axis=-1) for index in (upper - 1, upper))
    return low + (new - old[upper - 1]) / (old[upper] - old[upper - 1]) * (high - low)
