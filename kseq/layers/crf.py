"""Scores for whole sequences of tags."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from kseq.layers.types import Config, Tensor


@keras.saving.register_keras_serializable("kseq")
class Crf(keras.layers.Layer):
    """A linear-chain conditional random field (Lafferty et al. 2001).

    A sequence of tags scores the sum of their `logits` `(batch, time, tags)`, of a weight for
    each pair of neighbours, and of one for the first and for the last. `mask` is `(batch, time)`.

    A call returns each tag's marginal probability at each step, so the layer can end a Keras
    model in place of a softmax, and train with `sparse_categorical_crossentropy`. To train on
    whole sequences instead, minimise the negative of `log_likelihood`.

    Args:
        tags: The number of tags.

    >>> logits, mask = ops.zeros((1, 3, 2)), ops.array([[True, True, False]])
    >>> round(float(ops.exp(Crf(2).log_likelihood(logits, ops.array([[1, 0, 0]]), mask))[0]), 3)
    0.25
    """

    def __init__(self, tags: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tags = tags
        # The last row is for coming from the start, and the last column for going to the end.
        self.transitions = self.add_weight(
            name="transitions", shape=(tags + 1, tags + 1), initializer="zeros", autocast=False
        )
        self.supports_masking = True
        self.input_spec = keras.InputSpec(ndim=3, axes={-1: tags})
        self.autocast = False  # Sums over a whole sequence need float32.
        self.built = True

    def call(self, logits: Tensor, mask: Tensor | None = None) -> Tensor:
        logits = ops.cast(logits, "float32")
        return self.marginals(logits, ops.ones_like(logits[..., 0]) if mask is None else mask)

    def compute_output_spec(self, logits: keras.KerasTensor, mask: Any = None) -> keras.KerasTensor:
        return keras.KerasTensor(logits.shape, "float32")

    def log_likelihood(self, logits: Tensor, tags: Tensor, mask: Tensor) -> Tensor:
        """Returns the log-likelihood of each row's tag sequence, shape `(batch,)`."""
        scores, real = self._with_edges(logits, mask), ops.cast(mask, "float32")
        chosen = ops.one_hot(tags, self.tags, dtype="float32") * real[..., None]
        pairs = ops.matmul(chosen[:, :-1], self.transitions[:-1, :-1]) * chosen[:, 1:]
        total = ops.logsumexp(scores[:, 0] + self._ahead(scores, mask, ops.logsumexp)[:, 0], -1)
        return ops.sum(scores * chosen, axis=(1, 2)) + ops.sum(pairs, axis=(1, 2)) - total

    def step_log_likelihoods(
        self, logits: Tensor, tags: Tensor, mask: Tensor, known: Tensor
    ) -> Tensor:
        """Returns each tag's log-probability given the `known` tags before it, `(batch, time)`.

        By the chain rule, their sum over the known steps is the log-likelihood of those tags,
        whatever the others are.
        """
        scores = self._with_edges(logits, mask)
        chosen = ops.one_hot(tags, self.tags, dtype="float32")
        ruled_out = ops.cast(known, "float32")[..., None] * (1 - chosen) * -1e4
        behind = _sweep(scores + ruled_out, mask, self.transitions[:-1, :-1], ops.logsumexp)
        through = behind + scores + self._ahead(scores, mask, ops.logsumexp)
        return ops.sum(ops.log_softmax(through) * chosen, axis=-1)

    def marginals(self, logits: Tensor, mask: Tensor) -> Tensor:
        """Returns the probability of each tag at each step, shape `(batch, time, tags)`."""
        return ops.softmax(self._through(logits, mask, ops.logsumexp))

    def best_scores(self, logits: Tensor, mask: Tensor) -> Tensor:
        """Returns the score of the best sequence that has each tag at each step.

        The shape is `(batch, time, tags)`. The highest tag at each step is on Viterbi's path.
        """
        return self._through(logits, mask, ops.max)

    def _through(self, logits: Tensor, mask: Tensor, join: Callable[..., Tensor]) -> Tensor:
        scores = self._with_edges(logits, mask)
        behind = _sweep(scores, mask, self.transitions[:-1, :-1], join)
        return behind + scores + self._ahead(scores, mask, join)

    def _ahead(self, scores: Tensor, mask: Tensor, join: Callable[..., Tensor]) -> Tensor:
        backwards, real = ops.transpose(self.transitions[:-1, :-1]), ops.cast(mask, "float32")
        return ops.flip(_sweep(ops.flip(scores, 1), ops.flip(real, 1), backwards, join), 1)

    def _with_edges(self, logits: Tensor, mask: Tensor) -> Tensor:
        real = ops.pad(ops.cast(mask, "float32"), ((0, 0), (1, 1)))[..., None]
        first, last = real[:, 1:-1] * (1 - real[:, :-2]), real[:, 1:-1] * (1 - real[:, 2:])
        return logits + first * self.transitions[-1, :-1] + last * self.transitions[:-1, -1]

    def get_config(self) -> Config:
        return {**super().get_config(), "tags": self.tags}


def _sweep(scores: Tensor, mask: Tensor, pairs: Tensor, join: Callable[..., Tensor]) -> Tensor:
    """For each tag at each step, the `join` of the scores of all ways to arrive there."""

    def advance(arriving: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
        own, real = step[:, :-1], step[:, -1:]
        return real * join((arriving + own)[:, :, None] + pairs, axis=1), arriving

    # On TensorFlow, scan takes only as many tensors as it carries.
    steps = ops.concatenate([scores, ops.cast(mask, "float32")[..., None]], axis=-1)
    _, arriving = ops.scan(advance, ops.zeros_like(scores[:, 0]), ops.swapaxes(steps, 0, 1))
    return ops.swapaxes(arriving, 0, 1)
