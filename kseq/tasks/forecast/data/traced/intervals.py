"""Arithmetic on forecast quantiles, in `kseq.text.ops`, so that an export can trace it."""

import math
from collections.abc import Sequence

import numpy as np

from kseq.text import ops
from kseq.text.ops import Tensor

ANOMALY_COVERAGE = 0.999
"""The coverage of the interval outside which a reading is an anomaly, by default."""

FLAGS = np.array(["", "high", "low"])
"""The words for the results of `side_of`, which index it."""

_TAIL_START = 0.1  # A tail's length is measured from this level outwards.


def median_of(quantiles: Tensor) -> Tensor:
    """Returns the middle level of `quantiles`, shape `(..., levels)`, without that axis."""
    return quantiles[..., quantiles.shape[-1] // 2]


def sum_over_time(values: Tensor) -> Tensor:
    """Returns the sum over the second axis, which is kept."""
    return ops.sum(values, axis=1, keepdims=True)


def above(values: Tensor, limit: Tensor) -> Tensor:
    """Returns 1 where `values` exceed `limit` and 0 elsewhere, as floats."""
    return ops.cast(values - limit > 0, "float32")


def level_shares(levels: Sequence[float]) -> np.ndarray:
    """Returns the share of a distribution that is nearest to each of its quantiles."""
    edges = np.concatenate([[0], np.convolve(levels, [0.5, 0.5], "valid"), [1]])
    return np.diff(edges).astype("float32")


def are_whole(values: Tensor) -> Tensor:
    """Returns whether each example of a batch has only whole numbers, shape `(batch, 1)`."""
    fractions = ops.reshape(values - ops.floor(values), (values.shape[0], -1))
    return ops.max(fractions, axis=1, keepdims=True) <= 0


def running_maximum(values: Tensor) -> Tensor:
    """Returns the running maximum over the second axis, by strides that double."""
    for power in range((values.shape[1] - 1).bit_length()):
        earlier = ops.concatenate([values[:, : 2**power], values[:, : -(2**power)]], axis=1)
        values = ops.maximum(values, earlier)
    return values


def central_interval(
    quantiles: Tensor, levels: Sequence[float], coverage: float, whole: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns the bounds of a central interval, which may reach past the outermost `levels`.

    Out there a tail is exponential, with the length that it has between the last decile and the
    last level. Whole numbers can hide a tail in their rounding, so theirs is at least half an item.

    Args:
        quantiles: The quantiles at `levels`, shape `(batch, levels)`.
        levels: Symmetric levels that include 0.1, in ascending order.
        coverage: The share of values that the interval should hold.
        whole: Whether each forecast is of whole numbers, shape `(batch,)`.

    >>> levels, quantiles = [0.01, 0.1, 0.5, 0.9, 0.99], np.array([[4.0, 8, 10, 12, 16]])
    >>> np.concatenate(central_interval(quantiles, levels, 0.998, np.array([False]))).round(3)
    array([ 0., 20.])
    """
    tail = round((1 - coverage) / 2, 12)
    index, weight = divmod(float(np.interp(tail, levels, range(len(levels)))), 1)
    reach = max(0.0, math.log(tail / levels[0]) / math.log(levels[0] / _TAIL_START))
    bounds = []
    for side, order in ((-1.0, range(len(levels))), (1.0, range(len(levels))[::-1])):
        outer, inner = (quantiles[:, order[int(index) + n]] for n in range(2))
        length = ops.abs(outer - quantiles[:, order[levels.index(_TAIL_START)]])
        length = ops.where(whole, ops.maximum(length, 0.5), length)
        bound = outer + weight * (inner - outer) + side * reach * length
        bounds.append(ops.where(whole, side * ops.floor(side * bound + 0.5), bound))
    return bounds[0], bounds[1]


def side_of(values: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    """Returns -1 for a value below `lower`, 1 for one above `upper`, and else 0, as int32.

    A difference of rounding does not count, as a constant series has intervals of no width.
    """
    slack = 1e-5 * ops.abs(values)
    return ops.cast(values - slack > upper, "int32") - ops.cast(values + slack < lower, "int32")
