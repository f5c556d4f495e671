"""The ways to compute only the experts that a gate chose. All give the same result.

Each takes `vectors`, shape `(rows, units)`, and the indices of their experts, `choices`, shape
`(rows, chosen)`.
"""

import math
from collections.abc import Sequence

import keras
from keras import ops

from kseq.layers.types import Tensor

Experts = Sequence[keras.layers.Layer]

_BLOCKS_PER_EXPERT = 4  # Padding adds up to one more, so at most a fifth of the blocks.


def one_hot(choices: Tensor, experts: int, dtype: str) -> Tensor:
    """Returns `choices` with a new last axis, which is one at the chosen expert."""
    return ops.cast(ops.equal(ops.expand_dims(choices, -1), ops.arange(experts)), dtype)


def run_together(experts: Experts, vectors: Tensor, gates: Tensor) -> Tensor:
    """Returns the gated sum of the experts, of which each reads all the vectors or is skipped.

    This suits a decoding step. An expert then mostly waits for its weights, whatever the number of
    vectors, and a file need not plan for new shapes.
    """

    def add(total: Tensor, index: int, largest_gate: Tensor) -> Tensor:
        return ops.cond(
            largest_gate > 0,
            lambda: total + gates[:, index : index + 1] * experts[index](vectors),
            lambda: total,
        )

    total = ops.zeros_like(vectors)
    for index, largest_gate in enumerate(ops.unstack(ops.max(gates, axis=0))):
        total = add(total, index, largest_gate)
    return total


def run_in_groups(experts: Experts, vectors: Tensor, choices: Tensor, training: bool) -> Tensor:
    """Returns the output of each choice. An expert reads its own vectors, in one group."""

    def run(expert: keras.layers.Layer, count: Tensor, end: Tensor) -> Tensor:
        def compute() -> Tensor:
            return expert(ops.take(vectors, rows[end - count : end], axis=0), training=training)

        if training:  # A whole batch leaves few experts idle, and a branch has a slow gradient.
            return compute()
        return ops.cond(count > 0, compute, lambda: vectors[:1])

    pairs = one_hot(ops.reshape(choices, (-1,)), len(experts), "int32")
    counts = ops.sum(pairs, axis=0)
    # LiteRT takes no empty tensor, so there an idle expert gives one row, which nothing reads.
    sizes = counts if training else ops.maximum(counts, 1)
    places, rows = _sort(pairs, sizes, ops.sum(sizes), choices.shape[1])
    outputs = list(map(run, experts, ops.unstack(counts), ops.unstack(ops.cumsum(sizes))))
    return ops.take(ops.concatenate(outputs), places, axis=0)


def run_in_blocks(experts: Experts, vectors: Tensor, choices: Tensor, training: bool) -> Tensor:
    """Returns the output of each choice, with static shapes, as XLA needs.

    Each expert's vectors are padded to whole blocks, and each block gets its expert's weights.
    """

    def run(block_and_weights: tuple[Tensor, list[Tensor]]) -> Tensor:
        block, weights = block_and_weights
        with keras.StatelessScope(list(zip(experts[0].weights, weights, strict=True))):
            return experts[0](block, training=training)

    pairs = one_hot(ops.reshape(choices, (-1,)), len(experts), "int32")
    size = math.ceil(len(pairs) / (_BLOCKS_PER_EXPERT * len(experts)))
    blocks = (len(pairs) + len(experts) * (size - 1)) // size  # Enough for any choices.
    owned = (ops.sum(pairs, axis=0) + size - 1) // size
    places, rows = _sort(pairs, owned * size, blocks * size, choices.shape[1])
    owners = ops.sum(ops.arange(blocks)[:, None] >= ops.cumsum(owned)[:-1], axis=1)
    weights = [
        ops.take(ops.stack([weight.value for weight in alike]), owners, axis=0)
        for alike in zip(*(expert.weights for expert in experts), strict=True)
    ]
    inputs = ops.take(vectors, ops.reshape(rows, (blocks, size)), axis=0)
    outputs = ops.vectorized_map(run, (inputs, weights))
    return ops.take(ops.reshape(outputs, (blocks * size, -1)), places, axis=0)


def _sort(pairs: Tensor, sizes: Tensor, total: Tensor, chosen: int) -> tuple[Tensor, Tensor]:
    """Sorts the choices by expert into `total` places, of which the experts have `sizes` in turn.

    Args:
        pairs: The choices in one-hot form, shape `(rows * chosen, experts)`.
        sizes: The number of places for each expert.
        total: The number of all places.
        chosen: The number of choices for each row.

    Returns:
        Each choice's place, shape `(rows, chosen)`; and each place's row, which is 0 for padding.
    """
    starts = ops.cumsum(sizes) - sizes
    places = ops.sum(pairs * (starts + ops.cumsum(pairs, axis=0) - 1), axis=1, keepdims=True)
    rows = ops.scatter(places, ops.arange(ops.shape(pairs)[0]) // chosen, (total,))
    return ops.reshape(places, (-1, chosen)), rows
