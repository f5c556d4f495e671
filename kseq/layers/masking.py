"""Softmax that ignores padding."""

import keras
from keras import ops

from kseq.layers.types import Tensor

# Finite, so that a row with nothing to attend to gives even weights and not NaN.
_MASKED = -1e9


def masked_softmax(scores: Tensor, mask: Tensor | None) -> Tensor:
    """Normalise the last axis of `scores` over the places where `mask` is true.

    A mask of floats says how many equal places each one stands for.
    """
    # float16 cannot hold _MASKED, and bfloat16 sums too coarsely.
    wide = ops.cast(scores, "float32")
    if mask is not None and keras.backend.is_float_dtype(mask.dtype):
        counts = ops.cast(mask, "float32")
        wide = wide + ops.where(counts > 0, ops.log(ops.maximum(counts, 1e-30)), _MASKED)
    elif mask is not None:
        wide = wide + (1.0 - ops.cast(mask, "float32")) * _MASKED
    return ops.cast(ops.softmax(wide), scores.dtype)
