"""The step `judge`, which accepts what Whisper wrote, drops it, or has the window read again."""

from dataclasses import dataclass

import numpy as np

from kseq.data.results import LengthLimit
from kseq.tasks.speech.data.steps.cutting import SECOND, Windows
from kseq.tasks.speech.data.steps.job import Entries, floats, integers
from kseq.tasks.speech.data.steps.whisper_prompt import AUTO
from kseq.tasks.speech.data.whisper_ids import (
    MAX_NEW_TOKENS,
    MAX_PROMPT,
    SAMPLE_RATE,
    TIMESTAMPS_PER_SECOND,
    WhisperIds,
)
from kseq.text import ops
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
    next_values,
    previous_true,
    sum_between,
)

MAX_TOKENS = MAX_PROMPT + MAX_NEW_TOKENS

_NO_SPEECH, _LOW_SCORE = 0.6, -1.0  # From section 4.5 of Radford et al. (2022).
# For noise, Whisper writes "Thank you" or "oh, oh" with confidence, but doubts that it is speech.
_WEAK_NO_SPEECH, _FEW_WORDS, _LONG_SAMPLES = 0.5, 2, 4 * SAMPLE_RATE
_MIN_LOOP_TOKENS, _LOOP_PERCENT = 20, 60
_SHORTEST_TO_SPLIT, _MISSED_FRAMES = 4 * SECOND, 3 * SECOND // 2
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
        reusable: Tensor,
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
        is_sparse = (_distinct(pieces, is_spoken) <= _FEW_WORDS) & (excerpt_length > _LONG_SAMPLES)
        is_invented = (no_speech > _NO_SPEECH) & (ops.mean(scores) < _LOW_SCORE)
        has_words = ops.any(is_spoken) & ~is_invented & ~((no_speech > _WEAK_NO_SPEECH) & is_sparse)

        if self.is_aligned:
            starts, ends = gather(token_starts, places), gather(token_ends, places)
        else:
            starts, ends = self._stamped_times(pieces, excerpt_length)
        starts = self.windows.place_in_input(kept, excerpt_length, starts)
        ends = self.windows.place_in_input(kept, excerpt_length, ends - 1) + 1
        if self.is_aligned:
            starts, ends = self.windows.trim_to_speech(speech > 0, starts, ends)
            # A mark starts with the word after it, and ends with the word before it.
            ends, following = gather(ends, previous_true(is_spoken)), next_true(is_spoken)
            starts = ops.where(following < last_index(pieces), gather(starts, following), ends)

        # A different window gives different scores, so a fault seldom recurs in both parts.
        is_loop = ((truncated > 0) | _is_repetitive(pieces)) & (end >= _SHORTEST_TO_SPLIT)
        edge = self._edge_of_missed_speech(speech > 0, is_spoken, starts, ends)
        has_missed = (edge > 0) & (end >= _SHORTEST_TO_SPLIT) & (is_translation < 1)
        around = ops.clip(edge + _MISSED_FRAMES * np.array([-1, 1], "int32"), SECOND, end - SECOND)
        is_split = is_final & has_words & (is_loop | (has_missed & self.is_aligned))
        is_repeated = is_final & has_words & (is_postponed > 0)

        # A phrase that is opened but not written is one that the model leaves for its next call.
        last_two = gather_clamped(pieces, last_index(pieces) - np.array([2, 1], "int32"))
        resumes = (last_two[1] - self.ids.first_stamp) * _STAMP_SAMPLES
        is_left = has_words & is_final & (ops.min(last_two) >= self.ids.first_stamp)
        is_left &= (resumes > 0) & (resumes < excerpt_length - SAMPLE_RATE)
        resumes = self.windows.place_in_input(kept, excerpt_length, resumes)
        size = self.windows.frames.size
        stop = ops.where(is_left, ops.maximum(resumes // size, 1), end)

        count = ops.where(truncated > 0, _length_without_repeats(pieces), last_index(pieces))
        is_cut = (truncated > 0) & self.limit.is_cut_short(length - opening_length + 1, -1.0)
        agreed = first_true(ops.not_equal(pieces, gather(draft, indices_of(pieces))))
        # The last word may be half spoken, and the full stop after it is a guess.
        settled = ops.maximum(ops.minimum(agreed, count - 2), opening_length - text_place)
        is_drafted = as_int(has_words & ~is_final)
        return {
            "pieces": pieces,
            "piece_count": count * as_int(has_words),
            "piece_starts": ops.minimum(starts, stop * size),
            "piece_ends": ops.minimum(ends, stop * size),
            "used": ops.where(is_left, stop, used),
            "language": self._language(tokens, start_place, language, is_final & has_words),
            "draft": pieces * is_drafted,
            "settled": settled * is_drafted,
            "earliest": ops.where(is_loop, end // 4, around[0]),
            "latest": as_int(is_split) * ops.where(is_loop, 3 * end // 4, around[1]),
            "reusable": ops.where(is_final, 0, reusable),
            "fault": first_fault(
                (fault > 0, fault), (is_cut & has_words & is_final, Fault.CUT_SHORT)
            ),
            "next": {"cut": is_split | is_repeated},
        }

    def _language(
        self, tokens: Tensor, start_place: Tensor, old: Tensor, is_sure: Tensor
    ) -> Tensor:
        """Returns the choice `language` for later windows: that of the first words."""
        if not self.ids.languages:
            return old
        known = np.array([*self.ids.languages.values()], "int32")
        detected = AUTO + 1 + first_true(ops.equal(known, gather(tokens, start_place)))
        return ops.where(is_sure, detected, old)

    def _stamped_times(self, pieces: Tensor, excerpt_length: Tensor) -> tuple[Tensor, Tensor]:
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


def _is_repetitive(pieces: Tensor) -> Tensor:
    """Returns whether most runs of three tokens have occurred before."""
    following, count = next_values(pieces), last_index(pieces)
    repeats = ops.sum(as_int(_occurs_earlier(pieces, following, next_values(following))))
    return (count >= _MIN_LOOP_TOKENS) & (100 * repeats > _LOOP_PERCENT * count)


def _length_without_repeats(pieces: Tensor) -> Tensor:
    """Returns the length at which a final run of three or more repeats has occurred once."""
    index, count = indices_of(pieces), last_index(pieces)
    periods = index + 1
    earlier = index - periods[:, None]
    is_new = (earlier < 0) | ops.not_equal(gather_clamped(pieces, earlier), pieces)
    ends = ops.max(ops.where(is_new & (index < count), index + 1, 0), axis=1)
    return ops.min(ops.where(count - ends >= 2 * periods, ends, count))
