"""TF-IDF features of a text's character n-grams, computed inside the graph."""

from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Config, Shape, Tensor

BUCKETS = (32749, 65521, 127703)
"""The sizes of the vector. They are primes whose product with the multiplier fits in int32."""

_LONGEST = 5
_MULTIPLIER = 16807
_SPACE = ord(" ")


@keras.saving.register_keras_serializable("kseq")
class TfIdf(keras.layers.Layer):
    """Turns a text's characters into a unit vector of the TF-IDF of its 1- to 5-grams.

    The n-grams are hashed (Weinberger et al. 2009), so no list of them is stored. Letter case is
    ignored, and punctuation counts only alone: in longer n-grams it is a space. A call takes
    character ids, shape `(batch, time)`, and returns shape `(batch, buckets)`.

    Args:
        spellings: The UTF-8 bytes of each id, as `Tokenizer.spellings` gives them.
        buckets: The size of the vector, one of 32749, 65521 and 127703.
        dropout: The rate at which training leaves n-grams out.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> layer = TfIdf([b"", b"a", b"A", b"b"])
    >>> vectors = ops.convert_to_numpy(layer(ops.array([[1, 3], [2, 3], [3, 3]])))
    >>> (vectors @ vectors[0] > 0.99).tolist()
    [True, True, False]
    """

    def __init__(
        self,
        spellings: Sequence[bytes],
        buckets: int = BUCKETS[0],
        dropout: float = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if buckets not in BUCKETS:
            raise ValueError(f"buckets is one of {BUCKETS}; got {buckets}.")
        self.buckets, self.dropout, self._spellings = buckets, dropout, tuple(spellings)
        self._codes = np.array([_codes(spelling) for spelling in spellings], "int32")
        self.n_gram_dropout = keras.layers.Dropout(dropout, dtype="float32")
        self.idf = self.add_weight((buckets,), "ones", name="idf", trainable=False, autocast=False)
        self.built = True

    def adapt(
        self, rows: Iterable[np.ndarray], min_rows: int = 1, public: Iterable[np.ndarray] = ()
    ) -> None:
        """Sets each n-gram's weight to the square root of its inverse document frequency.

        Args:
            rows: The character ids of each training text.
            min_rows: A longer n-gram in fewer rows gets no weight. Otherwise a model's weights
                would show which n-grams a private text has, and so the text.
            public: The ids of texts whose n-grams are all kept, such as the names of labels.
        """
        counts, total = np.zeros(self.buckets), 0
        for ids in rows:
            counts[self._buckets_of(ids)] += 1
            total += 1
        is_kept = counts >= min_rows
        is_kept[(_MULTIPLIER + self._codes[:, 0]) % self.buckets] = True  # Single characters.
        for ids in public:
            is_kept[self._buckets_of(ids)] = True
        self.idf.assign(is_kept * np.sqrt(1 + np.log((1 + total) / (1 + counts))))

    def _buckets_of(self, ids: np.ndarray) -> np.ndarray:
        """Returns the bucket of each n-gram of one text, computed by NumPy."""
        real = np.ones((1, len(ids)), "int32")
        buckets, is_real = _n_grams(np, self._codes[ids[None]], real, self.buckets)
        return np.asarray(buckets[is_real > 0])

    def call(self, ids: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        """Returns the float32 vector of each text. `mask` is false at padding."""
        real = ops.cast(ops.ones_like(ids) if mask is None else mask, "int32")
        buckets, is_real = _n_grams(ops, ops.take(self._codes, ids, axis=0), real, self.buckets)
        present = self.n_gram_dropout(ops.cast(is_real, "float32"), training=training)
        batch = ops.shape(ids)[0]
        places = buckets + self.buckets * ops.arange(batch, dtype="int32")[:, None]
        counts = ops.scatter(
            ops.reshape(places, (-1, 1)),
            ops.reshape(ops.cast(present > 0, "float32"), (-1,)),
            (batch * self.buckets,),
        )
        vectors = ops.sqrt(ops.reshape(counts, (-1, self.buckets))) * self.idf
        return vectors * ops.rsqrt(ops.sum(vectors * vectors, axis=1, keepdims=True) + 1e-12)

    def compute_mask(self, ids: Tensor, previous_mask: Tensor | None = None) -> None:
        return None

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.buckets

    def get_config(self) -> Config:
        spellings = [spelling.hex() for spelling in self._spellings]
        own = {"spellings": spellings, "buckets": self.buckets, "dropout": self.dropout}
        return {**super().get_config(), **own}

    @classmethod
    def from_config(cls, config: Config) -> "TfIdf":
        return cls(**{**config, "spellings": list(map(bytes.fromhex, config["spellings"]))})


def _codes(spelling: bytes) -> tuple[int, int]:
    """Returns the number of a character on its own, and in longer n-grams."""
    character = (spelling.decode(errors="surrogateescape").strip() or " ").lower()[0]
    is_punctuation = character.isascii() and not character.isalnum()
    return ord(character), _SPACE if is_punctuation else ord(character)


def _n_grams(xp: Any, codes: Tensor, real: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Returns the bucket of each n-gram, and 1 where it has no padding, as `(batch, n-grams)`.

    `xp` is NumPy or `keras.ops`. A text is read as if a space came before it.
    """
    margins = ((0, 0), (1, _LONGEST - 1))
    buckets, are_real = [(_MULTIPLIER + codes[..., 0]) % size], [real]
    codes, real = xp.pad(codes[..., 1] - _SPACE, margins) + _SPACE, xp.pad(real, margins)
    hashes = (_MULTIPLIER + codes[:, : 1 - _LONGEST]) % size
    for last in range(1, _LONGEST):
        window = slice(last, last + 1 - _LONGEST or None)
        hashes = (hashes * _MULTIPLIER + codes[:, window]) % size
        buckets.append(hashes)
        are_real.append(real[:, window])
    return xp.concatenate(buckets, axis=1), xp.concatenate(are_real, axis=1)
