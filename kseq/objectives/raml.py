"""Norouzi et al. (2016), "Reward Augmented Maximum Likelihood"."""

from dataclasses import astuple
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Tensor
from kseq.metrics.rewards import Reward
from kseq.objectives.base import token_mean
from kseq.objectives.likelihood import smoothed_cross_entropy
from kseq.objectives.sequence import PairBatch, SequenceObjective, distinct_mask
from kseq.search.base import IMPOSSIBLE


@keras.saving.register_keras_serializable("kseq")
class Raml(SequenceObjective):
    """Reward augmented maximum likelihood, which trains on the gold output and noisy copies of it.

    Each is weighted by `exp(reward / temperature)`, normalised over the distinct outputs that were
    drawn. With a real vocabulary, normalising over all outputs would leave almost no weight for
    those near the gold one.

    Args:
        reward: "bleu", "chrf", "edit", or a function of an output and its reference, both as text,
            for which higher is better.
        temperature: Lower values put more of the weight on the outputs with the highest reward.
        samples: The number of noisy copies for each pair.
        noise: The probability that a token of a copy is replaced by a random token.
        likelihood_weight: The weight of the token-level cross-entropy, which keeps the model
            fluent.
        **kwargs: `label_smoothing` for the cross-entropy, `seed` for sampling, and the arguments of
            `keras.layers.Layer`.

    >>> Raml("edit", temperature=0.1).outputs_per_pair
    3
    """

    config_names = ("temperature", "samples", "noise")

    def __init__(
        self,
        reward: Reward = "bleu",
        *,
        temperature: float = 0.2,
        samples: int = 2,
        noise: float = 0.1,
        likelihood_weight: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(reward, likelihood_weight=likelihood_weight, **kwargs)
        if not (temperature > 0 and samples >= 1 and 0 < noise <= 1):
            raise ValueError("Raml needs temperature > 0, samples >= 1 and 0 < noise <= 1.")
        self.temperature, self.samples, self.noise = temperature, samples, noise
        self.outputs_per_pair = 1 + samples

    def weighted_targets(self, batch: PairBatch) -> tuple[Tensor, Tensor]:
        """Returns the gold output and then its noisy copies, with weights `(batch, outputs)`."""
        rows, _, time = ops.shape(batch.gold)
        shape, size = (rows, self.samples, time), batch.model.decoder.vocabulary_size
        ordinary = np.setdiff1d(range(size), astuple(batch.ids)).astype("int32")
        noise = ops.take(ordinary, keras.random.randint(shape, 0, len(ordinary), seed=self.random))
        swapped = keras.random.uniform(shape, dtype="float32", seed=self.random) < self.noise
        is_word = ops.arange(time) < batch.lengths[:, None, None] - 1
        outputs = ops.concatenate([batch.gold, ops.where(swapped & is_word, noise, batch.gold)], 1)
        distinct = distinct_mask(outputs, ops.ones_like(outputs[:, :, 0], "bool"))
        payoffs = batch.rewards(self.reward, outputs) / self.temperature
        return outputs, ops.softmax(ops.where(distinct, payoffs, IMPOSSIBLE))

    def sequence_loss(self, batch: PairBatch, logits: Tensor) -> Tensor:
        """Returns the weighted cross-entropy of gold outputs and their noisy copies, per token."""
        outputs, weights = self.weighted_targets(batch)
        noisy = outputs[:, 1:]
        flat = ops.reshape(noisy, (-1, ops.shape(noisy)[2]))
        noisy_loss = smoothed_cross_entropy(batch.logits(noisy), flat, self.label_smoothing)
        losses = ops.sum(weights[:, 1:, None] * ops.reshape(noisy_loss, ops.shape(noisy)), axis=1)
        gold_loss = smoothed_cross_entropy(logits, outputs[:, 0], self.label_smoothing)
        return token_mean(losses + weights[:, :1] * gold_loss, batch.weights)
