"""Functions that build a new `Scorer` from others: by changing scores, or by averaging them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from keras import ops

from kseq.search.base import IMPOSSIBLE, Scorer, State, Tensor, take_rows

ChangeScores = Callable[[Tensor, Tensor, Tensor, Tensor | None, State], tuple[Tensor, State]]
"""Maps `(tokens, position, scores, attention, extra_state)` to new scores and extra state."""


def wrapped(
    scorer: Scorer,
    change: ChangeScores,
    initial: Callable[[Tensor, int], State] = lambda rows, length: (),
) -> Scorer:
    """Wraps a scorer so that a function changes each step's scores.

    The function can keep extra state for each hypothesis, which is reordered with the hypotheses.

    Args:
        scorer: The scorer to wrap.
        change: Maps `(tokens, position, scores, attention, extra_state)` to the new scores and the
            new extra state. `tokens` are those that the step has just read.
        initial: Maps `(rows, length)` to the extra state at the start of a search of `length`
            steps: nested tensors, each `(rows, ...)`. By default there is none.

    Returns:
        The new scorer.
    """

    def initial_state(beams: int, length: int) -> State:
        rows = ops.shape(scorer.source_mask)[0] * beams
        return scorer.initial_state(beams, length), initial(rows, length)

    def step(tokens: Tensor, position: Tensor, state: State) -> tuple[Tensor, State, Tensor | None]:
        scores, inner, attention = scorer.step(tokens, position, state[0])
        scores, extra = change(tokens, position, scores, attention, state[1])
        return scores, (inner, extra), attention

    return replace(
        scorer,
        initial_state=initial_state,
        step=step,
        grow=lambda state, position, count: (scorer.grow(state[0], position, count), state[1]),
        reorder=lambda state, rows: (scorer.reorder(state[0], rows), take_rows(state[1], rows)),
    )


def with_forced_prefixes(scorer: Scorer, prefixes: Tensor) -> Scorer:
    """Returns a scorer whose outputs start with each source's row of the padded `prefixes`.

    The forced tokens keep their true scores.
    """
    prefixes = ops.pad(prefixes, ((0, 0), (0, 1)), constant_values=scorer.pad_id)

    def change(_: Tensor, position: Tensor, scores: Tensor, *__: object) -> tuple[Tensor, State]:
        tokens = ops.take(prefixes, ops.minimum(position, ops.shape(prefixes)[1] - 1), axis=1)
        return _force_tokens(scores, tokens, ops.not_equal(tokens, scorer.pad_id)), ()

    lengths = ops.sum(ops.cast(ops.not_equal(prefixes, scorer.pad_id), "int32"), axis=1)
    return replace(wrapped(scorer, change), forced_lengths=lengths)


def with_length_limits(scorer: Scorer, limits: Tensor) -> Scorer:
    """Returns a scorer that forces the end token after `limits` tokens, shape `(batch,)`."""

    def change(_: Tensor, position: Tensor, scores: Tensor, *__: object) -> tuple[Tensor, State]:
        return _force_tokens(scores, ops.zeros_like(limits) + scorer.end_id, position >= limits), ()

    return wrapped(scorer, change)


def _force_tokens(scores: Tensor, tokens: Tensor, applies: Tensor) -> Tensor:
    """Rules out all but one token in the rows of each source for which `applies` is True.

    `tokens` holds the token to keep for each source. It and `applies` have the shape `(batch,)`.
    """
    size = scores.shape[-1]
    is_other = ops.cast(ops.not_equal(np.arange(size, dtype="int32"), tokens[:, None]), "float32")
    ruled_out = is_other * ops.cast(applies, "float32")[:, None]
    by_source = ops.reshape(scores, (ops.shape(tokens)[0], -1, size))
    return ops.reshape(by_source + ruled_out[:, None] * IMPOSSIBLE, (-1, size))


def ensemble_scorer(members: Sequence[Scorer]) -> Scorer:
    """Returns a scorer that averages the members' probabilities, with the first one's attention."""
    paired = partial(zip, members, strict=True)  # Pairs each member with its part of the state.

    def step(tokens: Tensor, position: Tensor, state: State) -> tuple[Tensor, State, Tensor | None]:
        steps = [member.step(tokens, position, part) for member, part in paired(state)]
        scores, state, attention = zip(*steps, strict=True)
        return log_mean_exp(scores), state, attention[0]

    def initial_state(beams: int, length: int) -> State:
        return tuple(member.initial_state(beams, length) for member in members)

    def grow(state: State, position: Tensor, count: int) -> State:
        return tuple(member.grow(part, position, count) for member, part in paired(state))

    def reorder(state: State, rows: Tensor) -> State:
        return tuple(member.reorder(part, rows) for member, part in paired(state))

    return replace(members[0], initial_state=initial_state, step=step, grow=grow, reorder=reorder)


def log_mean_exp(scores: Sequence[Tensor]) -> Tensor:
    """Returns the logarithm of the mean of several distributions, given their logarithms."""
    stacked = ops.stack(scores)
    highest = ops.max(stacked, axis=0)
    return highest + ops.log(ops.mean(ops.exp(stacked - highest), axis=0))
