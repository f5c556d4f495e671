"""Globally normalised losses: one softmax over whole outputs (Sountsov and Sarawagi 2016)."""

from dataclasses import replace
from typing import Any

import keras
from keras import ops

from kseq.layers.types import Tensor
from kseq.metrics.rewards import Reward
from kseq.objectives.base import Inputs, Objective, token_mean
from kseq.objectives.sequence import PairBatch, SequenceObjective, distinct_mask, num_outputs
from kseq.search import Beam, Sampling, Search
from kseq.search.base import IMPOSSIBLE

_NUM_CANDIDATES = 6


def global_loss(
    scores: Tensor,
    negative_scores: Tensor,
    log_counts: Tensor | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """Computes the negative log-probability of each correct output in a softmax with its negatives.

    Args:
        scores: The scores of the correct outputs, shape `(batch,)`.
        negative_scores: The scores of other outputs, shape `(batch, negatives)`.
        log_counts: If the negatives are `k` draws from a distribution Q, `log(k * Q(negative))`. Z
            is then an unbiased estimate of the sum over all outputs. Without it, the loss only
            ranks.
        mask: False for a negative that is padding, or is the correct output.

    Returns:
        `log Z - scores`, shape `(batch,)`, where Z sums `exp` of an example's own score and of its
            negatives' scores.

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
    """A Keras loss that applies `global_loss` to your own model's scores `(batch, candidates)`.

    The label is the column of the correct candidate. A score of `-inf` marks padding. If the
    candidates are `k` draws from Q, subtract `log(k * Q)` in training from every score but the
    correct one's.

    Args:
        name: The name of the loss.
        reduction: How to reduce the examples' losses, as for `keras.losses.Loss`.
        dtype: The dtype of the computation, as for `keras.losses.Loss`.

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
        scores = ops.take_along_axis(y_pred, columns, axis=1)[:, 0]
        is_negative = ops.not_equal(ops.arange(ops.shape(y_pred)[1]), columns)
        return global_loss(scores, y_pred, mask=is_negative & ops.not_equal(y_pred, -float("inf")))


@keras.saving.register_keras_serializable("kseq")
class SampledPartition(Objective):
    """The objective of a `Replier`: `global_loss` with the batch's other replies as negatives.

    Those replies serve as draws from the prior over replies.

    Args:
        **kwargs: Arguments of `keras.layers.Layer`, such as `name`.
    """

    def compute(
        self, model: keras.Model, inputs: Inputs, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        log_weights = inputs[2][:, 0]
        is_negative = ops.not_equal(ops.arange(ops.shape(logits)[1]), targets)
        scores = ops.take_along_axis(logits, ops.maximum(targets, 0), axis=1)[:, 0]
        return token_mean(global_loss(scores, logits, -log_weights, is_negative), weights[:, 0])


@keras.saving.register_keras_serializable("kseq")
class GlobalLikelihood(SequenceObjective):
    """The likelihood that the better of two whole outputs wins, in a softmax over their scores.

    The outputs are those that the model now favours, and their rewards say which is better (as in
    Liu et al. 2022, "BRIO"). The gold output is not among them unless the search finds it: it
    mostly scores far below them, and a model can close that gap only by blurring what it knows.
    A comparison counts by its gap in reward, so a tie asks for nothing. A candidate with more
    tokens than the gold output loses a share of its reward, since a reward on words cannot see a
    loop within one word, and the model would learn that such loops are free.

    The model's scores become `kseq.layers.GlobalScores`, and its search becomes a beam with no
    penalties.

    Args:
        reward: "bleu", "chrf", "edit", or a function of an output and its reference, both as text,
            for which higher is better.
        candidates: The `Beam` or `Sampling` that finds the candidates, by default a beam of 6. They
            are the model's favourites, so the loss only ranks: it does not estimate the sum over
            all outputs. One result has no rival, so with `num_results=1` a beam gives all of its
            outputs, at least two, and sampling gives six.
        sharpness: The factor on the scores in the softmax.
        likelihood_weight: The weight of the token-level cross-entropy, which keeps the model
            fluent.
        **kwargs: `label_smoothing` for the cross-entropy, `seed` for sampling, and the arguments of
            `keras.layers.Layer`.

    >>> GlobalLikelihood(candidates=Beam(8, 0.0)).candidates.num_results
    8
    """

    is_global = True
    config_names = ("candidates", "sharpness")

    def __init__(
        self,
        reward: Reward = "bleu",
        *,
        candidates: Search | None = None,
        sharpness: float = 0.2,
        likelihood_weight: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(reward, likelihood_weight=likelihood_weight, **kwargs)
        if not sharpness > 0:
            raise ValueError(f"sharpness must be above 0, not {sharpness}.")
        self.candidates = _with_rivals(candidates or Beam(_NUM_CANDIDATES, 0.0))
        self.sharpness = sharpness
        self.outputs_per_pair = num_outputs(self.candidates, 1)
        if isinstance(self.candidates, Beam):
            self.candidates.check_global()

    def sequence_loss(self, batch: PairBatch, logits: Tensor) -> Tensor:
        """Returns the mean loss of each candidate against each worse one, weighted by the gap."""
        outputs, exists = batch.generate(self.candidates, self.random)
        is_counted = distinct_mask(outputs, exists)
        rewards = _discount_length(batch, outputs, batch.rewards(self.reward, outputs))
        gaps = ops.relu(rewards[:, :, None] - rewards[:, None])
        gaps = ops.where(is_counted[:, :, None] & is_counted[:, None], gaps, 0)
        scores = self.sharpness * ops.sum(batch.token_scores(outputs), axis=2)
        losses = gaps * ops.softplus(scores[:, None] - scores[:, :, None])
        loss, weight = (batch.mean(ops.sum(part, axis=(1, 2))) for part in (losses, gaps))
        return ops.divide_no_nan(loss, weight)


def _discount_length(batch: PairBatch, outputs: Tensor, rewards: Tensor) -> Tensor:
    """Returns `rewards` times the gold length over each output's, where that is below 1.

    They count from the batch's lowest reward, since a user's reward need not start at zero.
    """
    lengths = ops.maximum(ops.sum(batch.token_mask(outputs), axis=2), 1.0)
    shares = ops.cast(batch.lengths[:, None], "float32") / lengths
    return (rewards - ops.min(rewards)) * ops.minimum(shares, 1.0)


def _with_rivals(search: Search) -> Search:
    """Returns `search`, set to find several outputs if it would find only one."""
    if isinstance(search, Beam) and search.num_results == 1:
        width = max(search.width, 2)
        return replace(search, width=width, num_results=width)
    if isinstance(search, Sampling) and search.num_results == 1:
        return replace(search, num_results=_NUM_CANDIDATES)
    return search
