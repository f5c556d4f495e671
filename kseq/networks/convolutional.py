"""Gehring et al. (2017), "Convolutional Sequence to Sequence Learning".

Their weight normalisation and scaled gradients are left out: Muon sizes each matrix's update.
Attention scores are scaled, and the output is normalised, as a Transformer's are.
"""

from typing import Any, NamedTuple

import keras
from keras import ops

from kseq.layers import GatedConvolution, LearnedPositions
from kseq.layers.masking import masked_softmax
from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.base import Decoder, Encoder, Step

_HALF = 0.5**0.5  # A sum of two, times this, has the variance of one.
_DILATIONS = (1, 2, 4, 8, 16)
_MAX_POSITIONS = 512


def _convolutions(
    num_layers: int, kernel_size: int, dilated: bool, dtype: keras.DTypePolicy
) -> list[GatedConvolution]:
    if num_layers < 1:
        raise ValueError(f"num_layers must be at least 1, not {num_layers}.")
    rates = _DILATIONS if dilated else (1,)
    return [
        GatedConvolution(kernel_size, rates[depth % len(rates)], dtype=dtype)
        for depth in range(num_layers)
    ]


@keras.saving.register_keras_serializable("kseq")
class ConvEncoder(Encoder):
    """Residual gated convolutions: `(batch, time, features)` to `(batch, time, 2 * units)`.

    The memory's first half is the stack's output, and the second adds the input to that.
    `ConvDecoder` takes them as keys and values.

    Args:
        units: The width of each layer. Inputs of another width are projected to it.
        kernel_size: The steps that a layer reads.
        dilated: Whether those lie 1, 2, 4, 8 and 16 apart in successive layers, as in ByteNet
            (Kalchbrenner et al. 2016). Far fewer layers then span a long input.
        dropout: The rate on each layer's input.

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
        self.input_projection = (
            keras.layers.Identity(dtype=self.dtype_policy)
            if input_shape[-1] == self.units
            else keras.layers.Dense(self.units, dtype=self.dtype_policy)
        )
        self.input_projection.build(input_shape)
        for layer in self.stack:
            layer.build((None, None, self.units))

    def call(self, inputs: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        hidden = vectors = self.positions(self.input_projection(inputs))
        real = 1 if mask is None else ops.cast(mask[..., None], hidden.dtype)
        for layer in self.stack:
            around = ((0, 0), (layer.reach // 2, layer.reach - layer.reach // 2), (0, 0))
            padded = ops.pad(self.input_dropout(hidden, training=training) * real, around)
            hidden = (layer(padded) + hidden) * _HALF
        return ops.concatenate([hidden, (hidden + vectors) * _HALF], axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], 2 * self.units)

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self.units, **_settings(self)}


class _Source(NamedTuple):
    keys: Tensor  # (batch, source, units)
    values: Tensor  # (batch, source, units)
    mask: Tensor  # (batch, source)


@keras.saving.register_keras_serializable("kseq")
class ConvDecoder(Decoder):
    """Causal gated convolutions, each of which attends to the memory.

    Its state is each layer's last few inputs, so a step's time does not grow with the output.
    `step` reports the mean of the layers' attention. A memory of `2 * units`, as a `ConvEncoder`
    writes, holds keys and values; any other is projected to that. The arguments are the encoder's.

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
        self.memory_projection = (
            keras.layers.Identity(dtype=self.dtype_policy)
            if memory_shape[-1] == 2 * self.units
            else keras.layers.Dense(2 * self.units, dtype=self.dtype_policy)
        )
        self.memory_projection.build(memory_shape)
        for layer in (*self.stack, *self.queries, *self.contexts, self.output_norm):
            layer.build((None, None, self.units))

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
        features, _, _ = self._read(self.positions(self.embedding(tokens)), source, start, training)
        return self.embedding.logits(self.input_dropout(features, training=training))

    def initial_state(
        self, memory: Tensor, memory_mask: Tensor, beams: int, length: int
    ) -> tuple[_Source, tuple[Tensor, ...]]:
        keys, values = ops.split(self.memory_projection(memory), 2, axis=-1)
        rows = ops.shape(memory)[0] * beams
        past = tuple(ops.zeros((rows, one.reach, self.units), keys.dtype) for one in self.stack)
        return _Source(keys, values, memory_mask), past

    def step(self, tokens: Tensor, position: Tensor, shared: _Source, state: Any) -> Step:
        vectors = self.positions(self.embedding(tokens[:, None]), start=position)
        features, state, attention = self._read(vectors, shared, state)
        attention = ops.reshape(attention, (-1, ops.shape(shared.mask)[1]))
        return Step(self.embedding.logits(features[:, 0]), state, attention, features[:, 0])

    def _read(
        self, vectors: Tensor, source: _Source, past: Any, training: bool = False
    ) -> tuple[Tensor, tuple[Tensor, ...], Tensor]:
        """The features of `vectors` `(rows, time, units)`, the new past, and attention."""
        hidden, new_past, attention = vectors, [], 0
        for layer, query, context, before in zip(
            self.stack, self.queries, self.contexts, past, strict=True
        ):
            window = ops.concatenate([before, self.input_dropout(hidden, training=training)], 1)
            new_past.append(window[:, -layer.reach :] if layer.reach else before)
            gated = layer(window)
            found, weights = self._attend((query(gated) + vectors) * _HALF, source)
            hidden = ((gated + context(found)) * _HALF + hidden) * _HALF
            attention += weights / self.num_layers
        return self.output_norm(hidden), tuple(new_past), attention

    def _attend(self, queries: Tensor, source: _Source) -> tuple[Tensor, Tensor]:
        # The beams of one source are the queries of its memory, which so needs no copies.
        grouped = ops.reshape(queries, (ops.shape(source.mask)[0], -1, self.units))
        scores = ops.matmul(grouped, ops.swapaxes(source.keys, 1, 2)) * self.units**-0.5
        weights = masked_softmax(scores, source.mask[:, None])
        # A mean of m values has an m-th of their variance.
        count = ops.sum(ops.cast(source.mask, queries.dtype), axis=1)[:, None, None]
        found = ops.matmul(weights, source.values) * ops.sqrt(count)
        return ops.reshape(found, ops.shape(queries)), weights

    def get_config(self) -> Config:
        return {**super().get_config(), **_settings(self)}


def _settings(network: ConvEncoder | ConvDecoder) -> Config:
    names = ("num_layers", "kernel_size", "dilated", "dropout")
    return {name: getattr(network, name) for name in names}
