"""The times of a decoder's tokens, from its attention to the frames of sound."""

from dataclasses import replace
from typing import Any

from keras import ops

from kseq.layers.types import Tensor
from kseq.search import Scorer

_PEAKS = 64  # A search copies its attention at each step, so it keeps only so many frames of each.
_BACKGROUND = 0.1  # Attention below this share of a token's highest says nothing.
_FAINT = 0.01  # A frame with less attention than this counts for less.
_SLACK = 0.05  # Boundaries that misplace this much more of a frame are as good.


def with_attention_peaks(scorer: Scorer) -> Scorer:
    """Returns a scorer that reports only its highest attention weights, and then their frames."""

    def step(tokens: Tensor, position: Tensor, state: Any) -> tuple[Tensor, Any, Tensor]:
        scores, state, attention = scorer.step(tokens, position, state)
        weights, frames = ops.top_k(attention, _PEAKS)
        return scores, state, ops.concatenate([weights, ops.cast(frames, weights.dtype)], axis=1)

    return replace(scorer, step=step, attention_size=2 * _PEAKS)


def attention_of(peaks: Tensor, count: Tensor, size: Tensor) -> Tensor:
    """Returns the weights `(tokens, size)` of the `peaks` that lie in the first `count` frames."""
    weights, frames = peaks[:, :_PEAKS], ops.cast(peaks[:, _PEAKS:], "int32")
    rows = ops.shape(peaks)[0]
    places = ops.arange(rows)[:, None] * size + ops.minimum(frames, size - 1)
    weights = ops.reshape(weights * ops.cast(frames < count, weights.dtype), (-1,))
    return ops.reshape(
        ops.scatter(ops.reshape(places, (-1, 1)), weights, (rows * size,)), (rows, size)
    )


def token_bounds(attention: Tensor, is_real: Tensor, is_spoken: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the first frame of each token, and the frame after its last.

    Each frame is shared among the tokens that attend to it, and a boundary lies where the least
    falls on its wrong side. That keeps boundaries in order, as dynamic time warping does, but needs
    no loop. In a pause many places are as good: a token ends at the first, and starts at the last.

    Args:
        attention: The weights, shape `(tokens, frames)`.
        is_real: 1 for each token, and 0 for padding, shape `(tokens,)`.
        is_spoken: 1 for each token that has a sound, and 0 for the others, such as punctuation.

    >>> attention = ops.array([[0.5, 0.5, 0, 0, 0], [0.05, 0, 0, 0.95, 0]])
    >>> [ops.convert_to_numpy(x).tolist() for x in token_bounds(attention, *ops.ones((2, 2)))]
    [[0, 3], [2, 4]]
    """
    # Heads rest on a few frames whatever the token, so the mean over the tokens is taken away.
    attention -= ops.sum(attention * is_real[:, None], axis=0) / ops.sum(is_real)
    highest = ops.max(attention, axis=1, keepdims=True)
    attention = ops.relu(attention - _BACKGROUND * highest) * is_spoken[:, None]
    shares = attention / (ops.sum(attention, axis=0) + _FAINT)
    so_far = ops.cumsum(ops.pad(shares, ((1, 0), (1, 0))), axis=0)
    # For each boundary and frame: the shares of the tokens before it, less those of the others.
    balance = ops.cumsum(2 * so_far - so_far[-1:], axis=1)
    is_best = ops.cast(balance >= ops.max(balance, axis=1, keepdims=True) - _SLACK, "float32")
    frames = ops.cast(ops.arange(ops.shape(balance)[1]), "float32")
    last = ops.max(is_best * frames, axis=1)
    first = frames[-1] - ops.max(is_best * (frames[-1] - frames), axis=1)
    return ops.cast(last[:-1], "int32"), ops.cast(first[1:], "int32")
