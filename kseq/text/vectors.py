"""Graph operations on vectors whose length is known only at run time."""

from collections.abc import Callable, Sequence

import numpy as np

from kseq.text import ops
from kseq.text.ops import Tensor


def look_up(table: np.ndarray, indices: Tensor) -> Tensor:
    """Returns `table[indices]` as int32. A graph stores the table in the narrowest type."""
    if not isinstance(indices, np.ndarray | np.generic):
        dtypes = ("uint8", "int16", "int32")
        table = table.astype(next(d for d in dtypes if (table.astype(d) == table).all()))
    return as_int(gather(table, indices))


def as_int(values: Tensor) -> Tensor:
    """Returns `values` as int32, with 1 for true."""
    return ops.cast(values, "int32")


def last_index(values: Tensor) -> Tensor:
    """Returns the index of the last element of `values`."""
    return ops.length(values) - 1


def indices_of(values: Tensor) -> Tensor:
    """Returns the indices of `values`, from 0 to its length minus 1."""
    return ops.indices(values)


def gather(values: Tensor, indices: Tensor) -> Tensor:
    """Returns `values[indices]`. No index may be negative."""
    return ops.gather(values, indices)


def gather_clamped(values: Tensor, indices: Tensor) -> Tensor:
    """Returns `values[indices]`, where an index out of range selects the nearest element."""
    return gather(values, ops.minimum(ops.maximum(indices, 0), last_index(values)))


def next_values(values: Tensor) -> Tensor:
    """Returns the next value at each position. The last position keeps its own value."""
    return gather(values, ops.minimum(indices_of(values) + 1, last_index(values)))


def previous_values(values: Tensor) -> Tensor:
    """Returns the previous value at each position. The first position gets zero."""
    return gather(ops.concatenate([np.zeros(1, ops.dtype(values)), values]), indices_of(values))


def repeat(counts: Tensor) -> tuple[Tensor, Tensor]:
    """Returns each index `i` repeated `counts[i]` times, and each copy's number within its run.

    >>> [part.tolist() for part in repeat(np.array([2, 0, 3]))]
    [[0, 0, 2, 2, 2], [0, 1, 0, 1, 2]]
    """
    ends = ops.cumsum(counts, axis=0)
    end_counts = ops.scatter(ends[:, None], ops.ones_like(ends), (ends[-1] + 1,))
    sources = ops.cumsum(end_counts, axis=0)[:-1]
    return sources, indices_of(sources) - gather(ends - counts, sources)


def where_true(mask: Tensor) -> Tensor:
    """Returns the indices where `mask` is true. The last index is always included."""
    return ops.true_indices(mask | ops.equal(indices_of(mask), last_index(mask)))


def mask_of(indices: Tensor, like: Tensor) -> Tensor:
    """Returns a mask as long as `like`, which is true at `indices`."""
    return ops.scatter(indices[:, None], ops.ones_like(indices), ops.shape(like)) > 0


def previous_true(mask: Tensor) -> Tensor:
    """Returns for each position the last index up to it where `mask` is true, or 0."""
    mask = mask | ops.equal(indices_of(mask), 0)
    return gather(ops.true_indices(mask), ops.cumsum(as_int(mask), axis=0) - 1)


def next_true(mask: Tensor) -> Tensor:
    """Returns for each position the first index from it on where `mask` is true, or the last."""
    return gather(where_true(mask), count_before(mask))


def first_true(mask: Tensor) -> Tensor:
    """Returns the first index where `mask` is true, or the last index."""
    return ops.min(ops.where(mask, indices_of(mask), last_index(mask)))


def count_before(values: Tensor) -> Tensor:
    """Returns for each position the sum of the values before it, where true counts as 1."""
    values = as_int(values)
    return ops.cumsum(values, axis=0) - values


def ranges(starts: Tensor, sizes: Tensor) -> Tensor:
    """Returns the indices of several ranges, one after another.

    >>> ranges(np.array([5, 9, 1]), np.array([2, 0, 1])).tolist()
    [5, 6, 1]
    """
    sources, offsets = repeat(sizes)
    return gather(starts, sources) + offsets


def interleave(vectors: Sequence[Tensor]) -> Tensor:
    """Returns the first value of each vector, then the second value of each, and so on."""
    return ops.reshape(ops.stack(list(vectors), axis=1), (-1,))


def greedy_starts(sizes: Tensor) -> Tensor:
    """Returns the positions that a walk from 0 visits, if it skips `sizes` or else one step."""
    pointers = indices_of(sizes) + ops.maximum(sizes, 1)
    return follow_pointers(ops.minimum(pointers, last_index(sizes)), 0)


def run_bounds(continues: Tensor) -> tuple[Tensor, Tensor]:
    """Returns for each position the start and the stop of its run.

    `continues` is true wherever a position is in the same run as the one before it.
    """
    return previous_true(~continues), next_values(next_true(~continues))


def sum_between(values: Tensor, starts: Tensor, stops: Tensor) -> Tensor:
    """Returns the sum of `values[start:stop]` for each range. The last value never counts."""
    sums = count_before(values)
    return gather(sums, stops) - gather(sums, starts)


def argmax(values: Tensor) -> Tensor:
    """Returns the first index of the largest value."""
    return first_true(ops.equal(values, ops.max(values)))


def argsort(keys: Tensor) -> Tensor:
    """Returns the indices that sort a few `keys`. Equal keys keep their order."""
    indices = indices_of(keys)
    is_tie = ops.equal(keys, keys[:, None]) & (indices < indices[:, None])
    ranks = ops.sum(as_int((keys < keys[:, None]) | is_tie), axis=1)
    return ops.scatter(ranks[:, None], indices, ops.shape(keys))


def fold(indices: Tensor, update: Callable[..., Sequence[Tensor]], *state: Tensor) -> list[Tensor]:
    """Returns `state` after `state = update(index, *state)` for all `indices` but the last."""
    _, *final = ops.while_loop(
        lambda step, *_: step < last_index(indices),
        lambda step, *values: (step + 1, *update(gather(indices, step), *values)),
        (0, *state),
    )
    return list(final)


def follow_pointers(pointers: Tensor, start: Tensor) -> Tensor:
    """Returns the path that `pointers` give, from `start` to an index that points to itself.

    It uses pointer doubling, so a path of a thousand steps takes ten rounds.

    >>> follow_pointers(np.array([2, 2, 3, 3]), 0).tolist()
    [0, 2, 3]
    """
    steps, end = indices_of(pointers), last_index(pointers)

    def double(length: Tensor, path: Tensor, pointers: Tensor) -> tuple[Tensor, ...]:
        """Doubles the known length of the path, and the distance that each pointer jumps."""
        path = ops.where(
            steps < length, path, gather(pointers, gather(path, ops.maximum(steps - length, 0)))
        )
        return 2 * length, path, gather(pointers, pointers)

    initial = (1, ops.zeros_like(steps) + start, pointers)
    _, path, _ = ops.while_loop(lambda length, *_: length <= end, double, initial)
    return path[: 1 + ops.sum(ops.cast(ops.not_equal(path, path[-1]), "int32"))]
