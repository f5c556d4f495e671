"""The objective of a tagger that scores whole sequences of tags."""

from typing import Any

import keras
from keras import ops

from kseq.layers.types import Tensor
from kseq.objectives.base import Objective


@keras.saving.register_keras_serializable("kseq")
class CrfLikelihood(Objective):
    """The negative log-likelihood of whole sequences of tags, divided by their words."""

    def attach(self, model: keras.Model) -> None:
        if getattr(model, "crf", None) is None:
            raise ValueError("CrfLikelihood is for a Tagger that was made with crf=True.")

    def compute(
        self, model: keras.Model, inputs: Any, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        likelihood = model.crf.log_likelihood(logits, targets, weights > 0)
        return ops.divide_no_nan(-ops.sum(likelihood * weights[:, 0]), ops.sum(weights))
