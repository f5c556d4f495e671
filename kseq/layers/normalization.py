"""Layer normalisation in as few operators as LiteRT allows."""

import keras
from keras import ops

from kseq.layers.types import Tensor


class LayerNormalization(keras.layers.LayerNormalization):
    """Keras's layer, over the last axis. It converts to 9 operators, where Keras's has 15."""

    def call(self, inputs: Tensor) -> Tensor:
        values = ops.cast(inputs, "float32")
        centered = values - ops.mean(values, axis=-1, keepdims=True)
        variance = ops.mean(ops.square(centered), axis=-1, keepdims=True)
        normalized = centered * ops.rsqrt(variance + self.epsilon)
        gamma, beta = (ops.cast(weight, "float32") for weight in (self.gamma, self.beta))
        return ops.cast(normalized * gamma + beta, self.compute_dtype)
