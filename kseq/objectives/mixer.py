"""Ranzato et al. (2016), "Sequence Level Training with Recurrent Neural Networks"."""

from typing import Any

import keras
from keras import ops

from kseq.layers.types import Tensor
from kseq.metrics.rewards import Reward
from kseq.objectives.base import token_mean
from kseq.objectives.likelihood import smoothed_cross_entropy
from kseq.objectives.sequence import PairBatch, SequenceObjective, num_outputs
from kseq.search import Sampling
from kseq.search.wrapping import with_forced_prefixes


@keras.saving.register_keras_serializable("kseq")
class Mixer(SequenceObjective):
    """MIXER: cross-entropy on a prefix of the gold output, and REINFORCE on a sampled suffix.

    The suffix grows as training goes on. A sample's baseline is the mean reward of the other
    samples with the same prefix. Unlike the paper's regression, that needs no training and no
    access to the decoder's state. Advantages are standardised, as raw ones are so small that the
    cross-entropy would drown them.

    Args:
        reward: "bleu", "chrf", "edit", or a function of an output and its reference, both as text,
            for which higher is better.
        candidates: The search that samples the suffixes, at least two for each source. By default
            it is `Sampling(top_k=4, num_results=6)`.
        growth: How many of the last tokens are sampled at first, and how many each increase adds.
        every: The number of training steps between two increases.
        likelihood_weight: The weight of the token-level cross-entropy, which keeps the model
            fluent.
        **kwargs: `label_smoothing` for the cross-entropy, `seed` for sampling, and the arguments of
            `keras.layers.Layer`.

    >>> Mixer(growth=2, every=500).outputs_per_pair
    6
    """

    config_names = ("candidates", "growth", "every")

    def __init__(
        self,
        reward: Reward = "bleu",
        *,
        candidates: Sampling | None = None,
        growth: int = 3,
        every: int = 5,
        likelihood_weight: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(reward, likelihood_weight=likelihood_weight, **kwargs)
        if min(growth, every) < 1:
            raise ValueError(f"growth and every must be at least 1, not {growth} and {every}.")
        self.candidates = candidates or Sampling(top_k=4, num_results=6)
        self.growth, self.every = growth, every
        self.outputs_per_pair = num_outputs(self.candidates, 2, (Sampling,))

    def sequence_loss(self, batch: PairBatch, logits: Tensor) -> Tensor:
        """Returns the prefixes' cross-entropy per token, plus the REINFORCE loss per pair."""
        gold = batch.gold[:, 0]
        kept = batch.lengths - self.growth * (1 + ops.cast(self.steps, "int32") // self.every)
        is_prefix = ops.arange(ops.shape(gold)[1]) < kept[:, None]
        losses = ops.where(is_prefix, smoothed_cross_entropy(logits, gold, self.label_smoothing), 0)

        scorer = with_forced_prefixes(batch.scorer(), ops.where(is_prefix, gold, batch.ids.pad))
        outputs, _ = batch.generate(self.candidates, self.random, scorer)
        steps = ops.arange(ops.shape(outputs)[2])
        is_drawn = (steps >= kept[:, None, None]) & (steps < batch.limits[:, None, None])
        suffixes = ops.sum(ops.where(is_drawn, batch.token_scores(outputs), 0), axis=2)
        rewards = batch.rewards(self.reward, outputs)
        centred = rewards - ops.mean(rewards, axis=1, keepdims=True)
        advantages = centred / batch.deviation(centred)
        gain = ops.sum(advantages * suffixes, axis=1) / (self.outputs_per_pair - 1)
        return token_mean(losses, batch.weights) - batch.mean(gain)
