"""Chronos-Bolt, a T5 that reads patches of a series (after Ansari et al. 2024, "Chronos")."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers import FeedForward, TransformerStyle
from kseq.layers.style import deserialize_style
from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.heads import Quantiles, sort_ascending
from kseq.networks.pretrained_forecaster import PretrainedForecaster
from kseq.networks.transformer import TransformerEncoder

_CONSTANT_SCALE = 1e-5  # It stands in for the deviation of a constant series.
_MASKED = -1e9


@keras.saving.register_keras_serializable("kseq")
class ChronosBolt(PretrainedForecaster):
    """Amazon's Chronos-Bolt. `kseq.import_model` builds one with a checkpoint's weights.

    It standardises a series, and a T5 encoder reads that in patches. A decoder of one step gives
    the quantiles of a whole block of future steps. For each later block, the path of each quantile
    is appended to the series, and the forecasts from all these paths are pooled.

    Args:
        units: The width of the model.
        num_layers: The number of blocks in the encoder.
        decoder_layers: The number of blocks in the decoder.
        num_heads: The number of attention heads.
        hidden_units: The width of the feed-forward networks.
        dropout: The dropout rate on each residual branch.
        style: The options of the T5, which must include `head_units`.
        context: The most past steps that the network reads.
        patch_length: The number of steps in a patch.
        block_length: The number of future steps that one pass gives.
        levels: The levels of the quantiles, in ascending order.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name`.
    """

    horizon = 1024
    learning_rate = 1e-4

    def __init__(
        self,
        *,
        units: int,
        num_layers: int,
        decoder_layers: int,
        num_heads: int,
        hidden_units: int,
        dropout: float,
        style: TransformerStyle,
        context: int,
        patch_length: int,
        block_length: int,
        levels: Sequence[float],
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.units = units
        self.context = context
        self.patch_length = patch_length
        self.block_length = block_length
        self.levels = tuple(levels)
        # On TensorFlow, and so in a file, the shapes follow the history. XLA cannot do that.
        self.supports_jit = keras.backend.backend() != "tensorflow"
        sizes = (num_heads, hidden_units, dropout, style)
        self.read_patch = _ResidualBlock(hidden_units, units, dropout, style)
        self.encoder = TransformerEncoder(units, num_layers, *sizes, dtype="float32")
        self.decoder_blocks = [_DecoderBlock(units, *sizes) for _ in range(decoder_layers)]
        self.decoder_norm = style.new_normalization(units, self.dtype_policy)
        self.write_block = _ResidualBlock(hidden_units, len(levels) * block_length, dropout, style)

    def build(self, context_shape: Shape | None = None) -> None:
        self.read_patch.build((None, 2 * self.patch_length))
        self.encoder.build((None, None, self.units))
        self.write_block.build((None, self.units))
        # The decoder's input, and the register token that follows the last patch.
        self.tokens = self.add_weight(
            name="tokens", shape=(2, self.units), initializer="random_normal"
        )

    def call(
        self, context: Tensor, seen: Tensor, seasons: Tensor, leads: Tensor, training: bool = False
    ) -> Quantiles:
        """Forecasts raw series. It reads no `seasons`, and `leads` must be 0, 1, 2 and so on."""
        steps = ops.shape(leads)[1]
        blocks = (steps - 1) // self.block_length + 1
        if isinstance(blocks, int) and blocks == 1:
            quantiles = self._forecast_block(context, seen, training)
        elif training:  # As in the original, only the first block is trained.
            later = ops.stop_gradient(self._roll(context, seen, blocks))[:, :, self.block_length :]
            quantiles = ops.concatenate([self._forecast_block(context, seen, True), later], axis=2)
        else:
            quantiles = self._roll(context, seen, blocks)
        # The tails are extrapolated from these, which goes wrong if they cross.
        return self.with_running_mean(sort_ascending(ops.swapaxes(quantiles[:, :, :steps], 1, 2)))

    def _forecast_block(self, context: Tensor, seen: Tensor, training: bool) -> Tensor:
        """Returns the quantiles of the next steps, shape `(batch, levels, block_length)`."""
        length = min(context.shape[1] or self.context, self.context)
        context, seen = _latest(context, length), _latest(seen, length)
        count = ops.sum(seen, axis=1, keepdims=True)
        mean = ops.sum(context, axis=1, keepdims=True) / ops.maximum(count, 1.0)
        centred = (context - mean) * seen
        variance = ops.sum(ops.square(centred), axis=1, keepdims=True) / ops.maximum(count, 1.0)
        scale = ops.where(variance > 0, ops.sqrt(variance), _CONSTANT_SCALE)
        scale = ops.where(count > 0, scale, 1.0)

        patches, visible = self._patches(centred / scale, seen)
        batch = ops.shape(context)[0]
        tokens = ops.tile(self.tokens[None], (batch, 1, 1))
        vectors = self.read_patch(ops.reshape(patches, (-1, patches.shape[2])), training=training)
        vectors = ops.concatenate([ops.reshape(vectors, (batch, -1, self.units)), tokens[:, 1:]], 1)
        # This is added to attention scores, so that patches without a value get no weight.
        mask = ops.expand_dims(ops.pad(_MASKED * (1.0 - visible), ((0, 0), (0, 1))), 1)
        memory = self._encode(vectors, mask, training)
        hidden = tokens[:, :1]
        for block in self.decoder_blocks:
            hidden = block(hidden, memory, mask, training=training)
        outputs = self.write_block(self.decoder_norm(hidden)[:, 0], training=training)
        return ops.reshape(mean + scale * outputs, (-1, len(self.levels), self.block_length))

    def _encode(self, vectors: Tensor, mask: Tensor, training: bool) -> Tensor:
        """Computes what a call of the encoder does, but keeps the hidden steps in one matrix.

        With a batch axis, a file would copy them before and after each dense layer.
        """
        stack: Any = self.encoder.stack
        batch, time, _ = ops.shape(vectors)
        positions = ops.arange(-(-self.context // self.patch_length) + 1)
        bias = stack.positions(positions, positions)[:, :time, :time] + ops.expand_dims(mask, 1)
        hidden = stack.input_dropout(ops.reshape(vectors, (-1, self.units)), training=training)
        for block in stack.blocks:
            attention, dropout = (
                block.self_attention,
                partial(block.branch_dropout, training=training),
            )
            heads = attention.input_projection(block.self_attention_norm(hidden))
            heads = ops.reshape(heads, (batch, -1, 3 * attention.num_heads, attention.head_width))
            queries, keys, values = ops.split(ops.swapaxes(heads, 1, 2), 3, axis=1)
            scores = ops.matmul(queries * attention.head_width**-0.5, ops.swapaxes(keys, 2, 3))
            sums = ops.swapaxes(ops.matmul(ops.softmax(scores + bias), values), 1, 2)
            hidden += dropout(attention.output_projection(ops.reshape(sums, (-1, attention.width))))
            hidden += dropout(block.feed_forward(block.feed_forward_norm(hidden)))
        return ops.reshape(stack.norm(hidden), (batch, -1, self.units))

    def _patches(self, values: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
        """Returns each patch's values with their `seen`, and whether it has a value at all."""
        count = -(-values.shape[1] // self.patch_length)
        values, seen = (
            ops.reshape(_latest(part, count * self.patch_length), (-1, count, self.patch_length))
            for part in (values, seen)
        )
        patches, visible = ops.concatenate([values, seen], axis=2), ops.max(seen, axis=2)
        if self.supports_jit:
            return patches, visible
        # Positions are relative, so dropping the empty patches at the start changes nothing.
        empty = ops.sum(ops.cast(ops.cumsum(ops.max(visible, axis=0)) < 0.5, "int32"))
        first = ops.minimum(empty, count - 1)
        return patches[:, first:], visible[:, first:]

    def _roll(self, context: Tensor, seen: Tensor, blocks: Tensor) -> Tensor:
        """Returns the quantiles of several blocks, shape `(batch, levels, blocks * block_length)`.

        The first block is in the loops too, or a file would hold its weights in memory twice.
        """
        batch, levels, length = ops.shape(context)[0], len(self.levels), self.block_length

        def add_block(index: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            paths, seen, quantiles = state

            def add_path(level: Tensor, forecasts: Tensor) -> Tensor:
                new = self._forecast_block(ops.take(paths, level, axis=1), seen, False)
                return ops.concatenate([forecasts[:, levels:], new], axis=1)

            first = ops.equal(index, 0)
            start = ops.where(first, levels - 1, 0)  # All paths are still the same.
            forecasts = ops.fori_loop(
                start, levels, add_path, ops.zeros((batch, levels**2, length))
            )
            block = ops.cond(first, lambda: forecasts[:, -levels:], lambda: self._pool(forecasts))
            return (
                _append(paths, block),
                _append(seen, ops.ones((batch, length))),
                _append(quantiles, block),
            )

        paths = ops.repeat(_latest(context, self.context)[:, None], levels, axis=1)
        state = paths, _latest(seen, self.context), ops.zeros((batch, levels, blocks * length))
        return ops.fori_loop(0, blocks, add_block, state)[2]

    def _pool(self, forecasts: Tensor) -> Tensor:
        """Returns the quantiles of each step's forecasts from all paths, taken as one sample."""
        ranks = np.array(self.levels) * (forecasts.shape[1] - 1)
        lower = ranks.astype("int32")
        ordered = sort_ascending(ops.swapaxes(forecasts, 1, 2))
        low, high = (ops.take(ordered, index, axis=2) for index in (lower, lower + 1))
        return ops.swapaxes(low + (ranks - lower).astype("float32") * (high - low), 1, 2)

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            **self.encoder.stack.settings,
            "decoder_layers": len(self.decoder_blocks),
            "context": self.context,
            "patch_length": self.patch_length,
            "block_length": self.block_length,
            "levels": list(self.levels),
        }

    @classmethod
    def from_config(cls, config: Config) -> "ChronosBolt":
        return cls(**deserialize_style(config))


class _ResidualBlock(keras.layers.Layer):
    """A network of one hidden layer, beside a linear path from its inputs to its outputs."""

    def __init__(
        self, hidden_units: int, units: int, dropout: float, style: TransformerStyle
    ) -> None:
        super().__init__(dtype="float32")
        dense = partial(keras.layers.Dense, dtype="float32")
        self.widen = dense(hidden_units, style.activation)
        self.narrow = dense(units)
        self.linear = dense(units)
        self.dropout = keras.layers.Dropout(dropout, dtype="float32")

    def build(self, input_shape: Shape) -> None:
        self.widen.build(input_shape)
        self.narrow.build((None, self.widen.units))
        self.linear.build(input_shape)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        branch = self.dropout(self.narrow(self.widen(inputs)), training=training)
        return branch + self.linear(inputs)


class _DecoderBlock(keras.layers.Layer):
    """A T5 decoder block for a sequence of one step, shape `(batch, 1, units)`.

    That step can attend only to itself, so self-attention is one linear map. And one query is
    cheaper to project than the memory: the keys' matrix is applied to the query, transposed, and
    the values' matrix to the weighted sum of the memory.
    """

    def __init__(
        self, units: int, num_heads: int, hidden_units: int, dropout: float, style: TransformerStyle
    ) -> None:
        super().__init__(dtype="float32")
        self.heads = np.repeat(np.eye(num_heads, dtype="float32"), style.head_units or 0, axis=1)
        width = self.heads.shape[1]  # Each row of `heads` is one at that head's channels.

        def projection(inputs: int, outputs: int) -> keras.layers.Dense:
            dense = keras.layers.Dense(outputs, use_bias=False, dtype="float32")
            dense.build((None, inputs))
            return dense

        self.norms = [style.new_normalization(units, self.dtype_policy) for _ in range(3)]
        self.self_attention = projection(units, units)
        self.query_projection = projection(units, width)
        self.key_projection = projection(width, units)
        self.value_projection = projection(units, width)
        self.output_projection = projection(width, units)
        self.feed_forward = FeedForward(
            hidden_units, style.activation, style.gated, use_bias=False, dtype="float32"
        )
        self.feed_forward.build((None, units))
        self.dropout = keras.layers.Dropout(dropout, dtype="float32")
        self.built = True

    def call(self, hidden: Tensor, memory: Tensor, mask: Tensor, training: bool) -> Tensor:
        attend = partial(self._attend, memory=memory, mask=mask)
        branches: tuple[Any, ...] = (self.self_attention, attend, self.feed_forward)
        for norm, branch in zip(self.norms, branches, strict=True):
            hidden = hidden + self.dropout(branch(norm(hidden)), training=training)
        return hidden

    def _attend(self, inputs: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        """Returns the cross-attention of `inputs`, with one row for each head in between."""
        queries = self.key_projection(self.query_projection(inputs) * self.heads)
        scores = ops.matmul(queries, ops.swapaxes(memory, 1, 2))
        sums = ops.matmul(ops.softmax(scores + mask), memory)
        values = ops.sum(self.value_projection(sums) * self.heads, axis=1, keepdims=True)
        return self.output_projection(values)


def _latest(values: Tensor, length: int) -> Tensor:
    """Returns the last `length` steps of `values`, after zeros if it has fewer."""
    if values.shape[1] == length:
        return values
    return ops.reshape(ops.pad(values, ((0, 0), (length, 0)))[:, -length:], (-1, length))


def _append(values: Tensor, new: Tensor) -> Tensor:
    """Appends `new` on the last axis of `values`, and drops as many steps from the start."""
    return ops.concatenate([values, new], axis=-1)[..., new.shape[-1] :]
