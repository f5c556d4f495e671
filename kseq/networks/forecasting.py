"""The forecasting network: an encoder, a small network that all future steps share, and a head."""

from typing import Any, NamedTuple

import keras
from keras import ops

from kseq.layers import FeedForward
from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.base import Encoder
from kseq.networks.heads import DirectHead, Head, Quantiles, Steps

_MAX_PATCHES = 28
_LINEAR_GAIN = 0.3  # Adam moves all weights of a long context at once, so this damps overshoot.


class Window(NamedTuple):
    """The inputs of a `ForecastNetwork`: a context and its future steps, scaled and in float32.

    Attributes:
        history: The features of each context step, shape `(batch, context, features)`.
        static: The features of the whole series, shape `(batch, features)`.
        future: The features of each future step, shape `(batch, horizon, features)`.
        changes: The change of each context value since one season earlier, shape
            `(batch, context)`.
        pulls: The differences from the seasonal naive forecast to each seasonal lag and to the
            mean, shape `(batch, horizon, lags + 1)`.
        lowest: The lower bound of each future value, shape `(batch, horizon)`.
        targets: The true future values in training, and otherwise zero, shape `(batch, horizon)`.
        seen: One where a target is known, and zero elsewhere, shape `(batch, horizon)`.
    """

    history: Tensor
    static: Tensor
    future: Tensor
    changes: Tensor
    pulls: Tensor
    lowest: Tensor
    targets: Tensor
    seen: Tensor


@keras.saving.register_keras_serializable("kseq")
class ForecastNetwork(keras.layers.Layer):
    """A network that forecasts by correcting the seasonal naive forecast.

    The encoder reads the context in patches (Nie et al. 2023, PatchTST), and its last output is a
    summary of the context. One small network then takes each future step's own lags and known
    values, with that summary (Das et al. 2023, TiDE). It chooses how far to move towards each
    earlier season, and a linear map of the recent changes is added. A step never sees a later one,
    so a shorter horizon gives the same forecasts.

    Args:
        encoder: Any `Encoder`.
        head: The layer that gives the quantiles. By default it is a `DirectHead`.
        units: The width of the network for the future steps.
        num_layers: The number of residual layers in that network.
        patch_length: The number of steps in a patch. By default it is the smallest that gives at
            most 28 patches.
        dropout: The dropout rate within the network for the future steps.
        summary_dropout: The dropout rate on the summary, from which the network could otherwise
            memorise a small table.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.
    """

    def __init__(
        self,
        encoder: Encoder,
        head: Head | None = None,
        units: int = 64,
        num_layers: int = 2,
        patch_length: int | None = None,
        dropout: float = 0.1,
        summary_dropout: float = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        dtype = self.dtype_policy
        self.encoder = encoder
        self.head = head or DirectHead(dtype=dtype.name)
        self.units = units
        self.patch_length = patch_length
        self.summary_dropout = keras.layers.Dropout(summary_dropout, dtype=dtype)
        self.from_summary = keras.layers.Dense(units, use_bias=False, dtype=dtype)
        self.from_step = keras.layers.Dense(units, dtype=dtype)
        self.blocks = [FeedForward(units, dtype=dtype) for _ in range(num_layers)]
        self.dropout = keras.layers.Dropout(dropout, dtype=dtype)

    def build(self, window_shape: Shape) -> None:
        shapes, dtype = Window(*window_shape), self.dtype_policy
        (_, context, features), (_, horizon) = shapes.history, shapes.lowest
        self._patch = self.patch_length or -(-context // _MAX_PATCHES)
        self._patches = -(-context // self._patch)
        memory = self.encoder(keras.KerasTensor((None, self._patches, self._patch * features)))
        self.from_summary.build((None, memory.shape[-1] + shapes.static[-1]))
        self.from_step.build(shapes.future)
        self.positions = self.add_weight(
            name="positions", shape=(horizon, self.units), initializer="random_normal"
        )
        hidden_shape = (None, horizon, self.units)
        for block in self.blocks:
            block.build(hidden_shape)
        self.gates = keras.layers.Dense(shapes.pulls[-1], kernel_initializer="zeros", dtype=dtype)
        self.gates.build(hidden_shape)
        self.linear = keras.layers.Dense(horizon, None, False, "zeros", dtype=dtype)
        self.linear.build(shapes.changes)
        self.head.build(Steps(hidden_shape, *[shapes.lowest] * 4))

    def call(self, window: Window, training: bool = False) -> Quantiles:
        """Returns the quantiles that the training loss scores. The head may read the targets."""
        quantiles: Quantiles = self.head(self.encode_steps(window, training), training=training)
        return quantiles

    def forecast(self, window: Window) -> Quantiles:
        """Returns the quantiles of the future steps, without reading the targets."""
        return self.head.forecast(self.encode_steps(window))

    def encode_steps(self, window: Window, training: bool = False) -> Steps:
        """Returns the head's input: the features and a point forecast of each future step."""
        _, context, features = window.history.shape
        padding = ((0, 0), (self._patches * self._patch - context, 0), (0, 0))
        patches = ops.reshape(
            ops.pad(window.history, padding), (-1, self._patches, self._patch * features)
        )
        summary = self.encoder(patches, training=training)[:, -1]
        summary = ops.cast(self.summary_dropout(summary, training=training), "float32")
        shared = self.from_summary(ops.concatenate([summary, window.static], axis=1))
        shared = shared[:, None] + ops.cast(self.positions, shared.dtype)
        hidden = ops.relu(self.from_step(window.future) + shared)
        for block in self.blocks:
            hidden = hidden + self.dropout(block(hidden), training=training)
        centre = ops.sum(ops.cast(self.gates(hidden), "float32") * window.pulls, axis=2)
        centre = centre + _LINEAR_GAIN * ops.cast(self.linear(window.changes), "float32")
        return Steps(hidden, centre, window.lowest, window.targets, window.seen)

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "encoder": keras.saving.serialize_keras_object(self.encoder),
            "head": keras.saving.serialize_keras_object(self.head),
            "units": self.units,
            "num_layers": len(self.blocks),
            "patch_length": self.patch_length,
            "dropout": self.dropout.rate,
            "summary_dropout": self.summary_dropout.rate,
        }

    def get_build_config(self) -> None:
        """Returns `None`, so that Keras leaves building this layer to the forecaster."""

    @classmethod
    def from_config(cls, config: Config) -> "ForecastNetwork":
        parts = {name: config[name] for name in ("encoder", "head")}
        return cls(**{**config, **keras.saving.deserialize_keras_object(parts)})
