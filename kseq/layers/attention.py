"""Single-head attention layers for recurrent decoders."""

from typing import Any

import keras
from keras import ops

from kseq.layers.masking import masked_softmax
from kseq.layers.types import Config, Shape, Tensor


class Attention(keras.layers.Layer):
    """The base class of single-head attention. A subclass defines `score`.

    The layer averages a memory with weights that depend on a query.

    Args:
        activity_regularizer: As in `keras.layers.Layer`.
        trainable: Whether training updates the layer's weights.
        dtype: The layer's dtype policy.
        autocast: Whether float inputs are cast to the layer's compute dtype.
        name: The layer's name.
        **kwargs: Other arguments of `keras.layers.Layer`.

    Attributes:
        reads_previous: Whether `score` takes the previous step's weights as a third argument.
    """

    reads_previous = False

    def keys(self, memory: Tensor) -> Tensor:
        """Returns the part of the scoring that does not depend on the query.

        A decoder computes this once for each source, and reuses it at every step.

        Args:
            memory: The vectors to attend to, shape `(batch, source, memory_units)`.

        Returns:
            The `keys` argument of `score`. By default it is the memory itself.
        """
        return memory

    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        """Scores how well each query matches each key.

        Args:
            query: The queries, shape `(batch, queries, query_units)`.
            keys: The result of the `keys` method.

        Returns:
            The scores before the softmax, shape `(batch, queries, source)`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define score(query, keys).")

    def build(self, query_shape: Shape, memory_shape: Shape) -> None:
        """Creates the weights that `keys` and `score` use, if any."""

    def call(
        self,
        query: Tensor,
        memory: Tensor,
        memory_mask: Tensor | None = None,
        keys: Tensor | None = None,
        previous: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Attends to the memory from each query.

        Args:
            query: The queries, shape `(batch, queries, query_units)`.
            memory: The vectors to attend to, shape `(batch, source, memory_units)`.
            memory_mask: False at the memory's padding, shape `(batch, source)`.
            keys: The result of `keys(memory)`, if it is already computed.
            previous: The previous step's weights. They are used only if `reads_previous` is true.

        Returns:
            The contexts, shape `(batch, queries, memory_units)`, and the attention weights, shape
            `(batch, queries, source)`. The weights are zero where `memory_mask` is false.
        """
        keys = self.keys(memory) if keys is None else keys
        scores = self.score(query, keys, *[previous] * self.reads_previous)
        weights = masked_softmax(scores, None if memory_mask is None else memory_mask[:, None])
        return ops.matmul(weights, memory), weights

    def compute_mask(self, query: Tensor, previous_mask: Tensor | None) -> list[Tensor | None]:
        return [previous_mask, previous_mask]

    def compute_output_shape(self, query_shape: Shape, memory_shape: Shape) -> tuple[Shape, Shape]:
        return (*query_shape[:2], memory_shape[2]), (*query_shape[:2], memory_shape[1])


@keras.saving.register_keras_serializable("kseq")
class BahdanauAttention(Attention):
    """Additive attention: `score = v . tanh(W query + U memory)`.

    See Bahdanau et al. (2015), "Neural Machine Translation by Jointly Learning to Align and
    Translate". `Attention.call` gives the shapes.

    Args:
        units: The size of `v`. By default it is the size of the query.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> context, weights = BahdanauAttention()(ops.ones((2, 1, 8)), ops.ones((2, 5, 6)))
    >>> tuple(context.shape), tuple(weights.shape)
    ((2, 1, 6), (2, 1, 5))
    """

    def __init__(self, units: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units

    def build(self, query_shape: Shape, memory_shape: Shape) -> None:
        units = self.units or query_shape[-1]
        self.query_projection = keras.layers.Dense(units, use_bias=False, dtype=self.dtype_policy)
        self.key_projection = keras.layers.Dense(units, dtype=self.dtype_policy)
        self.query_projection.build(query_shape)
        self.key_projection.build(memory_shape)
        self.vector = self.add_weight(name="vector", shape=(units,), initializer="glorot_uniform")

    def keys(self, memory: Tensor) -> Tensor:
        """Returns the projected memory, `U memory`."""
        return self.key_projection(memory)

    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        """Returns the additive scores, shape `(batch, queries, source)`."""
        hidden = ops.tanh(self.query_projection(query)[:, :, None] + keys[:, None])
        return ops.sum(hidden * self.vector, axis=-1)

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self.units}


@keras.saving.register_keras_serializable("kseq")
class LocationAwareAttention(BahdanauAttention):
    """Additive attention that also reads the previous step's attention weights.

    The score is `v . tanh(W query + U memory + F * previous)`, where `*` is a convolution. See
    Chorowski et al. (2015), "Attention-Based Models for Speech Recognition". A call without
    `previous` computes Bahdanau attention.

    Args:
        units: The size of `v`. By default it is the size of the query.
        filters: The number of filters that are convolved over the previous weights.
        kernel_size: The width of each filter, in source positions.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> query, memory, previous = ops.ones((2, 1, 8)), ops.ones((2, 5, 6)), ops.ones((2, 1, 5)) / 5
    >>> tuple(LocationAwareAttention()(query, memory, previous=previous)[1].shape)
    (2, 1, 5)
    """

    reads_previous = True

    def __init__(
        self, units: int | None = None, filters: int = 10, kernel_size: int = 51, **kwargs: Any
    ) -> None:
        super().__init__(units, **kwargs)
        self.filters = filters
        self.kernel_size = kernel_size

    def build(self, query_shape: Shape, memory_shape: Shape) -> None:
        super().build(query_shape, memory_shape)
        options: Config = {"use_bias": False, "dtype": self.dtype_policy}
        self.convolution = keras.layers.Conv1D(
            self.filters, self.kernel_size, padding="same", **options
        )
        self.location_projection = keras.layers.Dense(self.vector.shape[0], **options)
        self.convolution.build((None, None, 1))
        self.location_projection.build((None, self.filters))

    def score(self, query: Tensor, keys: Tensor, previous: Tensor | None = None) -> Tensor:
        """Returns additive scores that include location features of the `previous` weights."""
        if previous is None:
            return super().score(query, keys)
        batch, source, units = ops.shape(keys)
        located = self.location_projection(self.convolution(ops.reshape(previous, (-1, source, 1))))
        located = keys[:, None] + ops.reshape(located, (batch, -1, source, units))
        return ops.sum(
            ops.tanh(self.query_projection(query)[:, :, None] + located) * self.vector, -1
        )

    def get_config(self) -> Config:
        return {**super().get_config(), "filters": self.filters, "kernel_size": self.kernel_size}


@keras.saving.register_keras_serializable("kseq")
class LuongAttention(Attention):
    """Multiplicative attention: `query . W memory` ("general") or `query . memory` ("dot").

    See Luong et al. (2015), "Effective Approaches to Attention-based Neural Machine Translation".
    `Attention.call` gives the shapes.

    Args:
        mode: "general" or "dot". "dot" needs a query and a memory of the same width.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> context, weights = LuongAttention()(ops.ones((2, 1, 8)), ops.ones((2, 5, 6)))
    >>> tuple(context.shape), tuple(weights.shape)
    ((2, 1, 6), (2, 1, 5))
    """

    def __init__(self, mode: str = "general", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if mode not in ("general", "dot"):
            raise ValueError(f"mode must be 'general' or 'dot', not {mode!r}.")
        self.mode = mode

    def build(self, query_shape: Shape, memory_shape: Shape) -> None:
        if self.mode == "general":
            self.key_projection = keras.layers.Dense(
                query_shape[-1], use_bias=False, dtype=self.dtype_policy
            )
            self.key_projection.build(memory_shape)
        elif query_shape[-1] != memory_shape[-1]:
            raise ValueError(
                f"mode='dot' needs a query and a memory of one size, but they have "
                f"{query_shape[-1]} and {memory_shape[-1]} units. Use mode='general'."
            )

    def keys(self, memory: Tensor) -> Tensor:
        """Returns `W memory` in "general" mode, and the memory itself in "dot" mode."""
        return self.key_projection(memory) if self.mode == "general" else memory

    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        """Returns the dot product of each query and key, shape `(batch, queries, source)`."""
        return ops.matmul(query, ops.swapaxes(keys, 1, 2))

    def get_config(self) -> Config:
        return {**super().get_config(), "mode": self.mode}
