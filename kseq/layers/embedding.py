"""A token embedding whose table also serves as the output layer."""

from typing import Any

import keras
from keras import ops

from kseq.layers.types import Config, Shape, Tensor


@keras.saving.register_keras_serializable("kseq")
class TokenEmbedding(keras.layers.Layer):
    """Maps token ids to vectors, and vectors back to logits with the same table.

    Tying the two is from Press and Wolf (2017), "Using the Output Embedding to Improve Language
    Models". Ids of shape `(...)` become vectors of shape `(..., units)`, with a variance of about
    1.

    Args:
        vocabulary_size: The number of token ids.
        units: The size of a vector.
        pad_id: If given, positions that hold this id are masked for the layers that follow.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> TokenEmbedding(100, 8)(ops.array([[5, 6, 7]])).shape[-1]
    8
    """

    def __init__(
        self, vocabulary_size: int, units: int, pad_id: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.vocabulary_size = vocabulary_size
        self.units = units
        self.pad_id = pad_id
        self.supports_masking = True

    def build(self, input_shape: Shape | None = None) -> None:
        self.embeddings = self.add_weight(
            name="embeddings",
            shape=(self.vocabulary_size, self.units),
            initializer=keras.initializers.RandomNormal(stddev=self.units**-0.5),
            autocast=False,
        )

    def call(self, ids: Tensor) -> Tensor:
        """Returns the vector of each id, scaled by the square root of `units`."""
        # The reshape is free, and makes TensorFlow's gradient dense. A sparse one lists
        # a repeated id twice, which gives clipping a wrong norm.
        table = ops.reshape(self.embeddings, self.embeddings.shape)
        vectors = ops.take(table, ops.cast(ids, "int32"), axis=0)
        return ops.cast(vectors * self.units**0.5, self.compute_dtype)

    def logits(self, vectors: Tensor) -> Tensor:
        """Scores every token of the vocabulary by its dot product with each vector.

        Args:
            vectors: The vectors to score, shape `(..., units)`.

        Returns:
            The float32 logits, shape `(..., vocabulary_size)`.
        """
        table = ops.cast(self.embeddings, vectors.dtype)
        return ops.cast(ops.matmul(vectors, ops.transpose(table)), "float32")

    def compute_mask(self, ids: Tensor, previous_mask: Tensor | None = None) -> Tensor | None:
        return previous_mask if self.pad_id is None else ops.not_equal(ids, self.pad_id)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape, self.units)

    def get_config(self) -> Config:
        names = ("vocabulary_size", "units", "pad_id")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
