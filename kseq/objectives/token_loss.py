"""An adapter that turns any Keras loss into an objective."""

from typing import Any

import keras
from keras import ops

from kseq.layers.types import Config, Tensor
from kseq.objectives.base import Objective, token_mean


@keras.saving.register_keras_serializable("kseq")
class TokenLoss(Objective):
    """The mean of a Keras loss over real tokens. `compile(loss=...)` creates one.

    A loss of your own receives ids `(batch, time)` and logits `(batch, time, vocabulary)`, and must
    return `(batch, time)`. A built-in Keras loss receives what it expects: one-hot targets unless
    it is sparse, and probabilities unless it has `from_logits=True`. With one output for each
    target, as in a regression, a loss receives both in the shape `(batch, time, 1)`.

    Args:
        loss: A Keras loss, its name, or a function of targets and logits.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name`.

    >>> loss = TokenLoss("categorical_crossentropy")
    >>> targets, logits = ops.array([[0]]), ops.zeros((1, 1, 2))
    >>> round(float(loss.compute(None, None, targets, logits, ops.ones((1, 1)))), 3)
    0.693
    """

    def __init__(self, loss: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.loss = keras.losses.get(loss)

    def compute(
        self, model: keras.Model, inputs: object, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        function = getattr(self.loss, "fn", self.loss)
        predictions = logits
        is_built_in = function.__module__.startswith("keras.")
        takes_logits = getattr(self.loss, "from_logits", False)
        if logits.shape[-1] == 1:  # A regression, or a choice between yes and no.
            targets = targets[..., None]
            if is_built_in and function.__name__.startswith("binary_") and not takes_logits:
                predictions = ops.sigmoid(logits)
        elif is_built_in:
            if not function.__name__.startswith("sparse_"):
                targets = ops.one_hot(targets, logits.shape[-1])
            if not takes_logits:
                predictions = ops.softmax(logits)
        # `call` skips the loss's own reduction, which would count padding.
        losses = getattr(self.loss, "call", self.loss)(targets, predictions)
        if len(losses.shape) != 2:
            raise ValueError(
                f"The loss must return a value for each token, (batch, time), but returned the "
                f"shape {losses.shape}. For a loss on whole sequences, write an Objective."
            )
        return token_mean(ops.cast(losses, "float32"), weights)

    def get_config(self) -> Config:
        return {**super().get_config(), "loss": keras.saving.serialize_keras_object(self.loss)}

    @classmethod
    def from_config(cls, config: Config) -> "TokenLoss":
        return cls(**{**config, "loss": keras.saving.deserialize_keras_object(config["loss"])})
