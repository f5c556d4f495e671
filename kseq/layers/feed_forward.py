"""The Transformer's position-wise network."""

from typing import Any

import keras

from kseq.layers.types import Config, Shape, Tensor


@keras.saving.register_keras_serializable("kseq")
class FeedForward(keras.layers.Layer):
    """Widens each vector to `hidden_units`, applies `activation`, and narrows it again.

    Section 3.3 of Vaswani et al. (2017). The output has the input's shape.

    >>> FeedForward(32)(keras.ops.ones((2, 5, 8))).shape[-1]
    8
    """

    def __init__(self, hidden_units: int, activation: str = "relu", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hidden_units = hidden_units
        self.activation = activation
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        self.widen = keras.layers.Dense(self.hidden_units, self.activation, dtype=self.dtype_policy)
        self.narrow = keras.layers.Dense(input_shape[-1], dtype=self.dtype_policy)
        self.widen.build(input_shape)
        self.narrow.build((None, self.hidden_units))

    def call(self, inputs: Tensor) -> Tensor:
        return self.narrow(self.widen(inputs))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "hidden_units": self.hidden_units,
            "activation": self.activation,
        }
