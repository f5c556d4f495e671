"""Make a `Scorer` from a `Scorer`, with some state of its own for each hypothesis."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from keras import ops

from kseq.search.base import IMPOSSIBLE, Scorer, Tensor, take_rows

Change = Callable[[Tensor, Tensor, Tensor, Tensor | None, Any], tuple[Tensor, Any]]
"""`(tokens, position, scores, attention, own state)` to the new scores and own state."""


def wrapped(
    scorer: Scorer, change: Change, initial: Callable[[Tensor, int], Any] = lambda rows, length: ()
) -> Scorer:
    """`scorer`, with each step's scores changed. `initial(rows, length)` starts the own state."""

    def initial_state(beams: int, length: int) -> Any:
        rows = ops.shape(scorer.source_mask)[0] * beams
        return scorer.initial_state(beams, length), initial(rows, length)

    def step(tokens: Tensor, position: Tensor, state: Any) -> tuple[Tensor, Any, Tensor | None]:
        scores, inner, attention = scorer.step(tokens, position, state[0])
        scores, own = change(tokens, position, scores, attention, state[1])
        return scores, (inner, own), attention

    return replace(
        scorer,
        initial_state=initial_state,
        step=step,
        grow=lambda state, position, count: (scorer.grow(state[0], position, count), state[1]),
        reorder=lambda state, rows: (scorer.reorder(state[0], rows), take_rows(state[1], rows)),
    )


def forced(scorer: Scorer, prefixes: Tensor) -> Scorer:
    """Each source's outputs start with its row of the padded `prefixes`, at their true cost."""
    prefixes = ops.pad(prefixes, ((0, 0), (0, 1)), constant_values=scorer.pad_id)

    def change(_: Tensor, position: Tensor, scores: Tensor, *__: Any) -> tuple[Tensor, Any]:
        wanted = ops.take(prefixes, ops.minimum(position, ops.shape(prefixes)[1] - 1), axis=1)
        return _only(scores, wanted, ops.not_equal(wanted, scorer.pad_id)), ()

    lengths = ops.sum(ops.cast(ops.not_equal(prefixes, scorer.pad_id), "int32"), axis=1)
    return replace(wrapped(scorer, change), forced_lengths=lengths)


def ending_by(scorer: Scorer, limits: Tensor) -> Scorer:
    """Each source's outputs have at most its one of `limits` `(batch,)` tokens, and the end."""

    def change(_: Tensor, position: Tensor, scores: Tensor, *__: Any) -> tuple[Tensor, Any]:
        return _only(scores, ops.zeros_like(limits) + scorer.end_id, position >= limits), ()

    return wrapped(scorer, change)


def _only(scores: Tensor, tokens: Tensor, applies: Tensor) -> Tensor:
    """Where it `applies` `(batch,)`, leave a source's rows nothing but its one of `tokens`."""
    size = scores.shape[-1]
    others = ops.cast(ops.not_equal(np.arange(size, dtype="int32"), tokens[:, None]), "float32")
    ruled_out = others * ops.cast(applies, "float32")[:, None]
    by_source = ops.reshape(scores, (ops.shape(tokens)[0], -1, size))
    return ops.reshape(by_source + ruled_out[:, None] * IMPOSSIBLE, (-1, size))


def ensemble(members: Sequence[Scorer]) -> Scorer:
    """The mean of the members' probabilities at each step. Attention is the first's."""

    def step(tokens: Tensor, position: Tensor, states: Any) -> tuple[Tensor, Any, Tensor | None]:
        both = zip(members, states, strict=True)
        steps = [member.step(tokens, position, state) for member, state in both]
        scores, states, attention = zip(*steps, strict=True)
        return log_mean_exp(scores), states, attention[0]

    return replace(
        members[0],
        initial_state=lambda beams, length: tuple(
            member.initial_state(beams, length) for member in members
        ),
        step=step,
        grow=lambda states, position, count: tuple(
            member.grow(state, position, count)
            for member, state in zip(members, states, strict=True)
        ),
        reorder=lambda states, rows: tuple(
            member.reorder(state, rows) for member, state in zip(members, states, strict=True)
        ),
    )


def log_mean_exp(scores: Sequence[Tensor]) -> Tensor:
    """The logarithm of the mean of several distributions, given by their logarithms."""
    stacked = ops.stack(scores)
    highest = ops.max(stacked, axis=0)
    return highest + ops.log(ops.mean(ops.exp(stacked - highest), axis=0))
