"""An encoder that runs any recurrent cell."""

from typing import Any

import keras

from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.base import Encoder


@keras.saving.register_keras_serializable("kseq")
class CellEncoder(Encoder):
    """An encoder that runs one recurrent cell from left to right, and returns every output.

    Args:
        cell: Any cell that `keras.layers.RNN` takes: from `kseq.layers`, from Keras, or your own.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> cell = keras.layers.SimpleRNNCell(16)
    >>> tuple(CellEncoder(cell)(keras.ops.ones((3, 5, 7))).shape)
    (3, 5, 16)
    """

    def __init__(self, cell: keras.layers.Layer, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.loop = keras.layers.RNN(cell, return_sequences=True, dtype=self.dtype_policy)

    def build(self, input_shape: Shape) -> None:
        self.loop.build(input_shape)

    def call(self, inputs: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        # Padding comes last, so it cannot reach a real step, and a mask would only cost time.
        return self.loop(inputs, mask=None, training=training)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return tuple(self.loop.compute_output_shape(input_shape))

    def get_config(self) -> Config:
        return {**super().get_config(), "cell": keras.saving.serialize_keras_object(self.loop.cell)}

    @classmethod
    def from_config(cls, config: Config) -> "CellEncoder":
        return cls(**{**config, "cell": keras.saving.deserialize_keras_object(config["cell"])})
