"""Forecasting heads, which turn a vector for each future step into that step's quantiles."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from kseq.layers.scaling import shift_later, soft_clip
from kseq.layers.types import Config, Shape, Tensor


class Steps(NamedTuple):
    """The input of a forecasting head. Amounts are scaled, and in float32.

    Attributes:
        features: A vector for each future step, shape `(batch, horizon, units)`.
        centre: A point forecast to which the head adds offsets, shape `(batch, horizon)`.
        lowest: The lower bound of each value, shape `(batch, horizon)`.
        targets: The true values in training, where `seen` is one, and otherwise zero, shape
            `(batch, horizon)`.
        seen: One where a target is known, and zero elsewhere, shape `(batch, horizon)`.
    """

    features: Tensor
    centre: Tensor
    lowest: Tensor
    targets: Tensor
    seen: Tensor


class Quantiles(NamedTuple):
    """The output of a forecasting head. Both tensors have shape `(batch, horizon, levels)`.

    Attributes:
        steps: The quantiles of each step's value.
        running: The quantiles of the running mean, from the first step to each step.
    """

    steps: Tensor
    running: Tensor


class Head(keras.layers.Layer):
    """The base class of forecasting heads, which turn `Steps` into `Quantiles`.

    A subclass defines `build` and `call`. If its `call` reads the targets, it also defines
    `forecast`.

    Args:
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    Attributes:
        levels: The quantile levels, in ascending order. The forecaster sets them before `build`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.levels = np.array([0.5])

    def call(self, steps: Steps, training: bool = False) -> Quantiles:
        """Returns the quantiles that the training loss scores. It may read `steps.targets`."""
        raise NotImplementedError(f"{type(self).__name__} must define call(steps).")

    def forecast(self, steps: Steps) -> Quantiles:
        """Computes the quantiles when no target is known.

        Args:
            steps: The features and the point forecast of each future step.

        Returns:
            The quantiles of each step and of the running mean. By default they are those of `call`.
        """
        quantiles: Quantiles = self(steps)
        return quantiles

    def get_build_config(self) -> None:
        """Returns `None`, because the forecaster builds this layer after it sets the levels."""

    def _output_layer(self, input_units: int, extra: int = 0) -> keras.layers.Dense:
        """Returns a built `Dense` layer with one output for each level, and `extra` more.

        Its weights start at zero, so that an untrained network gives the seasonal naive forecast.
        """
        layer = keras.layers.Dense(
            len(self.levels) + extra, kernel_initializer="zeros", dtype=self.dtype_policy
        )
        layer.build((None, input_units))
        return layer


@keras.saving.register_keras_serializable("kseq")
class DirectHead(Head):
    """A head that predicts the quantiles of all future steps at once.

    See the multi-horizon forecaster of Wen et al. (2017).

    Args:
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.
    """

    def build(self, steps_shape: Shape) -> None:
        units = steps_shape[0][-1]
        self.step_output = self._output_layer(units)
        self.running_output = self._output_layer(units, extra=1)

    def call(self, steps: Steps, training: bool = False) -> Quantiles:
        """Returns the quantiles of each step and of the running mean. It reads no targets."""
        offsets = ops.cast(self.step_output(steps.features), "float32")
        quantiles = steps.centre[..., None] + offsets + normal_scores(self.levels)

        # The running mean's quantiles lie between those for errors that move together and for
        # errors that cancel. No gradient flows from them into the quantiles of the steps.
        floored = ops.maximum(quantiles, steps.lowest[..., None])
        correlated = running_mean(ops.stop_gradient(floored))
        mean = ops.sum(correlated * mean_weights(self.levels), axis=2, keepdims=True)
        features = running_mean(ops.cast(ops.stop_gradient(steps.features), "float32"))
        outputs = ops.cast(self.running_output(features), "float32")
        share = outputs[..., :1] + _step_numbers(quantiles) ** -0.25
        return Quantiles(quantiles, mean + share * (correlated - mean) + outputs[..., 1:])


@keras.saving.register_keras_serializable("kseq")
class AutoregressiveHead(Head):
    """A head that feeds each step's value to the next step, and forecasts by sampling paths.

    This is DeepAR (Salinas et al. 2020), but a step's distribution is given by its quantiles, so it
    may have any shape. The noise is a stored table, so a forecast is the same on every run, in
    Keras and in an exported file.

    Args:
        units: The width of the GRU.
        paths: The number of paths to sample, at least 2.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.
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
        # Stratified sampling: each step draws every slice of its distribution once, shuffled.
        slices = (np.arange(self.paths) + 0.5) / self.paths
        indices = np.interp(slices, self.levels, range(len(self.levels)))
        table = np.random.default_rng(0).permuted(np.tile(indices, (horizon, 1)), axis=1)
        self.noise = self.add_weight(
            name="noise", shape=table.shape, initializer="zeros", trainable=False, autocast=False
        )
        self.noise.assign(table)

    def call(self, steps: Steps, training: bool = False) -> Quantiles:
        """Returns each step's quantiles given the true earlier values (teacher forcing)."""
        residual = shift_later((steps.targets - steps.centre) * steps.seen, 1)[..., None]
        states = self.recurrence(self._gru_inputs(steps.features, residual))
        quantiles = steps.centre[..., None] + self._offsets(states, steps.features, residual)
        past_sum = shift_later(ops.cumsum(steps.targets, axis=1), 1)[..., None]
        return Quantiles(quantiles, (past_sum + quantiles) / _step_numbers(quantiles))

    def forecast(self, steps: Steps) -> Quantiles:
        """Returns the empirical quantiles of sampled paths. See `Head.forecast`."""
        paths = self.sample(steps)
        return Quantiles(self._path_quantiles(paths), self._path_quantiles(running_mean(paths)))

    def sample(self, steps: Steps) -> Tensor:
        """Returns sampled paths of scaled values, shape `(batch, horizon, paths)`."""
        horizon, levels = steps.centre.shape[1], np.arange(len(self.levels), dtype="float32")
        floor = steps.lowest - steps.centre

        def advance(step: Tensor, carried: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            """Draws one more step of every path, by interpolating between its quantiles."""
            state, residual, samples = carried
            features = ops.repeat(ops.take(steps.features, step, axis=1), self.paths, axis=0)
            state, _ = self.recurrence.cell(self._gru_inputs(features, residual), [state])
            offsets = self._offsets(state, features, residual)
            weights = ops.relu(1.0 - ops.abs(ops.take(self.noise, step, axis=0)[:, None] - levels))
            draw = ops.sum(ops.reshape(offsets, (-1, self.paths, len(levels))) * weights, axis=2)
            draw = ops.maximum(draw, ops.take(floor, step, axis=1)[:, None])
            samples = ops.slice_update(samples, ops.stack([0, step, 0]), draw[:, None])
            return state, ops.reshape(draw, (-1, 1)), samples

        samples = ops.zeros_like(steps.centre)[..., None] + ops.zeros(self.paths, "float32")
        residual = ops.reshape(samples[:, 0], (-1, 1))
        start = (ops.tile(residual, (1, self.units)), residual, samples)
        return steps.centre[..., None] + ops.fori_loop(0, horizon, advance, start)[2]

    def _gru_inputs(self, features: Tensor, residual: Tensor) -> Tensor:
        """Returns the GRU's input: the features, and the previous step's soft-clipped residual."""
        return ops.concatenate([features, ops.cast(soft_clip(residual), features.dtype)], axis=-1)

    def _offsets(self, states: Tensor, features: Tensor, residual: Tensor) -> Tensor:
        """Returns each quantile's offset from the point forecast, shape `(..., levels)`."""
        outputs = self.step_output(ops.concatenate([states, features], axis=-1))
        outputs = ops.cast(outputs, "float32")
        # A fraction of the last residual carries over. It is below 1, or paths would explode.
        return ops.tanh(outputs[..., :1]) * residual + outputs[..., 1:] + normal_scores(self.levels)

    def _path_quantiles(self, paths: Tensor) -> Tensor:
        """Returns the empirical quantiles of `paths`, shape `(batch, horizon, levels)`."""
        ranks = np.minimum(self.levels * self.paths, self.paths - 1).astype("int32")
        return ops.take(sort_ascending(paths), ranks, axis=2)

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self.units, "paths": self.paths}


def sort_ascending(values: Tensor) -> Tensor:
    """Returns `values` in ascending order on the last axis. LiteRT has `top_k`, but no sort."""
    return -ops.top_k(-values, values.shape[-1])[0]


def running_mean(values: Tensor) -> Tensor:
    """Returns the mean of the steps up to each step, for `values` `(batch, horizon, any)`."""
    return ops.cumsum(values, axis=1) / _step_numbers(values)


def normal_scores(levels: Sequence[float] | np.ndarray) -> np.ndarray:
    """Returns the quantiles of the standard normal distribution at `levels`."""
    return np.array([NormalDist().inv_cdf(level) for level in levels], "float32")


def mean_weights(levels: Sequence[float] | np.ndarray) -> np.ndarray:
    """Returns the weights whose dot product with the quantiles at `levels` estimates the mean.

    A mean is the integral of the quantile function, which these weights take by the trapezium rule.
    """
    edges = np.concatenate([[0], np.convolve(levels, [0.5, 0.5], "valid"), [1]])
    return np.diff(edges).astype("float32")


def _step_numbers(values: Tensor) -> np.ndarray:
    """Returns the numbers from 1 to the horizon of `values`, shape `(horizon, 1)`."""
    return np.arange(1, values.shape[1] + 1, dtype="float32")[:, None]
