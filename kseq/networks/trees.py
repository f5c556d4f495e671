"""A decoder for the steps that build a tree."""

from typing import Any, NamedTuple

import keras
from keras import ops

from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.base import Decoder, Step

_KEPT = 48  # Open phrases. In a deeper tree, the outermost are forgotten.


class _Place(NamedTuple):
    words: Tensor  # (rows,) Those that are in the tree so far.
    labels: Tensor  # (rows, _KEPT) Of the open phrases, the innermost first.
    starts: Tensor  # (rows, _KEPT) Their first words.


@keras.saving.register_keras_serializable("kseq")
class TreeDecoder(Decoder):
    """An LSTM that is told where in the sentence it is, and so need not learn to attend.

    With each token it reads the label of the open phrase, and the memory at that phrase's first
    word, at the last word and at the next one.

    Args:
        close_id, first_word_id: The ids between these open a phrase, and those from the second on
            add a word.
        dropout: The rate on the LSTM's inputs, and on the output layer's.

    >>> decoder = TreeDecoder(vocabulary_size=9, units=16, close_id=3, first_word_id=6)
    >>> tuple(decoder(ops.array([[1, 4, 7]]), ops.ones((1, 5, 16))).shape)
    (1, 3, 9)
    """

    attends = False

    def __init__(
        self,
        vocabulary_size: int,
        units: int,
        close_id: int,
        first_word_id: int,
        dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocabulary_size, units, **kwargs)
        self.close_id, self.first_word_id, self.dropout = close_id, first_word_id, dropout
        dtype = self.dtype_policy
        self.mix = keras.layers.Dense(units, "relu", dtype=dtype)
        self.lstm = keras.layers.LSTM(units, return_sequences=True, dtype=dtype)
        self.readout = keras.layers.Dense(units, "relu", dtype=dtype)
        self.output_norm = keras.layers.LayerNormalization(epsilon=1e-5, dtype=dtype)
        self.input_dropout = keras.layers.Dropout(dropout, dtype=dtype)

    def build(self, tokens_shape: Shape, memory_shape: Shape) -> None:
        super().build(tokens_shape, memory_shape)
        self.mix.build((None, None, 2 * self.units + 3 * memory_shape[-1]))
        self.lstm.build((None, None, self.units))
        self.readout.build((None, None, 2 * self.units))
        self.output_norm.build((None, None, self.units))

    def call(
        self,
        tokens: Tensor,
        memory: Tensor,
        memory_mask: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        if memory_mask is None:
            memory_mask = ops.ones(ops.shape(memory)[:2], "bool")
        memory, (start, _) = self.initial_state(memory, memory_mask, beams=1, length=0)

        def advance(place: _Place, token: Tensor) -> tuple[_Place, _Place]:
            return (self._moved(place, token),) * 2

        _, places = ops.scan(advance, start, ops.transpose(ops.cast(tokens, "int32")))
        places = _Place(*(ops.swapaxes(part, 0, 1) for part in places))
        mixed = self.input_dropout(self._situation(tokens, places, memory), training=training)
        features = self._features(mixed, self.lstm(mixed))
        return self.embedding.logits(self.input_dropout(features, training=training))

    def initial_state(
        self, memory: Tensor, memory_mask: Tensor, beams: int, length: int
    ) -> tuple[Tensor, Any]:
        rows = ops.shape(memory)[0] * beams
        none, zeros = ops.zeros((rows, _KEPT), "int32"), ops.zeros((rows, self.units), memory.dtype)
        real = memory * ops.cast(memory_mask[..., None], memory.dtype)
        return real, (_Place(ops.zeros((rows,), "int32"), none, none), (zeros, zeros))

    def step(self, tokens: Tensor, position: Tensor, shared: Tensor, state: Any) -> Step:
        def by_source(rows: Tensor) -> Tensor:
            return ops.reshape(rows, (ops.shape(shared)[0], -1, *rows.shape[1:]))

        place = self._moved(state[0], tokens)
        mixed = self._situation(by_source(tokens), _Place(*map(by_source, place)), shared)
        mixed = ops.reshape(mixed, (-1, self.units))
        outputs, cell = self.lstm.cell(mixed, list(state[1]))
        features = self._features(mixed[:, None], outputs[:, None])[:, 0]
        return Step(self.embedding.logits(features), (place, tuple(cell)), None, features)

    def _moved(self, place: _Place, tokens: Tensor) -> _Place:
        opens = ((tokens > self.close_id) & (tokens < self.first_word_id))[:, None]
        closes = ops.equal(tokens, self.close_id)[:, None]

        def changed(stack: Tensor, top: Tensor) -> Tensor:
            pushed = ops.concatenate([top[:, None], stack[:, :-1]], axis=1)
            popped = ops.pad(stack[:, 1:], ((0, 0), (0, 1)))
            return ops.where(opens, pushed, ops.where(closes, popped, stack))

        words = place.words + ops.cast(tokens >= self.first_word_id, "int32")
        return _Place(words, changed(place.labels, tokens), changed(place.starts, words))

    def _situation(self, tokens: Tensor, places: _Place, memory: Tensor) -> Tensor:
        """`(batch, time, units)`, for `tokens` `(batch, time)`."""

        def at(words: Tensor) -> Tensor:  # Zeros, beyond either end of the sentence.
            chosen = ops.equal(words[..., None], ops.arange(ops.shape(memory)[1]))
            return ops.matmul(ops.cast(chosen, memory.dtype), memory)

        parts = [self.embedding(tokens), self.embedding(places.labels[..., 0])]
        parts += [at(places.starts[..., 0]), at(places.words - 1), at(places.words)]
        return self.mix(ops.concatenate(parts, axis=-1))

    def _features(self, mixed: Tensor, outputs: Tensor) -> Tensor:
        return self.output_norm(self.readout(ops.concatenate([mixed, outputs], axis=-1)))

    def get_config(self) -> Config:
        own = {"close_id": self.close_id, "first_word_id": self.first_word_id}
        return {**super().get_config(), **own, "dropout": self.dropout}
