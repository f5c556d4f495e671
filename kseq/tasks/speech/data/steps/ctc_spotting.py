"""The steps that find a listed phrase in an utterance, with any words before and after it.

This is the forward algorithm of CTC (Graves et al. 2006) for all phrases at once, in which a path
may enter a phrase wherever a word starts. It stops at each *border*, where the greedy tokens show
that a word has ended, and reads the probability that the text so far ends with each phrase.

A phrase that is more likely than not ends the utterance there. But while a longer phrase that
contains it is under way, it is only *held*, and that one may take its place.
"""

from dataclasses import dataclass

import numpy as np

from kseq.tasks.speech.data.steps.ctc_scoring import FrameScorer, candidates_of
from kseq.tasks.speech.data.steps.ctc_tokens import TokenFacts
from kseq.text import ops
from kseq.text.job import FLOAT, Entries, floats
from kseq.text.ops import Tensor
from kseq.text.vectors import (
    argmax,
    as_int,
    first_true,
    gather,
    indices_of,
    next_true,
    next_values,
    previous_true,
    previous_values,
)

ANYWHERE = 1  # A value of the choice `scope`, which counts from 1.
_LIKELY, _UNDER_WAY = 0.5, 0.25
# The seconds of blanks that make a border after a whole word's token, and after any other.
_AFTER_WORD, _AFTER_PIECE = 0.12, 0.4


@dataclass(frozen=True)
class KeywordSpotter:
    """The steps `mark` and `spot`, which take turns until no border is left.

    The utterance's first `spotted` frames have been read. If a phrase is held, it ends after
    `held` frames.

    Attributes:
        scoring: The steps that keep the frames.
        facts: The facts of the vocabulary.
        capacity: The most tokens in the list of phrases.
    """

    scoring: FrameScorer
    facts: TokenFacts
    capacity: int

    @property
    def buffers(self) -> dict[str, np.ndarray]:
        forward = dict.fromkeys(("on_token", "on_blank"), floats(self.capacity))
        return forward | {"at_border": FLOAT, "best_confidence": FLOAT}

    def mark(
        self,
        spoken: Tensor,
        path: Tensor,
        muted: Tensor,
        base: Tensor,
        known: Tensor,
        stop: Tensor,
        spotted: Tensor,
        has_ended: Tensor,
        is_due: Tensor,
        scope: Tensor,
    ) -> Entries:
        """Finds the next `border`. The end of the utterance is the last one."""
        index, is_token = np.arange(self.scoring.rows, dtype="int32"), spoken > 0
        after_word, after_piece = (
            max(1, round(seconds / self.scoring.frame_seconds))
            for seconds in (_AFTER_WORD, _AFTER_PIECE)
        )
        last = previous_true((path > 0) & (muted < 1))
        wait = ops.where(self.facts.closes_word(gather(path, last)), after_word, after_piece)
        is_border = (is_token & self.facts.opens_word(spoken)) | ops.equal(index - last, wait)
        is_new = index > ops.maximum(first_true(is_token), base + spotted)
        border = first_true(is_border & is_new & ops.equal(scope, ANYWHERE))
        is_last = border >= known
        return {
            "border": ops.where(is_last, ops.maximum(stop, base + spotted), border),
            "is_last": is_last,
            "next": {"spot": ~is_last | (has_ended > 0), "draft": is_due > 0, "finish": True},
        }

    def spot(
        self,
        candidates: Tensor,
        probabilities: Tensor,
        muted: Tensor,
        spoken: Tensor,
        base: Tensor,
        spotted: Tensor,
        border: Tensor,
        is_last: Tensor,
        is_full: Tensor,
        stop: Tensor,
        has_ended: Tensor,
        scope: Tensor,
        phrase_tokens: Tensor,
        phrase_tokens_length: Tensor,
        is_spotting: Tensor,
        on_token: Tensor,
        on_blank: Tensor,
        at_border: Tensor,
        held: Tensor,
        held_size: Tensor,
        best_line: Tensor,
        best_confidence: Tensor,
    ) -> Entries:
        """Reads the frames up to the `border`, and decides whether a phrase ends the utterance."""
        tokens, frames = (
            phrase_tokens[:phrase_tokens_length],
            ops.arange(base + spotted, border + 1),
        )
        is_anywhere, is_held = ops.equal(scope, ANYWHERE), held > 0
        goes_on = ops.cast(is_spotting > 0, "float32")
        on_token, on_blank, at_border, ended = self._forward(
            tokens,
            *candidates_of(frames, candidates, probabilities, muted),
            gather(spoken, frames),
            is_anywhere,
            is_held,
            on_token[:phrase_tokens_length] * goes_on,
            on_blank[:phrase_tokens_length] * goes_on,
            ops.where(is_spotting > 0, at_border, 1.0),
        )
        is_break = tokens < 1
        lines, starts = ops.cumsum(as_int(is_break), axis=0), previous_true(is_break)
        depths, sizes = indices_of(tokens) - starts, next_true(is_break) - starts - 1
        scores = ops.minimum(on_token + on_blank + ended, 1.0)
        scores = ops.where(~is_break & ops.equal(depths, sizes), scores, 0.0)
        # Two likely phrases overlap, so the longer one contains the other.
        best = argmax(ops.where(scores > _LIKELY, ops.cast(sizes, "float32"), scores))
        score = gather(scores, best)
        is_likely = score > _LIKELY
        is_better = is_likely | (~is_held & (score > best_confidence))
        held = ops.where(is_likely, border - base, held)
        held_size = ops.where(is_likely, gather(sizes, best), held_size)

        # While a phrase is held, only the paths of the phrases that contain it go on.
        is_kept = ops.cast((held < 1) | ((depths >= held_size) & (sizes > held_size)), "float32")
        on_token, on_blank = on_token * is_kept, on_blank * is_kept
        under_way = ops.max(ops.scatter(starts[:, None], on_token + on_blank, ops.shape(tokens)))
        ends = (is_last > 0) | ((held > 0) & (under_way < _UNDER_WAY))
        return {
            "on_token": on_token,
            "on_blank": on_blank,
            "at_border": at_border,
            # A phrase may span the cut of speech that is too long for one utterance.
            "is_spotting": ~ends | ((is_full > 0) & (held < 1) & is_anywhere),
            "spotted": ops.where(ends, 0, border - base),
            "held": ops.where(ends, 0, held),
            "held_size": held_size,
            "best_line": ops.where(is_better, gather(lines, best), best_line),
            "best_confidence": ops.where(is_better, score, best_confidence),
            "stop": ops.where(ends, ops.where(held > 0, base + held, border), stop),
            "has_ended": ends | (has_ended > 0),
            "next": {"mark": ~ends},
        }

    def _forward(
        self,
        tokens: Tensor,
        ids: Tensor,
        values: Tensor,
        spoken: Tensor,
        is_anywhere: Tensor,
        is_held: Tensor,
        *state: Tensor,
    ) -> tuple[Tensor, ...]:
        """Returns the forward probabilities after all but the last of the frames `ids`, `values`.

        They are those of the paths that are on each of `tokens`, on the blank after it, and at the
        border of a word. The fourth result is that of the paths that have gone from each token to a
        new word since the last greedy token.
        """

        def weight(mask: Tensor) -> Tensor:
            return ops.cast(mask, "float32")

        blank = ops.sum(values * weight(ids < 1), axis=1)
        opening, closing = (
            ops.sum(values * weight(test(ids) & (ids > 0) & is_anywhere), axis=1)
            for test in (self.facts.opens_word, self.facts.closes_word)
        )
        is_real, opens = weight(tokens > 0), weight(self.facts.opens_word(tokens) & is_anywhere)
        is_first = weight((previous_values(tokens) < 1) & ~is_held)
        # Only a blank between two different tokens may be skipped.
        may_skip, is_quiet = weight(ops.not_equal(tokens, next_values(tokens))), weight(spoken < 1)

        def advance(
            frame: Tensor, on_token: Tensor, on_blank: Tensor, at_border: Tensor, ended: Tensor
        ) -> tuple[Tensor, ...]:
            size = (self.scoring.vocabulary_size,)
            row = ops.scatter(gather(ids, frame)[:, None], gather(values, frame), size)
            emitted, total = gather(row, tokens) * is_real, on_token + on_blank
            arriving = ops.pad(on_blank + on_token * may_skip, [(1, 0)])[:-1]
            arriving += is_first * ops.maximum(opens, at_border)
            leaving = total * (gather(opening, frame) - emitted * opens)
            return (
                frame + 1,
                ops.minimum(on_token + arriving, 1.0) * emitted,
                total * gather(blank, frame),
                at_border * gather(blank, frame) + gather(closing, frame),
                (ended + leaving) * gather(is_quiet, frame),
            )

        start, last = (0, *state, ops.zeros_like(is_real)), ops.length(spoken) - 1
        return tuple(ops.while_loop(lambda frame, *_: frame < last, advance, start)[1:])
