"""Steps on vectors whose length is known only as the graph runs."""

import numpy as np
from keras import ops

from kseq.layers.types import Tensor


def look_up(table: np.ndarray, indices: Tensor) -> Tensor:
    """`table[indices]`, for integers. The file stores the table in the narrowest type."""
    narrow = next(one for one in ("uint8", "int16", "int32") if (table.astype(one) == table).all())
    return ops.cast(at(table.astype(narrow), indices), "int32")


def last(values: Tensor) -> Tensor:
    return ops.shape(values)[0] - 1


def places(values: Tensor) -> Tensor:
    return ops.arange(ops.shape(values)[0], dtype="int32")


def at(values: Tensor, indices: Tensor) -> Tensor:
    return ops.take(values, indices, axis=0)


def near(values: Tensor, indices: Tensor) -> Tensor:
    """`values[indices]`, where an index past the end stands for the last."""
    return at(values, ops.minimum(indices, last(values)))


def following(values: Tensor) -> Tensor:
    """The value after each. The last is its own."""
    return ops.concatenate([values[1:], values[-1:]])


def preceding(values: Tensor) -> Tensor:
    """The value before each. The first has zero."""
    return ops.concatenate([ops.zeros(1, values.dtype), values[:-1]])


def repeat(counts: Tensor) -> tuple[Tensor, Tensor]:
    """Each place, as often as its count says; and for each copy, how many came before it.

    >>> [ops.convert_to_numpy(one).tolist() for one in repeat(ops.array([2, 0, 3]))]
    [[0, 0, 2, 2, 2], [0, 1, 0, 1, 2]]
    """
    ends = ops.cumsum(counts, axis=0)
    endings = ops.scatter(ends[:, None], ops.ones_like(ends), (ends[-1] + 1,))
    owners = ops.cumsum(endings, axis=0)[:-1]
    return owners, places(owners) - at(ends - counts, owners)


def where_true(mask: Tensor) -> Tensor:
    """The places of `mask` that are true, and its last place in any case."""
    return repeat(ops.cast(mask | ops.equal(places(mask), last(mask)), "int32"))[0]


def follow(pointers: Tensor, start: Tensor) -> Tensor:
    """The places that `pointers` lead through, from `start` to one that points to itself.

    Each round doubles the pointers' reach, so a path of a thousand steps takes ten.

    >>> ops.convert_to_numpy(follow(ops.array([2, 2, 3, 3]), 0)).tolist()
    [0, 2, 3]
    """
    steps, end = places(pointers), last(pointers)

    def double(reach: Tensor, path: Tensor, pointers: Tensor) -> tuple[Tensor, ...]:
        path = ops.where(steps < reach, path, at(pointers, at(path, steps - reach)))
        return 2 * reach, path, at(pointers, pointers)

    first = (1, ops.zeros_like(steps) + start, pointers)
    _, path, _ = ops.while_loop(lambda reach, *_: reach <= end, double, first)
    return path[: 1 + ops.sum(ops.cast(ops.not_equal(path, path[-1]), "int32"))]
