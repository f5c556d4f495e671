"""Multi-head attention whose keys and values can be kept between decoding steps.

Keras's `MultiHeadAttention` computes the same, but projects the whole past on every call.
"""

from typing import Any

import keras
from keras import ops

from kseq.layers.cache import Cache, KeysAndValues
from kseq.layers.masking import masked_softmax
from kseq.layers.types import Config, Shape, Tensor


# XNNPACK repacks the right side of a product, which costs more than one query's arithmetic.
def _dot_products(queries: Tensor, keys: Tensor) -> Tensor:
    if queries.shape[2] == 1:
        return ops.expand_dims(ops.sum(queries * keys, axis=3), 2)
    return ops.matmul(queries, ops.swapaxes(keys, 2, 3))


def _weighted_sums(weights: Tensor, values: Tensor) -> Tensor:
    if weights.shape[2] == 1:
        return ops.sum(ops.swapaxes(weights, 2, 3) * values, axis=2, keepdims=True)
    return ops.matmul(weights, values)


def _weights(scores: Tensor, mask: Tensor | None, bias: Tensor | None) -> Tensor:
    return masked_softmax(scores if bias is None else scores + bias, mask)


def _read(
    queries: Tensor, memory: KeysAndValues, mask: Tensor | None, bias: Tensor | None
) -> tuple[Tensor, Tensor]:
    weights = _weights(_dot_products(queries, memory.keys), mask, bias)
    return _weighted_sums(weights, memory.values), weights


def _has_fused_kernel(
    queries: Tensor, keys: Tensor, mask: Tensor | None, bias: Tensor | None
) -> bool:
    """Of the backends only JAX has one, which is cuDNN's and takes half precision."""
    return bool(
        keras.backend.backend() == "jax"
        and keras.backend.standardize_dtype(queries.dtype) in ("bfloat16", "float16")
        and queries.shape[2] % 2 == keys.shape[2] % 2 == 0  # With a mask, it trains on no others.
        and bias is None
        and (mask is None or keras.backend.standardize_dtype(mask.dtype) == "bool")
        and keras.config.is_flash_attention_enabled() is not False
        and keras.distribution.list_devices()[0].startswith("gpu")
    )


def _fused_sums(queries: Tensor, memory: KeysAndValues, mask: Tensor | None) -> Tensor:
    if mask is not None:
        mask = ops.broadcast_to(mask, (len(queries), 1, queries.shape[2], memory.keys.shape[2]))
    time_first = (ops.swapaxes(one, 1, 2) for one in (queries, *memory))
    return ops.swapaxes(ops.dot_product_attention(*time_first, mask=mask, scale=1.0), 1, 2)


class _MultiHead(keras.layers.Layer):
    def __init__(
        self,
        num_heads: int,
        *,
        head_units: int | None = None,
        use_bias: bool = True,
        head_by_head: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_heads = num_heads
        self.head_units = head_units
        self.use_bias = use_bias
        self.head_by_head = head_by_head

    def _build_heads(self, units: int) -> None:
        if self.head_units is None and units % self.num_heads:
            raise ValueError(
                f"{units} units cannot be split among {self.num_heads} heads. "
                "Choose num_heads so that it divides the units."
            )
        self.head_width = self.head_units or units // self.num_heads
        self.width = self.num_heads * self.head_width
        self.output_projection = self._projection(self.width, units)

    def _projection(self, input_units: int, units: int) -> keras.layers.Dense:
        projection = keras.layers.Dense(units, use_bias=self.use_bias, dtype=self.dtype_policy)
        projection.build((None, input_units))
        return projection

    def _split_heads(self, vectors: Tensor, parts: int) -> list[Tensor]:
        """`(batch, time, parts * width)` to `parts` of `(batch, heads, time, head_units)`."""
        batch, time, _ = ops.shape(vectors)
        heads = ops.reshape(vectors, (batch, time, parts * self.num_heads, self.head_width))
        return list(ops.split(ops.transpose(heads, (0, 2, 1, 3)), parts, axis=1))

    def _attend(
        self,
        queries: Tensor,
        memory: KeysAndValues,
        mask: Tensor | None,
        bias: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        queries = self._scaled(queries)
        if _has_fused_kernel(
            queries, memory.keys, mask, bias
        ):  # XLA drops the weights if nothing uses them.
            sums, weights = (
                _fused_sums(queries, memory, mask),
                _read(queries, memory, mask, bias)[1],
            )
        elif self.head_by_head:
            alone = [
                _read(
                    queries[:, head],
                    KeysAndValues(*(part[:, head] for part in memory)),
                    mask,
                    None if bias is None else bias[head],
                )
                for head in (slice(number, number + 1) for number in range(self.num_heads))
            ]
            sums, weights = (ops.concatenate(parts, axis=1) for parts in zip(*alone, strict=True))
        else:
            sums, weights = _read(queries, memory, mask, bias)
        heads = ops.transpose(sums, (0, 2, 1, 3))
        batch, time, _, _ = ops.shape(heads)
        return self.output_projection(ops.reshape(heads, (batch, time, self.width))), weights

    def _scaled(self, queries: Tensor) -> Tensor:
        return queries * self.head_width**-0.5

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> list[Tensor | None]:
        return [previous_mask, None]

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "num_heads": self.num_heads,
            "head_units": self.head_units,
            "use_bias": self.use_bias,
            "head_by_head": self.head_by_head,
        }


@keras.saving.register_keras_serializable("kseq")
class SelfAttention(_MultiHead):
    """Lets each vector of a sequence read the others (Vaswani et al. 2017, section 3.2).

    A call takes `(batch, time, units)`, and returns outputs of that shape and the weights
    `(batch, heads, time, time)`. If `causal`, no vector reads a later one. A `bias`
    `(heads, time, time)` is added to the scores. The heads share the input's units, unless
    `head_units` is given; `use_bias` is for the projections. See
    `TransformerStyle` for `head_by_head`.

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
        self.input_projection = self._projection(input_shape[-1], 3 * self.width)

    def call(
        self, inputs: Tensor, mask: Tensor | None = None, bias: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        queries, keys, values = self._split_heads(self.input_projection(inputs), 3)
        visible = None if mask is None else mask[:, None, None]
        if self.causal:
            places = ops.arange(ops.shape(inputs)[1])
            earlier = places[None, :] <= places[:, None]
            visible = earlier if visible is None else ops.logical_and(visible, earlier)
        return self._attend(queries, KeysAndValues(keys, values), visible, bias)

    def empty_cache(self, rows: Tensor) -> Cache:
        """The past of `rows` new sequences. Its `grown` makes room for steps."""
        return Cache.empty(rows, self.num_heads, self.head_width, self.compute_dtype)

    def step(
        self, inputs: Tensor, position: Tensor, cache: Cache, bias: Tensor | None = None
    ) -> tuple[Tensor, Cache]:
        """Attend from `inputs` `(rows, 1, units)` at `position` to it and the cached past."""
        queries, keys, values = self._split_heads(self.input_projection(inputs), 3)
        cache = cache.written(position, KeysAndValues(keys, values))
        (settled, recent), places = cache.parts(), cache.positions()
        products = [_dot_products(self._scaled(queries), part.keys) for part in (settled, recent)]
        visible = ops.logical_and(places >= 0, places <= position)
        weights = _weights(ops.concatenate(products, axis=3), visible, bias)
        count = recent.keys.shape[2]
        heads = _weighted_sums(weights[:, :, :, :-count], settled.values)
        heads += _weighted_sums(weights[:, :, :, -count:], recent.values)
        return self.output_projection(ops.reshape(heads, (-1, 1, self.width))), cache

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
        self.query_projection = self._projection(query_shape[-1], self.width)
        self.memory_projection = self._projection(memory_shape[-1], 2 * self.width)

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
