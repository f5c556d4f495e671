"""The steps that find the utterances in a CTC network's frames, and turn them into tokens."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kseq.tasks.speech.data.steps.ctc_scoring import FrameScorer, any_within, candidates_of
from kseq.tasks.speech.data.steps.ctc_tokens import TokenFacts
from kseq.tasks.speech.data.steps.writing import TimedDetokenizer
from kseq.text import ops
from kseq.text.job import FLOAT, Entries, integers
from kseq.text.ops import Tensor
from kseq.text.unicode import append_end
from kseq.text.vectors import (
    as_int,
    first_true,
    gather,
    indices_of,
    last_index,
    look_up,
    next_values,
    previous_true,
    where_true,
)

PAUSE = 1.0
"""The seconds without a new token that end an utterance."""

_LEAST_PROBABILITY = 1e-30


@dataclass(frozen=True)
class Utterances:
    """The steps from the kept frames to the results. An utterance is the frames `base` to `stop`.

    Attributes:
        scoring: The steps that keep the frames.
        facts: The facts of the vocabulary.
        search: The signature `search`, as a function of its inputs.
        detokenizer: Spells the timed tokens.
    """

    scoring: FrameScorer
    facts: TokenFacts
    search: Callable[..., Entries]
    detokenizer: TimedDetokenizer

    @property
    def buffers(self) -> dict[str, np.ndarray]:
        buffers = dict.fromkeys(("spoken", "muted"), integers(self.scoring.rows))
        own = {"pause": FLOAT, "piece_frames": self.detokenizer.buffers["pieces"]}
        return buffers | own | self.detokenizer.buffers

    def advance(
        self,
        path: Tensor,
        greedy: Tensor,
        gate: Tensor,
        base: Tensor,
        count: Tensor,
        pause: Tensor,
        is_flushed: Tensor,
        has_backlog: Tensor,
        drafted: Tensor,
        is_spotting: Tensor,
        phrase_tokens_length: Tensor,
    ) -> Entries:
        """Mutes the tokens that are far from speech, and looks for the end of the utterance.

        Only the frames before `known` are judged, as the detector may yet notice speech near the
        next one. So nothing depends on the pieces in which the sound arrives.
        """
        framing, before = self.scoring.framing, self.scoring.frames_before_speech
        index, is_open, known = np.arange(self.scoring.rows, dtype="int32"), gate > 0, count
        if before:
            is_open = any_within(is_open & (index < count), 0, before)
            is_pending = (path > 0) & ~is_open & (index + before >= count) & (is_flushed < 1)
            known = ops.minimum(first_true(is_pending), count)
        is_token = (greedy > 0) & is_open & (index >= base) & (index < known)
        first = ops.minimum(first_true(is_token), known)
        # The margin keeps float32's rounding from adding a frame.
        wait = ops.where(pause > 0, pause, PAUSE) * (0.99999 / self.scoring.frame_seconds)
        wait = as_int(ops.minimum(wait, float(len(index))))
        # The blanks before an utterance are dropped, unless a phrase may span the last cut.
        goes_on = (is_spotting > 0) & (first - base <= ops.minimum(wait, framing.max_frames // 2))
        start = ops.where(goes_on, base, ops.maximum(first - framing.delay_frames - 1, base))

        is_recent = any_within(is_token, wait, 0)
        paused = first_true((index > first) & ~is_recent) + 1
        stop = ops.minimum(paused, start + framing.max_frames)
        has_tokens, is_full = first < known, (stop <= known) & (stop < paused)
        has_ended = has_tokens & ((stop <= known) | (is_flushed > 0))
        known = ops.minimum(known, stop)
        spoken = ops.where(is_token & (index < known), greedy, 0)
        is_due = ops.not_equal(ops.sum(as_int(spoken > 0)), drafted) & (has_backlog < 1)
        return {
            "spoken": spoken,
            "muted": ~is_open & (path > 0),
            "base": start,
            "known": known,
            "stop": known,
            "is_full": is_full,
            "has_ended": has_ended,
            "is_due": is_due,
            "is_spotting": (is_spotting > 0) & (start <= base),
            "next": {
                "cut": is_full,
                "mark": has_tokens & (phrase_tokens_length > 0),
                "decode": has_ended,
                "draft": is_due,
                "finish": True,
            },
        }

    def cut(self, spoken: Tensor, known: Tensor, phrase_tokens_length: Tensor) -> Entries:
        """Ends an utterance of `max_frames` before its last word, or else its last character."""
        index = indices_of(spoken)
        is_later = (spoken > 0) & (index > first_true(spoken > 0))
        word = ops.max(ops.where(is_later & self.facts.is_spaced(spoken), index, 0))
        character = ops.max(ops.where(is_later & (look_up(self.facts.sizes, spoken) > 0), index, 0))
        stop = ops.where(word > 0, word, ops.where(character > 0, character, known))
        return {"stop": stop, "next": {"decode": phrase_tokens_length < 1}}

    def decode(
        self, candidates: Tensor, probabilities: Tensor, muted: Tensor, base: Tensor, stop: Tensor
    ) -> Entries:
        """Searches the utterance that has ended, and leaves the later frames for the next one."""
        frames, size = ops.arange(base, stop), self.scoring.vocabulary_size
        ids, values = candidates_of(frames, candidates, probabilities, muted)
        places = ops.reshape(ids + size * indices_of(frames)[:, None], (-1, 1))
        rows = ops.scatter(places, ops.reshape(values, (-1,)), (size * (stop - base),))
        rows = ops.log(ops.maximum(ops.reshape(rows, (1, -1, size)), _LEAST_PROBABILITY))
        found = self.search(log_probabilities=rows, length=as_int(stop - base)[None])
        return {
            "pieces": found["tokens"][0],
            "piece_frames": found["frames"][0] + base,
            "piece_count": found["length"][0],
            "is_partial": 0,
            "base": stop,
            "drafted": 0,
            "shown": 0,
            "next": {"write": True},
        }

    def draft(self, spoken: Tensor, shown: Tensor) -> Entries:
        """Gives the greedy tokens as a partial result, if they spell a character more."""
        frames = where_true(spoken > 0)
        pieces, index = gather(spoken, frames), indices_of(frames)
        sizes = look_up(self.facts.sizes, pieces)
        lead = previous_true(sizes > 0)
        is_whole = ops.equal(index - lead + 1, gather(sizes, lead))
        is_visible = is_whole & self.facts.has_text(pieces) & ~self.facts.is_space(pieces)
        piece_count = ops.max(ops.where(is_visible, index + 1, 0))
        return {
            "pieces": pieces,
            "piece_frames": frames,
            "piece_count": piece_count,
            "is_partial": 1,
            "drafted": last_index(frames),
            "shown": piece_count,
            "next": {"finish": ops.equal(piece_count, shown)},
        }

    def write(
        self,
        pieces: Tensor,
        piece_frames: Tensor,
        piece_count: Tensor,
        is_partial: Tensor,
        has_written: Tensor,
        shows_partial: Tensor,
        count: Tensor,
        scored: Tensor,
        age: Tensor,
        sound_length: Tensor,
        phrase_tokens_length: Tensor,
    ) -> Entries:
        """Returns the results of the pass, with one space between words."""
        ids = append_end(pieces[:piece_count], 0)
        kept = where_true(self.facts.has_text(ids))
        ids = gather(ids, kept)
        needed = where_true(~(self.facts.is_space(ids) & next_values(self.facts.is_spaced(ids))))
        ids, frames = gather(ids, needed), gather(piece_frames, gather(kept, needed))
        starts, ends = (
            self.scoring.time_of(frames + offset, count, scored, age, sound_length)
            for offset in (0, 1)
        )
        results = self.detokenizer.write(
            ids, last_index(ids), starts, ends, is_partial, has_written, shows_partial
        )
        return results | {"next": {"finish": (is_partial > 0) | (phrase_tokens_length < 1)}}
