"""Recurrent encoders and decoders, of LSTM, GRU or any other Keras RNN cells."""

from typing import Any, NamedTuple

import keras
from keras import ops

from kseq._keras_internals import all_layers, call_takes_training
from kseq.layers import Attention, BahdanauAttention, LuongAttention
from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.base import Decoder, Encoder, Step
from kseq.networks.cells import CellFactory, deserialize_cell, nested_states, state_sizes

_ATTENTIONS = {"luong": LuongAttention, "bahdanau": BahdanauAttention}


def check_num_layers(num_layers: int) -> None:
    """Raises `ValueError` if `num_layers` is less than 1."""
    if num_layers < 1:
        raise ValueError(f"num_layers must be at least 1, not {num_layers}.")


def unmask_first_step(mask: Tensor | None) -> Tensor | None:
    """Returns `mask` with each row's first step true, as cuDNN refuses all-padding rows."""
    return None if mask is None else ops.logical_or(mask, ops.arange(ops.shape(mask)[1]) < 1)


@keras.saving.register_keras_serializable("kseq")
class RecurrentEncoder(Encoder):
    """An encoder of stacked recurrent layers.

    It maps shape `(batch, time, features)` to `(batch, time, units)`.

    Args:
        units: The width of each layer's output.
        num_layers: The number of layers. All but the first are residual.
        cell: "lstm" (Hochreiter and Schmidhuber 1997), "gru" (Cho et al. 2014), "rnn", which has no
            gates (Elman 1990), or any Keras RNN cell whose output is `units` wide. Each layer and
            direction gets a new copy of that cell.
        bidirectional: Whether each layer also reads from the end. The two directions of a named
            cell get half of `units` each. For a cell object, their outputs are added.
        dropout: The dropout rate on each layer's input.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> RecurrentEncoder(units=16, num_layers=2, cell="gru")(ops.ones((3, 5, 7))).shape[-1]
    16
    """

    def __init__(
        self,
        units: int,
        num_layers: int = 1,
        cell: str | keras.layers.Layer = "lstm",
        bidirectional: bool = True,
        dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_num_layers(num_layers)
        self.cell_factory = factory = CellFactory(cell, units, self.dtype_policy)
        if bidirectional and factory.name and units % 2:
            raise ValueError(f"Two directions cannot share {units} units. Use an even number.")
        self.units = units
        self.num_layers = num_layers
        self.bidirectional = bidirectional
        self.dropout = dropout
        self.input_dropout = keras.layers.Dropout(dropout, dtype=self.dtype_policy)
        new_layer = factory.bidirectional_layer if bidirectional else factory.new_layer
        self.stack = [new_layer() for _ in range(num_layers)]

    def build(self, input_shape: Shape) -> None:
        for layer in self.stack:
            self.cell_factory.build(layer, input_shape[-1])
            layer.build(input_shape)
            input_shape = self.compute_output_shape(input_shape)

    def call(self, inputs: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        hidden, mask = inputs, unmask_first_step(mask)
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
            "cell": self.cell_factory.config,
            "bidirectional": self.bidirectional,
            "dropout": self.dropout,
        }

    @classmethod
    def from_config(cls, config: Config) -> "RecurrentEncoder":
        return cls(**deserialize_cell(config))


class _Source(NamedTuple):
    """The memory and its attention keys, which all hypotheses of a source share."""

    memory: Tensor  # (batch, source, memory_units)
    memory_mask: Tensor  # (batch, source)
    keys: Tensor | None  # The attention layer's `keys(memory)`


class _State(NamedTuple):
    """The decoding state of a `RecurrentDecoder`, with one row for each hypothesis."""

    cells: tuple[tuple[Tensor, ...], ...]  # For each layer, its states (rows, size)
    output: Tensor  # (rows, units), from which the next token is predicted
    weights: tuple[Tensor, ...] = ()  # The last step's (rows, source), if attention reads them


@keras.saving.register_keras_serializable("kseq")
class RecurrentDecoder(Decoder):
    """A decoder of stacked recurrent cells, with optional attention.

    The cells' initial state is computed from the first and the last vector of the memory.

    There are two wirings. Luong et al. (2015) update the cells, attend from the new state, and feed
    the result to the next step. Bahdanau et al. (2015) attend from the old state, and update the
    cells with the context.

    Args:
        vocabulary_size: The number of token ids.
        units: The width of the embedding and of each cell.
        num_layers: The number of cells. All but the first are residual.
        cell: "lstm", "gru", "rnn", or any Keras RNN cell whose output is `units` wide. Each layer
            gets a new copy of that cell. Its first state starts from the memory, and any others
            start as they would in `keras.layers.RNN`.
        attention: "luong", "bahdanau", a `kseq.layers.Attention`, or `None` for the plain
            encoder-decoder of Sutskever et al. (2014).
        attend_first: Whether to use Bahdanau's wiring. By default it is used only with Bahdanau
            attention.
        dropout: The dropout rate on the embeddings and on the outputs.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> decoder = RecurrentDecoder(vocabulary_size=50, units=16, attention="bahdanau")
    >>> tuple(decoder(ops.array([[1, 7, 9]]), ops.ones((1, 5, 16))).shape)
    (1, 3, 50)
    """

    def __init__(
        self,
        vocabulary_size: int,
        units: int,
        num_layers: int = 1,
        cell: str | keras.layers.Layer = "lstm",
        attention: str | Attention | None = "luong",
        attend_first: bool | None = None,
        dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocabulary_size, units, **kwargs)
        check_num_layers(num_layers)
        self.cell_factory = CellFactory(cell, units, self.dtype_policy)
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
        self.attention: Any = attention
        self.attends = attention is not None
        self.attend_first = (
            isinstance(attention, BahdanauAttention) if attend_first is None else attend_first
        )
        self.dropout = dropout
        dtype = self.dtype_policy
        self.cells = [self.cell_factory.new_cell() for _ in range(num_layers)]
        sizes = state_sizes(self.cells[0])
        # A later state of an unknown cell may be a counter, which must not start from the memory.
        self.bridged_states = len(sizes) if self.cell_factory.name else 1
        self.bridge = keras.layers.Dense(
            num_layers * self.bridged_states * sizes[0], "tanh", dtype=dtype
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
            self.cell_factory.build(cell, units if depth else cell_inputs)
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
        """Returns the next-token logits for whole sequences. See `Decoder.call`."""
        if memory_mask is None:
            memory_mask = ops.ones(ops.shape(memory)[:2], "bool")
        source, start = self.initial_state(memory, memory_mask, beams=1, length=0)
        return self._unroll(tokens, source, start, training)[0]

    def logits_and_attention(
        self, tokens: Tensor, memory: Tensor, memory_mask: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Returns the logits of `call`, and the attention weights for use in a loss.

        The weights have shape `(batch, time, source)`.
        """
        source, start = self.initial_state(memory, memory_mask, beams=1, length=0)
        start = start._replace(weights=start.weights or (ops.zeros_like(memory[..., 0]),))
        logits, states = self._unroll(tokens, source, start, training)
        return logits, ops.swapaxes(states.weights[0], 0, 1)

    def _unroll(
        self, tokens: Tensor, source: _Source, start: _State, training: bool
    ) -> tuple[Tensor, _State]:
        """Runs the decoder over `tokens`, and returns the logits and all states, time first."""

        def advance(state: _State, vectors: Tensor) -> tuple[_State, _State]:
            """Runs one decoding step, as the body of the scan."""
            state, _ = self._advance(vectors, source, state, training)
            return state, state  # On TensorFlow, scan collects only what is shaped like its state.

        vectors = self.token_dropout(self.embedding(tokens), training=training)
        dropout_cells = [layer for layer in all_layers(self) if _has_dropout_masks(layer)]
        try:
            if training and dropout_cells:  # Cells cache their masks: draw them before the loop.
                advance(start, vectors[:, 0])
            _, states = ops.scan(advance, start, ops.swapaxes(vectors, 0, 1))
        finally:
            for cell in dropout_cells:
                cell.reset_dropout_mask()
                cell.reset_recurrent_dropout_mask()
        features = self.output_norm(ops.swapaxes(states.output, 0, 1))
        return self.embedding.logits(self.token_dropout(features, training=training)), states

    def initial_state(
        self, memory: Tensor, memory_mask: Tensor, beams: int, length: int
    ) -> tuple[_Source, _State]:
        """Returns the memory with its keys, and cell states computed from the memory's two ends."""
        # Each direction of a recurrent encoder has read everything at one of the two ends.
        last = ops.sum(ops.cast(memory_mask, "int32"), axis=1, keepdims=True) - 1
        is_last = ops.cast(ops.equal(ops.arange(ops.shape(memory)[1]), last), memory.dtype)
        ends = ops.concatenate([memory[:, 0], ops.sum(memory * is_last[..., None], axis=1)], -1)

        count = self.bridged_states
        starts = ops.split(ops.repeat(self.bridge(ends), beams, 0), self.num_layers * count, -1)
        cells = tuple(
            _initial_cell_states(cell, starts[depth * count : (depth + 1) * count])
            for depth, cell in enumerate(self.cells)
        )
        keys = self.attention.keys(memory) if self.attends else None
        state = _State(cells, ops.zeros((ops.shape(starts[0])[0], self.units), starts[0].dtype))
        if self.attends and self.attention.reads_previous:
            real = ops.cast(memory_mask, memory.dtype)
            uniform = real / ops.maximum(ops.sum(real, axis=1, keepdims=True), 1)
            state = state._replace(weights=(ops.repeat(uniform, beams, 0),))
        return _Source(memory, memory_mask, keys), state

    def step(self, tokens: Tensor, position: Tensor, shared: _Source, state: _State) -> Step:
        """Decodes one token for each hypothesis. See `Decoder.step`."""
        state, attention = self._advance(self.embedding(tokens), shared, state)
        features = self.output_norm(state.output[:, None])[:, 0]
        return Step(self.embedding.logits(features), state, attention, features)

    def _advance(
        self, vectors: Tensor, source: _Source, state: _State, training: bool = False
    ) -> tuple[_State, Tensor | None]:
        """Runs one step on embedded tokens. Returns the new state and the attention weights."""
        if self.attend_first:
            hidden = state.cells[-1][0]
            query = hidden if hidden.shape[-1] == self.units else state.output
            context, weights = self._attend(query, source, state)
            top, cells = self._run_cells(ops.concatenate([vectors, context], -1), state, training)
            features = ops.concatenate([top, context, vectors], -1)
        elif self.attends:
            inputs = ops.concatenate([vectors, state.output], -1)
            top, cells = self._run_cells(inputs, state, training)
            context, weights = self._attend(top, source, state)
            features = ops.concatenate([context, top], -1)
        else:
            (features, cells), weights = self._run_cells(vectors, state, training), None
        return _State(cells, self.readout(features), (weights,) * len(state.weights)), weights

    def _run_cells(
        self, inputs: Tensor, state: _State, training: bool
    ) -> tuple[Tensor, tuple[tuple[Tensor, ...], ...]]:
        """Runs each cell once, and returns the top layer's output and the cells' new states."""
        hidden, cells = inputs, []
        for depth, (cell, old) in enumerate(zip(self.cells, state.cells, strict=True)):
            options = {"training": training} if call_takes_training(cell) else {}
            outputs, new = cell(hidden, nested_states(cell, old), **options)
            hidden = hidden + outputs if depth else outputs
            cells.append(tuple(keras.tree.flatten(new)))
        return hidden, tuple(cells)

    def _attend(self, query: Tensor, source: _Source, state: _State) -> tuple[Tensor, Tensor]:
        """Returns the context `(rows, memory_units)` and the attention weights `(rows, source)`."""
        # A source's beams become queries of one memory, so the memory is not copied for each beam.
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
        rows = ops.shape(query)[0]  # Reshaping with -1 would lose a loop's static number of rows.
        return ops.reshape(context, (rows, memory_units)), ops.reshape(weights, (rows, length))

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "num_layers": self.num_layers,
            "cell": self.cell_factory.config,
            "attention": keras.saving.serialize_keras_object(self.attention),
            "attend_first": self.attend_first,
            "dropout": self.dropout,
        }

    @classmethod
    def from_config(cls, config: Config) -> "RecurrentDecoder":
        attention = keras.saving.deserialize_keras_object(config["attention"])
        return cls(**{**deserialize_cell(config), "attention": attention})


def _initial_cell_states(cell: keras.layers.Layer, first: list[Tensor]) -> tuple[Tensor, ...]:
    """Returns the initial states of `cell`: `first`, followed by its defaults for the rest."""
    sizes, rows = state_sizes(cell), ops.shape(first[0])[0]
    if len(first) == len(sizes):
        return tuple(first)
    if hasattr(cell, "get_initial_state"):
        defaults = keras.tree.flatten(cell.get_initial_state(batch_size=rows))
    else:
        defaults = [ops.zeros((rows, size)) for size in sizes]
    return (*first, *(ops.cast(state, first[0].dtype) for state in defaults[len(first) :]))


def _has_dropout_masks(layer: keras.layers.Layer) -> bool:
    """Returns whether `layer` is a cell that uses the same dropout masks at every step."""
    return hasattr(layer, "reset_dropout_mask") and bool(layer.dropout or layer.recurrent_dropout)
