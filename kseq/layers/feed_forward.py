"""The Transformer's position-wise feed-forward network."""

from functools import partial
from typing import Any

import keras
from keras import ops

from kseq.layers.types import Config, Shape, Tensor


def _gelu_tanh(inputs: Tensor) -> Tensor:
    """Applies the tanh approximation of GELU, as T5 does. Keras's "gelu" is the exact form."""
    return ops.gelu(inputs, approximate=True)


def _gelu(inputs: Tensor, training: bool) -> Tensor:
    """Applies the exact GELU. On a CPU its formula takes half the time, but does not convert."""
    if not training:
        return ops.gelu(inputs, approximate=False)
    shares = 0.5 + 0.5 * ops.erf(ops.cast(inputs, "float32") * 0.5**0.5)
    return inputs * ops.cast(shares, inputs.dtype)


@keras.saving.register_keras_serializable("kseq")
class FeedForward(keras.layers.Layer):
    """Projects each vector to `hidden_units`, applies `activation`, and projects it back.

    See section 3.3 of Vaswani et al. (2017). The output has the input's shape.

    Args:
        hidden_units: The width of the hidden layer.
        activation: The name of a Keras activation, or "gelu_tanh".
        gated: Whether to multiply the hidden layer by a second, linear projection of the input
            (Shazeer 2020, "GLU Variants Improve Transformer").
        use_bias: Whether the projections have a bias.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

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
        activation = {"gelu_tanh": _gelu_tanh, "gelu": None}.get(self.activation, self.activation)
        self.widen = dense(self.hidden_units, activation)
        self.widen.build(input_shape)
        if self.gated:
            self.widen_linearly = dense(self.hidden_units)
            self.widen_linearly.build(input_shape)
        self.narrow = dense(input_shape[-1])
        self.narrow.build((None, self.hidden_units))

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        hidden = self.widen(inputs)
        if self.activation == "gelu":
            hidden = _gelu(hidden, training)
        return self.narrow(hidden * self.widen_linearly(inputs) if self.gated else hidden)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> Config:
        names = ("hidden_units", "activation", "gated", "use_bias")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
