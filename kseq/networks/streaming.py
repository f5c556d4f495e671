"""Encoders that can read their input a chunk at a time."""

from typing import Any

import keras
from keras import ops

from kseq.layers import FeedForward
from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.base import Encoder


class StreamingEncoder(Encoder):
    """The base class of encoders that can read their input one chunk at a time.

    No output depends on a later input. A subclass defines `build`, `state_shapes` and `stream`.

    Args:
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    Attributes:
        delay: The latency in steps. The output at step `t + delay` describes the input at step `t`.
    """

    delay = 0

    def state_shapes(self) -> list[tuple[int, ...]]:
        """Describes the state that one chunk passes to the next. That state starts as zeros.

        Returns:
            The shape of each state tensor, without the batch axis.
        """
        raise NotImplementedError(f"{type(self).__name__} must define state_shapes().")

    def stream(
        self, inputs: Tensor, state: list[Tensor], training: bool = False
    ) -> tuple[Tensor, list[Tensor]]:
        """Encodes the next chunk of a stream.

        Args:
            inputs: The chunk, shape `(batch, time, features)`.
            state: The state after the previous chunk, or zeros for the first chunk.
            training: Whether to apply dropout.

        Returns:
            An output for each step of the chunk, and the new state.
        """
        raise NotImplementedError(f"{type(self).__name__} must define stream(inputs, state).")

    def call(self, inputs: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        """Encodes whole sequences as one chunk, from a zero state."""
        batch = ops.shape(inputs)[0]
        state = [ops.zeros((batch, *shape), inputs.dtype) for shape in self.state_shapes()]
        return self.stream(inputs, state, training)[0]


@keras.saving.register_keras_serializable("kseq")
class StreamingConvEncoder(StreamingEncoder):
    """A streaming encoder of residual blocks: a depthwise convolution and a feed-forward network.

    The block is that of Liu et al. (2022), "A ConvNet for the 2020s". Its receptive field is
    finite, so a stream of hours cannot drift. Inputs and outputs have shape `(batch, time, units)`.

    Args:
        units: The width of the inputs and of each block.
        num_layers: The number of blocks.
        kernel_size: The number of steps that a block reads.
        lookahead: How many of those steps lie ahead. `delay` is `num_layers * lookahead`.
        dropout: The dropout rate on each block's branch.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> StreamingConvEncoder(units=8, num_layers=3, lookahead=2).delay
    6
    """

    def __init__(
        self,
        units: int,
        num_layers: int,
        kernel_size: int = 5,
        lookahead: int = 1,
        dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if num_layers < 1 or kernel_size < 2 or not 0 <= lookahead < kernel_size:
            raise ValueError(
                "Expected num_layers >= 1, kernel_size >= 2 and 0 <= lookahead < kernel_size; "
                f"got {num_layers}, {kernel_size} and {lookahead}."
            )
        self.units, self.num_layers, self.dropout = units, num_layers, dropout
        self.kernel_size, self.lookahead = kernel_size, lookahead
        self.delay = num_layers * lookahead
        dtype, depths = self.dtype_policy, range(num_layers)
        self.convolutions = [keras.layers.DepthwiseConv1D(kernel_size, dtype=dtype) for _ in depths]
        self.norms = [keras.layers.LayerNormalization(dtype=dtype) for _ in depths]
        self.feed_forwards = [FeedForward(2 * units, "silu", dtype=dtype) for _ in depths]
        self.branch_dropout = keras.layers.Dropout(dropout, dtype=dtype)
        self.output_norm = keras.layers.LayerNormalization(dtype=dtype)

    def build(self, input_shape: Shape) -> None:
        if input_shape[-1] != self.units:
            raise ValueError(f"The inputs must have {self.units} features, not {input_shape[-1]}.")
        for layer in [*self.convolutions, *self.norms, *self.feed_forwards, self.output_norm]:
            layer.build((None, None, self.units))

    def state_shapes(self) -> list[tuple[int, ...]]:
        """Returns, for each block, the shape of its last `kernel_size - 1` inputs."""
        return [(self.kernel_size - 1, self.units)] * self.num_layers

    def stream(
        self, inputs: Tensor, state: list[Tensor], training: bool = False
    ) -> tuple[Tensor, list[Tensor]]:
        """Encodes the next chunk. See `StreamingEncoder.stream`."""
        hidden, new_state, past = inputs, [], self.kernel_size - 1
        blocks = zip(self.convolutions, self.norms, self.feed_forwards, state, strict=True)
        for convolution, norm, feed_forward, earlier in blocks:
            window = ops.concatenate([earlier, hidden], axis=1)
            new_state.append(window[:, -past:])
            branch = self.branch_dropout(feed_forward(norm(convolution(window))), training=training)
            # Delaying the residual path lets the convolution see `lookahead` steps ahead of it.
            hidden = window[:, past - self.lookahead : -self.lookahead or None] + branch
        return self.output_norm(hidden), new_state

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> Config:
        names = ("units", "num_layers", "kernel_size", "lookahead", "dropout")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
