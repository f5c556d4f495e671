"""The objective of a tagger that scores whole sequences of tags."""

from typing import Any

import keras
from keras import ops

from kseq.layers.types import Tensor
from kseq.objectives.base import Objective, token_mean


@keras.saving.register_keras_serializable("kseq")
class CrfLikelihood(Objective):
    """The negative log-likelihood of whole sequences of tags, divided by their words.

    It is a sum of one term for each word, so tags can have weights. An ignored tag is summed out.
    """

    def attach(self, model: keras.Model) -> None:
        if getattr(model, "crf", None) is None:
            raise ValueError("CrfLikelihood is for a Tagger that was made with crf=True.")

    def compute(
        self, model: keras.Model, inputs: Any, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        mask = ops.arange(ops.shape(logits)[1]) < inputs[1][:, None]
        likelihoods = model.crf.step_log_likelihoods(logits, targets, mask, known=weights > 0)
        return token_mean(-likelihoods, weights)
