"""Word vectors that know how the word is spelt."""

from typing import Any

import keras
from keras import ops

from kseq.layers.embedding import TokenEmbedding
from kseq.layers.types import Config, Shape, Tensor

_CHARACTER_UNITS, _WIDTH = 24, 4


@keras.saving.register_keras_serializable("kseq")
class SpeltEmbedding(keras.layers.Layer):
    """Half of a vector is the word's own, and half is read from its characters (Ma and Hovy 2016).

    It takes `(batch, time, 1 + characters)`: a word's id, then its characters', padded with 0.

    Args:
        words, characters: The numbers of ids.
        word_dropout: How often training hides the word's own half.
    """

    def __init__(
        self, words: int, characters: int, units: int, word_dropout: float = 0.2, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.settings = {"words": words, "characters": characters, "units": units}
        self.settings |= {"word_dropout": word_dropout}  # type: ignore[dict-item]
        dtype = self.dtype_policy
        self.words = TokenEmbedding(words, units // 2, dtype=dtype)
        self.characters = TokenEmbedding(characters, _CHARACTER_UNITS, dtype=dtype)
        self.convolution = keras.layers.Dense(units - units // 2, dtype=dtype)
        self.word_dropout = keras.layers.Dropout(word_dropout, (None, None, 1), dtype=dtype)

    def build(self, input_shape: Shape | None = None) -> None:
        self.words.build()
        self.characters.build()
        self.convolution.build((None, _WIDTH * _CHARACTER_UNITS))

    def call(self, ids: Tensor, training: bool = False) -> Tensor:
        starts = ids.shape[-1] - _WIDTH
        windows = ops.stack([ids[..., 1 + n : 1 + n + starts] for n in range(_WIDTH)], axis=-1)
        letters = self.characters(ops.reshape(windows, (-1, _WIDTH)))
        filtered = self.convolution(ops.reshape(letters, (-1, _WIDTH * _CHARACTER_UNITS)))
        spelt = ops.max(ops.reshape(filtered, (-1, starts, self.convolution.units)), axis=1)
        spelt = ops.reshape(spelt, (*ops.shape(ids)[:2], self.convolution.units))
        own = self.word_dropout(self.words(ids[..., 0]), training=training)
        return ops.concatenate([own, ops.tanh(spelt)], axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.settings["units"])

    def get_config(self) -> Config:
        return {**super().get_config(), **self.settings}
