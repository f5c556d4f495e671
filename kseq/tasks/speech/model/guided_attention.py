"""A loss that teaches a decoder to attend where a CTC head hears each token."""

from keras import ops

from kseq.layers.masking import masked_softmax
from kseq.layers.types import Tensor
from kseq.search.ctc import BLANK

_SPREAD = 0.5  # How far a token may be from its place in the count, as a standard deviation.
_FLOOR = 1e-8


def ctc_alignment(targets: Tensor, logits: Tensor, mask: Tensor) -> Tensor:
    """Returns a distribution over the frames for each target, shape `(batch, tokens, frames)`.

    The n-th token belongs where the CTC head hears that token begin, and has heard about n tokens
    so far. That takes one cumulative sum, where a forced alignment would take a loop over the
    frames. An untrained head hears tokens everywhere alike, which gives the diagonal. The first
    blank of a row stands for its end token, and gets the frames after the last token.

    Args:
        targets: The target ids, padded with the blank, shape `(batch, tokens)`.
        logits: The CTC head's outputs, shape `(batch, frames, vocabulary)`.
        mask: Whether each frame is real, shape `(batch, frames)`.
    """
    # Only the row's own tokens are read, so that little depends on the vocabulary's size.
    real = ops.cast(ops.not_equal(targets, BLANK), "float32")
    columns = ops.one_hot(targets, logits.shape[-1], dtype="float32") * real[..., None]
    probabilities = ops.softmax(ops.cast(logits, "float32")) * ops.cast(mask, "float32")[..., None]
    heard = ops.matmul(columns, ops.swapaxes(probabilities, 1, 2))
    begins = heard * (1 - ops.pad(heard[:, :, :-1], ((0, 0), (0, 0), (1, 0))))
    copies = ops.sum(ops.cast(ops.equal(targets[:, :, None], targets[:, None]), "float32"), axis=2)
    any_begins = ops.sum(begins / copies[..., None], axis=1, keepdims=True)

    # The count is stretched to end at the true number of tokens.
    count = ops.cumsum(any_begins, axis=2) - any_begins / 2
    total = ops.maximum(ops.sum(any_begins, axis=2, keepdims=True), _FLOOR)
    count = count / total * ops.sum(real, axis=1)[:, None, None]
    places = ops.cast(ops.arange(ops.shape(targets)[1]), "float32") + 0.5
    distance = (count - places[:, None]) / _SPREAD
    return masked_softmax(ops.log(begins + _FLOOR) - ops.square(distance) / 2, mask[:, None])


def alignment_loss(
    attention: Tensor, targets: Tensor, logits: Tensor, mask: Tensor, weights: Tensor
) -> Tensor:
    """Returns the cross-entropy of `attention` against `ctc_alignment`, per token and end token.

    `attention` has the shape `(batch, tokens, frames)`, and `weights` has one for each row. The
    CTC head gets no gradient.
    """
    alignment = ctc_alignment(targets, ops.stop_gradient(logits), mask)
    losses = -ops.sum(alignment * ops.log(ops.cast(attention, "float32") + _FLOOR), axis=2)
    lengths = ops.sum(ops.cast(ops.not_equal(targets, BLANK), "int32"), axis=1, keepdims=True)
    counted = ops.cast(ops.arange(ops.shape(targets)[1]) <= lengths, "float32") * weights[:, None]
    return ops.divide_no_nan(ops.sum(losses * counted), ops.sum(counted))
