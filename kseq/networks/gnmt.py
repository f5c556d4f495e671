"""The networks of Wu et al. (2016), "Google's Neural Machine Translation System" (GNMT).

The paper's wiring learns slowly: the source reaches the output only through a chain of LSTMs, and
attention is asked before the last token is read. So by default these networks have shorter paths,
and `as_published=True` gives the paper's.
"""

from typing import Any, NamedTuple

import keras
from keras import ops

from kseq.layers import BahdanauAttention, LuongAttention
from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.base import Decoder, Encoder, Step
from kseq.networks.recurrent import unmask_first_step

_State = tuple["_Bottom", tuple[tuple[Tensor, ...], ...]]  # The bottom and upper layers' states.


def _upper_layers(units: int, num_layers: int, dtype: keras.DTypePolicy) -> list[keras.layers.LSTM]:
    """Returns the `num_layers - 1` LSTMs that lie above the bottom layer."""
    if num_layers < 2:
        raise ValueError(f"GNMT has at least 2 layers, not {num_layers}.")
    return [
        keras.layers.LSTM(units, return_sequences=True, dtype=dtype) for _ in range(num_layers - 1)
    ]


def _add_residual(inputs: Tensor, outputs: Tensor, depth: int, as_published: bool) -> Tensor:
    """Adds a layer's inputs to its outputs: from the second layer on, or in the paper the third."""
    return inputs + outputs if depth >= (2 if as_published else 1) else outputs


def _with_wiring(config: Config) -> Config:
    """Returns a saved configuration with its wiring, which is the paper's if it names none."""
    return {"as_published": True, **config}


@keras.saving.register_keras_serializable("kseq")
class GnmtEncoder(Encoder):
    """GNMT's encoder: a stack of LSTMs, of which only the first is bidirectional.

    It maps shape `(batch, time, features)` to `(batch, time, units)`. The two directions get half
    of `units` each, and all later layers are residual.

    Args:
        units: The width of each LSTM.
        num_layers: The number of layers, at least 2.
        dropout: The dropout rate on each layer's input.
        as_published: Whether each direction is `units` wide, and the second layer is not residual.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> GnmtEncoder(units=16, num_layers=3)(ops.ones((3, 5, 7))).shape[-1]
    16
    """

    def __init__(
        self,
        units: int,
        num_layers: int,
        dropout: float = 0.1,
        as_published: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.num_layers, self.dropout = units, num_layers, dropout
        self.as_published = as_published
        dtype = self.dtype_policy
        width = units if as_published else (units + 1) // 2
        bottom = keras.layers.LSTM(width, return_sequences=True, dtype=dtype)
        self.stack = [
            keras.layers.Bidirectional(bottom, dtype=dtype),
            *_upper_layers(units, num_layers, dtype),
        ]
        self.input_dropout = keras.layers.Dropout(dropout, dtype=dtype)

    def build(self, input_shape: Shape) -> None:
        for layer in self.stack:
            layer.build(input_shape)
            input_shape = layer.compute_output_shape(input_shape)

    def call(self, inputs: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        hidden, mask = inputs, unmask_first_step(mask)
        for depth, layer in enumerate(self.stack):
            outputs = layer(self.input_dropout(hidden, training=training), mask=mask)
            # Two directions together are one too wide for an odd number of units.
            hidden = _add_residual(hidden[..., : self.units], outputs, depth, self.as_published)
        return hidden

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)

    def get_config(self) -> Config:
        names = ("units", "num_layers", "dropout", "as_published")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}

    @classmethod
    def from_config(cls, config: Config) -> "GnmtEncoder":
        return cls(**_with_wiring(config))


class _Source(NamedTuple):
    """The memory and its attention keys, which all hypotheses of a source share."""

    memory: Tensor  # (batch, source, memory_units)
    mask: Tensor  # (batch, source)
    keys: Tensor


class _Bottom(NamedTuple):
    """The state of the decoder's bottom LSTM, and the attention context of its last step."""

    output: Tensor  # (rows, units)
    carry: Tensor  # (rows, units)
    context: Tensor  # (rows, memory_units)


@keras.saving.register_keras_serializable("kseq")
class GnmtDecoder(Decoder):
    """GNMT's decoder: a stack of LSTMs, of which only the first attends to the memory.

    The attention context goes to every layer. So in training, each layer above the first reads the
    whole target at once. Those layers are residual. The first layer attends from its new output,
    by dot products, and the context also goes to the output layer, as in Luong et al. (2015).

    Args:
        vocabulary_size: The number of token ids.
        units: The width of the embedding and of each LSTM.
        num_layers: The number of layers, at least 2.
        dropout: The dropout rate on each layer's input, and on the output.
        as_published: Whether attention is additive and starts from the previous step's output, the
            second layer is not residual, and the output layer reads only the top layer.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> decoder = GnmtDecoder(vocabulary_size=50, units=16, num_layers=3)
    >>> tuple(decoder(ops.array([[1, 7, 9]]), ops.ones((1, 5, 16))).shape)
    (1, 3, 50)
    """

    def __init__(
        self,
        vocabulary_size: int,
        units: int,
        num_layers: int,
        dropout: float = 0.1,
        as_published: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocabulary_size, units, **kwargs)
        self.num_layers, self.dropout, self.as_published = num_layers, dropout, as_published
        dtype = self.dtype_policy
        self.attention = (BahdanauAttention if as_published else LuongAttention)(dtype=dtype)
        self.bottom = keras.layers.LSTMCell(units, dtype=dtype)
        self.stack = _upper_layers(units, num_layers, dtype)
        self.input_dropout = keras.layers.Dropout(dropout, dtype=dtype)
        if not as_published:
            self.readout = keras.layers.Dense(units, "tanh", dtype=dtype)
        # Outputs of tanh are too small for the tied embedding to give confident logits.
        self.output_norm = keras.layers.LayerNormalization(epsilon=1e-5, dtype=dtype)

    def build(self, tokens_shape: Shape, memory_shape: Shape) -> None:
        super().build(tokens_shape, memory_shape)
        width = self.units + memory_shape[-1]
        self.attention.build((None, None, self.units), memory_shape)
        self.bottom.build((None, width))
        for layer in self.stack:
            layer.build((None, None, width))
        if not self.as_published:
            self.readout.build((None, width))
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
        source, (start, _) = self.initial_state(memory, memory_mask, beams=1, length=0)

        def advance(bottom: _Bottom, vectors: Tensor) -> tuple[_Bottom, _Bottom]:
            """Runs one step of the bottom layer, as the body of the scan."""
            bottom, _ = self._run_bottom(vectors, source, bottom)
            # TensorFlow's scan collects only what is shaped like its state.
            return bottom, bottom

        vectors = self.input_dropout(self.embedding(tokens), training=training)
        _, bottoms = ops.scan(advance, start, ops.swapaxes(vectors, 0, 1))
        hidden, context = ops.swapaxes(bottoms.output, 0, 1), ops.swapaxes(bottoms.context, 0, 1)
        for depth, layer in enumerate(self.stack, 1):
            inputs = ops.concatenate([hidden, context], axis=-1)
            outputs = layer(self.input_dropout(inputs, training=training))
            hidden = _add_residual(hidden, outputs, depth, self.as_published)
        features = self.input_dropout(self._features(hidden, context), training=training)
        return self.embedding.logits(features)

    def initial_state(
        self, memory: Tensor, memory_mask: Tensor, beams: int, length: int
    ) -> tuple[_Source, _State]:
        """Returns the memory with its attention keys, and a zero state for every layer."""
        rows = ops.shape(memory)[0] * beams
        zeros = ops.zeros((rows, self.units), memory.dtype)
        bottom = _Bottom(zeros, zeros, ops.zeros((rows, memory.shape[-1]), memory.dtype))
        source = _Source(memory, memory_mask, self.attention.keys(memory))
        return source, (bottom, ((zeros, zeros),) * len(self.stack))

    def step(self, tokens: Tensor, position: Tensor, shared: _Source, state: _State) -> Step:
        """Decodes one token for each hypothesis. See `Decoder.step`."""
        bottom, attention = self._run_bottom(self.embedding(tokens), shared, state[0])
        hidden, upper = bottom.output, []
        for depth, (layer, old) in enumerate(zip(self.stack, state[1], strict=True), 1):
            outputs, new = layer.cell(ops.concatenate([hidden, bottom.context], -1), list(old))
            hidden = _add_residual(hidden, outputs, depth, self.as_published)
            upper.append(tuple(new))
        features = self._features(hidden[:, None], bottom.context[:, None])[:, 0]
        return Step(self.embedding.logits(features), (bottom, tuple(upper)), attention, features)

    def _run_bottom(self, inputs: Tensor, source: _Source, old: _Bottom) -> tuple[_Bottom, Tensor]:
        """Attends and runs the bottom LSTM once. Returns its state and the attention weights."""
        context = old.context
        if self.as_published:
            context, weights = self._attend(old.output, source)
        _, new = self.bottom(ops.concatenate([inputs, context], -1), [old.output, old.carry])
        if not self.as_published:
            context, weights = self._attend(new[0], source)
        return _Bottom(new[0], new[1], context), weights

    def _attend(self, query: Tensor, source: _Source) -> tuple[Tensor, Tensor]:
        """Returns the context `(rows, memory_units)` and the attention weights `(rows, source)`."""
        batch, length, memory_units = ops.shape(source.memory)
        queries = ops.reshape(query, (batch, -1, self.units))
        context, weights = self.attention(
            queries, source.memory, memory_mask=source.mask, keys=source.keys
        )
        return ops.reshape(context, (-1, memory_units)), ops.reshape(weights, (-1, length))

    def _features(self, top: Tensor, context: Tensor) -> Tensor:
        """Returns the vectors that the embedding scores, shape `(batch, time, units)`."""
        if not self.as_published:
            top = self.readout(ops.concatenate([top, context], axis=-1))
        return self.output_norm(top)

    def get_config(self) -> Config:
        names = ("num_layers", "dropout", "as_published")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}

    @classmethod
    def from_config(cls, config: Config) -> "GnmtDecoder":
        return cls(**_with_wiring(config))
