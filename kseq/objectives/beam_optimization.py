"""Wiseman and Rush (2016), "Sequence-to-Sequence Learning as Beam-Search Optimization"."""

from typing import Any

import keras
from keras import ops

from kseq.layers.types import Config, Tensor
from kseq.metrics.rewards import Reward
from kseq.objectives.sequence import Batch, SequenceObjective
from kseq.search.violations import find_violations


@keras.saving.register_keras_serializable("kseq")
class BeamOptimization(SequenceObjective):
    """A hinge loss wherever the right prefix would fall off the beam, or not win at the end.

    Each costs `1 - reward` of the rival against the right prefix. A prefix's score is the sum of
    its tokens', as in every kseq search; the paper takes the last token's alone. The model's
    scores become `kseq.layers.GlobalScores`, and its search a beam with no penalties.

    Args:
        width: Of the beam.
        margin: By how much the right prefix must lead.
        violations: The most that count for one pair. Each costs a pass of the decoder.

    >>> BeamOptimization(width=6).is_global
    True
    """

    is_global = True

    def __init__(
        self,
        reward: Reward = "bleu",
        *,
        width: int = 4,
        margin: float = 1.0,
        violations: int = 4,
        likelihood_weight: float = 5.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(reward, likelihood_weight=likelihood_weight, **kwargs)
        if min(width, violations) < 1 or margin < 0:
            raise ValueError("width and violations must be at least 1, and margin at least 0.")
        self.width, self.margin, self.violations = width, margin, violations
        self.outputs_per_pair = 1 + violations

    def sequence_loss(self, batch: Batch, logits: Tensor) -> Tensor:
        rivals, steps = find_violations(
            batch.scorer(), batch.gold[:, 0], self.width, self.margin, self.violations
        )
        scores = batch.token_scores(ops.concatenate([batch.gold, rivals], axis=1))
        within = ops.arange(ops.shape(rivals)[2]) < steps[:, :, None]
        leads = ops.sum(ops.where(within, scores[:, :1] - scores[:, 1:], 0), axis=2)
        prefixes = ops.where(within, batch.gold, batch.ids.pad)
        costs = ops.where(steps > 0, 1 - batch.rewards(self.reward, rivals, prefixes), 0)
        return batch.mean(ops.sum(costs * ops.relu(self.margin - leads), axis=1))

    def settings(self) -> Config:
        return {name: getattr(self, name) for name in ("width", "margin", "violations")}
