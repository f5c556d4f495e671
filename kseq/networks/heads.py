"""The ends of a forecasting network: from a vector for each future step to its quantiles."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from kseq.layers.scaling import delayed, squash
from kseq.layers.types import Config, Shape, Tensor


class Steps(NamedTuple):
    """What a network knows of the future steps. Amounts are scaled, and float32."""

    features: Tensor  # (batch, horizon, units)
    centre: Tensor  # (batch, horizon): a first guess, which the quantiles add to.
    lowest: Tensor  # (batch, horizon): what a value cannot be below.
    targets: Tensor  # (batch, horizon): in training the truth, where `seen`; else zero.
    seen: Tensor  # (batch, horizon)


class Quantiles(NamedTuple):
    """Each `(batch, horizon, levels)`."""

    steps: Tensor
    running: Tensor  # Of the mean of the first step to each step.


class Head(keras.layers.Layer):
    """A subclass writes `build` and `call`, and `forecast` if its `call` reads the targets.

    Attributes:
        levels: Those of the quantiles, rising. The forecaster sets them before `build`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.levels = np.array([0.5])

    def call(self, steps: Steps, training: bool = False) -> Quantiles:
        """The quantiles that training scores."""
        raise NotImplementedError(f"{type(self).__name__} must define call(steps).")

    def forecast(self, steps: Steps) -> Quantiles:
        """The quantiles when no target is known."""
        quantiles: Quantiles = self(steps)
        return quantiles

    def get_build_config(self) -> None:
        """None, as the forecaster builds it, once it has set the levels."""

    def _output_layer(self, inputs: int, extra: int = 0) -> keras.layers.Dense:
        """It starts at zero, so that an untrained network gives the seasonal naive forecast."""
        layer = keras.layers.Dense(
            len(self.levels) + extra, kernel_initializer="zeros", dtype=self.dtype_policy
        )
        layer.build((None, inputs))
        return layer

    def _normal_quantiles(self) -> np.ndarray:
        return np.array([NormalDist().inv_cdf(level) for level in self.levels], "float32")


@keras.saving.register_keras_serializable("kseq")
class DirectHead(Head):
    """Gives every step's quantiles at once (Wen et al. 2017, the multi-horizon forecaster)."""

    def build(self, steps_shape: Shape) -> None:
        units = steps_shape[0][-1]
        self.step_output = self._output_layer(units)
        self.running_output = self._output_layer(units, extra=1)

    def call(self, steps: Steps, training: bool = False) -> Quantiles:
        offsets = ops.cast(self.step_output(steps.features), "float32")
        quantiles = steps.centre[..., None] + offsets + self._normal_quantiles()

        # The running mean's quantiles lie between those for errors that move together and for
        # errors that cancel. They are learnt on top of the steps', and leave those as they are.
        together = running_mean(ops.stop_gradient(ops.maximum(quantiles, steps.lowest[..., None])))
        mean = ops.sum(together * mean_weights(self.levels), axis=2, keepdims=True)
        features = running_mean(ops.cast(ops.stop_gradient(steps.features), "float32"))
        outputs = ops.cast(self.running_output(features), "float32")
        share = outputs[..., :1] + _counts(quantiles) ** -0.25
        return Quantiles(quantiles, mean + share * (together - mean) + outputs[..., 1:])


@keras.saving.register_keras_serializable("kseq")
class AutoregressiveHead(Head):
    """Feeds each step's value to the next, and forecasts by sampling paths.

    This is DeepAR (Salinas et al. 2020), but a step's distribution is given by its quantiles, so
    it may have any shape. The noise is a stored table, so a forecast is the same on every run,
    in Keras and in a file.

    Args:
        units: The width of the GRU.
        paths: How many to sample.
    """

    def __init__(self, units: int = 32, paths: int = 200, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if paths < 2:
            raise ValueError(f"paths must be at least 2, not {paths}.")
        self.units = units
        self.paths = paths
        self.recurrence = keras.layers.GRU(units, return_sequences=True, dtype=self.dtype_policy)

    def build(self, steps_shape: Shape) -> None:
        _, horizon, units = steps_shape[0]
        self.recurrence.build((None, horizon, units + 1))
        self.step_output = self._output_layer(self.units + units, extra=1)
        # Each step draws every slice of its distribution once, in an order of its own.
        slices = (np.arange(self.paths) + 0.5) / self.paths
        places = np.interp(slices, self.levels, range(len(self.levels)))
        table = np.random.default_rng(0).permuted(np.tile(places, (horizon, 1)), axis=1)
        self.noise = self.add_weight(
            name="noise", shape=table.shape, initializer="zeros", trainable=False, autocast=False
        )
        self.noise.assign(table)

    def call(self, steps: Steps, training: bool = False) -> Quantiles:
        surprise = delayed((steps.targets - steps.centre) * steps.seen, 1)[..., None]
        states = self.recurrence(self._inputs(steps.features, surprise))
        quantiles = steps.centre[..., None] + self._offsets(states, steps.features, surprise)
        so_far = delayed(ops.cumsum(steps.targets, axis=1), 1)[..., None]
        return Quantiles(quantiles, (so_far + quantiles) / _counts(quantiles))

    def forecast(self, steps: Steps) -> Quantiles:
        paths = self.sample(steps)
        return Quantiles(self._of_paths(paths), self._of_paths(running_mean(paths)))

    def sample(self, steps: Steps) -> Tensor:
        """Scaled paths `(batch, horizon, paths)`."""
        horizon, levels = steps.centre.shape[1], np.arange(len(self.levels), dtype="float32")
        least = steps.lowest - steps.centre

        def advance(step: Tensor, carried: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            state, surprise, drawn = carried
            features = ops.repeat(ops.take(steps.features, step, axis=1), self.paths, axis=0)
            state, _ = self.recurrence.cell(self._inputs(features, surprise), [state])
            offsets = self._offsets(state, features, surprise)
            nearness = ops.relu(1.0 - ops.abs(ops.take(self.noise, step, axis=0)[:, None] - levels))
            draw = ops.sum(ops.reshape(offsets, (-1, self.paths, len(levels))) * nearness, axis=2)
            draw = ops.maximum(draw, ops.take(least, step, axis=1)[:, None])
            drawn = ops.slice_update(drawn, ops.stack([0, step, 0]), draw[:, None])
            return state, ops.reshape(draw, (-1, 1)), drawn

        drawn = ops.zeros_like(steps.centre)[..., None] + ops.zeros(self.paths, "float32")
        surprise = ops.reshape(drawn[:, 0], (-1, 1))
        start = (ops.tile(surprise, (1, self.units)), surprise, drawn)
        return steps.centre[..., None] + ops.fori_loop(0, horizon, advance, start)[2]

    def _inputs(self, features: Tensor, surprise: Tensor) -> Tensor:
        return ops.concatenate([features, ops.cast(squash(surprise), features.dtype)], axis=-1)

    def _offsets(self, states: Tensor, features: Tensor, surprise: Tensor) -> Tensor:
        outputs = self.step_output(ops.concatenate([states, features], axis=-1))
        outputs = ops.cast(outputs, "float32")
        # A share of the last surprise lasts. It is below one, or paths would explode.
        return ops.tanh(outputs[..., :1]) * surprise + outputs[..., 1:] + self._normal_quantiles()

    def _of_paths(self, paths: Tensor) -> Tensor:
        ranks = np.minimum(self.levels * self.paths, self.paths - 1).astype("int32")
        return ops.take(rising(paths), ranks, axis=2)

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self.units, "paths": self.paths}


def rising(values: Tensor) -> Tensor:
    """Sorted along the last axis. LiteRT has `top_k`, but no sort."""
    return -ops.top_k(-values, values.shape[-1])[0]


def running_mean(values: Tensor) -> Tensor:
    """Along the steps of `(batch, horizon, any)`."""
    return ops.cumsum(values, axis=1) / _counts(values)


def mean_weights(levels: Sequence[float] | np.ndarray) -> np.ndarray:
    """A mean is the integral of the quantiles. These weights take it by the trapezium rule."""
    edges = np.concatenate([[0], np.convolve(levels, [0.5, 0.5], "valid"), [1]])
    return np.diff(edges).astype("float32")


def _counts(values: Tensor) -> np.ndarray:
    return np.arange(1, values.shape[1] + 1, dtype="float32")[:, None]
