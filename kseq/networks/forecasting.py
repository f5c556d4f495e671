"""A forecasting network: any encoder, a network that each future step shares, and a head."""

from typing import Any, NamedTuple

import keras
from keras import ops

from kseq.layers import FeedForward
from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.base import Encoder
from kseq.networks.heads import DirectHead, Head, Quantiles, Steps

_MOST_PATCHES = 28
_LINEAR_GAIN = 0.3  # Adam moves all of a long context's weights at once, which must not overshoot.


class Window(NamedTuple):
    """A context and its future steps, scaled and in float32. See `kseq.layers.scaling.Scaled`."""

    history: Tensor  # (batch, context, features)
    static: Tensor  # (batch, features)
    future: Tensor  # (batch, horizon, features)
    changes: Tensor  # (batch, context)
    pulls: Tensor  # (batch, horizon, lags + 1)
    lowest: Tensor  # (batch, horizon). This and the next two are those of `Steps`.
    targets: Tensor
    seen: Tensor


@keras.saving.register_keras_serializable("kseq")
class ForecastNetwork(keras.layers.Layer):
    """Corrects the seasonal naive forecast.

    The encoder reads the context in patches (Nie et al. 2023, PatchTST), and its last output sums
    it up. One small network then takes each future step's own lags and known values with that
    summary (Das et al. 2023, TiDE). It chooses how far to move towards each earlier season, and a
    linear map of the recent changes is added. A step never sees a later one, so a horizon that is
    cut short gives the same forecasts.

    Args:
        encoder: Any `Encoder`.
        head: By default a `DirectHead`.
        units, num_layers: The width and the residual layers of the steps' network.
        patch_length: Steps in a patch; by default so many that there are at most 28 patches.
        dropout: The rate within the steps' network.
        summary_dropout: The rate on the summary, from which a small table is learnt by heart.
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
        self._patch = self.patch_length or -(-context // _MOST_PATCHES)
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
        """The quantiles that training scores."""
        quantiles: Quantiles = self.head(self.steps(window, training), training=training)
        return quantiles

    def forecast(self, window: Window) -> Quantiles:
        return self.head.forecast(self.steps(window))

    def steps(self, window: Window, training: bool = False) -> Steps:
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
        """None, as the forecaster builds it."""

    @classmethod
    def from_config(cls, config: Config) -> "ForecastNetwork":
        parts = {name: config[name] for name in ("encoder", "head")}
        return cls(**{**config, **keras.saving.deserialize_keras_object(parts)})
