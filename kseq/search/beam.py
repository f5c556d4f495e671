"""Beam search with a finished set and a sound early stop."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import keras
from keras import ops

from kseq.search.base import IMPOSSIBLE, Found, Scorer, Search, Tensor, is_possible
from kseq.search.history import History, empty_history, record, results, take_rows

MAX_WIDTH = 1024


class _Live(NamedTuple):
    """Hypotheses that go on. Rows are `batch * width`."""

    tokens: Tensor  # (rows,) The latest.
    raw_scores: Tensor  # (batch, width), best first
    state: Any
    history: History


class _Finished(NamedTuple):
    """The best that have ended. Rows are `batch * num_results`."""

    scores: Tensor  # (batch, num_results), penalised, best first
    history: History


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class Beam(Search):
    """Keeps the `width` best prefixes, and sets aside those that end.

    Results are ranked as by Wu et al. (2016), "Google's Neural Machine Translation System":

        score = raw_score / ((5 + n) / 6) ** length_penalty
                + coverage_penalty * sum_i log(min(1, sum_t attention[t, i]))

    where `n` counts the end token. The search stops when no live prefix can still enter
    the results, so stopping never changes them.

    Attributes:
        width: Live prefixes for each source.
        length_penalty: Above 0, it favours longer outputs.
        coverage_penalty: Above 0, it favours outputs that attended to the whole source.
        num_results: How many distinct outputs to return, at most `width`.

    >>> Beam(4, length_penalty=0.6, num_results=3).num_results
    3
    """

    width: int = 4
    length_penalty: float = 1.0
    coverage_penalty: float = 0.0
    num_results: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.width <= MAX_WIDTH:
            raise ValueError(f"The beam's width must be 1 to {MAX_WIDTH}, not {self.width}.")
        if not 1 <= self.num_results <= self.width:
            raise ValueError(
                f"num_results must be 1 to the beam's width ({self.width}), not {self.num_results}."
            )
        for name in ("length_penalty", "coverage_penalty"):
            if not 0 <= getattr(self, name) <= 10:  # The early stop relies on the sign.
                raise ValueError(f"{name} must be 0 to 10, not {getattr(self, name)}.")

    def __call__(self, scorer: Scorer) -> Found:
        if self.coverage_penalty and not scorer.attends:
            raise ValueError("coverage_penalty needs attention, and this decoder has none.")
        steps = self.length_limit(scorer.max_length) + 1
        batch = ops.shape(scorer.source_mask)[0]
        # All rows hold the same empty prefix, so only one of them may be extended.
        only_first = ops.array([[0.0] + [IMPOSSIBLE] * (self.width - 1)], "float32")
        live = _Live(
            tokens=ops.full((batch * self.width,), scorer.start_id, "int32"),
            raw_scores=ops.zeros((batch, 1), "float32") + only_first,
            state=scorer.initial_state(self.width, steps),
            history=empty_history(scorer, self.width, steps),
        )
        finished = _Finished(
            scores=ops.full((batch, self.num_results), IMPOSSIBLE, "float32"),
            history=empty_history(scorer, self.num_results, steps),
        )
        _, _, finished = ops.while_loop(
            partial(self._can_improve, scorer, steps),
            partial(self._advance, scorer),
            (ops.array(0, "int32"), live, finished),
        )
        return results(finished.history, finished.scores, scorer)

    def _can_improve(
        self, scorer: Scorer, steps: int, position: Tensor, live: _Live, finished: _Finished
    ) -> Tensor:
        if not scorer.never_positive:
            return position < steps
        # At best a prefix loses nothing more, and is divided by the largest length penalty.
        bound = live.raw_scores[:, 0] / math.pow((5 + steps) / 6, self.length_penalty)
        return ops.logical_and(position < steps, ops.any(bound > finished.scores[:, -1]))

    def _advance(
        self, scorer: Scorer, position: Tensor, live: _Live, finished: _Finished
    ) -> tuple[Tensor, _Live, _Finished]:
        step_scores, state, attention = scorer.step(live.tokens, position, live.state)
        step_scores = self.permitted(step_scores, position, scorer)
        vocabulary_size = step_scores.shape[-1]

        # Each prefix ends in only one way, so of 2 * width extensions, width can go on.
        totals = ops.reshape(live.raw_scores, (-1, 1)) + step_scores
        totals = ops.reshape(totals, (-1, self.width * vocabulary_size))
        raw_scores, choices = _best(totals, 2 * self.width)
        parents, tokens = choices // vocabulary_size, choices % vocabulary_size
        history = record(
            take_rows(live.history, parents),
            position,
            tokens=tokens,
            token_scores=ops.take(step_scores, choices),
            attention=ops.take(attention, parents, axis=0) if scorer.attends else None,
        )
        ends = ops.reshape(ops.equal(tokens, scorer.end_id), (-1, 2 * self.width))

        scores = self._penalised(raw_scores, position + 1, history, scorer)
        scores = ops.where(ops.logical_and(ends, is_possible(raw_scores)), scores, IMPOSSIBLE)
        finished = self._merge(finished, _Finished(scores, history))

        raw_scores, kept = _best(ops.where(ends, IMPOSSIBLE, raw_scores), self.width)
        live = _Live(
            tokens=ops.take(tokens, kept),
            raw_scores=raw_scores,
            state=take_rows(state, ops.take(parents, kept)),
            history=take_rows(history, kept),
        )
        return position + 1, live, finished

    def _penalised(
        self, raw_scores: Tensor, length: Tensor, history: History, scorer: Scorer
    ) -> Tensor:
        scores = raw_scores / ops.power((5 + ops.cast(length, "float32")) / 6, self.length_penalty)
        if not self.coverage_penalty:
            return scores
        batch, source = ops.shape(scorer.source_mask)
        coverage = ops.reshape(ops.sum(history["attention"], axis=1), (batch, -1, source))
        # Padding counts as covered, and the floor keeps the logarithm finite.
        coverage = ops.where(scorer.source_mask[:, None], ops.clip(coverage, 1e-10, 1.0), 1.0)
        return scores + self.coverage_penalty * ops.sum(ops.log(coverage), axis=-1)

    def _merge(self, old: _Finished, new: _Finished) -> _Finished:
        def side_by_side(first: Tensor, second: Tensor) -> Tensor:
            rest = ops.shape(first)[1:]
            first = ops.reshape(first, (-1, old.scores.shape[1], *rest))
            second = ops.reshape(second, (-1, new.scores.shape[1], *rest))
            return ops.reshape(ops.concatenate([first, second], axis=1), (-1, *rest))

        scores, kept = _best(ops.concatenate([old.scores, new.scores], axis=1), self.num_results)
        both = keras.tree.map_structure(side_by_side, old.history, new.history)
        return _Finished(scores, take_rows(both, kept))


def _best(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's `count` best scores, and their places in the flattened `scores`.

    Flat places suit `take`, which converts to far fewer operators than `take_along_axis`.
    """
    best, columns = ops.top_k(scores, count)
    row_starts = ops.arange(ops.shape(scores)[0])[:, None] * scores.shape[1]
    return best, ops.reshape(row_starts + columns, (-1,))
