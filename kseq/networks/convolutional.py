"""The networks of Gehring et al. (2017), "Convolutional Sequence to Sequence Learning".

The paper's weight normalisation and gradient scaling are left out, because Muon already sets the
size of each matrix's update. Attention scores are scaled, and the output is normalised, as in a
Transformer.
"""

from typing import Any, NamedTuple

import keras
from keras import ops

from kseq.layers import GatedConvolution, LearnedPositions
from kseq.layers.masking import masked_softmax
from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.base import Decoder, Encoder, Step, build_projection

_SQRT_HALF = 0.5**0.5  # Scales a sum of two terms back to the variance of one term.
_DILATIONS = (1, 2, 4, 8, 16)
_MAX_POSITIONS = 512
_Past = tuple[Tensor, ...]  # Each decoder layer's last inputs, shape (rows, reach, units).


def _convolutions(
    num_layers: int, kernel_size: int, dilated: bool, dtype: keras.DTypePolicy
) -> list[GatedConvolution]:
    """Returns `num_layers` gated convolutions. If `dilated`, their dilations cycle from 1 to 16."""
    if num_layers < 1:
        raise ValueError(f"num_layers must be at least 1, not {num_layers}.")
    rates = _DILATIONS if dilated else (1,)
    return [
        GatedConvolution(kernel_size, rates[depth % len(rates)], dtype=dtype)
        for depth in range(num_layers)
    ]


@keras.saving.register_keras_serializable("kseq")
class ConvEncoder(Encoder):
    """An encoder of residual gated convolutions.

    It maps shape `(batch, time, features)` to `(batch, time, 2 * units)`. The memory's first half
    is the stack's output, and its second half adds the input to that. `ConvDecoder` uses the halves
    as keys and values.

    Args:
        units: The width of each layer. Inputs of another width are projected to it.
        num_layers: The number of convolutions.
        kernel_size: The number of steps that a layer reads.
        dilated: Whether those steps lie 1, 2, 4, 8 and 16 apart in successive layers, as in ByteNet
            (Kalchbrenner et al. 2016). Far fewer layers then span a long input.
        dropout: The dropout rate on each layer's input.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> ConvEncoder(units=16, num_layers=2)(ops.ones((3, 5, 7))).shape[-1]
    32
    """

    def __init__(
        self,
        units: int,
        num_layers: int,
        kernel_size: int = 3,
        dilated: bool = False,
        dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.num_layers, self.kernel_size = units, num_layers, kernel_size
        self.dilated, self.dropout = dilated, dropout
        self.positions = LearnedPositions(_MAX_POSITIONS, units, dtype=self.dtype_policy)
        self.stack = _convolutions(num_layers, kernel_size, dilated, self.dtype_policy)
        self.input_dropout = keras.layers.Dropout(dropout, dtype=self.dtype_policy)

    def build(self, input_shape: Shape) -> None:
        self.input_projection = build_projection(input_shape, self.units, self.dtype_policy)
        for layer in self.stack:
            layer.build((None, None, self.units))

    def call(self, inputs: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        """Returns the attention keys and values, concatenated: `(batch, time, 2 * units)`."""
        hidden = vectors = self.positions(self.input_projection(inputs))
        real = 1 if mask is None else ops.cast(mask[..., None], hidden.dtype)
        for layer in self.stack:
            padding = ((0, 0), (layer.reach // 2, layer.reach - layer.reach // 2), (0, 0))
            padded = ops.pad(self.input_dropout(hidden, training=training) * real, padding)
            hidden = (layer(padded) + hidden) * _SQRT_HALF
        return ops.concatenate([hidden, (hidden + vectors) * _SQRT_HALF], axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], 2 * self.units)

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self.units, **_common_config(self)}


class _Source(NamedTuple):
    """The attention keys and values that all hypotheses of a source share."""

    keys: Tensor  # (batch, source, units)
    values: Tensor  # (batch, source, units)
    mask: Tensor  # (batch, source)


@keras.saving.register_keras_serializable("kseq")
class ConvDecoder(Decoder):
    """A decoder of causal gated convolutions, each of which attends to the memory.

    Its state is each layer's last few inputs, so a step's running time does not grow with the
    output. `step` reports the mean of the layers' attention. A memory of width `2 * units`, as from
    a `ConvEncoder`, holds keys and values. Any other memory is projected to that width.

    Args:
        vocabulary_size: The number of token ids.
        units: The width of the embedding and of each layer.
        num_layers: The number of convolutions.
        kernel_size: The number of steps that a layer reads.
        dilated: Whether those steps lie 1, 2, 4, 8 and 16 apart in successive layers.
        dropout: The dropout rate on each layer's input, and on the output.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> decoder = ConvDecoder(vocabulary_size=50, units=16, num_layers=2)
    >>> tuple(decoder(ops.array([[1, 7, 9]]), ops.ones((1, 5, 32))).shape)
    (1, 3, 50)
    """

    def __init__(
        self,
        vocabulary_size: int,
        units: int,
        num_layers: int,
        kernel_size: int = 3,
        dilated: bool = False,
        dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocabulary_size, units, **kwargs)
        self.num_layers, self.kernel_size = num_layers, kernel_size
        self.dilated, self.dropout = dilated, dropout
        dtype = self.dtype_policy
        self.positions = LearnedPositions(_MAX_POSITIONS, units, dtype=dtype)
        self.stack = _convolutions(num_layers, kernel_size, dilated, dtype)
        self.queries = [keras.layers.Dense(units, dtype=dtype) for _ in self.stack]
        self.contexts = [keras.layers.Dense(units, dtype=dtype) for _ in self.stack]
        self.input_dropout = keras.layers.Dropout(dropout, dtype=dtype)
        self.output_norm = keras.layers.LayerNormalization(epsilon=1e-5, dtype=dtype)

    def build(self, tokens_shape: Shape, memory_shape: Shape) -> None:
        super().build(tokens_shape, memory_shape)
        self.memory_projection = build_projection(memory_shape, 2 * self.units, self.dtype_policy)
        for layer in (*self.stack, *self.queries, *self.contexts, self.output_norm):
            layer.build((None, None, self.units))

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
        vectors = self.positions(self.embedding(tokens))
        features, _, _ = self._run_layers(vectors, source, start, training)
        return self.embedding.logits(self.input_dropout(features, training=training))

    def initial_state(
        self, memory: Tensor, memory_mask: Tensor, beams: int, length: int
    ) -> tuple[_Source, _Past]:
        """Returns the memory's keys and values, and zeros as each layer's past inputs."""
        keys, values = ops.split(self.memory_projection(memory), 2, axis=-1)
        rows = ops.shape(memory)[0] * beams
        past = tuple(ops.zeros((rows, layer.reach, self.units), keys.dtype) for layer in self.stack)
        return _Source(keys, values, memory_mask), past

    def step(self, tokens: Tensor, position: Tensor, shared: _Source, state: _Past) -> Step:
        """Decodes one token for each hypothesis. See `Decoder.step`."""
        vectors = self.positions(self.embedding(tokens[:, None]), start=position)
        features, state, attention = self._run_layers(vectors, shared, state)
        attention = ops.reshape(attention, (-1, ops.shape(shared.mask)[1]))
        return Step(self.embedding.logits(features[:, 0]), state, attention, features[:, 0])

    def _run_layers(
        self, vectors: Tensor, source: _Source, past: _Past, training: bool = False
    ) -> tuple[Tensor, _Past, Tensor]:
        """Runs all layers on `vectors` `(rows, time, units)`, which follow the inputs in `past`.

        Returns:
            The output features, each layer's new past inputs, and the layers' mean attention.
        """
        hidden, new_past, attention = vectors, [], 0
        for layer, query, context, earlier in zip(
            self.stack, self.queries, self.contexts, past, strict=True
        ):
            window = ops.concatenate([earlier, self.input_dropout(hidden, training=training)], 1)
            new_past.append(window[:, -layer.reach :] if layer.reach else earlier)
            gated = layer(window)
            attended, weights = self._attend((query(gated) + vectors) * _SQRT_HALF, source)
            hidden = ((gated + context(attended)) * _SQRT_HALF + hidden) * _SQRT_HALF
            attention += weights / self.num_layers
        return self.output_norm(hidden), tuple(new_past), attention

    def _attend(self, queries: Tensor, source: _Source) -> tuple[Tensor, Tensor]:
        """Returns the context vectors and the weights of scaled dot-product attention."""
        # A source's beams become queries of one memory, so the memory is not copied for each beam.
        grouped = ops.reshape(queries, (ops.shape(source.mask)[0], -1, self.units))
        scores = ops.matmul(grouped, ops.swapaxes(source.keys, 1, 2)) * self.units**-0.5
        weights = masked_softmax(scores, source.mask[:, None])
        # A mean of m values has 1/m of their variance, so it is scaled back by sqrt(m).
        count = ops.sum(ops.cast(source.mask, queries.dtype), axis=1)[:, None, None]
        attended = ops.matmul(weights, source.values) * ops.sqrt(count)
        return ops.reshape(attended, ops.shape(queries)), weights

    def get_config(self) -> Config:
        return {**super().get_config(), **_common_config(self)}


def _common_config(network: ConvEncoder | ConvDecoder) -> Config:
    """Returns the configuration entries that the encoder and the decoder have in common."""
    names = ("num_layers", "kernel_size", "dilated", "dropout")
    return {name: getattr(network, name) for name in names}
