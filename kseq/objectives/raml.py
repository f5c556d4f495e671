"""Norouzi et al. (2016), "Reward Augmented Maximum Likelihood"."""

from dataclasses import astuple
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Config, Tensor
from kseq.metrics.rewards import Reward
from kseq.objectives.base import token_mean
from kseq.objectives.likelihood import smoothed_cross_entropy
from kseq.objectives.sequence import Batch, SequenceObjective, firsts
from kseq.search.base import IMPOSSIBLE


@keras.saving.register_keras_serializable("kseq")
class Raml(SequenceObjective):
    """Likelihood of the right output and of near misses, weighted by `exp(reward / temperature)`.

    The weights are normalised over the distinct outputs drawn. Over all outputs they would, with
    a real vocabulary, leave almost nothing for those near the right one.

    Args:
        samples: The near misses for each pair.
        noise: The chance that a token of one is replaced by a random one.

    >>> Raml("edit", temperature=0.1).outputs_per_pair
    3
    """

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

    def targets(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The right output and the near misses, and their weights `(batch, outputs)`."""
        rows, _, time = ops.shape(batch.gold)
        shape, size = (rows, self.samples, time), batch.model.decoder.vocabulary_size
        ordinary = np.setdiff1d(range(size), astuple(batch.ids)).astype("int32")
        others = ops.take(ordinary, keras.random.randint(shape, 0, len(ordinary), seed=self.random))
        chosen = keras.random.uniform(shape, dtype="float32", seed=self.random) < self.noise
        is_word = ops.arange(time) < batch.lengths[:, None, None] - 1
        outputs = ops.concatenate([batch.gold, ops.where(chosen & is_word, others, batch.gold)], 1)
        distinct = firsts(outputs, ops.ones_like(outputs[:, :, 0], "bool"))
        payoffs = batch.rewards(self.reward, outputs) / self.temperature
        return outputs, ops.softmax(ops.where(distinct, payoffs, IMPOSSIBLE))

    def sequence_loss(self, batch: Batch, logits: Tensor) -> Tensor:
        outputs, shares = self.targets(batch)
        misses = outputs[:, 1:]
        flat = ops.reshape(misses, (-1, ops.shape(misses)[2]))
        wrong = smoothed_cross_entropy(batch.logits(misses), flat, self.label_smoothing)
        losses = ops.sum(shares[:, 1:, None] * ops.reshape(wrong, ops.shape(misses)), axis=1)
        right = smoothed_cross_entropy(logits, outputs[:, 0], self.label_smoothing)
        return token_mean(losses + shares[:, :1] * right, batch.weights)

    def settings(self) -> Config:
        return {name: getattr(self, name) for name in ("temperature", "samples", "noise")}
