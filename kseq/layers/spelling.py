"""Word embeddings that also depend on the characters of each word."""

from typing import Any

import keras
from keras import ops

from kseq.layers.embedding import TokenEmbedding
from kseq.layers.types import Config, Shape, Tensor

_CHARACTER_UNITS, _KERNEL = 24, 4


@keras.saving.register_keras_serializable("kseq")
class SpeltEmbedding(keras.layers.Layer):
    """Concatenates a word embedding and a character CNN's output (Ma and Hovy 2016).

    A call takes ids of shape `(batch, time, 1 + length)`: each word's id, then the ids of its
    characters, padded with 0. It returns shape `(batch, time, units)`.

    Args:
        words: The number of word ids.
        characters: The number of character ids.
        units: The width of the output. The word and its characters each give half of it.
        word_dropout: The probability that training zeroes a word's embedding.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.
    """

    def __init__(
        self, words: int, characters: int, units: int, word_dropout: float = 0.2, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.settings: Config = {"words": words, "characters": characters, "units": units}
        self.settings |= {"word_dropout": word_dropout}
        dtype = self.dtype_policy
        self.words = TokenEmbedding(words, units // 2, dtype=dtype)
        self.characters = TokenEmbedding(characters, _CHARACTER_UNITS, dtype=dtype)
        self.convolution = keras.layers.Dense(units - units // 2, dtype=dtype)
        self.word_dropout = keras.layers.Dropout(word_dropout, (None, None, 1), dtype=dtype)

    def build(self, input_shape: Shape | None = None) -> None:
        self.words.build()
        self.characters.build()
        self.convolution.build((None, _KERNEL * _CHARACTER_UNITS))

    def call(self, ids: Tensor, training: bool = False) -> Tensor:
        """Returns each word's embedding, followed by the max-pooled features of its characters."""
        count = ids.shape[-1] - _KERNEL
        windows = ops.stack([ids[..., 1 + n : 1 + n + count] for n in range(_KERNEL)], axis=-1)
        letters = self.characters(ops.reshape(windows, (-1, _KERNEL)))
        filtered = self.convolution(ops.reshape(letters, (-1, _KERNEL * _CHARACTER_UNITS)))
        spelt = ops.max(ops.reshape(filtered, (-1, count, self.convolution.units)), axis=1)
        spelt = ops.reshape(spelt, (*ops.shape(ids)[:2], self.convolution.units))
        word_vectors = self.word_dropout(self.words(ids[..., 0]), training=training)
        return ops.concatenate([word_vectors, ops.tanh(spelt)], axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.settings["units"])

    def get_config(self) -> Config:
        return {**super().get_config(), **self.settings}
