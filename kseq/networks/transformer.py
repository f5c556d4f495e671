"""The Transformer of Vaswani et al. (2017), "Attention Is All You Need"."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from kseq.layers import TransformerStyle
from kseq.layers.cache import Cache, KeysAndValues
from kseq.layers.style import deserialize_style
from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.base import Encoder, Step, build_projection
from kseq.networks.transformer_stack import StackDecoder, TransformerStack

_Source = tuple[tuple[KeysAndValues, ...], Tensor]  # Each block's projected memory, and the mask.


@keras.saving.register_keras_serializable("kseq")
class TransformerEncoder(Encoder):
    """A Transformer encoder, which maps `(batch, time, features)` to `(batch, time, units)`.

    Args:
        units: The width of the model. Inputs of another width are projected to it.
        num_layers: The number of Transformer blocks.
        num_heads: The number of attention heads. It must divide `units`, unless the style sets
            `head_units`.
        hidden_units: The width of the feed-forward networks. By default it is `4 * units`.
        dropout: The dropout rate on the inputs and on each residual branch.
        style: Normalisation, positions and other options. See `kseq.layers.TransformerStyle`.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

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
        style, dtype = style or TransformerStyle(), self.dtype_policy
        self.stack = TransformerStack(
            units, num_layers, num_heads, hidden_units, dropout, style, causal=False, dtype=dtype
        )

    def build(self, input_shape: Shape) -> None:
        self.input_projection = build_projection(input_shape, self.units, self.dtype_policy)
        self.stack.build(self.compute_output_shape(input_shape))

    def call(self, inputs: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        return self.stack(self.input_projection(inputs), inputs_mask=mask, training=training)

    def attention(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        """Computes the self-attention weights of every layer.

        Args:
            inputs: The input vectors, shape `(batch, time, features)`.
            mask: False at padding, shape `(batch, time)`.

        Returns:
            The weights, shape `(batch, layers, heads, time, time)`.
        """
        hidden, bias = self.stack.add_positions(self.input_projection(inputs))
        rotation, weights = self.stack.rotation(ops.arange(ops.shape(inputs)[1])[None]), []
        for block in self.stack.blocks:
            weights.append(block.self_attention_weights(hidden, mask, bias, rotation))
            hidden = block(hidden, inputs_mask=mask, bias=bias, rotation=rotation)
        return ops.stack(weights, axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)

    def get_config(self) -> Config:
        return {**super().get_config(), **self.stack.settings}

    @classmethod
    def from_config(cls, config: Config) -> "TransformerEncoder":
        return cls(**deserialize_style(config))


@keras.saving.register_keras_serializable("kseq")
class TransformerDecoder(StackDecoder):
    """A Transformer decoder, with causal self-attention and attention to the memory.

    `step` caches keys and values, and reports the mean attention to the memory of the
    `alignment_heads`.

    Args:
        vocabulary_size: The number of token ids.
        units: The width of the model.
        num_layers: The number of Transformer blocks.
        num_heads: The number of attention heads. It must divide `units`, unless the style sets
            `head_units`.
        hidden_units: The width of the feed-forward networks. By default it is `4 * units`.
        dropout: The dropout rate on the inputs and on each residual branch.
        style: Normalisation, positions and other options. See `kseq.layers.TransformerStyle`.
        tie_output: Whether the embedding also scores the tokens. If false, a second table does.
        output_bias: Whether each token's score has a bias.
        alignment_heads: Pairs `(layer, head)`. By default they are all the last layer's heads.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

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
        alignment_heads: Sequence[Sequence[int]] | None = None,
        **kwargs: Any,
    ) -> None:
        sizes = vocabulary_size, units, num_layers, num_heads, hidden_units
        super().__init__(*sizes, dropout, style or TransformerStyle(), tie_output, **kwargs)
        self.output_bias = output_bias
        self.alignment_heads = alignment_heads and tuple(map(tuple, alignment_heads))
        for layer, head in alignment_heads or ():
            if not (0 <= layer < num_layers and 0 <= head < num_heads):
                raise ValueError(f"The decoder has no head {head} in layer {layer} to align by.")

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
        """Returns the next-token logits for whole sequences. See `Decoder.call`."""
        hidden = self.stack(
            self.embedding(tokens), memory, memory_mask=memory_mask, training=training
        )
        return self._logits(hidden)

    def initial_state(
        self, memory: Tensor, memory_mask: Tensor, beams: int, length: int
    ) -> tuple[_Source, Cache]:
        """Returns each block's projected memory with the mask, and an empty cache."""
        projected = tuple(block.cross_attention.project(memory) for block in self.stack.blocks)
        like = projected[0].keys
        if heads := self.stack.style.key_value_heads:
            like = like[:, :heads]
        return (projected, memory_mask), Cache.empty(like, beams, len(projected))

    def step(self, tokens: Tensor, position: Tensor, shared: _Source, state: Cache) -> Step:
        """Decodes one token for each hypothesis. See `Decoder.step`."""
        projected, memory_mask = shared
        hidden, by_position = self.stack.add_positions(
            self.embedding(tokens[:, None]), position, state.positions(position)
        )
        hidden = ops.reshape(hidden, (-1, state.mask.shape[1], self.units))
        mask = state.next_mask()
        bias = ops.expand_dims(mask, 1)
        bias = bias if by_position is None else bias + ops.cast(by_position, "float32")
        rotation = self.stack.rotation(ops.reshape(position, (1, 1)))
        layers, by_layer = [], []
        for block, past, memory in zip(self.stack.blocks, state.layers, projected, strict=True):
            hidden, past, weights = block.step(hidden, past, bias, memory, memory_mask, rotation)
            layers.append(past)
            by_layer.append(weights)
        if self.alignment_heads:
            weights = ops.stack([by_layer[i][:, head] for i, head in self.alignment_heads], axis=1)
        features = self._step_features(hidden)
        attention = ops.reshape(ops.mean(weights, axis=1), (-1, ops.shape(memory_mask)[1]))
        state = state._replace(layers=tuple(layers), mask=mask)
        return Step(self._logits(features), state, attention, features)

    def output_weights(self) -> tuple[Tensor, Tensor | None]:
        """Returns the tied or separate output table, and the bias or `None`."""
        table = self._output_table()
        return table.embeddings, self.bias if self.output_bias else None

    def _logits(self, hidden: Tensor) -> Tensor:
        """Applies the output layer to `hidden`, and returns float32 logits."""
        logits = self._output_table().logits(hidden)
        return logits + self.bias if self.output_bias else logits

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "output_bias": self.output_bias,
            **({"alignment_heads": [*map(list, heads)]} if (heads := self.alignment_heads) else {}),
        }

    @classmethod
    def from_config(cls, config: Config) -> "TransformerDecoder":
        return cls(**deserialize_style(config))
