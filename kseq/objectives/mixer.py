"""Ranzato et al. (2016), "Sequence Level Training with Recurrent Neural Networks"."""

from typing import Any

import keras
from keras import ops

from kseq.layers.types import Config, Tensor
from kseq.metrics.rewards import Reward
from kseq.objectives.likelihood import smoothed_cross_entropy
from kseq.objectives.sequence import Batch, SequenceObjective, outputs_of
from kseq.search import Sampling
from kseq.search.wrapping import forced


@keras.saving.register_keras_serializable("kseq")
class Mixer(SequenceObjective):
    """Likelihood on the start of the right output, and REINFORCE on a sampled rest, which grows.

    A sample's baseline is the mean reward of the other samples from its start. Unlike the
    paper's regression, that needs no training and nothing of the decoder's state.

    Args:
        candidates: Draws the rests.
        growth, every: The last `growth` tokens are sampled, and as many more `every` so many steps.

    >>> Mixer(growth=2, every=500).outputs_per_pair
    4
    """

    def __init__(
        self,
        reward: Reward = "bleu",
        *,
        candidates: Sampling | None = None,
        growth: int = 3,
        every: int = 50,
        likelihood_weight: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(reward, likelihood_weight=likelihood_weight, **kwargs)
        if min(growth, every) < 1:
            raise ValueError(f"growth and every must be at least 1, not {growth} and {every}.")
        self.candidates = candidates or Sampling(top_k=10, num_results=4)
        self.growth, self.every = growth, every
        self.outputs_per_pair = outputs_of(self.candidates, 2, (Sampling,))

    def sequence_loss(self, batch: Batch, logits: Tensor) -> Tensor:
        gold = batch.gold[:, 0]
        kept = batch.lengths - self.growth * (1 + ops.cast(self.steps, "int32") // self.every)
        is_start = ops.arange(ops.shape(gold)[1]) < kept[:, None]
        losses = ops.where(is_start, smoothed_cross_entropy(logits, gold, self.label_smoothing), 0)

        scorer = forced(batch.scorer(), ops.where(is_start, gold, batch.ids.pad))
        outputs, _ = batch.write(self.candidates, self.random, scorer)
        places = ops.arange(ops.shape(outputs)[2])
        is_drawn = (places >= kept[:, None, None]) & (places < batch.limits[:, None, None])
        rests = ops.sum(ops.where(is_drawn, batch.token_scores(outputs), 0), axis=2)
        rewards = batch.rewards(self.reward, outputs)
        advantages = rewards - ops.mean(rewards, axis=1, keepdims=True)
        gain = ops.sum(advantages * rests, axis=1) / (self.outputs_per_pair - 1)
        return batch.mean(ops.sum(losses, axis=1) - gain)

    def settings(self) -> Config:
        return {name: getattr(self, name) for name in ("candidates", "growth", "every")}
