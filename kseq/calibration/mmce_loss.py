"""MMCE, a differentiable measure of calibration from Kumar, Sarawagi and Jain (2018)."""

from typing import Any

import keras
from keras import ops

from kseq.layers.types import Config, Tensor

_KERNEL_WIDTH = 0.4


def mmce(
    labels: Tensor, logits: Tensor, weights: Tensor | None = None, balanced: bool = False
) -> Tensor:
    """Computes the maximum mean calibration error (MMCE) of a batch.

    Args:
        labels: The true classes, shape `(...)`.
        logits: The model's logits, shape `(..., classes)`.
        weights: The weight of each prediction, shape `(...)`. It should be zero on padding.
        balanced: Whether correct and wrong predictions get equal total weight, as in the paper
            where few are wrong. The result is then only a regulariser: it is not 0 for a calibrated
            model.

    Returns:
        A scalar, which is near 0 if the batch is calibrated.

    >>> logits = ops.log(ops.array([[0.9, 0.1], [0.7, 0.3]]))
    >>> round(float(mmce(ops.array([0, 1]), logits)), 3)
    0.322
    """
    logits = ops.reshape(ops.cast(logits, "float32"), (-1, logits.shape[-1]))
    confidence = ops.max(ops.softmax(logits), axis=1)
    labels = ops.cast(ops.reshape(labels, (-1,)), "int32")
    correct = ops.cast(ops.equal(ops.argmax(logits, axis=1), labels), "float32")
    weights = ops.ones_like(correct) if weights is None else ops.cast(ops.ravel(weights), "float32")
    totals = ops.sum(weights)
    if balanced:
        hits = ops.sum(weights * correct)
        totals = ops.where(correct > 0, hits, totals - hits) * ops.sign(hits * (totals - hits))
    gaps = ops.divide_no_nan((correct - confidence) * weights, totals)

    # In sorted order the kernel factorises, so the sum over all pairs is one running sum.
    order = ops.argsort(confidence)
    gaps, growth = ops.take(gaps, order), ops.exp(ops.take(confidence, order) / _KERNEL_WIDTH)
    earlier = ops.cumsum(gaps * growth) - gaps * growth
    return ops.sqrt(ops.relu(ops.sum(gaps * (gaps + 2 * earlier / growth))) + 1e-10)


@keras.saving.register_keras_serializable("kseq")
class MmceLoss(keras.losses.Loss):
    """Cross-entropy plus a multiple of the batch's `mmce`, for any Keras classifier.

    It takes integer labels.

    Args:
        weight: The weight of the `mmce` term.
        balanced: Whether correct and wrong predictions get equal total weight; see `mmce`.
        from_logits: Whether the predictions are logits. By default they are probabilities, as for
            Keras's own losses.
        **kwargs: Arguments of `keras.losses.Loss`, such as `name`.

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
