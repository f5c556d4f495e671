"""The base class of training objectives."""

from typing import Any

import keras
from keras import ops

from kseq.layers.types import Tensor

Inputs = tuple[Tensor, ...]
"""The inputs of a model that is called on several tensors."""


class Objective(keras.layers.Layer):
    """A training loss that can use the whole model, for example to sample from it.

    A loss that needs only targets and logits can be a plain Keras loss instead. Weights that an
    objective creates in `__init__`, such as a critic's, are trained and saved with the model.

    Args:
        **kwargs: Arguments of `keras.layers.Layer`, such as `name`.

    Attributes:
        is_global: Whether the objective makes a `Seq2Seq` globally normalised.
        outputs_per_pair: How many sequences it scores for each training pair. The default batch
            size shrinks to match.
        learning_rate_scale: The factor by which it scales the model's default learning rate.
    """

    is_global = False
    outputs_per_pair = 1
    learning_rate_scale = 1.0

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.built = True

    def attach(self, model: keras.Model) -> None:
        """Prepares the objective for a model. `compile` calls this method.

        Override it to reject an unsuitable model, or to create weights whose shapes depend on it.

        Args:
            model: The model that is being compiled.
        """

    def compute(
        self, model: keras.Model, inputs: Any, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        """Computes the loss of a training batch.

        Args:
            model: The model that is being trained.
            inputs: The inputs on which the model was called.
            targets: The target ids, shape `(batch, time)`.
            logits: The model's outputs, shape `(batch, time, vocabulary)`.
            weights: The weight of each target, shape `(batch, time)`. It is zero on padding.

        Returns:
            The loss, a scalar.
        """
        raise NotImplementedError(f"{type(self).__name__} must define compute.")

    def validate(
        self, model: keras.Model, inputs: Any, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        """Returns the loss of a batch outside training, by which the best weights are chosen."""
        return self.compute(model, inputs, targets, logits, weights)


def token_mean(losses: Tensor, weights: Tensor) -> Tensor:
    """Returns the weighted mean of `losses`. Those with no weight are ignored, even if NaN."""
    return ops.divide_no_nan(ops.sum(ops.where(weights > 0, losses * weights, 0)), ops.sum(weights))
