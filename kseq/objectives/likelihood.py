"""Maximum likelihood, the default objective."""

from typing import Any

import keras
from keras import ops

from kseq.calibration import mmce
from kseq.layers.types import Config, Tensor
from kseq.objectives.base import Objective, token_mean


@keras.saving.register_keras_serializable("kseq")
class Likelihood(Objective):
    """Cross-entropy for each real token, with label smoothing (Szegedy et al. 2016).

    The share `label_smoothing` of each target is spread evenly over the whole vocabulary.
    The batch's `kseq.calibration.mmce`, times `mmce_weight`, is added.

    >>> logits, targets = ops.array([[[2.0, 1.0, 0.0, -1.0]]]), ops.array([[0]])
    >>> round(float(Likelihood(0.1).compute(None, None, targets, logits, ops.ones((1, 1)))), 4)
    0.5902
    """

    def __init__(
        self, label_smoothing: float = 0.1, *, mmce_weight: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if not 0 <= label_smoothing < 1:
            raise ValueError(f"label_smoothing must be from 0 to below 1, not {label_smoothing}.")
        if not mmce_weight >= 0:
            raise ValueError(f"mmce_weight cannot be negative, but is {mmce_weight}.")
        self.label_smoothing, self.mmce_weight = label_smoothing, mmce_weight

    def compute(
        self, model: keras.Model, inputs: Any, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        loss = token_mean(smoothed_cross_entropy(logits, targets, self.label_smoothing), weights)
        return (
            loss + self.mmce_weight * mmce(targets, logits, weights) if self.mmce_weight else loss
        )

    def get_config(self) -> Config:
        own = {"label_smoothing": self.label_smoothing, "mmce_weight": self.mmce_weight}
        return {**super().get_config(), **own}


def smoothed_cross_entropy(logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
    size = logits.shape[-1]

    # The logits are a step's largest tensor. Differentiated by the backend, these few lines
    # pass over them so often that they take a fifth of a small model's time.
    @ops.custom_gradient
    def cross_entropy(logits: Tensor) -> tuple[Tensor, Any]:
        probabilities = ops.softmax(logits)
        log_total = ops.max(logits, axis=-1) - ops.log(ops.max(probabilities, axis=-1))
        right = ops.take_along_axis(logits, targets[..., None], axis=-1)[..., 0]
        losses = log_total - (1 - smoothing) * right - smoothing * ops.mean(logits, axis=-1)

        def gradient(upstream: Tensor) -> Tensor:
            wanted = (
                ops.one_hot(targets, size, dtype="float32") * (1 - smoothing) + smoothing / size
            )
            return (probabilities - wanted) * upstream[..., None]

        return losses, gradient

    return cross_entropy(logits)
