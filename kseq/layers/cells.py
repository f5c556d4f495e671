"""Recurrent cells that work at several time scales. Each fits `keras.layers.RNN`."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Config, Shape, Tensor

_MOST_BLOCKS = 8  # bfloat16 counts exactly to 256.


@keras.saving.register_keras_serializable("kseq")
class DelayCell(keras.layers.Layer):
    """A basic RNN that also reads its state of several steps ago (Lin et al. 1996).

    With `delays=(1,)` it is Keras's `SimpleRNNCell`.

    >>> tuple(keras.layers.RNN(DelayCell(8))(ops.ones((3, 5, 7))).shape)
    (3, 8)
    """

    def __init__(self, units: int, delays: Sequence[int] = (1, 4, 16), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not delays or min(delays) < 1:
            raise ValueError(f"delays are steps from 1 up, such as (1, 4, 16); got {delays}.")
        self.units, self.delays = units, tuple(delays)
        self.state_size, self.output_size = units * max(delays), units  # The latest comes first.

    def build(self, input_shape: Shape) -> None:
        self.kernel = self.add_weight((input_shape[-1], self.units), name="kernel")
        shape = (len(self.delays) * self.units, self.units)
        self.recurrent_kernel = self.add_weight(shape, "orthogonal", name="recurrent_kernel")
        self.bias = self.add_weight((self.units,), "zeros", name="bias")

    def call(self, inputs: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        history, units = states[0], self.units
        past = ops.concatenate([history[:, (n - 1) * units : n * units] for n in self.delays], -1)
        total = ops.matmul(inputs, self.kernel) + ops.matmul(past, self.recurrent_kernel)
        hidden = ops.tanh(total + self.bias)
        return hidden, [ops.concatenate([hidden, history], -1)[:, :-units]]

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self.units, "delays": self.delays}


@keras.saving.register_keras_serializable("kseq")
class ClockworkCell(keras.layers.Layer):
    """A basic RNN in blocks, of which the n-th changes every `2**n` steps (Koutník et al. 2014).

    A block reads itself and the slower ones. With `blocks=1` it is Keras's `SimpleRNNCell`.

    >>> tuple(keras.layers.RNN(ClockworkCell(8, blocks=4))(ops.ones((3, 5, 7))).shape)
    (3, 8)
    """

    def __init__(self, units: int, blocks: int = 6, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 1 <= blocks <= min(units, _MOST_BLOCKS):
            raise ValueError(f"blocks must be 1 to {min(units, _MOST_BLOCKS)}, not {blocks}.")
        self.units, self.blocks = units, blocks
        self.state_size, self.output_size = [units, 1], units  # The second is the clock.
        self._periods = 2.0 ** (np.arange(units) * blocks // units)

    def build(self, input_shape: Shape) -> None:
        self.kernel = self.add_weight((input_shape[-1], self.units), name="kernel")
        shape = (self.units, self.units)
        self.recurrent_kernel = self.add_weight(shape, "orthogonal", name="recurrent_kernel")
        self.bias = self.add_weight((self.units,), "zeros", name="bias")

    def call(self, inputs: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        old, clock = states
        links = ops.cast(self._periods[:, None] >= self._periods, old.dtype)
        total = ops.matmul(inputs, self.kernel) + ops.matmul(old, self.recurrent_kernel * links)
        # A graph would turn a division into a product with a reciprocal that may be inexact.
        turns = clock * ops.cast(1 / self._periods, old.dtype)
        hidden = ops.where(ops.equal(turns, ops.floor(turns)), ops.tanh(total + self.bias), old)
        clock = (clock + 1) * ops.cast(clock + 1 < 2.0 ** (self.blocks - 1), clock.dtype)
        return hidden, [hidden, clock]

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self.units, "blocks": self.blocks}
