"""What every objective provides."""

from typing import Any

import keras
from keras import ops

from kseq.layers.types import Tensor


class Objective(keras.layers.Layer):
    """A training loss that may use the whole model, such as to sample from it.

    A loss that needs only targets and logits can be a plain Keras loss instead. Weights that
    an objective makes in `__init__`, such as a critic's, are trained and saved with the model.

    Attributes:
        is_global: Whether it makes a `Seq2Seq` globally normalised.
        outputs_per_pair: How many sequences it scores for each. Default batches shrink to suit.
        rate_share: Its share of the model's default learning rate.
    """

    is_global = False
    outputs_per_pair = 1
    rate_share = 1.0

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.built = True

    def attach(self, model: keras.Model) -> None:
        """`compile` calls it. Refuse a model here, or make weights whose shapes depend on it."""

    def compute(
        self, model: keras.Model, inputs: Any, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        """The batch's loss, a scalar.

        Args:
            model: The model in training.
            inputs: What the model was called on.
            targets: The right ids, `(batch, time)`.
            logits: What the model returned, `(batch, time, vocabulary)`.
            weights: `(batch, time)`; zero on padding.
        """
        raise NotImplementedError(f"{type(self).__name__} must define compute.")

    def validate(
        self, model: keras.Model, inputs: Any, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        """The loss of a batch outside training, by which the best weights are chosen."""
        return self.compute(model, inputs, targets, logits, weights)


def token_mean(losses: Tensor, weights: Tensor) -> Tensor:
    """The mean over real tokens, whatever the losses on padding are."""
    return ops.divide_no_nan(ops.sum(ops.where(weights > 0, losses * weights, 0)), ops.sum(weights))
