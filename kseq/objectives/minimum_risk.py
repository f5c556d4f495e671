"""Shen et al. (2016), "Minimum Risk Training for Neural Machine Translation"."""

from typing import Any

import keras
from keras import ops

from kseq.layers.types import Tensor
from kseq.metrics.rewards import Reward
from kseq.objectives.sequence import PairBatch, SequenceObjective, distinct_mask, num_outputs
from kseq.search import Sampling, Search
from kseq.search.base import IMPOSSIBLE


@keras.saving.register_keras_serializable("kseq")
class MinimumRisk(SequenceObjective):
    """Minimum risk training, which minimises the expected `1 - reward` over distinct candidates.

    Args:
        reward: "bleu", "chrf", "edit", or a function of an output and its reference, both as text,
            for which higher is better.
        candidates: The `Sampling` or `Beam` that finds the candidates, at least two for each
            source. By default it is `Sampling(top_k=4, num_results=6)`.
        sharpness: The candidates are weighted by `softmax(sharpness * score)`.
        with_gold: Whether the gold output is a candidate too, as in the paper.
        likelihood_weight: The weight of the token-level cross-entropy, which keeps the model
            fluent.
        **kwargs: `label_smoothing` for the cross-entropy, `seed` for sampling, and the arguments of
            `keras.layers.Layer`.

    >>> MinimumRisk("chrf", candidates=Sampling(num_results=16)).outputs_per_pair
    16
    """

    config_names = ("candidates", "sharpness", "with_gold")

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
        self.outputs_per_pair = num_outputs(self.candidates, 2)

    def sequence_loss(self, batch: PairBatch, logits: Tensor) -> Tensor:
        """Returns the mean over pairs of the expected `1 - reward`."""
        outputs, exists = batch.generate(self.candidates, self.random)
        if self.with_gold:
            outputs, exists = batch.with_gold(outputs, exists)
        scores = self.sharpness * ops.sum(batch.token_scores(outputs), axis=2)
        weights = ops.softmax(ops.where(distinct_mask(outputs, exists), scores, IMPOSSIBLE))
        return batch.mean(ops.sum(weights * (1 - batch.rewards(self.reward, outputs)), axis=1))
