"""LSTM, GRU and basic recurrent encoders and decoders."""

from typing import Any, NamedTuple

import keras
from keras import ops

from kseq.layers import Attention, BahdanauAttention, LuongAttention
from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.base import Decoder, Encoder, Step

_LAYERS = {"lstm": keras.layers.LSTM, "gru": keras.layers.GRU, "rnn": keras.layers.SimpleRNN}
_CELLS = {
    "lstm": keras.layers.LSTMCell,
    "gru": keras.layers.GRUCell,
    "rnn": keras.layers.SimpleRNNCell,
}
_ATTENTIONS = {"luong": LuongAttention, "bahdanau": BahdanauAttention}


def recurrent_layer(cell: str, num_layers: int) -> Any:
    """Keras's class for this `cell`. It refuses a stack that cannot be built."""
    if cell not in _CELLS:
        raise ValueError(f"cell must be 'lstm', 'gru' or 'rnn', not {cell!r}.")
    if num_layers < 1:
        raise ValueError(f"num_layers must be at least 1, not {num_layers}.")
    return _LAYERS[cell]


def with_a_step(mask: Tensor | None) -> Tensor | None:
    """cuDNN refuses a row that only fills the batch, and has no step."""
    return None if mask is None else ops.logical_or(mask, ops.arange(ops.shape(mask)[1]) < 1)


@keras.saving.register_keras_serializable("kseq")
class RecurrentEncoder(Encoder):
    """Stacked LSTM or GRU layers: `(batch, time, features)` to `(batch, time, units)`.

    Args:
        units: The width of each layer's output. Two directions get half each.
        num_layers: Layers. All but the first are residual.
        cell: "lstm" (Hochreiter and Schmidhuber 1997), "gru" (Cho et al. 2014), or "rnn",
            which has no gates (Elman 1990).
        bidirectional: Whether each layer also reads from the end.
        dropout: The rate on each layer's input.

    >>> RecurrentEncoder(units=16, num_layers=2, cell="gru")(ops.ones((3, 5, 7))).shape[-1]
    16
    """

    def __init__(
        self,
        units: int,
        num_layers: int = 1,
        cell: str = "lstm",
        bidirectional: bool = True,
        dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        recurrent_layer(cell, num_layers)
        if bidirectional and units % 2:
            raise ValueError(f"Two directions cannot share {units} units. Use an even number.")
        self.units = units
        self.num_layers = num_layers
        self.cell = cell
        self.bidirectional = bidirectional
        self.dropout = dropout
        self.input_dropout = keras.layers.Dropout(dropout, dtype=self.dtype_policy)
        self.stack = [self._layer() for _ in range(num_layers)]

    def _layer(self) -> keras.layers.Layer:
        units = self.units // 2 if self.bidirectional else self.units
        layer = _LAYERS[self.cell](units, return_sequences=True, dtype=self.dtype_policy)
        if self.bidirectional:
            return keras.layers.Bidirectional(layer, dtype=self.dtype_policy)
        return layer

    def build(self, input_shape: Shape) -> None:
        for layer in self.stack:
            layer.build(input_shape)
            input_shape = self.compute_output_shape(input_shape)

    def call(self, inputs: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        hidden, mask = inputs, with_a_step(mask)
        for depth, layer in enumerate(self.stack):
            outputs = layer(self.input_dropout(hidden, training=training), mask=mask)
            hidden = hidden + outputs if depth else outputs
        return hidden

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "units": self.units,
            "num_layers": self.num_layers,
            "cell": self.cell,
            "bidirectional": self.bidirectional,
            "dropout": self.dropout,
        }


class _Source(NamedTuple):
    memory: Tensor  # (batch, source, memory_units)
    memory_mask: Tensor  # (batch, source)
    keys: Tensor | None  # What the attention layer made of the memory


class _State(NamedTuple):
    cells: tuple[tuple[Tensor, ...], ...]  # For each layer, its states (rows, units)
    output: Tensor  # (rows, units), from which the next token is predicted
    weights: tuple[Tensor, ...] = ()  # The last step's (rows, source), if attention reads them


@keras.saving.register_keras_serializable("kseq")
class RecurrentDecoder(Decoder):
    """Stacked LSTM or GRU cells that start from the two ends of the memory, and may attend.

    There are two wirings. Luong et al. (2015) update the cells, attend from the new state,
    and feed the result to the next step. Bahdanau et al. (2015) attend from the old state,
    and update the cells with the context.

    Args:
        vocabulary_size: The number of token ids.
        units: The width of the embedding and of each cell.
        num_layers: Cells. All but the first are residual.
        cell: "lstm", "gru" or "rnn".
        attention: "luong", "bahdanau", a `kseq.layers.Attention`, or None for the plain
            encoder-decoder of Sutskever et al. (2014).
        attend_first: Whether to use Bahdanau's wiring. By default, only with his attention.
        dropout: The rate on the embeddings and on the outputs.

    >>> decoder = RecurrentDecoder(vocabulary_size=50, units=16, attention="bahdanau")
    >>> tuple(decoder(ops.array([[1, 7, 9]]), ops.ones((1, 5, 16))).shape)
    (1, 3, 50)
    """

    def __init__(
        self,
        vocabulary_size: int,
        units: int,
        num_layers: int = 1,
        cell: str = "lstm",
        attention: str | Attention | None = "luong",
        attend_first: bool | None = None,
        dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocabulary_size, units, **kwargs)
        recurrent_layer(cell, num_layers)
        if isinstance(attention, str) and attention in _ATTENTIONS:
            attention = _ATTENTIONS[attention](dtype=self.dtype_policy)
        if not isinstance(attention, Attention | None):
            raise ValueError(
                "attention must be 'luong', 'bahdanau', a kseq.layers.Attention or None, "
                f"not {attention!r}."
            )
        if attend_first and attention is None:
            raise ValueError("attend_first=True needs an attention, but attention is None.")
        self.num_layers = num_layers
        self.cell = cell
        self.attention: Any = attention
        self.attends = attention is not None
        self.attend_first = (
            isinstance(attention, BahdanauAttention) if attend_first is None else attend_first
        )
        self.dropout = dropout
        dtype = self.dtype_policy
        self.cells = [_CELLS[cell](units, dtype=dtype) for _ in range(num_layers)]
        self.states_per_cell = len(keras.tree.flatten(self.cells[0].state_size))
        self.bridge = keras.layers.Dense(
            num_layers * self.states_per_cell * units, "tanh", dtype=dtype
        )
        self.readout = keras.layers.Dense(units, "tanh", dtype=dtype)
        self.token_dropout = keras.layers.Dropout(dropout, dtype=dtype)
        # Outputs of tanh are too small for the tied embedding to give confident logits.
        self.output_norm = keras.layers.LayerNormalization(epsilon=1e-5, dtype=dtype)

    def build(self, tokens_shape: Shape, memory_shape: Shape) -> None:
        super().build(tokens_shape, memory_shape)
        units, memory_units = self.units, memory_shape[-1]
        if self.attend_first:
            cell_inputs, readout_inputs = units + memory_units, 2 * units + memory_units
        elif self.attends:
            cell_inputs, readout_inputs = 2 * units, units + memory_units
        else:
            cell_inputs, readout_inputs = units, units
        for depth, cell in enumerate(self.cells):
            cell.build((None, units if depth else cell_inputs))
        self.bridge.build((None, 2 * memory_units))
        self.readout.build((None, readout_inputs))
        self.output_norm.build((None, None, units))
        if self.attends and not self.attention.built:
            self.attention.build((None, None, units), memory_shape)

    def call(
        self,
        tokens: Tensor,
        memory: Tensor,
        memory_mask: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        if memory_mask is None:
            memory_mask = ops.ones(ops.shape(memory)[:2], "bool")
        source, start = self.initial_state(memory, memory_mask, beams=1, length=0)
        return self._read(tokens, source, start, training)[0]

    def logits_and_attention(
        self, tokens: Tensor, memory: Tensor, memory_mask: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """What a call returns, and the weights `(batch, time, source)`, for a loss on them."""
        source, start = self.initial_state(memory, memory_mask, beams=1, length=0)
        start = start._replace(weights=start.weights or (ops.zeros_like(memory[..., 0]),))
        logits, states = self._read(tokens, source, start, training)
        return logits, ops.swapaxes(states.weights[0], 0, 1)

    def _read(
        self, tokens: Tensor, source: _Source, start: _State, training: bool
    ) -> tuple[Tensor, _State]:
        def advance(state: _State, vectors: Tensor) -> tuple[_State, _State]:
            state, _ = self._advance(vectors, source, state)
            return state, state  # On TensorFlow, scan collects only what is shaped like its state.

        vectors = self.token_dropout(self.embedding(tokens), training=training)
        _, states = ops.scan(advance, start, ops.swapaxes(vectors, 0, 1))
        features = self.output_norm(ops.swapaxes(states.output, 0, 1))
        return self.embedding.logits(self.token_dropout(features, training=training)), states

    def initial_state(
        self, memory: Tensor, memory_mask: Tensor, beams: int, length: int
    ) -> tuple[_Source, _State]:
        # Each direction of a recurrent encoder has read everything at one of the two ends.
        last = ops.sum(ops.cast(memory_mask, "int32"), axis=1, keepdims=True) - 1
        is_last = ops.cast(ops.equal(ops.arange(ops.shape(memory)[1]), last), memory.dtype)
        ends = ops.concatenate([memory[:, 0], ops.sum(memory * is_last[..., None], axis=1)], -1)

        count = self.states_per_cell
        starts = ops.split(ops.repeat(self.bridge(ends), beams, 0), self.num_layers * count, -1)
        cells = tuple(tuple(starts[i : i + count]) for i in range(0, len(starts), count))
        keys = self.attention.keys(memory) if self.attends else None
        state = _State(cells, ops.zeros_like(starts[0]))
        if self.attends and self.attention.reads_previous:
            real = ops.cast(memory_mask, memory.dtype)
            even = real / ops.maximum(ops.sum(real, axis=1, keepdims=True), 1)
            state = state._replace(weights=(ops.repeat(even, beams, 0),))
        return _Source(memory, memory_mask, keys), state

    def step(self, tokens: Tensor, position: Tensor, shared: _Source, state: _State) -> Step:
        state, attention = self._advance(self.embedding(tokens), shared, state)
        features = self.output_norm(state.output[:, None])[:, 0]
        return Step(self.embedding.logits(features), state, attention, features)

    def _advance(
        self, vectors: Tensor, source: _Source, state: _State
    ) -> tuple[_State, Tensor | None]:
        if self.attend_first:
            context, weights = self._attend(state.cells[-1][0], source, state)
            top, cells = self._update(ops.concatenate([vectors, context], -1), state)
            features = ops.concatenate([top, context, vectors], -1)
        elif self.attends:
            top, cells = self._update(ops.concatenate([vectors, state.output], -1), state)
            context, weights = self._attend(top, source, state)
            features = ops.concatenate([context, top], -1)
        else:
            (features, cells), weights = self._update(vectors, state), None
        return _State(cells, self.readout(features), (weights,) * len(state.weights)), weights

    def _update(self, inputs: Tensor, state: _State) -> tuple[Tensor, tuple[Any, ...]]:
        hidden, cells = inputs, []
        for depth, (cell, old) in enumerate(zip(self.cells, state.cells, strict=True)):
            outputs, new = cell(hidden, list(old))
            hidden = hidden + outputs if depth else outputs
            cells.append(tuple(new))
        return hidden, tuple(cells)

    def _attend(self, query: Tensor, source: _Source, state: _State) -> tuple[Tensor, Tensor]:
        # The beams of one source are the queries of its memory, which so needs no copies.
        batch, length, memory_units = ops.shape(source.memory)
        previous = {}
        if state.weights:
            previous["previous"] = ops.reshape(state.weights[0], (batch, -1, length))
        context, weights = self.attention(
            ops.reshape(query, (batch, -1, self.units)),
            source.memory,
            memory_mask=source.memory_mask,
            keys=source.keys,
            **previous,
        )
        return ops.reshape(context, (-1, memory_units)), ops.reshape(weights, (-1, length))

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "num_layers": self.num_layers,
            "cell": self.cell,
            "attention": keras.saving.serialize_keras_object(self.attention),
            "attend_first": self.attend_first,
            "dropout": self.dropout,
        }

    @classmethod
    def from_config(cls, config: Config) -> "RecurrentDecoder":
        attention = keras.saving.deserialize_keras_object(config["attention"])
        return cls(**{**config, "attention": attention})
