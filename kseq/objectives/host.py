"""A way to call Python from inside a training step, the one thing that `keras.ops` cannot do."""

from collections.abc import Callable

import keras
import numpy as np

from kseq.layers.types import Tensor


def call_on_host(function: Callable[..., np.ndarray], like: Tensor, *tensors: Tensor) -> Tensor:
    """Calls `function` in Python on `tensors`, which it receives as NumPy arrays.

    The result is a float32 tensor with the shape of `like`, and has no gradient.
    """

    def call(*arrays: Tensor) -> np.ndarray:
        return np.asarray(function(*map(np.asarray, arrays)), "float32")

    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return tf.ensure_shape(tf.numpy_function(call, tensors, tf.float32), like.shape)
    import jax

    return jax.pure_callback(call, np.zeros(like.shape, np.float32), *tensors)
