"""Connectionist temporal classification."""

from typing import Any

import keras
from keras import ops

from kseq.layers.types import Tensor
from kseq.objectives.base import Objective

_NEVER = -1e4


@keras.saving.register_keras_serializable("kseq")
class Ctc(Objective):
    """The negative log-probability of all paths that spell the target, for each of its tokens.

    Graves et al. (2006). The blank is id 0, which also pads the targets. The model needs
    `frame_counts(inputs)`, and an encoder with a `delay`.
    """

    def compute(
        self, model: keras.Model, inputs: Any, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        # Before a stream's delay is over the model has heard nothing. Allowed to write there, it
        # settles on a guess.
        frames, delay = model.frame_counts(inputs), model.encoder.delay
        return ctc_loss(targets, logits, frames, delay, *inputs[2:])


def ctc_loss(
    targets: Tensor, logits: Tensor, frames: Tensor, blanks: int = 0, weights: Tensor = 1.0
) -> Tensor:
    """Of the paths that open with so many `blanks`. A row of no frames is filler.

    `weights` are those of the rows, `(batch,)`.
    """
    lengths = ops.sum(ops.cast(targets > 0, "int32"), axis=1)
    # Keras's time grows with the vocabulary, so it gets just the blank and each row's own tokens.
    ids = ops.pad(targets, ((0, 0), (1, 0)))
    columns = ops.swapaxes(ops.one_hot(ids, logits.shape[-1], dtype="float32"), 1, 2)
    own = ops.matmul(ops.log_softmax(ops.cast(logits, "float32")), columns)
    places = ops.arange(ops.shape(logits)[1])
    early = (places < blanks)[:, None] & (ops.arange(ops.shape(ids)[1]) > 0)
    own = ops.where(early, _NEVER, own)
    renamed = ops.argmax(ops.cast(ops.equal(targets[:, :, None], ids[:, None]), "int32"), axis=2)
    losses = ops.ctc_loss(renamed, own, lengths, ops.maximum(frames, 1))
    # It normalises each frame anew, which this undoes.
    real = ops.cast(places < frames[:, None], "float32")
    losses = ops.where(frames > 0, losses, 0.0) - ops.sum(real * ops.logsumexp(own, axis=2), axis=1)
    tokens = ops.sum(weights * ops.cast(lengths, "float32"))
    return ops.sum(weights * losses) / ops.where(tokens > 0, tokens, 1.0)
