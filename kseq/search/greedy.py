"""Greedy search."""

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
    tokens: Tensor  # (batch,) The latest.
    running: Tensor  # (batch,)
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
        steps = self.most_steps(scorer)
        batch = ops.shape(scorer.source_mask)[0]

        def grow(loop: _Loop, position: Tensor, count: int) -> _Loop:
            history = grown(loop.history, position + count, scorer)
            return loop._replace(state=scorer.grow(loop.state, position, count), history=history)

        def advance(loop: _Loop) -> _Loop:
            scores, state, attention = scorer.step(loop.tokens, loop.position, loop.state)
            top, places = best(self.permitted(scores, loop.position, scorer), 1)
            tokens = places % scores.shape[1]
            history = record(
                loop.history,
                loop.position,
                tokens=ops.where(loop.running, tokens, scorer.pad_id),
                token_scores=ops.where(loop.running, top[:, 0], 0.0),
                attention=ops.where(loop.running[:, None], attention, 0)
                if scorer.attends
                else None,
            )
            running = ops.logical_and(loop.running, ops.not_equal(tokens, scorer.end_id))
            return _Loop(loop.position + 1, tokens, running, state, history)

        start = _Loop(
            position=ops.array(0, "int32"),
            tokens=ops.full((batch,), scorer.start_id, "int32"),
            running=ops.ones((batch,), "bool"),
            state=scorer.initial_state(1, steps),
            history=empty_history(scorer, 1),
        )
        end = loop_in_stages(
            scorer, steps, start, lambda loop: ops.any(loop.running), advance, grow
        )
        scores = ops.sum(end.history["token_scores"], axis=1, keepdims=True)
        return results(end.history, scores, steps, scorer)
