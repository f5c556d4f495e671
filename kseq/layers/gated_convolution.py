"""A convolution over time with a gated linear unit."""

from typing import Any

import keras
from keras import ops

from kseq.layers.types import Config, Shape, Tensor


@keras.saving.register_keras_serializable("kseq")
class GatedConvolution(keras.layers.Layer):
    """A gated convolution, `A * sigmoid(B)`, where `A` and `B` are convolutions of the input.

    See Dauphin et al. (2017). The output is as wide as the input. The layer does not pad, so an
    input of shape `(batch, time, units)` loses `reach` steps. It is computed as one matrix product,
    which Muon can train and which LiteRT runs faster than a `Conv1D`.

    Args:
        kernel_size: The number of steps that each output reads.
        dilation: The distance between those steps.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    Attributes:
        reach: The distance from the first step that an output reads to the last.

    >>> tuple(GatedConvolution(3, dilation=2)(ops.ones((1, 9, 8))).shape)
    (1, 5, 8)
    """

    def __init__(self, kernel_size: int = 3, dilation: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if min(kernel_size, dilation) < 1:
            raise ValueError(f"kernel_size and dilation start at 1; got {kernel_size}, {dilation}.")
        self.kernel_size, self.dilation = kernel_size, dilation
        self.reach = (kernel_size - 1) * dilation

    def build(self, input_shape: Shape) -> None:
        self.projection = keras.layers.Dense(2 * input_shape[-1], dtype=self.dtype_policy)
        self.projection.build((None, self.kernel_size * input_shape[-1]))

    def call(self, inputs: Tensor) -> Tensor:
        starts = range(0, self.reach + 1, self.dilation)
        taps = [inputs[:, start : start - self.reach or None] for start in starts]
        values, gates = ops.split(self.projection(ops.concatenate(taps, axis=-1)), 2, axis=-1)
        return values * ops.sigmoid(gates)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, time, units = input_shape
        return batch, time and time - self.reach, units

    def get_config(self) -> Config:
        return {**super().get_config(), "kernel_size": self.kernel_size, "dilation": self.dilation}
