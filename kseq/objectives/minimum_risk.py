"""Shen et al. (2016), "Minimum Risk Training for Neural Machine Translation"."""

from typing import Any

import keras
from keras import ops

from kseq.layers.types import Config, Tensor
from kseq.metrics.rewards import Reward
from kseq.objectives.sequence import Batch, SequenceObjective, firsts, outputs_of
from kseq.search import Sampling, Search
from kseq.search.base import IMPOSSIBLE


@keras.saving.register_keras_serializable("kseq")
class MinimumRisk(SequenceObjective):
    """The expected `1 - reward` over distinct candidates, weighted by `softmax(sharpness * score)`.

    Args:
        candidates: A `Sampling` or `Beam` that finds them.
        with_gold: Whether the right output is one too, as in the paper.

    >>> MinimumRisk("chrf", candidates=Sampling(num_results=16)).outputs_per_pair
    16
    """

    def __init__(
        self,
        reward: Reward = "bleu",
        *,
        candidates: Search | None = None,
        sharpness: float = 0.3,
        with_gold: bool = False,
        likelihood_weight: float = 0.03,
        **kwargs: Any,
    ) -> None:
        super().__init__(reward, likelihood_weight=likelihood_weight, **kwargs)
        if not sharpness > 0:
            raise ValueError(f"sharpness must be above 0, not {sharpness}.")
        self.candidates = candidates or Sampling(top_k=4, num_results=6)
        self.sharpness, self.with_gold = sharpness, with_gold
        self.outputs_per_pair = outputs_of(self.candidates, 2)

    def sequence_loss(self, batch: Batch, logits: Tensor) -> Tensor:
        outputs, exist = batch.write(self.candidates, self.random)
        if self.with_gold:
            outputs, exist = batch.with_gold(outputs, exist)
        scores = self.sharpness * ops.sum(batch.token_scores(outputs), axis=2)
        shares = ops.softmax(ops.where(firsts(outputs, exist), scores, IMPOSSIBLE))
        return batch.mean(ops.sum(shares * (1 - batch.rewards(self.reward, outputs)), axis=1))

    def settings(self) -> Config:
        return {name: getattr(self, name) for name in ("candidates", "sharpness", "with_gold")}
