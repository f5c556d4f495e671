"""Position encodings for Transformers: sinusoidal, learnt, relative and rotary."""

from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Config, Shape, Tensor


@keras.saving.register_keras_serializable("kseq")
class SinusoidalPositions(keras.layers.Layer):
    """Adds the sinusoidal position encodings of Vaswani et al. (2017) to vectors.

    Inputs and outputs have shape `(batch, time, units)`. Channels `2i` and `2i + 1` get the sine
    and cosine of `position / 10000^(2i / units)`. Call the layer with `start` when the first vector
    is not at position 0.

    Args:
        halves: Whether to use channels `i` and `units / 2 + i` instead, as Marian does.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> waves = SinusoidalPositions()(ops.zeros((1, 3, 4)))
    >>> ops.convert_to_numpy(waves)[0, 0].tolist()
    [0.0, 1.0, 0.0, 1.0]
    """

    def __init__(self, halves: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.halves = halves
        self.supports_masking = True

    def call(self, inputs: Tensor, start: Tensor = 0) -> Tensor:
        """Returns `inputs` plus the encodings of the positions from `start` on."""
        channels = np.arange(inputs.shape[-1])
        if self.halves:
            channels = np.concatenate([channels[::2], channels[1::2]])
        frequencies = 10000.0 ** (-(channels - channels % 2) / len(channels))
        phases = channels % 2 * np.pi / 2  # A cosine is a sine, a quarter turn ahead.
        positions = ops.cast(ops.arange(ops.shape(inputs)[1]) + start, "float32")
        angles = positions[:, None] * frequencies.astype("float32") + phases.astype("float32")
        return inputs + ops.cast(ops.sin(angles), inputs.dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> Config:
        return {**super().get_config(), "halves": self.halves}


@keras.saving.register_keras_serializable("kseq")
class LearnedPositions(keras.layers.Layer):
    """Adds a learnt embedding of each position to vectors (Gehring et al. 2017).

    Inputs and outputs have shape `(batch, time, units)`. Call the layer with `start` when the first
    vector is not at position 0.

    Args:
        max_positions: The number of embeddings. All later positions share the last one.
        units: The width of the vectors.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> LearnedPositions(max_positions=10, units=4)(ops.zeros((1, 3, 4)), start=5).shape[-1]
    4
    """

    def __init__(self, max_positions: int, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.max_positions = max_positions
        self.units = units
        self.embeddings = self.add_weight(
            name="embeddings",
            shape=(max_positions, units),
            initializer="random_normal",
            trainable=self.trainable,
            autocast=False,
        )
        self.supports_masking = self.built = True

    def look_up(self, positions: Tensor) -> Tensor:
        """Returns the embedding of each of `positions`, shape `(..., units)`."""
        table = ops.reshape(self.embeddings, self.embeddings.shape)  # Makes the gradient dense.
        vectors = ops.take(table, ops.minimum(positions, self.max_positions - 1), axis=0)
        return ops.cast(vectors, self.compute_dtype)

    def call(self, inputs: Tensor, start: Tensor = 0) -> Tensor:
        """Returns `inputs` plus the embeddings of the positions from `start` on."""
        return inputs + self.look_up(ops.arange(ops.shape(inputs)[1]) + start)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> Config:
        return {**super().get_config(), "max_positions": self.max_positions, "units": self.units}


@keras.saving.register_keras_serializable("kseq")
class RelativePositions(keras.layers.Layer):
    """A learnt bias on attention scores, for each head and each distance from query to key.

    See Raffel et al. (2020), "Exploring the Limits of Transfer Learning", section 2.1. A call takes
    the positions of the queries and of the keys, and returns shape `(heads, queries, keys)`.

    Args:
        num_heads: The number of attention heads.
        buckets: The number of distance buckets. Short distances have one bucket each, and the
            buckets of longer distances widen logarithmically.
        max_distance: The distance from which all keys on one side share a bucket.
        causal: Whether all buckets are for earlier keys. Otherwise half are for later keys.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> RelativePositions(num_heads=8).bucket(np.array([-200, -20, -1, 1, 20])).tolist()
    [15, 10, 1, 17, 26]
    """

    def __init__(
        self,
        num_heads: int,
        buckets: int = 32,
        max_distance: int = 128,
        causal: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not 4 <= buckets < 2 * max_distance:
            raise ValueError(f"buckets must be from 4 to below 2 * max_distance, not {buckets}.")
        self.num_heads = num_heads
        self.buckets = buckets
        self.max_distance = max_distance
        self.causal = causal
        self.embeddings = self.add_weight(
            name="embeddings", shape=(buckets, num_heads), initializer="random_normal"
        )
        self.built = True

    def bucket(self, offsets: np.ndarray) -> np.ndarray:
        """Returns the bucket of each offset, which is a key's position minus its query's."""
        count = self.buckets if self.causal else self.buckets // 2
        distance = np.maximum(-offsets, 0) if self.causal else np.abs(offsets)
        exact = count // 2
        fraction = np.log2(np.maximum(distance, exact) / exact) / np.log2(self.max_distance / exact)
        far = np.minimum(exact + (fraction * (count - exact)).astype(int), count - 1)
        rows: np.ndarray = np.where(distance < exact, distance, far)
        rows[offsets > 0] += self.buckets - count
        return rows

    def call(self, query_positions: Tensor, key_positions: Tensor) -> Tensor:
        """Returns the attention bias for these positions, shape `(heads, queries, keys)`."""
        reach = self.max_distance
        buckets = self.bucket(np.arange(-reach, reach + 1))
        # Unlike a lookup, a product has a dense gradient. An exported file stores its result.
        by_offset = ops.matmul(
            ops.one_hot(buckets, self.buckets, dtype=self.compute_dtype), self.embeddings
        )
        offsets = ops.clip(key_positions[None, :] - query_positions[:, None], -reach, reach)
        return ops.transpose(ops.take(by_offset, offsets + reach, axis=0), (2, 0, 1))

    def get_config(self) -> Config:
        names = ("num_heads", "buckets", "max_distance", "causal")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


class Rotation(NamedTuple):
    """Rotary positions (Su et al. 2021): the angles by which queries and keys are turned.

    Channels `i` and `units / 2 + i` form a plane. A query's product with a key then depends only on
    the distance between them. Both fields have the shape `(batch, 1, time, units)`.

    >>> turned = Rotation.at(ops.array([[1]]), 2)(ops.array([[[[1.0, 0.0]]]]))
    >>> np.allclose(ops.convert_to_numpy(turned), [np.cos(1), np.sin(1)])
    True
    """

    cosines: Tensor
    sines: Tensor  # The first half is negated.

    @classmethod
    def at(cls, positions: Tensor, units: int, base: float = 10_000.0) -> "Rotation":
        """Returns the rotation at `positions`, `(batch, time)`, for heads of `units`.

        Plane `i` turns by `base ** (-2 * i / units)` for each position.
        """
        if units % 2:
            raise ValueError(f"Rotary positions need heads of an even width, not {units}.")
        speeds = base ** (-np.arange(0, units, 2) / units)
        signed = np.concatenate([-speeds, speeds]).astype("float32")
        angles = ops.cast(positions, "float32")[:, None, :, None] * signed
        return cls(ops.cos(angles), ops.sin(angles))

    def __call__(self, heads: Tensor) -> Tensor:
        """Returns `heads`, shape `(batch, heads, time, units)`, turned."""
        first, second = ops.split(heads, 2, axis=3)
        cosines, sines = (ops.cast(part, heads.dtype) for part in self)
        return heads * cosines + ops.concatenate([second, first], axis=3) * sines
