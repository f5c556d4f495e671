"""Multi-head attention whose keys and values can be kept between decoding steps.

Keras's `MultiHeadAttention` computes the same, but projects the whole past on every call.
"""

from typing import Any, NamedTuple

import keras
from keras import ops

from kseq.layers.masking import masked_softmax
from kseq.layers.types import Config, Shape, Tensor


class KeysAndValues(NamedTuple):
    keys: Tensor  # (batch, heads, time, head_units)
    values: Tensor  # (batch, heads, time, head_units)


class _MultiHead(keras.layers.Layer):
    def __init__(self, num_heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_heads = num_heads

    def _build_heads(self, units: int) -> None:
        if units % self.num_heads:
            raise ValueError(
                f"{units} units cannot be split among {self.num_heads} heads. "
                "Choose num_heads so that it divides the units."
            )
        self.units = units
        self.head_units = units // self.num_heads
        self.output_projection = self._projection(units, units)

    def _projection(self, input_units: int, units: int) -> keras.layers.Dense:
        projection = keras.layers.Dense(units, dtype=self.dtype_policy)
        projection.build((None, input_units))
        return projection

    def _split_heads(self, vectors: Tensor, parts: int) -> list[Tensor]:
        """`(batch, time, parts * units)` to `parts` of `(batch, heads, time, head_units)`."""
        batch, time, _ = ops.shape(vectors)
        heads = ops.reshape(vectors, (batch, time, parts * self.num_heads, self.head_units))
        return list(ops.split(ops.transpose(heads, (0, 2, 1, 3)), parts, axis=1))

    def _attend(
        self, queries: Tensor, memory: KeysAndValues, mask: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        scores = ops.matmul(queries, ops.swapaxes(memory.keys, 2, 3)) * self.head_units**-0.5
        weights = masked_softmax(scores, mask)
        heads = ops.transpose(ops.matmul(weights, memory.values), (0, 2, 1, 3))
        batch, time, _, _ = ops.shape(heads)
        return self.output_projection(ops.reshape(heads, (batch, time, self.units))), weights

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> list[Tensor | None]:
        return [previous_mask, None]

    def get_config(self) -> Config:
        return {**super().get_config(), "num_heads": self.num_heads}


@keras.saving.register_keras_serializable("kseq")
class SelfAttention(_MultiHead):
    """Lets each vector of a sequence read the others (Vaswani et al. 2017, section 3.2).

    A call takes `(batch, time, units)`, and returns outputs of that shape and the weights
    `(batch, heads, time, time)`. If `causal`, no vector reads a later one.

    >>> outputs, weights = SelfAttention(num_heads=2)(ops.ones((3, 5, 8)))
    >>> tuple(outputs.shape), tuple(weights.shape)
    ((3, 5, 8), (3, 2, 5, 5))
    """

    def __init__(self, num_heads: int, causal: bool = False, **kwargs: Any) -> None:
        super().__init__(num_heads, **kwargs)
        self.causal = causal

    def build(self, input_shape: Shape) -> None:
        self._build_heads(input_shape[-1])
        # Queries, keys and values in one product: faster than three small ones.
        self.input_projection = self._projection(self.units, 3 * self.units)

    def call(self, inputs: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        queries, keys, values = self._split_heads(self.input_projection(inputs), 3)
        visible = None if mask is None else mask[:, None, None]
        if self.causal:
            places = ops.arange(ops.shape(inputs)[1])
            earlier = places[None, :] <= places[:, None]
            visible = earlier if visible is None else ops.logical_and(visible, earlier)
        return self._attend(queries, KeysAndValues(keys, values), visible)

    def empty_cache(self, rows: Tensor, length: int) -> KeysAndValues:
        """Room for `length` steps of `rows` sequences."""
        zeros = ops.zeros((rows, self.num_heads, length, self.head_units), self.compute_dtype)
        return KeysAndValues(zeros, zeros)

    def step(
        self, inputs: Tensor, position: Tensor, cache: KeysAndValues
    ) -> tuple[Tensor, KeysAndValues]:
        """Attend from `inputs` `(rows, 1, units)` at `position` to it and the cached past."""
        queries, keys, values = self._split_heads(self.input_projection(inputs), 3)
        corner = ops.stack([0, 0, position, 0])
        cache = KeysAndValues(
            ops.slice_update(cache.keys, corner, keys),
            ops.slice_update(cache.values, corner, values),
        )
        outputs, _ = self._attend(queries, cache, ops.arange(cache.keys.shape[2]) <= position)
        return outputs, cache

    def compute_output_shape(self, input_shape: Shape) -> tuple[Shape, Shape]:
        batch, time, _ = input_shape
        return input_shape, (batch, self.num_heads, time, time)

    def get_config(self) -> Config:
        return {**super().get_config(), "causal": self.causal}


@keras.saving.register_keras_serializable("kseq")
class CrossAttention(_MultiHead):
    """Lets each query read a memory (Vaswani et al. 2017, section 3.2).

    A call takes `query` `(batch, queries, units)` and `memory` `(batch, source, any)`. It
    returns outputs of the query's shape and the weights `(batch, heads, queries, source)`.

    >>> outputs, weights = CrossAttention(num_heads=2)(ops.ones((3, 4, 8)), ops.ones((3, 5, 6)))
    >>> tuple(outputs.shape), tuple(weights.shape)
    ((3, 4, 8), (3, 2, 4, 5))
    """

    def build(self, query_shape: Shape, memory_shape: Shape) -> None:
        self._build_heads(query_shape[-1])
        self.query_projection = self._projection(self.units, self.units)
        self.memory_projection = self._projection(memory_shape[-1], 2 * self.units)

    def call(
        self, query: Tensor, memory: Tensor, memory_mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        return self.read(query, self.project(memory), memory_mask)

    def project(self, memory: Tensor) -> KeysAndValues:
        """The part of a call that needs no query. A decoder computes it once a source."""
        return KeysAndValues(*self._split_heads(self.memory_projection(memory), 2))

    def read(
        self, query: Tensor, memory: KeysAndValues, memory_mask: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The rest of a call, given what `project` returned."""
        (queries,) = self._split_heads(self.query_projection(query), 1)
        mask = None if memory_mask is None else memory_mask[:, None, None]
        return self._attend(queries, memory, mask)

    def compute_output_shape(self, query_shape: Shape, memory_shape: Shape) -> tuple[Shape, Shape]:
        batch, queries, _ = query_shape
        return query_shape, (batch, self.num_heads, queries, memory_shape[1])
