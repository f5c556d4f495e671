"""The operations of `kseq.text.ops` on TensorFlow's symbolic tensors.

The time of an export follows the number of nodes that it traces, and the steps on text use the
operations here thousands of times.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import keras

from kseq.layers.types import Tensor


class TracedOps:
    """`keras.ops` with the additions that `kseq.text.ops` lists, for one export."""

    def __init__(self) -> None:
        import tensorflow as tf

        def reused(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
            """Traces `function` only once for a tensor, within one loop's body or other graph."""
            cached = cache(lambda _, reference: function(reference.deref()))
            graph = tf.compat.v1.get_default_graph
            return lambda values: cached(graph(), tf.convert_to_tensor(values).ref())

        self.gather = tf.gather
        self.length = reused(lambda values: tf.gather(tf.shape(values), 0))
        self.indices = reused(lambda values: tf.range(self.length(values)))
        self.true_indices = lambda mask: tf.cast(tf.reshape(tf.where(mask), [-1]), "int32")

    def __getattr__(self, name: str) -> Any:
        return getattr(keras.ops, name)
