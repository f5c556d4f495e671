"""Greedy search, and the decoding loop that it shares with sampling."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import keras
from keras import ops

from kseq.search.base import Found, Scorer, Search, State, Tensor
from kseq.search.history import History, build_found, empty_history, record_step, resize_history
from kseq.search.stages import loop_in_stages
from kseq.search.top_k import top_k_flat

Choose = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""Maps a step's `(scores, position)` to the next token of each row, and its score."""


class _LoopState(NamedTuple):
    position: Tensor  # ()
    tokens: Tensor  # (rows,) The latest token of each.
    running: Tensor  # (rows,) False once the row has ended.
    state: State
    history: History


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True, kw_only=True)
class Greedy(Search):
    """Greedy search, which takes the best token at each step.

    It is the fastest search, and has no penalties.

    Args:
        min_length: The fewest tokens in an output, not counting the end token.
        max_length: The most tokens in an output. By default it is the model's limit.

    >>> Greedy(max_length=20)
    Greedy(min_length=0, max_length=20)
    """

    def __call__(self, scorer: Scorer) -> Found:
        history = decode_stepwise(self, scorer, 1, self.chooser(scorer))
        scores = ops.sum(history["token_scores"], axis=1, keepdims=True)
        return build_found(history, scores, self.max_steps(scorer), scorer)

    def chooser(self, scorer: Scorer) -> Choose:
        """Returns the function that makes one step's choice."""

        def choose(scores: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
            highest, indices = top_k_flat(scores, 1)
            return indices % scores.shape[1], highest[:, 0]

        return choose


def decode_stepwise(search: Search, scorer: Scorer, num_outputs: int, choose: Choose) -> History:
    """Decodes `num_outputs` independent outputs for each source, and returns their history."""
    steps = search.max_steps(scorer)
    rows = ops.shape(scorer.source_mask)[0] * num_outputs

    def grow(loop: _LoopState, position: Tensor, count: int) -> _LoopState:
        history = resize_history(loop.history, position + count, scorer)
        return loop._replace(state=scorer.grow(loop.state, position, count), history=history)

    def advance(loop: _LoopState) -> _LoopState:
        scores, state, attention = scorer.step(loop.tokens, loop.position, loop.state)
        scores = search.mask_disallowed(scores, loop.position, scorer)
        tokens, token_scores = choose(scores, loop.position)
        history = record_step(
            loop.history,
            loop.position,
            tokens=ops.where(loop.running, tokens, scorer.pad_id),
            token_scores=ops.where(loop.running, token_scores, 0.0),
            attention=ops.where(loop.running[:, None], attention, 0) if scorer.attends else None,
        )
        running = ops.logical_and(loop.running, ops.not_equal(tokens, scorer.end_id))
        return _LoopState(loop.position + 1, tokens, running, state, history)

    start = _LoopState(
        position=ops.array(0, "int32"),
        tokens=ops.full((rows,), scorer.start_id, "int32"),
        running=ops.ones((rows,), "bool"),
        state=scorer.initial_state(num_outputs, steps),
        history=empty_history(scorer, num_outputs),
    )
    final = loop_in_stages(scorer, steps, start, lambda loop: ops.any(loop.running), advance, grow)
    return final.history
