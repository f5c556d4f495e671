"""The loss of connectionist temporal classification (CTC)."""

from typing import Protocol

import keras
from keras import ops

from kseq.layers.types import Tensor
from kseq.networks import StreamingEncoder
from kseq.objectives.base import Inputs, Objective

_IMPOSSIBLE = -1e4


class CtcModel(Protocol):
    """The parts of a `kseq.CtcRecognizer` that `Ctc` needs."""

    encoder: StreamingEncoder

    def frame_counts(self, inputs: Inputs) -> Tensor: ...


@keras.saving.register_keras_serializable("kseq")
class Ctc(Objective):
    """The CTC loss (Graves et al. 2006), per target token.

    It is the negative log-probability of all the paths that give the target. The blank is id 0,
    which also pads the targets. The model needs a method `frame_counts(inputs)`, and an encoder
    with a `delay`.

    Args:
        **kwargs: Arguments of `keras.layers.Layer`, such as `name`.
    """

    def compute(
        self, model: CtcModel, inputs: Inputs, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        # The model has heard nothing until the encoder's delay is over. If it could emit tokens
        # in those frames, it would learn to guess.
        frames, delay = model.frame_counts(inputs), model.encoder.delay
        return ctc_loss(targets, logits, frames, delay, *inputs[2:])


def ctc_loss(
    targets: Tensor, logits: Tensor, frames: Tensor, delay: int = 0, weights: Tensor = 1.0
) -> Tensor:
    """Returns the CTC loss of a batch per target token, a scalar.

    Args:
        targets: The target ids, padded with 0, shape `(batch, tokens)`.
        logits: The model's outputs, shape `(batch, frames, vocabulary)`.
        frames: The number of real frames in each row, shape `(batch,)`. A row with none only fills
            the batch.
        delay: Only paths that start with this many blanks count.
        weights: The weight of each row, shape `(batch,)`.
    """
    lengths = ops.sum(ops.cast(targets > 0, "int32"), axis=1)
    # Keras's loss slows down with the vocabulary, so it gets only the blank and each row's tokens.
    ids = ops.pad(targets, ((0, 0), (1, 0)))
    columns = ops.swapaxes(ops.one_hot(ids, logits.shape[-1], dtype="float32"), 1, 2)
    scores = ops.matmul(ops.log_softmax(ops.cast(logits, "float32")), columns)
    steps = ops.arange(ops.shape(logits)[1])
    too_early = (steps < delay)[:, None] & (ops.arange(ops.shape(ids)[1]) > 0)
    scores = ops.where(too_early, _IMPOSSIBLE, scores)
    labels = ops.argmax(ops.cast(ops.equal(targets[:, :, None], ids[:, None]), "int32"), axis=2)
    losses = ops.ctc_loss(labels, scores, lengths, ops.maximum(frames, 1))
    # Keras renormalises each frame over those few columns, and the subtraction undoes that.
    log_totals = ops.cast(steps < frames[:, None], "float32") * ops.logsumexp(scores, axis=2)
    losses = ops.where(frames > 0, losses, 0.0) - ops.sum(log_totals, axis=1)
    tokens = ops.sum(weights * ops.cast(lengths, "float32"))
    return ops.sum(weights * losses) / ops.where(tokens > 0, tokens, 1.0)
