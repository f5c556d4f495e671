"""Top-k and argmax, in forms that run fast in LiteRT."""

import math

from keras import ops

from kseq.search.base import IMPOSSIBLE, Tensor

_BLOCK = 64


def top_k_flat(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Returns each row's `count` highest scores, and their indices in the flattened `scores`.

    The shapes are `(rows, count)` and `(rows * count,)`. Flat indices suit `take`, which converts
    to far fewer operators than `take_along_axis`.
    """
    width = scores.shape[1]
    if width >= 4 * _BLOCK * count:
        values, columns = _top_k_by_blocks(scores, count)
    else:
        values, columns = ops.top_k(scores, count)
    return values, ops.reshape(_row_starts(scores) + columns, (-1,))


def argmax_by_top_k(scores: Tensor) -> Tensor:
    """Returns the `argmax` over the last axis. It uses `top_k`, the only form that LiteRT has."""
    return ops.cast(ops.top_k(scores, 1)[1][..., 0], "int32")


def _top_k_by_blocks(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Returns the same as `ops.top_k`, but faster for long rows.

    The highest scores lie in the `count` blocks with the highest maxima, and those blocks are far
    quicker to find.
    """
    width = scores.shape[1]
    blocks = math.ceil(width / _BLOCK)
    if width % _BLOCK:
        padding = ((0, 0), (0, blocks * _BLOCK - width))
        scores = ops.pad(scores, padding, constant_values=1e9 * IMPOSSIBLE)
    maxima = ops.max(ops.reshape(scores, (-1, blocks, _BLOCK)), axis=-1)
    _, chosen = ops.top_k(maxima, count)
    candidates = ops.take(ops.reshape(scores, (-1, _BLOCK)), _row_starts(maxima) + chosen, axis=0)
    values, indices = ops.top_k(ops.reshape(candidates, (-1, count * _BLOCK)), count)
    block = ops.take(chosen, _row_starts(chosen) + indices // _BLOCK)
    return values, ops.minimum(block * _BLOCK + indices % _BLOCK, width - 1)


def _row_starts(matrix: Tensor) -> Tensor:
    """Returns the index at which each row starts in the flattened `matrix`, shape `(rows, 1)`."""
    return ops.arange(ops.shape(matrix)[0])[:, None] * matrix.shape[1]
