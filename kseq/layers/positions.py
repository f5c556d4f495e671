"""Tell a Transformer where each vector stands."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Shape, Tensor


@keras.saving.register_keras_serializable("kseq")
class SinusoidalPositions(keras.layers.Layer):
    """Adds the waves of Vaswani et al. (2017) to vectors `(batch, time, units)`.

    Channels `2i` and `2i + 1` get the sine and cosine of `position / 10000^(2i / units)`.
    Call it with `start` when the first vector is not at position 0.

    >>> waves = SinusoidalPositions()(ops.zeros((1, 3, 4)))
    >>> ops.convert_to_numpy(waves)[0, 0].tolist()
    [0.0, 1.0, 0.0, 1.0]
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True

    def call(self, inputs: Tensor, start: Tensor = 0) -> Tensor:
        channels = np.arange(inputs.shape[-1])
        frequencies = 10000.0 ** (-(channels - channels % 2) / len(channels))
        phases = channels % 2 * np.pi / 2  # A cosine is a sine, a quarter turn ahead.
        positions = ops.cast(ops.arange(ops.shape(inputs)[1]) + start, "float32")
        angles = positions[:, None] * frequencies.astype("float32") + phases.astype("float32")
        return inputs + ops.cast(ops.sin(angles), inputs.dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
