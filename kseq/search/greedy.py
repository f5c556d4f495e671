"""Greedy search, and the loop of any search that never looks back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
from keras import ops

from kseq.search.base import Found, Scorer, Search, Tensor
from kseq.search.best import best
from kseq.search.history import History, empty_history, grown, record, results
from kseq.search.stages import loop_in_stages


class _Loop(NamedTuple):
    position: Tensor  # ()
    tokens: Tensor  # (rows,) The latest.
    running: Tensor  # (rows,)
    state: Any
    history: History


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True, kw_only=True)
class Greedy(Search):
    """Takes the best token at each step. It is the fastest search, and has no penalties.

    >>> Greedy(max_length=20)
    Greedy(min_length=0, max_length=20)
    """

    def __call__(self, scorer: Scorer) -> Found:
        def choose(scores: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
            top, places = best(scores, 1)
            return places % scores.shape[1], top[:, 0]

        history = walk(self, scorer, 1, choose)
        scores = ops.sum(history["token_scores"], axis=1, keepdims=True)
        return results(history, scores, self.most_steps(scorer), scorer)


def walk(
    search: Search,
    scorer: Scorer,
    walks: int,
    choose: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]],
) -> History:
    """Write `walks` outputs for each source. `choose(scores, position)` gives tokens and scores."""
    steps = search.most_steps(scorer)
    rows = ops.shape(scorer.source_mask)[0] * walks

    def grow(loop: _Loop, position: Tensor, count: int) -> _Loop:
        history = grown(loop.history, position + count, scorer)
        return loop._replace(state=scorer.grow(loop.state, position, count), history=history)

    def advance(loop: _Loop) -> _Loop:
        scores, state, attention = scorer.step(loop.tokens, loop.position, loop.state)
        tokens, chosen = choose(search.permitted(scores, loop.position, scorer), loop.position)
        history = record(
            loop.history,
            loop.position,
            tokens=ops.where(loop.running, tokens, scorer.pad_id),
            token_scores=ops.where(loop.running, chosen, 0.0),
            attention=ops.where(loop.running[:, None], attention, 0) if scorer.attends else None,
        )
        running = ops.logical_and(loop.running, ops.not_equal(tokens, scorer.end_id))
        return _Loop(loop.position + 1, tokens, running, state, history)

    start = _Loop(
        position=ops.array(0, "int32"),
        tokens=ops.full((rows,), scorer.start_id, "int32"),
        running=ops.ones((rows,), "bool"),
        state=scorer.initial_state(walks, steps),
        history=empty_history(scorer, walks),
    )
    end = loop_in_stages(scorer, steps, start, lambda loop: ops.any(loop.running), advance, grow)
    return end.history
