"""An encoder for inputs of a fixed length."""

from typing import Any

import keras
from keras import ops

from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.base import Encoder


@keras.saving.register_keras_serializable("kseq")
class MlpEncoder(Encoder):
    """An encoder that projects each step to a few units, and mixes all steps in a dense layer.

    It maps shape `(batch, time, features)` to `(batch, 1, units)`. The number of steps is fixed
    when it is built, as a forecaster's context is.

    Args:
        units: The width of the output.
        step_units: The width to which each step is projected.
        dropout: The dropout rate on the projected steps.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> tuple(MlpEncoder(units=16)(ops.ones((3, 5, 7))).shape)
    (3, 1, 16)
    """

    def __init__(
        self, units: int, step_units: int = 16, dropout: float = 0.1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.step_units = step_units
        self.dropout = dropout
        self.narrow = keras.layers.Dense(step_units, "relu", dtype=self.dtype_policy)
        self.step_dropout = keras.layers.Dropout(dropout, dtype=self.dtype_policy)
        self.mix = keras.layers.Dense(units, dtype=self.dtype_policy)

    def build(self, input_shape: Shape) -> None:
        if input_shape[1] is None:
            raise ValueError("MlpEncoder needs inputs of a fixed length. Use another encoder.")
        self.narrow.build(input_shape)
        self.mix.build((None, input_shape[1] * self.step_units))

    def call(self, inputs: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        steps = self.narrow(inputs)
        if mask is not None:
            steps = steps * ops.cast(mask[..., None], steps.dtype)
        joined = ops.reshape(steps, (-1, 1, inputs.shape[1] * self.step_units))
        return self.mix(self.step_dropout(joined, training=training))

    def compute_mask(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor | None:
        return None if mask is None else mask[:, :1]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], 1, self.units)

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "units": self.units,
            "step_units": self.step_units,
            "dropout": self.dropout,
        }
