"""The Transformer of Vaswani et al. (2017), "Attention Is All You Need"."""

from typing import Any

import keras
from keras import ops

from kseq.layers import SinusoidalPositions, TransformerBlock
from kseq.layers.transformer_block import layer_normalization
from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.base import Decoder, Encoder, Step


class _Stack(keras.layers.Layer):
    """What the encoder and the decoder share: positions, blocks, and a last normalisation."""

    def __init__(
        self,
        units: int,
        num_layers: int,
        num_heads: int,
        hidden_units: int | None,
        dropout: float,
        norm_first: bool,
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
            "norm_first": norm_first,
        }
        dtype = self.dtype_policy
        self.positions = SinusoidalPositions(dtype=dtype)
        self.input_dropout = keras.layers.Dropout(dropout, dtype=dtype)
        self.blocks = [
            TransformerBlock(
                num_heads, hidden_units or 4 * units, dropout, causal, norm_first, dtype=dtype
            )
            for _ in range(num_layers)
        ]
        self.norm = (
            layer_normalization(units, dtype) if norm_first else keras.layers.Identity(dtype=dtype)
        )
        self.supports_masking = True

    def build(self, inputs_shape: Shape, memory_shape: Shape | None = None) -> None:
        self.positions.build(inputs_shape)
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
        hidden = self.input_dropout(self.positions(inputs), training=training)
        for block in self.blocks:
            hidden = block(
                hidden, memory, inputs_mask=inputs_mask, memory_mask=memory_mask, training=training
            )
        return self.norm(hidden)


@keras.saving.register_keras_serializable("kseq")
class TransformerEncoder(Encoder):
    """Self-attention layers: `(batch, time, features)` to `(batch, time, units)`.

    Args:
        units: The width of the model. Inputs of another width are projected to it.
        num_layers: Transformer blocks.
        num_heads: Attention heads; they must divide `units`.
        hidden_units: The width of the feed-forward networks; by default `4 * units`.
        dropout: The rate on the inputs and on each residual branch.
        norm_first: See `kseq.layers.TransformerBlock`.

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
        norm_first: bool = True,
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
            norm_first,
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
        hidden = self.stack.positions(self.input_projection(inputs))
        weights = []
        for block in self.stack.blocks:
            weights.append(block.self_attention_weights(hidden, mask))
            hidden = block(hidden, inputs_mask=mask)
        return ops.stack(weights, axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)

    def get_config(self) -> Config:
        return {**super().get_config(), **self.stack.settings}


@keras.saving.register_keras_serializable("kseq")
class TransformerDecoder(Decoder):
    """Causal self-attention and attention to the memory, with tied output weights.

    `step` caches keys and values, and reports the last layer's attention to the memory,
    averaged over its heads. The other arguments are those of `TransformerEncoder`.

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
        norm_first: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocabulary_size, units, **kwargs)
        self.stack = _Stack(
            units,
            num_layers,
            num_heads,
            hidden_units,
            dropout,
            norm_first,
            causal=True,
            dtype=self.dtype_policy,
        )

    def build(self, tokens_shape: Shape, memory_shape: Shape) -> None:
        super().build(tokens_shape, memory_shape)
        self.stack.build((*tokens_shape, self.units), memory_shape)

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
        return self.embedding.logits(hidden)

    def initial_state(
        self, memory: Tensor, memory_mask: Tensor, beams: int, length: int
    ) -> tuple[Any, Any]:
        rows = ops.shape(memory)[0] * beams
        projected = tuple(block.cross_attention.project(memory) for block in self.stack.blocks)
        caches = tuple(
            block.self_attention.empty_cache(rows, length) for block in self.stack.blocks
        )
        return (projected, memory_mask), caches

    def step(self, tokens: Tensor, position: Tensor, shared: Any, state: Any) -> Step:
        projected, memory_mask = shared
        hidden = self.stack.positions(self.embedding(tokens[:, None]), start=position)
        caches = []
        for block, cache, memory in zip(self.stack.blocks, state, projected, strict=True):
            hidden, cache, weights = block.step(hidden, position, cache, memory, memory_mask)
            caches.append(cache)
        logits = self.embedding.logits(self.stack.norm(hidden)[:, 0])
        attention = ops.reshape(ops.mean(weights, axis=1), (-1, ops.shape(memory_mask)[1]))
        return Step(logits, tuple(caches), attention)

    def get_config(self) -> Config:
        return {**super().get_config(), **self.stack.settings}
