"""One Transformer layer, as used in both the encoder and the decoder."""

from typing import Any

import keras
from keras import ops

from kseq.layers.cache import KeysAndValues, Pages, Past
from kseq.layers.experts import MixtureOfExperts
from kseq.layers.feed_forward import FeedForward
from kseq.layers.multi_head import CrossAttention, SelfAttention
from kseq.layers.positions import Rotation
from kseq.layers.style import TransformerStyle, deserialize_style
from kseq.layers.types import Config, Shape, Tensor


@keras.saving.register_keras_serializable("kseq")
class TransformerBlock(keras.layers.Layer):
    """A Transformer layer: self-attention, optional cross-attention, and a feed-forward network.

    Each of the three is a residual branch (Vaswani et al. 2017, "Attention Is All You Need").
    Inputs and outputs have shape `(batch, time, units)`. Cross-attention runs if a call gets a
    `memory`, shape `(batch, source, memory_units)`.

    Args:
        num_heads: The number of attention heads.
        hidden_units: The width of the feed-forward network.
        dropout: The dropout rate on each branch's output.
        causal: Whether self-attention is blind to later positions.
        style: The other architectural details. A block adds no positions itself, but a call takes a
            relative position `bias`, or a `rotation`.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> TransformerBlock(num_heads=2, hidden_units=16)(ops.ones((3, 5, 8))).shape[-1]
    8
    """

    def __init__(
        self,
        num_heads: int,
        hidden_units: int,
        dropout: float = 0.0,
        causal: bool = False,
        style: TransformerStyle | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_heads = num_heads
        self.hidden_units = hidden_units
        self.dropout = dropout
        self.causal = causal
        self.style = style or TransformerStyle()
        self.supports_masking = True

    def build(self, inputs_shape: Shape, memory_shape: Shape | None = None) -> None:
        units, style, dtype = inputs_shape[-1], self.style, self.dtype_policy
        heads: Config = {"head_units": style.head_units, "use_bias": style.use_bias, "dtype": dtype}
        self.branch_dropout = keras.layers.Dropout(self.dropout, dtype=dtype)
        self.self_attention_norm = style.new_normalization(units, dtype)
        self.self_attention = SelfAttention(
            self.num_heads,
            self.causal,
            style.key_value_heads,
            head_by_head=style.head_by_head,
            **heads,
        )
        self.self_attention.build(inputs_shape)
        if memory_shape is not None:
            self.cross_attention_norm = style.new_normalization(units, dtype)
            self.cross_attention = CrossAttention(self.num_heads, **heads)
            self.cross_attention.build(inputs_shape, memory_shape)
        self.feed_forward_norm = style.new_normalization(units, dtype)
        network = (self.hidden_units, style.activation, style.gated, style.use_bias)
        self.feed_forward = (
            MixtureOfExperts(style.experts, *network, dtype=dtype)
            if style.experts > 1
            else FeedForward(*network, dtype=dtype)
        )
        self.feed_forward.build(inputs_shape)

    def call(
        self,
        inputs: Tensor,
        memory: Tensor | None = None,
        inputs_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        bias: Tensor | None = None,
        training: bool = False,
        rotation: Rotation | None = None,
    ) -> Tensor:
        """Runs the block on whole sequences. `bias` is added to the self-attention scores."""
        norm = self.self_attention_norm
        branch, _ = self.self_attention(
            self._pre_norm(inputs, norm), mask=inputs_mask, bias=bias, rotation=rotation
        )
        hidden = self._add_residual(inputs, branch, norm, training)
        if memory is not None:
            norm = self.cross_attention_norm
            queries = self._pre_norm(hidden, norm)
            branch, _ = self.cross_attention(queries, memory, memory_mask=memory_mask)
            hidden = self._add_residual(hidden, branch, norm, training)
        return self._feed_forward(hidden, training)

    def step(
        self,
        inputs: Tensor,
        past: Past,
        bias: Tensor,
        memory: KeysAndValues | None = None,
        memory_mask: Tensor | None = None,
        rotation: Rotation | None = None,
    ) -> tuple[Tensor, Past, Tensor]:
        """Runs one decoding step. Apart from the memory, it takes what `SelfAttention.step` does.

        Returns:
            The outputs, the new past, and the cross-attention weights, which have shape
            `(batch, heads, beams, source)`, or are None without a memory.
        """
        norm = self.self_attention_norm
        branch, past = self.self_attention.step(self._pre_norm(inputs, norm), past, bias, rotation)
        hidden = self._add_residual(inputs, branch, norm)
        if memory is None:
            return self._feed_forward(hidden), past, None

        # A source's beams become queries of one memory, so the memory is not copied for each beam.
        norm, units = self.cross_attention_norm, inputs.shape[-1]
        queries = ops.reshape(self._pre_norm(hidden, norm), (ops.shape(memory_mask)[0], -1, units))
        branch, weights = self.cross_attention.attend_projected(queries, memory, memory_mask)
        hidden = self._add_residual(hidden, ops.reshape(branch, ops.shape(hidden)), norm)
        return self._feed_forward(hidden), past, weights

    def extend(
        self,
        inputs: Tensor,
        pages: Pages | None,
        bias: Tensor,
        rotation: Rotation | None = None,
    ) -> tuple[Tensor, KeysAndValues]:
        """Reads further positions with no memory, as `SelfAttention.extend` does."""
        norm = self.self_attention_norm
        normalized = self._pre_norm(inputs, norm)
        branch, entries = self.self_attention.extend(normalized, pages, bias, rotation)
        return self._feed_forward(self._add_residual(inputs, branch, norm)), entries

    def self_attention_weights(
        self,
        inputs: Tensor,
        mask: Tensor | None = None,
        bias: Tensor | None = None,
        rotation: Rotation | None = None,
    ) -> Tensor:
        """Returns the self-attention weights for `inputs`, shape `(batch, heads, time, time)`."""
        normalized = self._pre_norm(inputs, self.self_attention_norm)
        return self.self_attention(normalized, mask=mask, bias=bias, rotation=rotation)[1]

    def _feed_forward(self, inputs: Tensor, training: bool = False) -> Tensor:
        """Applies the feed-forward branch, with its normalisation and residual connection."""
        norm = self.feed_forward_norm
        branch = self.feed_forward(self._pre_norm(inputs, norm), training=training)
        return self._add_residual(inputs, branch, norm, training)

    def _pre_norm(self, inputs: Tensor, norm: keras.layers.Layer) -> Tensor:
        """Returns a branch's input, which is normalised only if the style is pre-norm."""
        return norm(inputs) if self.style.norm_first else inputs

    def _add_residual(
        self, inputs: Tensor, branch: Tensor, norm: keras.layers.Layer, training: bool = False
    ) -> Tensor:
        """Adds `branch` to `inputs` after dropout, and normalises if the style is post-norm."""
        total = inputs + self.branch_dropout(branch, training=training)
        return total if self.style.norm_first else norm(total)

    def compute_output_shape(self, inputs_shape: Shape, memory_shape: Shape | None = None) -> Shape:
        return inputs_shape

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "num_heads": self.num_heads,
            "hidden_units": self.hidden_units,
            "dropout": self.dropout,
            "causal": self.causal,
            "style": self.style.get_config(),
        }

    @classmethod
    def from_config(cls, config: Config) -> "TransformerBlock":
        return cls(**deserialize_style(config))
