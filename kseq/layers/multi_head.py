"""Multi-head attention whose keys and values can be kept between decoding steps.

Keras's `MultiHeadAttention` computes the same, but projects the whole past on every call.
"""

from typing import Any

import keras
from keras import ops

from kseq.layers.cache import KeysAndValues, Pages, Past
from kseq.layers.masking import masked_softmax
from kseq.layers.positions import Rotation
from kseq.layers.types import Config, Shape, Tensor


def _dot_products(queries: Tensor, keys: Tensor) -> Tensor:
    """Returns each query's dot product with each key, shape `(batch, heads, queries, keys)`.

    One query avoids `matmul`: XNNPACK repacks the right side of a product, which costs more than
    the arithmetic for one query.
    """
    if queries.shape[2] == 1:
        return ops.expand_dims(ops.sum(queries * keys, axis=3), 2)
    return ops.matmul(queries, ops.swapaxes(keys, 2, 3))


def _weighted_sums(weights: Tensor, values: Tensor) -> Tensor:
    """Returns each query's weighted sum of `values`. One query avoids `matmul`, for speed."""
    if weights.shape[2] == 1:
        return ops.sum(ops.swapaxes(weights, 2, 3) * values, axis=2, keepdims=True)
    return ops.matmul(weights, values)


def _attention_weights(scores: Tensor, mask: Tensor | None, bias: Tensor | None) -> Tensor:
    """Returns the attention weights: the masked softmax of `scores` plus `bias`."""
    return masked_softmax(scores if bias is None else scores + bias, mask)


def _attention(
    queries: Tensor, memory: KeysAndValues, mask: Tensor | None, bias: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Returns the dot-product attention outputs and weights for queries that are already scaled."""
    weights = _attention_weights(_dot_products(queries, memory.keys), mask, bias)
    return _weighted_sums(weights, memory.values), weights


def _has_fused_kernel(
    queries: Tensor, keys: Tensor, mask: Tensor | None, bias: Tensor | None
) -> bool:
    """Returns whether a fused attention kernel can handle these inputs.

    Only the JAX backend has one. It is cuDNN's, and takes half precision.
    """
    return bool(
        keras.backend.backend() == "jax"
        and keras.backend.standardize_dtype(queries.dtype) in ("bfloat16", "float16")
        and queries.shape[2] % 2 == keys.shape[2] % 2 == 0  # Masked training needs even lengths.
        and bias is None
        and (mask is None or keras.backend.standardize_dtype(mask.dtype) == "bool")
        and keras.config.is_flash_attention_enabled() is not False
        and keras.distribution.list_devices()[0].startswith("gpu")
    )


def _fused_attention(queries: Tensor, memory: KeysAndValues, mask: Tensor | None) -> Tensor:
    """Returns the attention outputs from the fused kernel, for queries that are already scaled."""
    if mask is not None:
        mask = ops.broadcast_to(mask, (len(queries), 1, queries.shape[2], memory.keys.shape[2]))
    time_first = (ops.swapaxes(part, 1, 2) for part in (queries, *memory))
    return ops.swapaxes(ops.dot_product_attention(*time_first, mask=mask, scale=1.0), 1, 2)


class _MultiHead(keras.layers.Layer):
    """The base class of `SelfAttention` and `CrossAttention`."""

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
        """Sets the heads' width for inputs of `units`, and builds the output projection."""
        if self.head_units is None and units % self.num_heads:
            raise ValueError(
                f"{units} units cannot be split among {self.num_heads} heads. "
                "Choose num_heads so that it divides the units."
            )
        self.head_width = self.head_units or units // self.num_heads
        self.width = self.num_heads * self.head_width
        self.output_projection = self._projection(self.width, units)

    def _projection(self, input_units: int, units: int) -> keras.layers.Dense:
        """Returns a built `Dense` layer from `input_units` to `units`."""
        projection = keras.layers.Dense(units, use_bias=self.use_bias, dtype=self.dtype_policy)
        projection.build((None, input_units))
        return projection

    def _as_heads(self, vectors: Tensor) -> Tensor:
        """Turns `(batch, time, heads * units)` into `(batch, heads, time, units)`."""
        batch, time, width = ops.shape(vectors)
        heads = ops.reshape(vectors, (batch, time, width // self.head_width, self.head_width))
        return ops.transpose(heads, (0, 2, 1, 3))

    def _split_heads(self, vectors: Tensor, parts: int) -> list[Tensor]:
        """Splits `(batch, time, parts * width)` into `parts` of `(batch, heads, time, units)`."""
        return list(ops.split(self._as_heads(vectors), parts, axis=1))

    def _attend(
        self,
        queries: Tensor,
        memory: KeysAndValues,
        mask: Tensor | None,
        bias: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Runs attention in every head, and returns the projected outputs and the weights."""
        queries = self._scale(queries)
        if _has_fused_kernel(queries, memory.keys, mask, bias):
            sums = _fused_attention(queries, memory, mask)
            _, weights = _attention(queries, memory, mask, bias)  # XLA drops this if it is unused.
        elif self.head_by_head:
            per_head = [
                _attention(
                    queries[:, head],
                    KeysAndValues(*(part[:, head] for part in memory)),
                    mask,
                    None if bias is None else bias[head],
                )
                for head in (slice(number, number + 1) for number in range(self.num_heads))
            ]
            sums, weights = (ops.concatenate(part, axis=1) for part in zip(*per_head, strict=True))
        else:
            sums, weights = _attention(queries, memory, mask, bias)
        return self.output_projection(self._join_heads(sums)), weights

    def _join_heads(self, sums: Tensor) -> Tensor:
        """Joins `(batch, heads, time, head_units)` into `(batch, time, width)`."""
        heads = ops.transpose(sums, (0, 2, 1, 3))
        batch, time, _, _ = ops.shape(heads)
        return ops.reshape(heads, (batch, time, self.width))

    def _scale(self, queries: Tensor) -> Tensor:
        """Divides `queries` by the square root of a head's width."""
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
    """Multi-head self-attention (Vaswani et al. 2017, section 3.2).

    A call takes shape `(batch, time, units)`. It returns outputs of that shape, and the weights,
    shape `(batch, heads, time, time)`. An optional `bias`, shape `(heads, time, time)`, is added to
    the scores, and an optional `rotation` turns the queries and keys.

    Args:
        num_heads: The number of attention heads.
        causal: Whether each position is blind to later positions.
        key_value_heads: The number of heads of keys and values, which must divide `num_heads`.
            Adjacent query heads share one (Ainslie et al. 2023). By default each has its own.
        **kwargs: `head_units`, `use_bias` and `head_by_head`, as in `CrossAttention`, and the
            arguments of `keras.layers.Layer`.

    >>> outputs, weights = SelfAttention(num_heads=2)(ops.ones((3, 5, 8)))
    >>> tuple(outputs.shape), tuple(weights.shape)
    ((3, 5, 8), (3, 2, 5, 5))
    """

    def __init__(
        self,
        num_heads: int,
        causal: bool = False,
        key_value_heads: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_heads, **kwargs)
        self.causal = causal
        self.key_value_heads = num_heads if key_value_heads is None else key_value_heads
        if self.key_value_heads < 1 or num_heads % self.key_value_heads:
            raise ValueError(
                f"key_value_heads must divide the {num_heads} heads, but is {key_value_heads}."
            )
        self.group_size = num_heads // self.key_value_heads

    def build(self, input_shape: Shape) -> None:
        self._build_heads(input_shape[-1])
        # One product for queries, keys and values is faster than three small ones.
        width = self.width + 2 * self.key_value_heads * self.head_width
        self.input_projection = self._projection(input_shape[-1], width)

    def call(
        self,
        inputs: Tensor,
        mask: Tensor | None = None,
        bias: Tensor | None = None,
        rotation: Rotation | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Attends within whole sequences, and returns the outputs and the attention weights."""
        queries, entries = self._project(inputs, rotation)
        if self.group_size > 1:
            entries = KeysAndValues(*(ops.repeat(x, self.group_size, axis=1) for x in entries))
        visible = None if mask is None else mask[:, None, None]
        if self.causal:
            positions = ops.arange(ops.shape(inputs)[1])
            earlier = positions[None, :] <= positions[:, None]
            visible = earlier if visible is None else ops.logical_and(visible, earlier)
        return self._attend(queries, entries, visible, bias)

    def step(
        self, inputs: Tensor, past: Past, bias: Tensor, rotation: Rotation | None = None
    ) -> tuple[Tensor, Past]:
        """Runs one decoding step, and returns the outputs and the past with this step in it.

        `inputs`, shape `(trees, width, units)`, are the newest nodes of each tree of a `Cache`.
        `bias` is added to their scores for all entries, and includes the cache's mask.
        """
        queries, entries = self._project(inputs, rotation)
        queries, past = self._grouped(self._scale(queries)), past.push(entries)
        bias = self._grouped(bias)
        scores = ops.concatenate([_dot_products(queries, part.keys) for part in past], axis=3)
        weights = ops.cast(ops.softmax(ops.cast(scores, "float32") + bias), scores.dtype)
        count = past.recent.keys.shape[2]
        sums = self._join_groups(_weighted_sums(weights[:, :, :, :count], past.recent.values))
        sums += self._join_groups(_weighted_sums(weights[:, :, :, count:], past.settled.values))
        return self.output_projection(sums), past

    def extend(
        self,
        inputs: Tensor,
        pages: Pages | None,
        bias: Tensor,
        rotation: Rotation | None = None,
    ) -> tuple[Tensor, KeysAndValues]:
        """Reads any number of positions after those in `pages`, or from the start of a text.

        `bias` is added to the scores for all entries, and includes the mask.

        Returns:
            The outputs, and the last page with the new entries; or without `pages`, those alone.
        """
        queries, entries = self._project(inputs, rotation)
        memory, entries = (entries, entries) if pages is None else pages.write(entries)
        queries, bias = self._grouped(self._scale(queries)), self._grouped(bias)
        sums, _ = _attention(queries, memory, None, bias)
        return self.output_projection(self._join_groups(sums)), entries

    def _project(self, inputs: Tensor, rotation: Rotation | None) -> tuple[Tensor, KeysAndValues]:
        """Returns the queries, and the keys and values."""
        heads = self._as_heads(self.input_projection(inputs))
        if rotation is None and self.group_size == 1:
            queries, keys, values = ops.split(heads, 3, axis=1)
            return queries, KeysAndValues(keys, values)
        first_key, first_value = self.num_heads, self.num_heads + self.key_value_heads
        turned = heads if rotation is None else rotation(heads[:, :first_value])
        entries = KeysAndValues(turned[:, first_key:first_value], heads[:, first_value:])
        return turned[:, :first_key], entries

    def _grouped(self, rows: Tensor) -> Tensor:
        """Joins the rows of the heads that share their keys, so that the keys need no copies.

        The shape `(batch, heads or 1, time, size)` gets `group_size * time` rows.
        """
        if self.group_size == 1:
            return rows
        if rows.shape[1] == 1:
            return ops.concatenate([rows] * self.group_size, axis=2)
        batch, _, time, size = ops.shape(rows)
        return ops.reshape(rows, (batch, self.key_value_heads, self.group_size * time, size))

    def _join_groups(self, sums: Tensor) -> Tensor:
        """Joins the results of `_grouped` queries into `(batch, time, width)`."""
        if self.group_size > 1:
            batch, _, rows, units = ops.shape(sums)
            sums = ops.reshape(sums, (batch, self.num_heads, rows // self.group_size, units))
        return self._join_heads(sums)

    def compute_output_shape(self, input_shape: Shape) -> tuple[Shape, Shape]:
        batch, time, _ = input_shape
        return input_shape, (batch, self.num_heads, time, time)

    def get_config(self) -> Config:
        own = {"causal": self.causal, "key_value_heads": self.key_value_heads}
        return {**super().get_config(), **own}


@keras.saving.register_keras_serializable("kseq")
class CrossAttention(_MultiHead):
    """Multi-head attention from queries to a memory (Vaswani et al. 2017, section 3.2).

    A call takes `query`, shape `(batch, queries, units)`, and `memory`, shape
    `(batch, source, memory_units)`. It returns outputs of the query's shape, and the weights, shape
    `(batch, heads, queries, source)`.

    Args:
        num_heads: The number of attention heads.
        head_units: The width of each head. By default the heads divide `units` between them.
        use_bias: Whether the projections have a bias.
        head_by_head: Whether to compute the heads one at a time. The result is the same, and an
            exported file needs less memory for long inputs.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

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
        """Attends from `query` to `memory`, and returns the outputs and the attention weights."""
        return self.attend_projected(query, self.project(memory), memory_mask)

    def project(self, memory: Tensor) -> KeysAndValues:
        """Returns the memory's keys and values. A decoder computes them once for each source."""
        return KeysAndValues(*self._split_heads(self.memory_projection(memory), 2))

    def attend_projected(
        self, query: Tensor, memory: KeysAndValues, memory_mask: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Attends to a memory from `project`, and returns the outputs and the attention weights."""
        (queries,) = self._split_heads(self.query_projection(query), 1)
        mask = None if memory_mask is None else memory_mask[:, None, None]
        return self._attend(queries, memory, mask)

    def compute_output_shape(self, query_shape: Shape, memory_shape: Shape) -> tuple[Shape, Shape]:
        batch, queries, _ = query_shape
        return query_shape, (batch, self.num_heads, queries, memory_shape[1])
