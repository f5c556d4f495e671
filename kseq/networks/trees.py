"""A decoder for the sequence of actions that builds a parse tree."""

from typing import Any, NamedTuple

import keras
from keras import ops

from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.base import Decoder, Step

_MAX_DEPTH = 48  # The stack of open phrases. In a deeper tree, the outermost are forgotten.
_State = tuple["_Parse", tuple[Tensor, ...]]  # The parse, and the LSTM's states.


class _Parse(NamedTuple):
    """The progress of a partial parse: its number of words, and its stack of open phrases."""

    words: Tensor  # (rows,) The number of words in the tree so far.
    labels: Tensor  # (rows, _MAX_DEPTH) The labels of the open phrases, the innermost first.
    starts: Tensor  # (rows, _MAX_DEPTH) The index of each open phrase's first word.


@keras.saving.register_keras_serializable("kseq")
class TreeDecoder(Decoder):
    """An LSTM decoder for parse trees that tracks its place in the sentence instead of attending.

    With each token it reads the label of the innermost open phrase, and the memory at three words:
    that phrase's first word, the last word that was added, and the next word.

    Args:
        vocabulary_size: The number of token ids.
        units: The width of the embedding and of the LSTM.
        close_id: The id that closes a phrase. The ids between it and `first_word_id` open one.
        first_word_id: The first of the ids that add a word. All higher ids add one too.
        dropout: The dropout rate on the inputs of the LSTM and of the output layer.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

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
        """Returns the next-token logits for whole sequences. See `Decoder.call`."""
        if memory_mask is None:
            memory_mask = ops.ones(ops.shape(memory)[:2], "bool")
        memory, (start, _) = self.initial_state(memory, memory_mask, beams=1, length=0)

        def advance(parse: _Parse, token: Tensor) -> tuple[_Parse, _Parse]:
            """Applies one token to the parse, as the body of the scan."""
            return (self._apply_tokens(parse, token),) * 2

        _, parses = ops.scan(advance, start, ops.transpose(ops.cast(tokens, "int32")))
        parses = _Parse(*(ops.swapaxes(part, 0, 1) for part in parses))
        mixed = self.input_dropout(self._lstm_inputs(tokens, parses, memory), training=training)
        features = self._features(mixed, self.lstm(mixed))
        return self.embedding.logits(self.input_dropout(features, training=training))

    def initial_state(
        self, memory: Tensor, memory_mask: Tensor, beams: int, length: int
    ) -> tuple[Tensor, _State]:
        """Returns the memory with its padding zeroed, and an empty parse with zero LSTM states."""
        rows = ops.shape(memory)[0] * beams
        empty = ops.zeros((rows, _MAX_DEPTH), "int32")
        zeros = ops.zeros((rows, self.units), memory.dtype)
        masked = memory * ops.cast(memory_mask[..., None], memory.dtype)
        return masked, (_Parse(ops.zeros((rows,), "int32"), empty, empty), (zeros, zeros))

    def step(self, tokens: Tensor, position: Tensor, shared: Tensor, state: _State) -> Step:
        """Decodes one token for each hypothesis. See `Decoder.step`."""

        def by_source(rows: Tensor) -> Tensor:
            """Reshapes `(batch * beams, ...)` to `(batch, beams, ...)`."""
            return ops.reshape(rows, (ops.shape(shared)[0], -1, *rows.shape[1:]))

        parse = self._apply_tokens(state[0], tokens)
        mixed = self._lstm_inputs(by_source(tokens), _Parse(*map(by_source, parse)), shared)
        mixed = ops.reshape(mixed, (-1, self.units))
        outputs, cell = self.lstm.cell(mixed, list(state[1]))
        features = self._features(mixed[:, None], outputs[:, None])[:, 0]
        return Step(self.embedding.logits(features), (parse, tuple(cell)), None, features)

    def _apply_tokens(self, parse: _Parse, tokens: Tensor) -> _Parse:
        """Returns the parse after each row's token opens a phrase, closes one, or adds a word."""
        opens = ((tokens > self.close_id) & (tokens < self.first_word_id))[:, None]
        closes = ops.equal(tokens, self.close_id)[:, None]

        def update(stack: Tensor, top: Tensor) -> Tensor:
            """Pushes `top` in the rows that open a phrase, and pops in the rows that close one."""
            pushed = ops.concatenate([top[:, None], stack[:, :-1]], axis=1)
            popped = ops.pad(stack[:, 1:], ((0, 0), (0, 1)))
            return ops.where(opens, pushed, ops.where(closes, popped, stack))

        words = parse.words + ops.cast(tokens >= self.first_word_id, "int32")
        return _Parse(words, update(parse.labels, tokens), update(parse.starts, words))

    def _lstm_inputs(self, tokens: Tensor, parses: _Parse, memory: Tensor) -> Tensor:
        """Returns the LSTM's inputs `(batch, time, units)` for `tokens` and their parses."""

        def memory_at(words: Tensor) -> Tensor:
            """Returns the memory at each word index, or zeros outside the sentence."""
            one_hot = ops.equal(words[..., None], ops.arange(ops.shape(memory)[1]))
            return ops.matmul(ops.cast(one_hot, memory.dtype), memory)

        parts = [self.embedding(tokens), self.embedding(parses.labels[..., 0])]
        parts += map(memory_at, (parses.starts[..., 0], parses.words - 1, parses.words))
        return self.mix(ops.concatenate(parts, axis=-1))

    def _features(self, mixed: Tensor, outputs: Tensor) -> Tensor:
        """Returns the output layer's input, computed from the LSTM's inputs and outputs."""
        return self.output_norm(self.readout(ops.concatenate([mixed, outputs], axis=-1)))

    def get_config(self) -> Config:
        ids = {"close_id": self.close_id, "first_word_id": self.first_word_id}
        return {**super().get_config(), **ids, "dropout": self.dropout}
