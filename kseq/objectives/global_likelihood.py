"""Global conditioning: one softmax over whole outputs (Sountsov and Sarawagi 2016)."""

from typing import Any

import keras
from keras import ops

from kseq.layers.types import Config, Tensor
from kseq.metrics.rewards import Reward
from kseq.objectives.base import Objective, token_mean
from kseq.objectives.sequence import Batch, SequenceObjective, firsts, outputs_of
from kseq.search import Beam, Search
from kseq.search.base import IMPOSSIBLE


def global_loss(
    scores: Tensor,
    negative_scores: Tensor,
    log_counts: Tensor | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """`log Z - scores` for each example, where Z sums `exp` of its score and its negatives'.

    Args:
        scores: Of the right outputs, `(batch,)`.
        negative_scores: Of other outputs, `(batch, negatives)`.
        log_counts: If the negatives are `k` draws from Q, `log(k * Q(negative))`. Z is then an
            unbiased estimate of the sum over all outputs. Without it, the loss only ranks.
        mask: False for a negative that is padding, or is the right output.

    >>> losses = global_loss(ops.array([2.0]), ops.array([[1.0, 0.0, -1.0]]))
    >>> round(float(losses[0]), 4)
    0.4402
    """
    margins = negative_scores - scores[:, None]
    margins = margins if log_counts is None else margins - log_counts
    margins = margins if mask is None else ops.where(mask, margins, IMPOSSIBLE)
    return ops.logsumexp(ops.pad(margins, ((0, 0), (1, 0))), axis=1)


@keras.saving.register_keras_serializable("kseq")
class GlobalLoss(keras.losses.Loss):
    """`global_loss` for a Keras model of your own that scores candidates, `(batch, candidates)`.

    The label is the right candidate's column. A score of `-inf` marks padding. For candidates
    drawn from Q, subtract `log(k * Q)` from all but the right one's score in training.

    >>> round(float(GlobalLoss()(ops.array([0]), ops.array([[2.0, 1.0, 0.0, -1.0]]))), 4)
    0.4402
    """

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        if len(y_pred.shape) != 2 or tuple(y_true.shape[1:]) not in ((), (1,)):
            raise ValueError(
                "GlobalLoss takes scores (batch, candidates), and one column number for each row, "
                f"not one-hot labels; got {y_pred.shape} and {y_true.shape}."
            )
        columns = ops.cast(ops.reshape(y_true, (-1, 1)), "int32")
        right = ops.take_along_axis(y_pred, columns, axis=1)[:, 0]
        others = ops.not_equal(ops.arange(ops.shape(y_pred)[1]), columns)
        return global_loss(right, y_pred, mask=others & ops.not_equal(y_pred, -float("inf")))


@keras.saving.register_keras_serializable("kseq")
class SampledPartition(Objective):
    """For a `Replier`: the replies of a batch's other pairs are its draws from the prior."""

    def compute(
        self, model: keras.Model, inputs: Any, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        log_weights = inputs[2][:, 0]
        others = ops.not_equal(ops.arange(ops.shape(logits)[1]), targets)
        right = ops.take_along_axis(logits, ops.maximum(targets, 0), axis=1)[:, 0]
        return token_mean(global_loss(right, logits, -log_weights, others), weights[:, 0])


@keras.saving.register_keras_serializable("kseq")
class GlobalLikelihood(SequenceObjective):
    """The right output's probability among the outputs that the model itself now favours.

    The model's scores become `kseq.layers.GlobalScores`, and its search a beam with no penalties.

    Args:
        reward: Only for the validation loss.
        candidates: A `Beam` or `Sampling` that finds the negatives. They are the model's
            favourites, so the loss ranks: it does not estimate the sum over all outputs.

    >>> GlobalLikelihood(candidates=Beam(8, 0.0, num_results=8)).is_global
    True
    """

    is_global = True

    def __init__(
        self,
        reward: Reward = "bleu",
        *,
        candidates: Search | None = None,
        likelihood_weight: float = 10.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(reward, likelihood_weight=likelihood_weight, **kwargs)
        self.candidates = candidates or Beam(4, 0.0, num_results=4)
        self.outputs_per_pair = 1 + outputs_of(self.candidates, 1)
        if isinstance(self.candidates, Beam):
            self.candidates.check_global()

    def sequence_loss(self, batch: Batch, logits: Tensor) -> Tensor:
        outputs, exist = batch.with_gold(*batch.write(self.candidates, self.random))
        scores = ops.sum(batch.token_scores(outputs), axis=2)
        wrong = firsts(outputs, exist)[:, 1:]
        return batch.mean(global_loss(scores[:, 0], scores[:, 1:], mask=wrong))

    def settings(self) -> Config:
        return {"candidates": self.candidates}
