"""How far a trained forecaster trusts its networks, and what it says where it does not."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Shape, Tensor
from kseq.networks.heads import normal_scores
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.windows import Span
from kseq.tasks.forecast.data.traced import familiarity
from kseq.tasks.forecast.model.window_reader import ScaledWindow
from kseq.text.ops import provided_by


class Modesty(keras.layers.Layer):
    """A layer that remembers what training saw, and how much it proved.

    Attributes:
        landmarks: The traits of some training windows.
        full: The number of values in a full history, or 0 before training.
        merit: The share of the networks' correction of a pretrained forecast that is used.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs, autocast=False)

    def build(self, input_shape: Shape | None = None) -> None:
        fixed = {"trainable": False, "autocast": False}
        shape = (familiarity.NUM_LANDMARKS, familiarity.NUM_TRAITS)
        self.landmarks = self.add_weight(
            name="landmarks", shape=shape, initializer="zeros", **fixed
        )
        self.full = self.add_weight(name="full", shape=(), initializer="zeros", **fixed)
        self.merit = self.add_weight(name="merit", shape=(), initializer="ones", **fixed)

    def remember(self, schema: Schema, span: Span) -> None:
        """Adds the windows of `span` to those that the model is familiar with."""
        earlier, full = map(ops.convert_to_numpy, (self.landmarks, self.full))
        landmarks, full = familiarity.find_landmarks(schema, span, earlier if full else earlier[:0])
        self.landmarks.assign(landmarks)
        self.full.assign(full)

    def trust(self, schema: Schema, scaled: ScaledWindow) -> Tensor:
        """Returns the weight of the model's forecast beside a modest one, shape `(batch, 1)`."""
        known = map(ops.convert_to_tensor, (self.landmarks, self.full))
        with provided_by(keras.ops):
            return familiarity.trust(schema, scaled.context, scaled.seen, *known)


def modest_forecast(schema: Schema, scaled: ScaledWindow) -> Tensor:
    """Returns the quantiles of steps and totals that a history supports with no model at all.

    It is the seasonal naive forecast if that has erred less than the naive one, and else the
    latest level. Its errors are those of a random walk, and larger where there are few values. The
    shape is `(batch, 2, horizon, levels)`.
    """
    context, seen, season = scaled.context, scaled.seen, schema.season
    with provided_by(keras.ops):
        _, step = familiarity.mean_change(context, seen, 1)
    count = ops.sum(seen, axis=1, keepdims=True)
    weights = seen * ops.exp(ops.maximum(0.5 * (ops.cumsum(seen, axis=1) - count), -30.0))
    level = ops.sum(context * weights, 1, keepdims=True) / (
        ops.sum(weights, 1, keepdims=True) + 1e-9
    )
    is_seasonal = ops.cast((count >= 1.5 * season) & (scaled.unit < step), "float32")
    ahead = np.arange(schema.horizon, dtype="float32")
    median = is_seasonal * scaled.base + (1.0 - is_seasonal) * level
    walk = np.sqrt(1 + ahead // season), np.sqrt(1 + ahead / 2)
    unit = ops.where(count > 2, ops.maximum(step, 0.5 * scaled.whole), scaled.unit)
    spread = is_seasonal * scaled.unit * walk[0] + (1.0 - is_seasonal) * unit * walk[1]
    spread = spread * (1.25 + 2.5 * ops.rsqrt(ops.maximum(count, 1.0)))
    medians = ops.stack([median, ops.cumsum(median, axis=1)], axis=1)
    spreads = ops.stack([spread, ops.cumsum(spread, axis=1) * (1 + ahead) ** -0.15], axis=1)
    return medians[..., None] + spreads[..., None] * normal_scores(schema.levels)
