"""Recurrent cells that work at several time scales, for use with `keras.layers.RNN`."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Config, Shape, Tensor

_MAX_BLOCKS = 8  # The clock must be exact in bfloat16, which holds integers only up to 256.


@keras.saving.register_keras_serializable("kseq")
class DelayCell(keras.layers.Layer):
    """A simple RNN cell that also reads its states from several steps ago (Lin et al. 1996).

    With `delays=(1,)` it is the same as Keras's `SimpleRNNCell`.

    Args:
        units: The width of the output.
        delays: How many steps back each state that it reads lies. Each is at least 1.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> tuple(keras.layers.RNN(DelayCell(8))(ops.ones((3, 5, 7))).shape)
    (3, 8)
    """

    def __init__(self, units: int, delays: Sequence[int] = (1, 4, 16), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not delays or min(delays) < 1:
            raise ValueError(f"delays are steps from 1 up, such as (1, 4, 16); got {delays}.")
        self.units, self.delays = units, tuple(delays)
        self.state_size, self.output_size = units * max(delays), units  # Newest state first.

    def build(self, input_shape: Shape) -> None:
        self.kernel = self.add_weight((input_shape[-1], self.units), name="kernel")
        shape = (len(self.delays) * self.units, self.units)
        self.recurrent_kernel = self.add_weight(shape, "orthogonal", name="recurrent_kernel")
        self.bias = self.add_weight((self.units,), "zeros", name="bias")

    def call(self, inputs: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Runs one step, and returns the output and the updated history of outputs."""
        history, units = states[0], self.units
        past = ops.concatenate([history[:, (n - 1) * units : n * units] for n in self.delays], -1)
        total = ops.matmul(inputs, self.kernel) + ops.matmul(past, self.recurrent_kernel)
        hidden = ops.tanh(total + self.bias)
        return hidden, [ops.concatenate([hidden, history], -1)[:, :-units]]

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self.units, "delays": self.delays}


@keras.saving.register_keras_serializable("kseq")
class ClockworkCell(keras.layers.Layer):
    """A simple RNN cell whose n-th block of units updates every `2**n` steps.

    See Koutník et al. (2014). Each block reads itself and the slower blocks. With `blocks=1` it is
    the same as Keras's `SimpleRNNCell`.

    Args:
        units: The width of the output.
        blocks: The number of blocks, from 1 to 8 and at most `units`.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> tuple(keras.layers.RNN(ClockworkCell(8, blocks=4))(ops.ones((3, 5, 7))).shape)
    (3, 8)
    """

    def __init__(self, units: int, blocks: int = 6, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 1 <= blocks <= min(units, _MAX_BLOCKS):
            raise ValueError(f"blocks must be 1 to {min(units, _MAX_BLOCKS)}, not {blocks}.")
        self.units, self.blocks = units, blocks
        self.state_size, self.output_size = [units, 1], units  # The second state is the clock.
        self._periods = 2.0 ** (np.arange(units) * blocks // units)

    def build(self, input_shape: Shape) -> None:
        self.kernel = self.add_weight((input_shape[-1], self.units), name="kernel")
        shape = (self.units, self.units)
        self.recurrent_kernel = self.add_weight(shape, "orthogonal", name="recurrent_kernel")
        self.bias = self.add_weight((self.units,), "zeros", name="bias")

    def call(self, inputs: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Updates the blocks that are due, and returns the output and `[output, clock]`."""
        old, clock = states
        links = ops.cast(self._periods[:, None] >= self._periods, old.dtype)
        total = ops.matmul(inputs, self.kernel) + ops.matmul(old, self.recurrent_kernel * links)
        # Multiply by an exact reciprocal: a graph would replace a division by an inexact one.
        cycles = clock * ops.cast(1 / self._periods, old.dtype)
        hidden = ops.where(ops.equal(cycles, ops.floor(cycles)), ops.tanh(total + self.bias), old)
        clock = (clock + 1) * ops.cast(clock + 1 < 2.0 ** (self.blocks - 1), clock.dtype)
        return hidden, [hidden, clock]

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self.units, "blocks": self.blocks}
