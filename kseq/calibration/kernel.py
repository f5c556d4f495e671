"""A measure of calibration that has a gradient, from Kumar, Sarawagi and Jain (2018)."""

from typing import Any

import keras
from keras import ops

from kseq.layers.types import Config, Tensor

_KERNEL_WIDTH = 0.4


def mmce(
    labels: Tensor, logits: Tensor, weights: Tensor | None = None, balanced: bool = False
) -> Tensor:
    """The maximum mean calibration error of a batch: a scalar, near 0 if it is calibrated.

    Args:
        labels: The right classes, `(...)`.
        logits: `(..., classes)`.
        weights: `(...)`; zero on padding.
        balanced: Give right and wrong predictions equal weight, as the paper does where few are
            wrong. That is a regulariser: it is not 0 for a calibrated model.

    >>> logits = ops.log(ops.array([[0.9, 0.1], [0.7, 0.3]]))
    >>> round(float(mmce(ops.array([0, 1]), logits)), 3)
    0.322
    """
    logits = ops.reshape(ops.cast(logits, "float32"), (-1, logits.shape[-1]))
    confidence = ops.max(ops.softmax(logits), axis=1)
    labels = ops.cast(ops.reshape(labels, (-1,)), "int32")
    right = ops.cast(ops.equal(ops.argmax(logits, axis=1), labels), "float32")
    weights = ops.ones_like(right) if weights is None else ops.cast(ops.ravel(weights), "float32")
    totals = ops.sum(weights)
    if balanced:
        rights = ops.sum(weights * right)
        totals = ops.where(right > 0, rights, totals - rights) * ops.sign(
            rights * (totals - rights)
        )
    gaps = ops.divide_no_nan((right - confidence) * weights, totals)

    # In sorted order the kernel factorises, so the sum over all pairs is one running sum.
    order = ops.argsort(confidence)
    gaps, growth = ops.take(gaps, order), ops.exp(ops.take(confidence, order) / _KERNEL_WIDTH)
    earlier = ops.cumsum(gaps * growth) - gaps * growth
    return ops.sqrt(ops.relu(ops.sum(gaps * (gaps + 2 * earlier / growth))) + 1e-10)


@keras.saving.register_keras_serializable("kseq")
class MmceLoss(keras.losses.Loss):
    """Cross-entropy plus `weight` times the batch's `mmce`, for any Keras classifier.

    It takes integer labels, and as Keras's losses do, probabilities or `from_logits=True`.

    >>> classifier = keras.Sequential([keras.layers.Dense(3)])
    >>> classifier.compile("adam", MmceLoss(weight=2.0, from_logits=True))
    """

    def __init__(
        self, weight: float = 2.0, balanced: bool = False, from_logits: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.weight, self.balanced, self.from_logits = weight, balanced, from_logits

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        logits = y_pred if self.from_logits else ops.log(ops.maximum(y_pred, 1e-12))
        losses = keras.losses.sparse_categorical_crossentropy(y_true, logits, from_logits=True)
        return losses + self.weight * mmce(y_true, logits, balanced=self.balanced)

    def get_config(self) -> Config:
        own = {"weight": self.weight, "balanced": self.balanced, "from_logits": self.from_logits}
        return {**super().get_config(), **own}
