"""The highest scores of each row."""

import math

from keras import ops

from kseq.search.base import IMPOSSIBLE, Tensor

_BLOCK = 64


def best(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's `count` best scores, and their places in the flattened `scores`.

    Flat places suit `take`, which converts to far fewer operators than `take_along_axis`.
    """
    width = scores.shape[1]
    if width >= 4 * _BLOCK * count:
        values, columns = _top_k_by_blocks(scores, count)
    else:
        values, columns = ops.top_k(scores, count)
    return values, ops.reshape(_row_starts(scores) + columns, (-1,))


def best_columns(scores: Tensor) -> Tensor:
    """`argmax` over the last axis, which LiteRT has only in this form."""
    return ops.cast(ops.top_k(scores, 1)[1][..., 0], "int32")


def _top_k_by_blocks(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The best lie in the `count` blocks with the highest maxima, which are far quicker to find."""
    width = scores.shape[1]
    blocks = math.ceil(width / _BLOCK)
    if width % _BLOCK:
        filler = ((0, 0), (0, blocks * _BLOCK - width))
        scores = ops.pad(scores, filler, constant_values=1e9 * IMPOSSIBLE)
    maxima = ops.max(ops.reshape(scores, (-1, blocks, _BLOCK)), axis=-1)
    _, chosen = ops.top_k(maxima, count)
    candidates = ops.take(ops.reshape(scores, (-1, _BLOCK)), _row_starts(maxima) + chosen, axis=0)
    values, places = ops.top_k(ops.reshape(candidates, (-1, count * _BLOCK)), count)
    block = ops.take(chosen, _row_starts(chosen) + places // _BLOCK)
    return values, ops.minimum(block * _BLOCK + places % _BLOCK, width - 1)


def _row_starts(matrix: Tensor) -> Tensor:
    return ops.arange(ops.shape(matrix)[0])[:, None] * matrix.shape[1]
