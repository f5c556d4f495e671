"""The step `judge`, which accepts what Whisper wrote, drops it, or has the window read again."""

from dataclasses import dataclass

import numpy as np

from kseq.data.results import LengthLimit
from kseq.tasks.speech.data.steps.cutting import SECOND, Windows
from kseq.tasks.speech.data.steps.whisper_prompt import AUTO
from kseq.tasks.speech.data.whisper_ids import (
    MAX_NEW_TOKENS,
    MAX_PROMPT,
    SAMPLE_RATE,
    TIMESTAMPS_PER_SECOND,
    WhisperIds,
)
from kseq.text import ops
from kseq.text.job import Entries, floats, integers
from kseq.text.ops import Tensor
from kseq.text.protocol import Fault, first_fault
from kseq.text.vectors import (
    as_int,
    first_true,
    gather,
    gather_clamped,
    indices_of,
    last_index,
    look_up,
    next_true,
    previous_true,
    previous_values,
    sum_between,
)

MAX_TOKENS = MAX_PROMPT + MAX_NEW_TOKENS

_NO_SPEECH, _LOW_SCORE = 0.6, -1.0  # From section 4.5 of Radford et al. (2022).
# For noise, Whisper writes "Thank you" or "oh, oh" with confidence, but doubts that it is speech.
_WEAK_NO_SPEECH, _FEW_WORDS, _LONG_SAMPLES = 0.5, 2, 4 * SAMPLE_RATE
_LOOP_REPEATS = 16  # Few speakers repeat so many runs of three tokens in a window.
_SHORTEST_TO_SPLIT, _SHORTEST_LOOP_TO_SPLIT = 4 * SECOND, 3 * SECOND // 2
_MISSED_FRAMES = 3 * SECOND // 2
_STAMP_SAMPLES = SAMPLE_RATE // TIMESTAMPS_PER_SECOND


@dataclass(frozen=True)
class Guards:
    """The guards against Whisper's faults: invented text, loops, and speech that it skips.

    Attributes:
        windows: The steps that cut the sound.
        ids: The special tokens.
        is_spoken: For each id, whether it has a letter or a digit. The last entry is for all above.
        limit: The search's length limit.
        is_aligned: Whether the network times its tokens. Otherwise only timestamps do.
    """

    windows: Windows
    ids: WhisperIds
    is_spoken: np.ndarray
    limit: LengthLimit
    is_aligned: bool

    @property
    def buffers(self) -> dict[str, np.ndarray]:
        names = ("tokens", "token_starts", "token_ends", "draft")
        return dict.fromkeys(names, integers(MAX_TOKENS)) | {"token_scores": floats(MAX_TOKENS)}

    def judge(
        self,
        tokens: Tensor,
        length: Tensor,
        token_scores: Tensor,
        token_starts: Tensor,
        token_ends: Tensor,
        truncated: Tensor,
        opening_length: Tensor,
        start_place: Tensor,
        text_place: Tensor,
        is_postponed: Tensor,
        is_translation: Tensor,
        language: Tensor,
        speech: Tensor,
        kept: Tensor,
        excerpt_length: Tensor,
        end: Tensor,
        used: Tensor,
        is_partial: Tensor,
        draft: Tensor,
        fault: Tensor,
    ) -> Entries:
        """Returns the timed `pieces` to write, or goes back to `cut`."""
        # The network's tokens lack the opening's first. The last of `pieces` is the end token.
        places = ops.arange(ops.clip(text_place - 1, 0, length), length + 1)
        pieces, is_final = gather(tokens, places), is_partial < 1
        is_spoken = look_up(self.is_spoken, ops.minimum(pieces, len(self.is_spoken) - 1)) > 0
        scores = token_scores[ops.clip(opening_length - 1, 0, length) : length + 1]
        no_speech = 1 - ops.exp(gather(token_scores, start_place))
        no_speech = ops.where(start_place < opening_length - 1, no_speech, 0.0)
        has_words = ops.any(is_spoken) & ~self._is_invented(
            pieces, is_spoken, scores, no_speech, excerpt_length
        )
        is_accepted = has_words & is_final

        if self.is_aligned:
            times = gather(token_starts, places), gather(token_ends, places)
        else:
            times = self._timestamp_spans(pieces, excerpt_length)
        starts, ends = self._spans_in_input(
            times[0], times[1], is_spoken, speech > 0, kept, excerpt_length
        )

        # A different window gives different scores, so a fault seldom recurs in both parts.
        is_repeat = _ends_repeat(pieces)
        is_repetitive = ops.sum(as_int(is_repeat)) >= _LOOP_REPEATS
        is_loop = (truncated > 0) | is_repetitive
        # A repeat that takes no time was written once more than it was said.
        has_echo = (
            ops.any(is_repeat & is_spoken & (ends - starts < _STAMP_SAMPLES)) & self.is_aligned
        )
        is_halved = is_loop | has_echo
        edge = self._edge_of_missed_speech(speech > 0, is_spoken, starts, ends)
        has_missed = (edge > 0) & (is_translation < 1) & self.is_aligned
        shortest = ops.where(is_repetitive | has_echo, _SHORTEST_LOOP_TO_SPLIT, _SHORTEST_TO_SPLIT)
        is_split = is_accepted & (is_halved | has_missed) & (end >= shortest)
        around = edge + np.array([-1, 1], "int32") * _MISSED_FRAMES
        around = ops.clip(around, SECOND, ops.maximum(end - SECOND, SECOND))

        open_phrase = self._open_phrase(pieces, kept, excerpt_length) * as_int(is_accepted)
        stop = ops.where(open_phrase > 0, open_phrase, end) * self.windows.frames.size
        count = ops.where(is_loop, _length_without_repeats(pieces), last_index(pieces))
        is_cut = (truncated > 0) & self.limit.is_cut_short(length - opening_length + 1, -1.0)
        is_cut |= is_repetitive  # It was too short to split, so the true count is unknown.
        agreed = first_true(ops.not_equal(pieces, gather(draft, indices_of(pieces))))
        # The last word may be half spoken, and the full stop after it is a guess.
        settled = ops.maximum(ops.minimum(agreed, count - 2), opening_length - text_place)
        is_draft = as_int(has_words & ~is_final)
        return {
            "pieces": pieces,
            "piece_count": count * as_int(has_words),
            "piece_starts": ops.minimum(starts, stop),
            "piece_ends": ops.minimum(ends, stop),
            "used": ops.where(open_phrase > 0, open_phrase, used),
            "language": ops.where(is_accepted, self._language(tokens, start_place), language),
            "draft": pieces * is_draft,
            "settled": settled * is_draft,
            "earliest": ops.where(is_halved, end // 4, around[0]),
            "latest": as_int(is_split) * ops.where(is_halved, 3 * end // 4, around[1]),
            "fault": first_fault((fault > 0, fault), (is_cut & is_accepted, Fault.CUT_SHORT)),
            "next": {"cut": is_split | (is_accepted & (is_postponed > 0))},
        }

    def _is_invented(
        self, pieces: Tensor, is_spoken: Tensor, scores: Tensor, no_speech: Tensor, samples: Tensor
    ) -> Tensor:
        """Returns whether the model doubts that there is speech, and its text looks made up."""
        is_invented = (no_speech > _NO_SPEECH) & (ops.mean(scores) < _LOW_SCORE)
        if self.windows.detector:  # It has heard speech, so a few words are really all there is.
            return is_invented
        is_sparse = (_distinct(pieces, is_spoken) <= _FEW_WORDS) & (samples > _LONG_SAMPLES)
        return is_invented | ((no_speech > _WEAK_NO_SPEECH) & is_sparse)

    def _spans_in_input(
        self,
        starts: Tensor,
        ends: Tensor,
        is_spoken: Tensor,
        speech: Tensor,
        kept: Tensor,
        excerpt_length: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Turns the pieces' spans in the excerpt into spans in the input, with no pauses."""
        # An empty span at either edge of the excerpt stays empty, or it would overlap the next.
        is_past, is_begun = as_int(starts >= excerpt_length), as_int(ends > 0)
        starts = self.windows.place_in_input(kept, excerpt_length, starts) + is_past
        ends = self.windows.place_in_input(kept, excerpt_length, ends - 1) + is_begun
        if not self.is_aligned:
            return starts, ends
        starts, ends = self.windows.trim_to_speech(speech, starts, ends)
        # A mark starts with the word after it, and ends with the word before it.
        ends, following = gather(ends, previous_true(is_spoken)), next_true(is_spoken)
        return ops.where(following < last_index(ends), gather(starts, following), ends), ends

    def _open_phrase(self, pieces: Tensor, kept: Tensor, excerpt_length: Tensor) -> Tensor:
        """Returns the frame of a phrase that the model opened but left for its next call, or 0."""
        last_two = gather_clamped(pieces, last_index(pieces) - np.array([2, 1], "int32"))
        are_timestamps = ops.min(last_two) >= self.ids.first_stamp
        time = as_int(are_timestamps) * (last_two[1] - self.ids.first_stamp) * _STAMP_SAMPLES
        frame = self.windows.place_in_input(kept, excerpt_length, time) // self.windows.frames.size
        return ops.where(
            (time > 0) & (time < excerpt_length - SAMPLE_RATE), ops.maximum(frame, 1), 0
        )

    def _language(self, tokens: Tensor, start_place: Tensor) -> Tensor:
        """Returns the value of the choice `language` that the token after the start stands for."""
        known = np.array([*self.ids.languages.values()] or [0], "int32")
        return AUTO + 1 + first_true(ops.equal(known, gather(tokens, start_place)))

    def _timestamp_spans(self, pieces: Tensor, excerpt_length: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the timestamps on both sides of each piece, or else the window's bounds."""
        times = (pieces - self.ids.first_stamp) * _STAMP_SAMPLES
        starts, ends = (
            gather(times, previous_true(times >= 0)),
            gather(times, next_true(times >= 0)),
        )
        return ops.maximum(starts, 0), ops.where(ends < 0, excerpt_length, ends)

    def _edge_of_missed_speech(
        self, speech: Tensor, is_spoken: Tensor, starts: Tensor, ends: Tensor
    ) -> Tensor:
        """Returns a frame between the words and the first long speech that has none, or 0."""
        index, size = indices_of(speech), self.windows.frames.size
        starts, ends = (ops.minimum(times // size, last_index(speech)) for times in (starts, ends))
        # A token beside the missed speech may be stretched over it.
        is_brief = sum_between(speech, starts, ends) < _MISSED_FRAMES
        is_inside = (index[:, None] >= starts) & (index[:, None] <= ends)
        is_covered = ops.any(is_inside & is_spoken & is_brief, axis=1)
        before, after = previous_true(is_covered), next_true(is_covered)
        is_missed = sum_between(speech, before, after) >= _MISSED_FRAMES
        first = first_true(is_missed)
        edge = ops.where(first > 0, first, gather(after, first))
        return ops.where(ops.any(is_missed), edge, 0)


def _occurs_earlier(*columns: Tensor) -> Tensor:
    """Returns for each row of `columns` whether an earlier row is the same."""
    index = indices_of(columns[0])
    same = index < index[:, None]
    for column in columns:
        same &= ops.equal(column, column[:, None])
    return ops.any(same, axis=1)


def _distinct(pieces: Tensor, counts: Tensor) -> Tensor:
    """Returns the number of different pieces among those for which `counts` is true."""
    return ops.sum(as_int(counts & ~_occurs_earlier(pieces)))


def _ends_repeat(pieces: Tensor) -> Tensor:
    """Returns for each piece whether it ends a run of three that has occurred before."""
    previous = previous_values(pieces)
    return _occurs_earlier(pieces, previous, previous_values(previous))


def _length_without_repeats(pieces: Tensor) -> Tensor:
    """Returns the length at which a final run of three or more repeats has occurred once."""
    index, count = indices_of(pieces), last_index(pieces)
    periods = index + 1
    earlier = index - periods[:, None]
    is_new = (earlier < 0) | ops.not_equal(gather_clamped(pieces, earlier), pieces)
    ends = ops.max(ops.where(is_new & (index < count), index + 1, 0), axis=1)
    return ops.min(ops.where(count - ends >= 2 * periods, ends, count))
