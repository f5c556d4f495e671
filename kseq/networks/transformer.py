"""The Transformer of Vaswani et al. (2017), "Attention Is All You Need"."""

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
from kseq.layers.style import with_style
from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.base import Decoder, Encoder, Step


def _positions(
    style: TransformerStyle, units: int, heads: int, causal: bool, dtype: keras.DTypePolicy
) -> Any:
    if style.positions == "none":
        return None
    if style.positions == "learned":
        return LearnedPositions(style.max_positions, units, dtype=dtype)
    if style.positions == "relative":
        reach = style.relative_buckets, style.relative_distance
        return RelativePositions(heads, *reach, causal, dtype=dtype)
    return SinusoidalPositions(halves=style.positions == "sinusoidal_halves", dtype=dtype)


class _Stack(keras.layers.Layer):
    """What the encoder and the decoder share: positions, blocks, and a last normalisation."""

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
        self.relative = style.positions == "relative"
        self.positions = _positions(style, units, num_heads, causal, dtype)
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
        hidden, bias = self.place(inputs)
        hidden = self.input_dropout(hidden, training=training)
        for block in self.blocks:
            hidden = block(
                hidden,
                memory,
                inputs_mask=inputs_mask,
                memory_mask=memory_mask,
                bias=bias,
                training=training,
            )
        return self.norm(hidden)

    def place(
        self, inputs: Tensor, start: Tensor = 0, key_positions: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Say where `inputs` stand: in the vectors, or in a bias for self-attention."""
        if self.positions is None:
            return inputs, None
        if not self.relative:
            return self.positions(inputs, start=start), None
        own = ops.arange(ops.shape(inputs)[1]) + start
        return inputs, self.positions(own, own if key_positions is None else key_positions)


@keras.saving.register_keras_serializable("kseq")
class TransformerEncoder(Encoder):
    """Self-attention layers: `(batch, time, features)` to `(batch, time, units)`.

    Args:
        units: The width of the model. Inputs of another width are projected to it.
        num_layers: Transformer blocks.
        num_heads: Attention heads; they must divide `units`, unless the style sizes them.
        hidden_units: The width of the feed-forward networks; by default `4 * units`.
        dropout: The rate on the inputs and on each residual branch.
        style: Normalisation, positions and the like; see `kseq.layers.TransformerStyle`.

    >>> TransformerEncoder(units=16, num_layers=2)(ops.ones((3, 5, 7))).shape[-1]
    16
    """

    def __init__(
        self,
        units: int,
        num_layers: int,
        num_heads: int = 4,
        hidden_units: int | None = None,
        dropout: float = 0.1,
        style: TransformerStyle | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.stack = _Stack(
            units,
            num_layers,
            num_heads,
            hidden_units,
            dropout,
            style or TransformerStyle(),
            causal=False,
            dtype=self.dtype_policy,
        )

    def build(self, input_shape: Shape) -> None:
        self.input_projection = (
            keras.layers.Identity(dtype=self.dtype_policy)
            if input_shape[-1] == self.units
            else keras.layers.Dense(self.units, dtype=self.dtype_policy)
        )
        self.input_projection.build(input_shape)
        self.stack.build(self.compute_output_shape(input_shape))

    def call(self, inputs: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        return self.stack(self.input_projection(inputs), inputs_mask=mask, training=training)

    def attention(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        """Every layer's weights on `inputs`: `(batch, layers, heads, time, time)`."""
        hidden, bias = self.stack.place(self.input_projection(inputs))
        weights = []
        for block in self.stack.blocks:
            weights.append(block.self_attention_weights(hidden, mask, bias))
            hidden = block(hidden, inputs_mask=mask, bias=bias)
        return ops.stack(weights, axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)

    def get_config(self) -> Config:
        return {**super().get_config(), **self.stack.settings}

    @classmethod
    def from_config(cls, config: Config) -> "TransformerEncoder":
        return cls(**with_style(config))


@keras.saving.register_keras_serializable("kseq")
class TransformerDecoder(Decoder):
    """Causal self-attention and attention to the memory.

    `step` caches keys and values, and reports the last layer's attention to the memory,
    averaged over its heads.

    Args:
        tie_output: Whether the embedding also scores the tokens, or a second table does.
        output_bias: Whether each token's score has a bias.

    The other arguments are those of `TransformerEncoder`.

    >>> decoder = TransformerDecoder(vocabulary_size=50, units=16, num_layers=2)
    >>> tuple(decoder(ops.array([[1, 7, 9]]), ops.ones((1, 5, 16))).shape)
    (1, 3, 50)
    """

    def __init__(
        self,
        vocabulary_size: int,
        units: int,
        num_layers: int,
        num_heads: int = 4,
        hidden_units: int | None = None,
        dropout: float = 0.1,
        style: TransformerStyle | None = None,
        tie_output: bool = True,
        output_bias: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocabulary_size, units, **kwargs)
        self.tie_output = tie_output
        self.output_bias = output_bias
        if not tie_output:
            self.output_embedding = TokenEmbedding(vocabulary_size, units, dtype=self.dtype_policy)
        self.stack = _Stack(
            units,
            num_layers,
            num_heads,
            hidden_units,
            dropout,
            style or TransformerStyle(),
            causal=True,
            dtype=self.dtype_policy,
        )

    def build(self, tokens_shape: Shape, memory_shape: Shape) -> None:
        super().build(tokens_shape, memory_shape)
        self.stack.build((*tokens_shape, self.units), memory_shape)
        if not self.tie_output:
            self.output_embedding.build(tokens_shape)
        if self.output_bias:
            self.bias = self.add_weight(
                name="bias", shape=(self.vocabulary_size,), initializer="zeros", autocast=False
            )

    def call(
        self,
        tokens: Tensor,
        memory: Tensor,
        memory_mask: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        hidden = self.stack(
            self.embedding(tokens), memory, memory_mask=memory_mask, training=training
        )
        return self._logits(hidden)

    def initial_state(
        self, memory: Tensor, memory_mask: Tensor, beams: int, length: int
    ) -> tuple[Any, Any]:
        rows = ops.shape(memory)[0] * beams
        projected = tuple(block.cross_attention.project(memory) for block in self.stack.blocks)
        caches = tuple(block.self_attention.empty_cache(rows) for block in self.stack.blocks)
        return (projected, memory_mask), caches

    def grow(self, state: Any, position: Tensor, count: int) -> Any:
        return tuple(cache.grown(position, count) for cache in state)

    def reorder(self, state: Any, rows: Tensor) -> Any:
        return tuple(cache.take_rows(rows) for cache in state)

    def step(self, tokens: Tensor, position: Tensor, shared: Any, state: Any) -> Step:
        projected, memory_mask = shared
        hidden, bias = self.stack.place(
            self.embedding(tokens[:, None]), position, state[0].positions()
        )
        caches = []
        for block, cache, memory in zip(self.stack.blocks, state, projected, strict=True):
            hidden, cache, weights = block.step(hidden, position, cache, memory, memory_mask, bias)
            caches.append(cache)
        # Sliced after the norm, whose scale the converter would else fold into a second table.
        features = self.stack.norm(hidden)[:, 0]
        attention = ops.reshape(ops.mean(weights, axis=1), (-1, ops.shape(memory_mask)[1]))
        return Step(self._logits(features), tuple(caches), attention, features)

    def output_weights(self) -> tuple[Tensor, Tensor | None]:
        table = self.embedding if self.tie_output else self.output_embedding
        return table.embeddings, self.bias if self.output_bias else None

    def _logits(self, hidden: Tensor) -> Tensor:
        logits = (self.embedding if self.tie_output else self.output_embedding).logits(hidden)
        return logits + self.bias if self.output_bias else logits

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            **self.stack.settings,
            "tie_output": self.tie_output,
            "output_bias": self.output_bias,
        }

    @classmethod
    def from_config(cls, config: Config) -> "TransformerDecoder":
        return cls(**with_style(config))
