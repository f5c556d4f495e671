"""Wiseman and Rush (2016), "Sequence-to-Sequence Learning as Beam-Search Optimization"."""

from typing import Any

import keras
from keras import ops

from kseq.layers.types import Tensor
from kseq.metrics.rewards import Reward
from kseq.objectives.sequence import PairBatch, SequenceObjective
from kseq.search import Beam
from kseq.search.base import IMPOSSIBLE
from kseq.search.violations import find_violations


@keras.saving.register_keras_serializable("kseq")
class BeamOptimization(SequenceObjective):
    """A hinge loss wherever a target's prefix would fall off the beam, or would not win at the end.

    The paper's target is the gold output. That mostly scores far below the beam, so nearly every
    step is a violation, and a model that mends them all blurs what it knows. Here the target is the
    most rewarded output of a beam twice as wide, and at the end it must beat the least rewarded
    one. Each violation is weighted by the reward that the rival would lose.

    A prefix's score is the sum of its tokens' scores, as in every kseq search; the paper takes
    only the last token's. The model's scores become `kseq.layers.GlobalScores`, and its search
    becomes a beam with no penalties.

    Args:
        reward: "bleu", "chrf", "edit", or a function of an output and its reference, both as text,
            for which higher is better.
        width: The width of the beam.
        margin: The lead in score that the target's prefix needs.
        violations: The most prefixes that count for one pair. Each costs a pass of the decoder.
        likelihood_weight: The weight of the token-level cross-entropy, which keeps the model
            fluent.
        **kwargs: `label_smoothing` for the cross-entropy, `seed` for sampling, and the arguments of
            `keras.layers.Layer`.

    >>> BeamOptimization(width=6).is_global
    True
    """

    is_global = True
    config_names = ("width", "margin", "violations")

    def __init__(
        self,
        reward: Reward = "bleu",
        *,
        width: int = 4,
        margin: float = 3.0,
        violations: int = 2,
        likelihood_weight: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(reward, likelihood_weight=likelihood_weight, **kwargs)
        if min(width, violations) < 1 or margin < 0:
            raise ValueError("width and violations must be at least 1, and margin at least 0.")
        self.width, self.margin, self.violations = width, margin, violations
        self.outputs_per_pair = 2 + violations

    def sequence_loss(self, batch: PairBatch, logits: Tensor) -> Tensor:
        """Returns the mean hinge loss of the violations, each weighted by its cost in reward."""
        outputs, gap = self._best_and_worst(batch)
        target = outputs[:, 0]
        rivals, steps = find_violations(
            batch.scorer(), target, self.width, self.margin, self.violations
        )
        in_prefix = ops.arange(ops.shape(rivals)[2]) < steps[:, :, None]
        prefixes = ops.where(in_prefix, target[:, None], batch.ids.pad)
        merits = batch.rewards(self.reward, ops.concatenate([prefixes, rivals], axis=1))
        kept, lost = ops.split(merits, 2, axis=1)
        costs = ops.concatenate([gap, ops.relu(kept - lost)], axis=1)

        scores = batch.token_scores(ops.concatenate([outputs, rivals], axis=1))
        is_compared = ops.concatenate([ops.ones_like(in_prefix[:, :1]), in_prefix], axis=1)
        leads = ops.sum(ops.where(is_compared, scores[:, :1] - scores[:, 1:], 0), axis=2)
        losses = ops.sum(costs * ops.relu(self.margin - leads), axis=1)
        return ops.divide_no_nan(batch.mean(losses), batch.mean(ops.sum(costs, axis=1)))

    def _best_and_worst(self, batch: PairBatch) -> tuple[Tensor, Tensor]:
        """Returns the most and the least rewarded output of a wider beam, and their gap in reward.

        The shapes are `(batch, 2, time)` and `(batch, 1)`.
        """
        outputs, exists = batch.generate(Beam(2 * self.width, 0.0, num_results=2 * self.width))
        rewards = batch.rewards(self.reward, outputs)
        best = ops.argmax(ops.where(exists, rewards, IMPOSSIBLE), axis=1)
        worst = ops.argmax(ops.where(exists, -rewards, IMPOSSIBLE), axis=1)
        chosen = ops.stack([best, worst], axis=1)
        merits = ops.take_along_axis(rewards, chosen, axis=1)
        gap = merits[:, :1] - merits[:, 1:]
        return ops.take_along_axis(outputs, chosen[:, :, None], axis=1), gap
