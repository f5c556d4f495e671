"""The steps that run a CTC network on the host's sound, and keep what it says of each frame.

The table holds `count` frames. Those before `base` have been answered, and go when more are kept.
No index counts from the start of the stream, so none can overflow. The steps that run for each
chunk keep their shapes in a file, as LiteRT would otherwise plan them anew on each call.
"""

import math
from dataclasses import dataclass

import numpy as np

from kseq.tasks.speech.data.steps.hearing import (
    AUDIBLE,
    MAX_AMPLITUDE,
    Detector,
    Frames,
    VoiceActivity,
    frame_powers,
)
from kseq.text import ops
from kseq.text.job import Entries, floats, integers
from kseq.text.ops import Tensor
from kseq.text.protocol import Fault, first_fault
from kseq.text.vectors import as_int, gather, gather_clamped, indices_of, sum_between

CANDIDATES = 16
"""The likeliest tokens of a frame that are kept. So the table does not grow with the vocabulary."""

_BEFORE, _AFTER = 0.42, 0.26  # In seconds. A detector notices speech late, and no faint ending.
_OLD = 1 << 29  # The count of consumed samples stops here. No time reaches back so far.


@dataclass(frozen=True)
class Framing:
    """The sizes of a CTC model's frames, chunks and state. A file's manifest stores these fields.

    Attributes:
        frame_samples: The number of samples from one frame to the next.
        chunk_frames: The number of frames in one call of the signature `stream`.
        delay_frames: The number of frames by which a token lags behind its sound.
        max_frames: The most frames in an utterance. A longer one is cut between two words.
        state_size: The number of floats that one call hands to the next.
    """

    frame_samples: int
    chunk_frames: int
    delay_frames: int
    max_frames: int
    state_size: int

    @property
    def chunk_samples(self) -> int:
        return self.frame_samples * self.chunk_frames


@dataclass(frozen=True)
class FrameScorer:
    """The steps around the signature `stream`.

    Attributes:
        framing: The model's sizes.
        sample_rate: The model's rate, in Hz.
        vocabulary_size: The number of tokens that the network scores.
        detector: Tells speech from other sound. With None, all that is audible counts as speech.
        chunks: The most chunks in one call of `stream`.
    """

    framing: Framing
    sample_rate: int
    vocabulary_size: int
    detector: Detector | None
    chunks: int

    @property
    def frame_seconds(self) -> float:
        return self.framing.frame_samples / self.sample_rate

    @property
    def frames_before_speech(self) -> int:
        """The most frames by which a token may come before any speech is noticed."""
        return math.ceil(_BEFORE / self.frame_seconds) if self.detector else 0

    @property
    def frames_after_speech(self) -> int:
        """The most frames by which a token may follow the last speech."""
        margin = math.ceil(_AFTER / self.frame_seconds) if self.detector else 0
        return 2 * self.framing.delay_frames + 1 + margin

    @property
    def rows(self) -> int:
        """The length of a vector with a value for each kept frame. The last one is never real."""
        new = self.chunks * self.framing.chunk_frames
        return self.framing.max_frames + self.frames_before_speech + new + 1

    @property
    def buffers(self) -> dict[str, np.ndarray]:
        framing, frames = self.framing, self.chunks * self.framing.chunk_frames
        buffers = {
            # With room for one chunk more, a pass can tell that the host has a backlog.
            "input": floats((self.chunks + 1) * framing.chunk_samples),
            "audio": floats(self.chunks * framing.chunk_samples),
            "log_probabilities": floats(frames * self.vocabulary_size),
            "candidates": integers(self.rows * CANDIDATES),
            "probabilities": floats(self.rows * CANDIDATES),
            **dict.fromkeys(("state", "next_state"), floats(framing.state_size)),
            **dict.fromkeys(("tokens", "speech"), integers(frames)),
            **dict.fromkeys(("path", "greedy", "gate"), integers(self.rows)),
        }
        if self.detector:
            buffers |= self._hearing.buffers | {"last_samples": floats(self._hearing.frames.size)}
        return buffers

    @property
    def _hearing(self) -> VoiceActivity:
        """Hears the `audio`, after what the detector's last whole frame left over."""
        assert self.detector
        capacity = self.chunks * self.framing.chunk_samples + Frames(self.sample_rate, 0).size
        return VoiceActivity(Frames(self.sample_rate, capacity), self.detector)

    def feed(
        self,
        input: Tensor,
        input_length: Tensor,
        final: Tensor,
        scored: Tensor,
        has_ended: Tensor,
        next_state: Tensor,
        pause: Tensor,
        pause_length: Tensor,
        threshold: Tensor,
        phrases_length: Tensor,
        phrase_tokens_length: Tensor,
        has_bad_phrases: Tensor,
    ) -> Entries:
        """Gives the network the input's whole chunks. At the end of the sound, silence follows.

        The first `scored` samples of the input, and of that silence, have been through the network.
        After a pass that ended an utterance, the frames that are left are looked at first.
        If a choice is wrong, the sound is skipped.
        """
        framing, chunk = self.framing, self.framing.chunk_samples
        length, is_final = ops.clip(input_length, 0, (self.chunks + 1) * chunk), final > 0
        silence = framing.delay_frames * framing.frame_samples
        waiting = (length - scored + ops.where(is_final, silence + chunk - 1, 0)) // chunk
        has_bad_number = ((pause_length > 0) & ~(pause > 0)) | ~(
            (threshold >= 0) & (threshold <= 1)
        )
        is_refused = has_bad_number | (has_bad_phrases > 0)
        waiting = ops.where(is_refused, 0, waiting)
        chunks = ops.where(has_ended > 0, 0, ops.clip(waiting, 0, self.chunks))

        sound = input[: (1 if self.chunks == 1 else ops.maximum(chunks, 1)) * chunk]
        sound = ops.where(indices_of(sound) < ops.minimum(length, chunks * chunk), sound, 0.0)
        is_valid = ops.abs(sound) <= MAX_AMPLITUDE  # So that NaN fails.
        frames = ops.reshape(ops.where(is_valid, sound, 0.0), (-1, framing.frame_samples))
        is_flushed = is_final & (waiting <= chunks)
        return {
            "audio": ops.reshape(frames, (-1,)),
            "state": next_state,
            "speech": frame_powers(frames) >= AUDIBLE,
            "new_count": chunks * framing.chunk_frames,
            "sound_length": length,
            "is_flushed": is_flushed,
            "has_backlog": is_final | (waiting > chunks),
            "scored": ops.where(is_refused, length, scored),
            "fault": first_fault(
                (has_bad_number, Fault.BAD_NUMBER),
                (has_bad_phrases > 0, Fault.BAD_PHRASES),
                (~ops.all(is_valid), Fault.BAD_SOUND),
            ),
            **dict.fromkeys(("output_length", "segment_count", "word_count"), 0),
            **dict.fromkeys(("partial", "matched"), 0),
            "next": {
                "spell": (phrases_length > 0) & (phrase_tokens_length < 1) & ~is_refused,
                "advance": (chunks < 1) & (is_flushed | (has_ended > 0)),
                "finish": chunks < 1,
            },
        }

    def hear(
        self,
        audio: Tensor,
        new_count: Tensor,
        speech: Tensor,
        last_samples: Tensor,
        unheard: Tensor,
        voice: Tensor,
        detector_state: Tensor,
        last_powers: Tensor,
        last_voiced: Tensor,
    ) -> Entries:
        """Leaves in `speech` only the frames within which the detector reports a voice."""
        hearing, step = self._hearing, self.framing.frame_samples
        size, capacity, samples = hearing.frames.size, hearing.frames.capacity, new_count * step
        joined = ops.concatenate([last_samples, audio, floats(size)])
        sound = ops.reshape(joined[size - unheard : size - unheard + capacity], (capacity,))
        state = detector_state, last_powers, last_voiced
        heard = hearing.hear(sound, unheard + samples, np.int32(0), np.int32(0), voice, *state)
        starts = unheard + indices_of(speech) * step
        voiced = sum_between(heard["voice"], starts // size, (starts + step) // size)
        return {
            "speech": (speech > 0) & (voiced > 0),
            "last_samples": joined[samples : samples + size],
            "unheard": (unheard + samples) % size,
            **{name: heard[name] for name in ("detector_state", "last_powers", "last_voiced")},
        }

    def keep(
        self,
        log_probabilities: Tensor,
        tokens: Tensor,
        speech: Tensor,
        new_count: Tensor,
        candidates: Tensor,
        probabilities: Tensor,
        path: Tensor,
        greedy: Tensor,
        gate: Tensor,
        gate_left: Tensor,
        base: Tensor,
        count: Tensor,
        scored: Tensor,
    ) -> Entries:
        """Appends the new frames. A frame's `gate` is 1 if there was speech shortly before."""
        new = self.framing.chunk_frames if self.chunks == 1 else new_count
        rows = ops.reshape(log_probabilities[: new * self.vocabulary_size], (new, -1))
        scores, ids = ops.top_k(rows, CANDIDATES)
        index, reach = ops.arange(new), self.frames_after_speech
        is_open = any_within(speech[:new] > 0, reach, 0) | (index < gate_left)
        open_until = ops.max(ops.where(speech[:new] > 0, index + reach + 1, gate_left))
        sources = np.arange(self.rows, dtype="int32") + base
        sources = ops.where(sources < count, sources, sources - count + self.rows)
        sources = ops.minimum(sources, self.rows + new - 1)

        def appended(old: Tensor, values: Tensor) -> Tensor:
            old = ops.reshape(old, (self.rows, *values.shape[1:]))
            return ops.reshape(gather(ops.concatenate([old, values]), sources), (-1,))

        return {
            "candidates": appended(candidates, ids),
            "probabilities": appended(probabilities, ops.exp(scores)),
            "path": appended(path, ids[:, 0]),
            "greedy": appended(greedy, tokens[:new]),
            "gate": appended(gate, as_int(is_open)),
            "gate_left": ops.maximum(open_until - new, 0),
            "base": 0,
            "count": count - base + new_count,
            "scored": scored + new_count * self.framing.frame_samples,
        }

    def time_of(
        self, frames: Tensor, count: Tensor, scored: Tensor, age: Tensor, sound_length: Tensor
    ) -> Tensor:
        """Returns the place in the input of the sound that each of the kept `frames` reports."""
        behind = (count - frames + self.framing.delay_frames) * self.framing.frame_samples
        return ops.minimum(ops.maximum(scored - behind, -age), sound_length)

    def finish(
        self,
        sound_length: Tensor,
        scored: Tensor,
        age: Tensor,
        has_ended: Tensor,
        is_flushed: Tensor,
    ) -> Entries:
        """Consumes the sound that has been scored.

        After an utterance it consumes one sample, so that the host comes back for the next one.
        """
        consumed = ops.minimum(scored, sound_length)
        consumed = ops.where(has_ended > 0, ops.minimum(consumed, 1), consumed)
        return {
            "consumed": consumed,
            "done": (is_flushed > 0) & (has_ended < 1),
            "scored": scored - consumed,
            "age": ops.minimum(age + consumed, _OLD),
        }


def any_within(mask: Tensor, before: Tensor, after: Tensor) -> Tensor:
    """Returns whether `mask` is true anywhere from `before` places back to `after` places on.

    >>> any_within(np.array([0, 0, 1, 0, 0, 0]) > 0, 2, 1).astype(int).tolist()
    [0, 1, 1, 1, 1, 0]
    """
    sums, index = ops.cumsum(ops.pad(as_int(mask), [(1, 0)]), axis=0), indices_of(mask)
    return gather_clamped(sums, index + after + 1) > gather_clamped(sums, index - before)


def candidates_of(
    frames: Tensor, candidates: Tensor, probabilities: Tensor, muted: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns the likeliest ids of `frames` and their probabilities. A muted frame is a blank."""
    ids, values = (
        gather(ops.reshape(table, (-1, CANDIDATES)), frames)
        for table in (candidates, probabilities)
    )
    is_muted = gather(muted, frames)[:, None] > 0
    certain = np.eye(CANDIDATES, dtype="float32")[0]
    return ops.where(is_muted, 0, ids), ops.where(is_muted, certain, values)
