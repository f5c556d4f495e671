"""The times of a decoder's tokens, from its attention to the frames of sound."""

from keras import ops

from kseq.layers.types import Tensor

_FAINT = 0.01  # A frame with less attention than this is part of a pause.


def token_bounds(attention: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the first frame of each token, and the frame after its last.

    `attention` has the shape `(tokens, frames)`, with zeros for the tokens that have no sound. A
    boundary lies where the least attention falls on its wrong side. That keeps the boundaries in
    order, as dynamic time warping does, but needs no loop.

    >>> bounds = token_bounds(ops.array([[0.5, 0.5, 0, 0, 0], [0.1, 0, 0, 0.9, 0]]))
    >>> [ops.convert_to_numpy(frames).tolist() for frames in bounds]
    [[0, 3], [2, 4]]
    """
    so_far = ops.cumsum(ops.pad(attention, ((1, 0), (1, 0))), axis=0)
    # For each boundary and frame: the attention of the tokens before it, less that of the others.
    balance = ops.cumsum(2 * so_far - so_far[-1:], axis=1)
    drift = _FAINT * ops.cast(ops.arange(ops.shape(balance)[1]), "float32")
    starts, ends = (ops.top_k(x, 1)[1][:, 0] for x in (balance[:-1] + drift, balance[1:] - drift))
    return starts, ends
