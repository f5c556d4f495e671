"""Beam search, with a pool of finished hypotheses and an early stop that loses no result."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import keras
from keras import ops

from kseq.search.base import IMPOSSIBLE, Found, Scorer, Search, Tensor, is_possible, take_rows
from kseq.search.history import History, build_found, empty_history, record_step, resize_history
from kseq.search.stages import loop_in_stages
from kseq.search.top_k import top_k_flat
from kseq.search.wrapping import with_length_limits

MAX_WIDTH = 1024
LENGTH_SLACK = 5
"""The tokens added to what `length_ratio` gives, as the outputs of very short sources vary most."""


class _Live(NamedTuple):
    """The hypotheses that are still being extended. There are `batch * width` rows."""

    tokens: Tensor  # (rows,) The latest token of each.
    raw_scores: Tensor  # (batch, width), best first
    state: Any
    history: History


class _Finished(NamedTuple):
    """The best hypotheses that have ended. There are `batch * num_results` rows."""

    scores: Tensor  # (batch, num_results), penalised, best first
    history: History


class _LoopState(NamedTuple):
    position: Tensor  # ()
    live: _Live
    finished: _Finished
    dropped: Tensor  # (batch, 1) An upper bound on dropped prefixes' scores, or () with no proof.


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class Beam(Search):
    """Beam search, which extends the `width` best prefixes and sets aside those that end.

    Results are ranked as by Wu et al. (2016), "Google's Neural Machine Translation System":

        score = raw_score / ((5 + n) / 6) ** length_penalty
                + coverage_penalty * sum_i log(min(1, sum_t attention[t, i]))

    where `n` is the output's length, including the end token. The search stops when no live prefix
    can still enter the results, so stopping never changes them.

    Args:
        width: The number of live prefixes for each source.
        length_penalty: Values above 0 favour longer outputs.
        coverage_penalty: Values above 0 favour outputs that attended to the whole source.
        num_results: How many distinct outputs to return, at most `width`.
        length_ratio: If given, `n` counts at most `length_ratio * source length + 5` tokens (Huang
            et al. 2017, "When to Finish?"). Longer outputs are allowed, but gain nothing from their
            length. The search can then stop far sooner, whatever its `max_length`. The scores of a
            globally normalised model can always rise, so for such a model this length is a hard
            limit, like `max_length`.
        min_length: The fewest tokens in an output, not counting the end token.
        max_length: The most tokens in an output. By default it is the model's limit.

    >>> Beam(4, length_penalty=0.6, num_results=3).num_results
    3
    """

    reports_proof: ClassVar[bool] = False

    width: int = 4
    length_penalty: float = 1.0
    coverage_penalty: float = 0.0
    num_results: int = 1
    length_ratio: float | None = None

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
        if self.length_ratio is not None and not 0 < self.length_ratio <= 4096:
            raise ValueError(f"length_ratio must be above 0, to 4096, not {self.length_ratio}.")

    def check_global(self) -> None:
        if self.length_penalty or self.coverage_penalty:
            raise ValueError(
                "A globally normalised model's scores already compare outputs of any length, and "
                "can be positive, so a penalty would distort them. Set the penalties to 0."
            )

    def __call__(self, scorer: Scorer) -> Found:
        if self.coverage_penalty and (not scorer.attends or scorer.attention_size):
            raise ValueError("coverage_penalty needs attention, and this decoder has none.")
        steps = self.max_steps(scorer)
        batch = ops.shape(scorer.source_mask)[0]
        rewarded = self._rewarded_length(scorer, steps - scorer.max_prefix_length)
        limits = None
        if self.length_ratio and not scorer.never_positive:
            limits = ops.maximum(ops.cast(rewarded[:, 0], "int32") - 1, self.min_length)
            scorer = with_length_limits(scorer, limits + scorer.prefix_length)
        # All rows hold the same empty prefix, so only one of them may be extended.
        first_only = ops.array([[0.0] + [IMPOSSIBLE] * (self.width - 1)], "float32")
        live = _Live(
            tokens=ops.full((batch * self.width,), scorer.start_id, "int32"),
            raw_scores=ops.zeros((batch, 1), "float32") + first_only,
            state=scorer.initial_state(self.width, steps),
            history=empty_history(scorer, self.width),
        )
        no_scores = ops.full((batch, self.num_results), IMPOSSIBLE, "float32")
        finished = _Finished(no_scores, empty_history(scorer, self.num_results))
        divisor = self._length_divisor(rewarded)
        dropped = ops.full((batch, 1), IMPOSSIBLE, "float32") if self.reports_proof else ()
        start = _LoopState(ops.array(0, "int32"), live, finished, dropped)
        can_improve = partial(self._can_improve, scorer, divisor)
        advance = partial(self._advance, scorer, rewarded)
        final = loop_in_stages(scorer, steps, start, can_improve, advance, partial(_grow, scorer))
        found = build_found(final.finished.history, final.finished.scores, steps, scorer)
        if limits is not None:
            found = found._replace(truncated=found.length - scorer.prefix_length >= limits[:, None])
        if self.reports_proof:
            is_beaten = final.dropped / divisor <= found.score[:, -1:]
            found = found._replace(proven=(is_beaten | ~is_possible(final.dropped))[:, 0])
        if scorer.forced_lengths is not None:
            forced = ops.cast(ops.arange(steps) < scorer.forced_lengths[:, None, None], "float32")
            found = found._replace(score=found.score + ops.sum(found.token_scores * forced, -1))
        return found

    def _rewarded_length(self, scorer: Scorer, steps: int) -> Tensor:
        """Returns the most tokens that the length penalty counts, shape `(batch, 1)`."""
        source_length = ops.sum(ops.cast(scorer.source_mask, "float32"), axis=1, keepdims=True)
        return ops.minimum((self.length_ratio or steps) * source_length + LENGTH_SLACK, steps)

    def _length_divisor(self, length: Tensor) -> Tensor:
        """Returns what the length penalty divides a raw score by at `length` tokens."""
        return ops.power((5 + length) / 6, self.length_penalty)

    def _can_improve(self, scorer: Scorer, largest_divisor: Tensor, loop: _LoopState) -> Tensor:
        """Returns whether any live hypothesis in the batch could still enter the results."""
        if not scorer.never_positive:
            return ops.any(is_possible(loop.live.raw_scores))
        # At best a prefix loses nothing more, and is divided by the largest length penalty.
        bound = loop.live.raw_scores[:, :1] / largest_divisor
        return ops.any(bound > loop.finished.scores[:, -1:])

    def _advance(self, scorer: Scorer, rewarded: Tensor, loop: _LoopState) -> _LoopState:
        """Extends the live hypotheses by a token, and moves those that end to the finished pool."""
        position, live, finished, dropped = loop
        step_scores, state, attention = scorer.step(live.tokens, position, live.state)
        step_scores = self.mask_disallowed(step_scores, position, scorer)
        vocabulary_size = step_scores.shape[-1]

        # Each prefix ends in only one way, so at least width of 2 * width extensions stay live.
        totals = ops.reshape(live.raw_scores, (-1, 1)) + step_scores
        totals = ops.reshape(totals, (-1, self.width * vocabulary_size))
        raw_scores, indices = top_k_flat(totals, 2 * self.width)
        if scorer.forced_lengths is not None:
            is_forced = (position < scorer.forced_lengths[:, None]) & is_possible(raw_scores)
            raw_scores = ops.where(is_forced, 0.0, raw_scores)
        parents, tokens = indices // vocabulary_size, indices % vocabulary_size
        history = record_step(
            take_rows(live.history, parents),
            position,
            tokens=tokens,
            token_scores=ops.take(step_scores, indices),
            attention=ops.take(attention, parents, axis=0) if scorer.attends else None,
        )
        is_end = ops.reshape(ops.equal(tokens, scorer.end_id), (-1, 2 * self.width))

        length = ops.cast(ops.maximum(position + 1 - scorer.prefix_length, 0), "float32")
        scores = self._apply_penalties(raw_scores, ops.minimum(length, rewarded), history, scorer)
        scores = ops.where(ops.logical_and(is_end, is_possible(raw_scores)), scores, IMPOSSIBLE)
        finished = self._merge(finished, _Finished(scores, history))

        raw_scores, kept = top_k_flat(ops.where(is_end, IMPOSSIBLE, raw_scores), self.width)
        live = _Live(
            tokens=ops.take(tokens, kept),
            raw_scores=raw_scores,
            state=scorer.reorder(state, ops.take(parents, kept)),
            history=take_rows(history, kept),
        )
        if self.reports_proof:
            dropped = ops.maximum(dropped, raw_scores[:, -1:])
        return _LoopState(position + 1, live, finished, dropped)

    def _apply_penalties(
        self, raw_scores: Tensor, length: Tensor, history: History, scorer: Scorer
    ) -> Tensor:
        """Returns the scores with the length and coverage penalties, `(batch, candidates)`."""
        scores = raw_scores / self._length_divisor(length)
        if not self.coverage_penalty:
            return scores
        batch, source = ops.shape(scorer.source_mask)
        coverage = ops.reshape(ops.sum(history["attention"], axis=1), (batch, -1, source))
        # Padding counts as covered, and the floor keeps the logarithm finite.
        coverage = ops.where(scorer.source_mask[:, None], ops.clip(coverage, 1e-10, 1.0), 1.0)
        return scores + self.coverage_penalty * ops.sum(ops.log(coverage), axis=-1)

    def _merge(self, old: _Finished, new: _Finished) -> _Finished:
        """Returns each source's `num_results` best hypotheses from two finished pools."""

        def concatenate_by_source(first: Tensor, second: Tensor) -> Tensor:
            rest = ops.shape(first)[1:]
            first = ops.reshape(first, (-1, old.scores.shape[1], *rest))
            second = ops.reshape(second, (-1, new.scores.shape[1], *rest))
            return ops.reshape(ops.concatenate([first, second], axis=1), (-1, *rest))

        scores, kept = top_k_flat(
            ops.concatenate([old.scores, new.scores], axis=1), self.num_results
        )
        history = keras.tree.map_structure(concatenate_by_source, old.history, new.history)
        return _Finished(scores, take_rows(history, kept))


def _grow(scorer: Scorer, loop: _LoopState, position: Tensor, count: int) -> _LoopState:
    """Returns the loop's state with room in its buffers for `count` steps from `position`."""
    live, finished = loop.live, loop.finished
    state = scorer.grow(live.state, position, count)
    history = resize_history(live.history, position + count, scorer)
    finished = finished._replace(history=resize_history(finished.history, position + count, scorer))
    return loop._replace(live=live._replace(state=state, history=history), finished=finished)
