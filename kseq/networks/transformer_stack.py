"""What Transformers share: their positions and blocks, and the decoders' cache and output table."""

from typing import Any

import keras
from keras import ops

from kseq.layers import (
    LearnedPositions,
    RelativePositions,
    SinusoidalPositions,
    TokenEmbedding,
    TransformerBlock,
    TransformerStyle,
)
from kseq.layers.cache import Cache
from kseq.layers.positions import Rotation
from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.base import Decoder


def _position_layer(
    style: TransformerStyle, units: int, heads: int, causal: bool, dtype: keras.DTypePolicy
) -> keras.layers.Layer | None:
    """Returns the position layer that `style.positions` names, if it needs one."""
    if style.positions in ("none", "rotary"):
        return None
    if style.positions == "learned":
        return LearnedPositions(style.max_positions, units, dtype=dtype)
    if style.positions == "relative":
        bucketing = style.relative_buckets, style.relative_distance
        return RelativePositions(heads, *bucketing, causal, dtype=dtype)
    return SinusoidalPositions(halves=style.positions == "sinusoidal_halves", dtype=dtype)


class TransformerStack(keras.layers.Layer):
    """The body of a Transformer encoder or decoder: positions, blocks and a final normalisation."""

    def __init__(
        self,
        units: int,
        num_layers: int,
        num_heads: int,
        hidden_units: int | None,
        dropout: float,
        style: TransformerStyle,
        causal: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if num_layers < 1:
            raise ValueError(f"num_layers must be at least 1, not {num_layers}.")
        self.settings = {
            "units": units,
            "num_layers": num_layers,
            "num_heads": num_heads,
            "hidden_units": hidden_units,
            "dropout": dropout,
            "style": style.get_config(),
        }
        dtype = self.dtype_policy
        self.style, self.head_units = style, style.head_units or units // num_heads
        self.relative = style.positions == "relative"
        self.positions = _position_layer(style, units, num_heads, causal, dtype)
        self.input_dropout = keras.layers.Dropout(dropout, dtype=dtype)
        self.blocks = [
            TransformerBlock(
                num_heads, hidden_units or 4 * units, dropout, causal, style, dtype=dtype
            )
            for _ in range(num_layers)
        ]
        self.norm = (
            style.new_normalization(units, dtype)
            if style.norm_first
            else keras.layers.Identity(dtype=dtype)
        )
        self.supports_masking = True

    def build(self, inputs_shape: Shape, memory_shape: Shape | None = None) -> None:
        for block in self.blocks:
            block.build(inputs_shape, memory_shape)

    def call(
        self,
        inputs: Tensor,
        memory: Tensor | None = None,
        inputs_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        """Adds positions to `inputs`, and runs all blocks and the final normalisation."""
        hidden, bias = self.add_positions(inputs)
        rotation = self.rotation(ops.arange(ops.shape(inputs)[1])[None])
        hidden = self.input_dropout(hidden, training=training)
        for block in self.blocks:
            hidden = block(
                hidden,
                memory,
                inputs_mask=inputs_mask,
                memory_mask=memory_mask,
                bias=bias,
                training=training,
                rotation=rotation,
            )
        return self.norm(hidden)

    def add_positions(
        self, inputs: Tensor, start: Tensor = 0, keys: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Returns the inputs with absolute positions added, and the relative position bias.

        The style decides which of the two it uses. The bias is `None` unless positions are
        relative.
        """
        if self.positions is None:
            return inputs, None
        if not self.relative:
            return self.positions(inputs, start=start), None
        queries = ops.arange(ops.shape(inputs)[1]) + start
        return inputs, self.positions(queries, queries if keys is None else keys)

    def rotation(self, positions: Tensor) -> Rotation | None:
        """Returns the rotation at `positions`, `(batch, time)`, if the style has rotary ones."""
        if self.style.positions != "rotary":
            return None
        return Rotation.at(positions, self.head_units, self.style.rotary_base)


class StackDecoder(Decoder):
    """The base class of decoders that run a causal `TransformerStack`, with a `Cache` as state."""

    def __init__(
        self,
        vocabulary_size: int,
        units: int,
        num_layers: int,
        num_heads: int,
        hidden_units: int | None,
        dropout: float,
        style: TransformerStyle,
        tie_output: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocabulary_size, units, **kwargs)
        self.tie_output, dtype = tie_output, self.dtype_policy
        if not tie_output:
            self.output_embedding = TokenEmbedding(vocabulary_size, units, dtype=dtype)
        self.stack = TransformerStack(
            units, num_layers, num_heads, hidden_units, dropout, style, causal=True, dtype=dtype
        )

    def grow(self, state: Cache, position: Tensor, count: int) -> Cache:
        """Returns the cache with room for `count` more steps from `position`."""
        return state.grow(position, count)

    def reorder(self, state: Cache, rows: Tensor) -> Cache:
        """Returns the cache of the hypotheses in `rows`."""
        return state.take_rows(rows)

    def _output_table(self) -> TokenEmbedding:
        """Returns the tied or separate table. As a property, Keras would save it by this name."""
        return self.embedding if self.tie_output else self.output_embedding

    def _step_features(self, hidden: Tensor) -> Tensor:
        """Returns what the output layer reads of a step's last block, a row for each hypothesis."""
        # Slice after the norm. Otherwise the converter folds its scale into a second output table.
        return self.stack.norm(ops.reshape(hidden, (-1, 1, self.units)))[:, 0]

    def get_config(self) -> Config:
        return {**super().get_config(), **self.stack.settings, "tie_output": self.tie_output}
