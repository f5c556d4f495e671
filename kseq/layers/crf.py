"""A conditional random field, which scores whole sequences of tags."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Config, Tensor

_Reduce = Callable[..., Tensor]  # `ops.logsumexp` or `ops.max`.


@keras.saving.register_keras_serializable("kseq")
class Crf(keras.layers.Layer):
    """A linear-chain conditional random field (Lafferty et al. 2001).

    The score of a tag sequence is the sum of its tags' logits, a transition weight for each pair of
    neighbouring tags, and a weight each for the first and the last tag. `logits` has shape
    `(batch, time, tags)`, and `mask` has shape `(batch, time)`.

    A call returns each tag's marginal probability at each step, so the layer can end a Keras model
    in place of a softmax, and train with `sparse_categorical_crossentropy`. To train on whole
    sequences instead, minimise the negative of `log_likelihood`.

    Args:
        tags: The number of tags.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> logits, mask = ops.zeros((1, 3, 2)), ops.array([[True, True, False]])
    >>> round(float(ops.exp(Crf(2).log_likelihood(logits, ops.array([[1, 0, 0]]), mask))[0]), 3)
    0.25
    """

    def __init__(self, tags: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tags = tags
        # The last row scores a sequence's first tag, and the last column scores its last tag.
        self.transitions = self.add_weight(
            name="transitions", shape=(tags + 1, tags + 1), initializer="zeros", autocast=False
        )
        self.supports_masking = True
        self.input_spec = keras.InputSpec(ndim=3, axes={-1: tags})
        self.autocast = False  # Sums over a whole sequence need float32.
        self.built = True

    def call(self, logits: Tensor, mask: Tensor | None = None) -> Tensor:
        """Returns the marginal probability of each tag at each step, in float32."""
        logits = ops.cast(logits, "float32")
        return self.marginals(logits, ops.ones_like(logits[..., 0]) if mask is None else mask)

    def compute_output_spec(self, logits: keras.KerasTensor, mask: Any = None) -> keras.KerasTensor:
        return keras.KerasTensor(logits.shape, "float32")

    def log_likelihood(self, logits: Tensor, tags: Tensor, mask: Tensor) -> Tensor:
        """Computes the log-likelihood of each row's tag sequence.

        Args:
            logits: The score of each tag at each step, shape `(batch, time, tags)`.
            tags: The tag ids, shape `(batch, time)`.
            mask: False at padding, shape `(batch, time)`.

        Returns:
            The log-likelihoods, shape `(batch,)`.
        """
        scores, real = (
            _add_boundary_scores(logits, mask, self.transitions),
            ops.cast(mask, "float32"),
        )
        one_hot = ops.one_hot(tags, self.tags, dtype="float32") * real[..., None]
        pairs = ops.matmul(one_hot[:, :-1], self.transitions[:-1, :-1]) * one_hot[:, 1:]
        backward = _backward(scores, mask, self.transitions, ops.logsumexp)
        log_z = ops.logsumexp(scores[:, 0] + backward[:, 0], -1)
        return ops.sum(scores * one_hot, axis=(1, 2)) + ops.sum(pairs, axis=(1, 2)) - log_z

    def step_log_likelihoods(
        self, logits: Tensor, tags: Tensor, mask: Tensor, known: Tensor
    ) -> Tensor:
        """Returns each tag's log-probability given the `known` tags before it, `(batch, time)`.

        By the chain rule, their sum over the known steps is the log-likelihood of those tags,
        whatever the others are.
        """
        scores = _add_boundary_scores(logits, mask, self.transitions)
        one_hot = ops.one_hot(tags, self.tags, dtype="float32")
        ruled_out = ops.cast(known, "float32")[..., None] * (1 - one_hot) * -1e4
        forward = _forward(scores + ruled_out, mask, self.transitions[:-1, :-1], ops.logsumexp)
        totals = forward + scores + _backward(scores, mask, self.transitions, ops.logsumexp)
        return ops.sum(ops.log_softmax(totals) * one_hot, axis=-1)

    def marginals(self, logits: Tensor, mask: Tensor) -> Tensor:
        """Computes the marginal probability of each tag at each step, by forward-backward.

        Args:
            logits: The score of each tag at each step, shape `(batch, time, tags)`.
            mask: False at padding, shape `(batch, time)`.

        Returns:
            The probabilities, shape `(batch, time, tags)`.
        """
        return ops.softmax(marginal_logits(logits, mask, self.transitions))

    def best_scores(self, logits: Tensor, mask: Tensor) -> Tensor:
        """Computes the score of the best sequence that has each tag at each step.

        Args:
            logits: The score of each tag at each step, shape `(batch, time, tags)`.
            mask: False at padding, shape `(batch, time)`.

        Returns:
            The scores, shape `(batch, time, tags)`. The highest-scoring tag at each step is on the
            Viterbi path.
        """
        return _forward_backward(logits, mask, self.transitions, ops.max)

    def get_config(self) -> Config:
        return {**super().get_config(), "tags": self.tags}


def marginal_logits(logits: Tensor, mask: Tensor, transitions: Tensor) -> Tensor:
    """Returns the logits of each step's marginal probabilities, for any `Crf.transitions`."""
    return _forward_backward(logits, mask, transitions, ops.logsumexp)


def best_path(logits: Tensor, mask: Tensor, transitions: Tensor) -> Tensor:
    """Returns the ids of the best sequence of tags (Viterbi), shape `(batch, time)`.

    Each tag is chosen given the one before it, so two sequences that tie are never mixed.
    """
    scores = _add_boundary_scores(logits, mask, transitions)
    scores += _backward(scores, mask, transitions, ops.max)
    weights, ids = transitions[:-1, :-1], np.arange(logits.shape[-1], dtype="int32")

    def choose(previous: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
        """Returns this step's tag as a one-hot vector, given that of the previous step."""
        totals = step + ops.sum(previous[:, :, None] * weights, axis=1)
        chosen = ops.cast(ops.equal(ops.top_k(totals, 1)[1], ids), "float32")
        return chosen, chosen

    _, path = ops.scan(choose, ops.zeros_like(scores[:, 0]), ops.swapaxes(scores, 0, 1))
    return ops.sum(ops.cast(ops.swapaxes(path, 0, 1), "int32") * ids, axis=-1)


def _forward_backward(logits: Tensor, mask: Tensor, transitions: Tensor, reduce: _Reduce) -> Tensor:
    """Returns, for each step and tag, `reduce` of the scores of all sequences through it."""
    scores = _add_boundary_scores(logits, mask, transitions)
    forward = _forward(scores, mask, transitions[:-1, :-1], reduce)
    return forward + scores + _backward(scores, mask, transitions, reduce)


def _backward(scores: Tensor, mask: Tensor, transitions: Tensor, reduce: _Reduce) -> Tensor:
    """Returns, for each step and tag, `reduce` of the scores of all paths that follow it."""
    transposed, real = ops.transpose(transitions[:-1, :-1]), ops.cast(mask, "float32")
    return ops.flip(_forward(ops.flip(scores, 1), ops.flip(real, 1), transposed, reduce), 1)


def _add_boundary_scores(logits: Tensor, mask: Tensor, transitions: Tensor) -> Tensor:
    """Returns `logits` plus the start and end weights at each row's first and last step."""
    real = ops.pad(ops.cast(mask, "float32"), ((0, 0), (1, 1)))[..., None]
    first, last = real[:, 1:-1] * (1 - real[:, :-2]), real[:, 1:-1] * (1 - real[:, 2:])
    return logits + first * transitions[-1, :-1] + last * transitions[:-1, -1]


def _forward(scores: Tensor, mask: Tensor, weights: Tensor, reduce: _Reduce) -> Tensor:
    """Returns, for each step and tag, `reduce` of the scores of all paths that lead to it.

    The step's own score is not included. `reduce` is `logsumexp` for the forward algorithm, and
    `max` for the Viterbi algorithm.
    """

    def advance(forward: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the forward scores of the next step, and those of this step."""
        emissions, real = step[:, :-1], step[:, -1:]
        return real * reduce((forward + emissions)[:, :, None] + weights, axis=1), forward

    # The two are joined because TensorFlow's scan takes only as many tensors as it carries.
    steps = ops.concatenate([scores, ops.cast(mask, "float32")[..., None]], axis=-1)
    _, forward = ops.scan(advance, ops.zeros_like(scores[:, 0]), ops.swapaxes(steps, 0, 1))
    return ops.swapaxes(forward, 0, 1)
