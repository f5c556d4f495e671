"""How far a trained forecaster trusts its networks, and what it says where it does not."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.scaling import lag_indices
from kseq.layers.types import Shape, Tensor
from kseq.networks.heads import normal_scores
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.windows import Span
from kseq.tasks.forecast.data.traced import familiarity, known_factors, levelling
from kseq.tasks.forecast.model.restoring import with_holidays
from kseq.tasks.forecast.model.window_reader import ScaledWindow
from kseq.text.ops import provided_by

_PRETRAINED_SEASONS = 4  # A pretrained forecast reflects about this many of the latest seasons.


class Modesty(keras.layers.Layer):
    """A layer that remembers what training saw, and how much it proved.

    Args:
        num_features: The number of `known_features`.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name`.

    Attributes:
        landmarks: The traits of some training windows.
        full: The number of values in a full history, or 0 before training.
        merit: The share of the networks' correction of a pretrained forecast that is used.
        limits: How far the level moved in training windows, from `find_limits`.
        slopes: How the known columns scaled the target, from `find_slopes`, if there are any.
    """

    def __init__(self, num_features: int, **kwargs: Any) -> None:
        super().__init__(**kwargs, autocast=False)
        self.num_features = num_features

    def build(self, input_shape: Shape | None = None) -> None:
        fixed = {"trainable": False, "autocast": False}
        shape = (familiarity.NUM_LANDMARKS, familiarity.NUM_TRAITS)
        self.landmarks = self.add_weight(
            name="landmarks", shape=shape, initializer="zeros", **fixed
        )
        self.full = self.add_weight(name="full", shape=(), initializer="zeros", **fixed)
        self.merit = self.add_weight(name="merit", shape=(), initializer="ones", **fixed)
        unlimited = keras.initializers.Constant(levelling.NO_LIMIT)
        self.limits = self.add_weight(name="limits", shape=(2,), initializer=unlimited, **fixed)
        if self.num_features:
            self.slopes = self.add_weight(
                name="slopes", shape=(self.num_features,), initializer="zeros", **fixed
            )

    def remember(self, schema: Schema, span: Span) -> None:
        """Adds the windows of `span` to those that the model is familiar with."""
        earlier, full, limits = map(ops.convert_to_numpy, (self.landmarks, self.full, self.limits))
        self.limits.assign(np.maximum(levelling.find_limits(schema, span), limits if full else 0))
        if self.num_features:
            self.slopes.assign(known_factors.find_slopes(schema, span))
        landmarks, full = familiarity.find_landmarks(schema, span, earlier if full else earlier[:0])
        self.landmarks.assign(landmarks)
        self.full.assign(full)

    def trust(self, schema: Schema, scaled: ScaledWindow) -> Tensor:
        """Returns the weight of the model's forecast beside a modest one, shape `(batch, 1)`."""
        known = map(ops.convert_to_tensor, (self.landmarks, self.full))
        context, steadiness = scaled.levelled or (scaled.context, 1.0)
        with provided_by(keras.ops):
            return steadiness * familiarity.trust(schema, context, scaled.seen, *known)

    def with_known_columns(self, schema: Schema, scaled: ScaledWindow, modest: Tensor) -> Tensor:
        """Scales modest quantiles by how the known columns differ from those that they reflect.

        They have the shape `(batch, 2, horizon, levels)`. A factor means nothing to a series that
        may be negative, so there it is 1.
        """
        if scaled.known is None:
            return modest
        with provided_by(keras.ops):
            logs = known_factors.log_factors(scaled.known, ops.convert_to_tensor(self.slopes))
        past, seen = logs[:, : schema.context] * scaled.seen, scaled.seen
        seasons = _PRETRAINED_SEASONS if schema.pretrained else 1
        lags = lag_indices([schema.season], schema.context, schema.horizon)[:, :seasons]
        level = _latest_level(past, seen, 0.5 / seasons)
        sums, counts = (ops.sum(ops.take(x, lags, axis=1), axis=2) for x in (past, seen))
        seasonal = (sums + 1e-3 * level) / (counts + 1e-3)
        reflected = level + _is_seasonal(schema, scaled) * (seasonal - level)
        change = (logs[:, schema.context :] - reflected) * ops.cast(scaled.floored, "float32")
        return ops.stack(with_holidays(modest[:, 0], modest[:, 1], ops.exp(change)), axis=1)


def modest_forecast(schema: Schema, scaled: ScaledWindow) -> Tensor:
    """Returns the quantiles of steps and totals that a history supports with no model at all.

    It is the seasonal naive forecast if that has erred less than the naive one, and else the
    latest level. Its errors are those of a random walk, and larger where there are few values. The
    shape is `(batch, 2, horizon, levels)`.
    """
    season, count = schema.season, ops.sum(scaled.seen, axis=1, keepdims=True)
    step, is_seasonal = _step_error(scaled), _is_seasonal(schema, scaled)
    level = _latest_level(_networks_context(scaled), scaled.seen, 0.5)
    ahead = np.arange(schema.horizon, dtype="float32")
    median = is_seasonal * scaled.base + (1.0 - is_seasonal) * level
    walk = np.sqrt(1 + ahead // season), np.sqrt(1 + ahead / 2)
    unit = ops.where(count > 2, ops.maximum(step, 0.5 * scaled.whole), scaled.unit)
    spread = is_seasonal * scaled.unit * walk[0] + (1.0 - is_seasonal) * unit * walk[1]
    spread = spread * (1.25 + 2.5 * ops.rsqrt(ops.maximum(count, 1.0)))
    medians = ops.stack([median, ops.cumsum(median, axis=1)], axis=1)
    spreads = ops.stack([spread, ops.cumsum(spread, axis=1) * (1 + ahead) ** -0.15], axis=1)
    return medians[..., None] + spreads[..., None] * normal_scores(schema.levels)


def _networks_context(scaled: ScaledWindow) -> Tensor:
    """Returns the context that `scaled.base` and `scaled.unit` come from."""
    return scaled.levelled[0] if scaled.levelled else scaled.context


def _step_error(scaled: ScaledWindow) -> Tensor:
    """Returns the mean absolute error of the naive forecast, shape `(batch, 1)`."""
    with provided_by(keras.ops):
        return familiarity.mean_change(_networks_context(scaled), scaled.seen, 1)[1]


def _is_seasonal(schema: Schema, scaled: ScaledWindow) -> Tensor:
    """Returns 1 if the seasonal naive forecast has erred less than the naive one, `(batch, 1)`."""
    is_long = ops.sum(scaled.seen, axis=1, keepdims=True) >= 1.5 * schema.season
    return ops.cast(is_long & (scaled.unit < _step_error(scaled)), "float32")


def _latest_level(values: Tensor, seen: Tensor, rate: float) -> Tensor:
    """Returns a mean whose weights fall by `rate` with each earlier value, shape `(batch, 1)`."""
    ages = ops.sum(seen, axis=1, keepdims=True) - ops.cumsum(seen, axis=1)
    weights = seen * ops.exp(ops.maximum(-rate * ages, -30.0))
    return ops.sum(values * weights, 1, keepdims=True) / (ops.sum(weights, 1, keepdims=True) + 1e-9)
