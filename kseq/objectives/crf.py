"""The objective of a tagger with a conditional random field (CRF)."""

from typing import Protocol

import keras

from kseq.layers import Crf
from kseq.layers.types import Tensor
from kseq.objectives.base import Inputs, Objective, token_mean


class CrfModel(Protocol):
    """The part of a `kseq.Tagger` that `CrfLikelihood` needs."""

    crf: Crf

    def word_mask(self, inputs: Inputs) -> Tensor:
        """Returns which steps of the logits are words, shape `(batch, time)`."""


@keras.saving.register_keras_serializable("kseq")
class CrfLikelihood(Objective):
    """The negative log-likelihood of whole tag sequences under a CRF, per word.

    It is a sum of one term for each word, so tags can have weights. An ignored tag is marginalised
    out.

    Args:
        **kwargs: Arguments of `keras.layers.Layer`, such as `name`.
    """

    def attach(self, model: keras.Model) -> None:
        """Raises `ValueError` unless `model` has a CRF layer."""
        if getattr(model, "crf", None) is None:
            raise ValueError("CrfLikelihood is for a Tagger that was made with crf=True.")

    def compute(
        self, model: CrfModel, inputs: Inputs, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        mask = model.word_mask(inputs)
        likelihoods = model.crf.step_log_likelihoods(logits, targets, mask, known=weights > 0)
        return token_mean(-likelihoods, weights)
