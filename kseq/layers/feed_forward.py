"""The Transformer's position-wise network."""

from functools import partial
from typing import Any

import keras
from keras import ops

from kseq.layers.types import Config, Shape, Tensor


def _gelu_tanh(inputs: Tensor) -> Tensor:
    """GELU in the approximation that T5 was trained with. Keras's "gelu" is the exact one."""
    return ops.gelu(inputs, approximate=True)


@keras.saving.register_keras_serializable("kseq")
class FeedForward(keras.layers.Layer):
    """Widens each vector to `hidden_units`, applies `activation`, and narrows it again.

    Section 3.3 of Vaswani et al. (2017). The output has the input's shape. `activation` names
    one of Keras's, or "gelu_tanh". If `gated`, its result is multiplied by a second widening
    (Shazeer 2020, "GLU Variants Improve Transformer").

    >>> FeedForward(32)(keras.ops.ones((2, 5, 8))).shape[-1]
    8
    """

    def __init__(
        self,
        hidden_units: int,
        activation: str = "relu",
        gated: bool = False,
        use_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.hidden_units = hidden_units
        self.activation = activation
        self.gated = gated
        self.use_bias = use_bias
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        dense = partial(keras.layers.Dense, use_bias=self.use_bias, dtype=self.dtype_policy)
        activation = _gelu_tanh if self.activation == "gelu_tanh" else self.activation
        self.widen = dense(self.hidden_units, activation)
        self.widen.build(input_shape)
        if self.gated:
            self.widen_linearly = dense(self.hidden_units)
            self.widen_linearly.build(input_shape)
        self.narrow = dense(input_shape[-1])
        self.narrow.build((None, self.hidden_units))

    def call(self, inputs: Tensor) -> Tensor:
        hidden = self.widen(inputs)
        return self.narrow(hidden * self.widen_linearly(inputs) if self.gated else hidden)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "hidden_units": self.hidden_units,
            "activation": self.activation,
            "gated": self.gated,
            "use_bias": self.use_bias,
        }
