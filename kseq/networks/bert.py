"""The encoder of Devlin et al. (2019), "BERT", which its relatives share."""

from typing import Any

import keras
from keras import ops

from kseq.layers import LearnedPositions, TokenEmbedding, TransformerBlock, TransformerStyle
from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.token_encoder import TokenEncoder

_UNSEEN = -1e4  # An attention score that float16 can hold.


@keras.saving.register_keras_serializable("kseq")
class BertEncoder(TokenEncoder):
    """The network of BERT, DistilBERT, RoBERTa, XLM-R and MiniLM, which `import_model` fills.

    Args:
        vocabulary_size: The number of token ids.
        units: The width of the model.
        num_layers: The number of Transformer blocks.
        num_heads: The number of attention heads.
        hidden_units: The width of the feed-forward networks.
        max_length: The most ids in an input. There is one more position, for the start token.
        activation: The activation of the feed-forward networks.
        epsilon: The constant that is added to the variance in each normalisation.
        dropout: The dropout rate on the embeddings and on each residual branch.
        has_segments: Whether the second text of a pair has an embedding of its own.
        pooler: The activation of a dense layer that `pool` ends with, or None for no such layer.
        **kwargs: `start_id`, `end_id` and the other arguments of `TokenEncoder`.

    >>> encoder = BertEncoder(50, 8, 1, 2, 16, start_id=1, end_id=2)
    >>> tuple(encoder(ops.array([[7, 8, 2]])).shape)
    (1, 4, 8)
    """

    def __init__(
        self,
        vocabulary_size: int,
        units: int,
        num_layers: int,
        num_heads: int,
        hidden_units: int,
        *,
        max_length: int = 511,
        activation: str = "gelu",
        epsilon: float = 1e-12,
        dropout: float = 0.1,
        has_segments: bool = True,
        pooler: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(units, max_length, **kwargs)
        self.settings = {
            "vocabulary_size": vocabulary_size,
            "units": units,
            "num_layers": num_layers,
            "num_heads": num_heads,
            "hidden_units": hidden_units,
            "max_length": max_length,
            "activation": activation,
            "epsilon": epsilon,
            "dropout": dropout,
            "has_segments": has_segments,
            "pooler": pooler,
        }
        style = TransformerStyle(norm_first=False, epsilon=epsilon, activation=activation)
        dtype = self.dtype_policy
        self.embedding = TokenEmbedding(vocabulary_size, units, dtype=dtype)
        self.positions = LearnedPositions(max_length + 1, units, dtype=dtype)
        self.segments = LearnedPositions(2, units, dtype=dtype) if has_segments else None
        self.norm = style.new_normalization(units, dtype)
        self.input_dropout = keras.layers.Dropout(dropout, dtype=dtype)
        self.blocks = [
            TransformerBlock(num_heads, hidden_units, dropout, style=style, dtype=dtype)
            for _ in range(num_layers)
        ]
        self.pooler = keras.layers.Dense(units, pooler, dtype=dtype) if pooler else None

    def build(self, input_shape: Shape | None = None) -> None:
        self.embedding.build()
        # A user's few texts would move their own words away from all others. The table is also
        # most of the weights, so updating it would take most of a small batch's time.
        self.embedding.trainable = False
        for layer in filter(None, [*self.blocks, self.pooler]):
            layer.build((None, None, self.units))

    def encode(self, ids: Tensor, segments: Tensor, mask: Tensor, training: bool) -> Tensor:
        vectors = self.positions(self.embedding(ids))
        return self._transform(vectors, segments, training, inputs_mask=mask)

    def encode_packed(self, ids: Tensor, positions: Tensor, training: bool = False) -> Tensor:
        """Returns the memory of rows that each hold several texts, and so need little padding.

        Each text opens with the start token, at which `positions` is 0. It sees no other text.
        """
        texts = ops.cumsum(ops.cast(ops.equal(positions, 0), "int32"), axis=1)
        is_other = ops.not_equal(texts[:, None, :, None], texts[:, None, None, :])
        vectors = self.embedding(ids) + self.positions.look_up(positions)
        bias = _UNSEEN * ops.cast(is_other, self.compute_dtype)
        return self._transform(vectors, ops.zeros_like(ids), training, bias=bias)

    def _transform(
        self, vectors: Tensor, segments: Tensor, training: bool, **attention: Tensor
    ) -> Tensor:
        """Adds the segments' embeddings, and runs the blocks."""
        if self.segments is not None:
            vectors += self.segments.look_up(segments)
        hidden = self.input_dropout(self.norm(vectors), training=training)
        for block in self.blocks:
            hidden = block(hidden, training=training, **attention)
        return hidden

    def pool(self, memory: Tensor, mask: Tensor) -> Tensor:
        pooled = super().pool(memory, mask)
        return pooled if self.pooler is None else ops.cast(self.pooler(pooled), "float32")

    def get_config(self) -> Config:
        return {**super().get_config(), **self.settings}
