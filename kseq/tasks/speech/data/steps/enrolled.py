"""The job of a model of enrolled commands. A pass writes at most one command."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kseq.tasks.speech.data.steps.cutting import LIVE_PAUSE, Windows
from kseq.tasks.speech.data.steps.hearing import Detector, Frames
from kseq.tasks.speech.data.steps.writing import TimedDetokenizer
from kseq.text import ops
from kseq.text.job import FLOAT, Entries, Job, floats, integers
from kseq.text.ops import Tensor
from kseq.text.protocol import Fault, first_fault
from kseq.text.unicode import NEW_LINE
from kseq.text.vectors import as_int, first_true, gather, gather_clamped, indices_of

SAMPLE_RATE, FRAME_SAMPLES = 16_000, 320
MAX_FRAMES = 304
"""The encoder's frames in a window of about 6 seconds, which the detector's frames fill exactly."""

THRESHOLD = 0.5
ABSENT = -1e4
"""The logit of a frame beyond the end of the sound."""

_MIN_SHARE = 0.75  # The share of an utterance's amplitude that makes a command all of it.
_MARGIN = 2  # The detector's frames on each side of a match that count as part of it.
_CHOICES = {
    "phrases": {"kind": "text"},
    "threshold": {"kind": "number"},
    "scope": {"values": ["anywhere", "utterance"], "default": "utterance"},
}


def enrolled_job(
    commands: Sequence[str], detector: Detector | None, compare: Callable[..., Entries]
) -> Job:
    """Returns the job around the signature `compare`."""
    windows = Windows(Frames(SAMPLE_RATE, MAX_FRAMES * FRAME_SAMPLES), detector, LIVE_PAUSE)
    spellings = [command.encode() for command in commands]
    detokenizer, size = TimedDetokenizer(spellings, 1, has_words=False), len(commands) * MAX_FRAMES
    steps: dict[str, Callable[..., Entries]] = {
        "compare": compare,
        "judge": _Judge(windows, spellings).judge,
        "write": detokenizer.write,
    }
    buffers = {"logits": floats(size), "starts": integers(size)}
    buffers |= {"phrases": integers(sum(map(len, spellings)) + 2 * len(spellings))}
    buffers |= {"threshold": FLOAT, "confidence": FLOAT}
    return windows.job(steps, buffers | detokenizer.buffers, _CHOICES)


@dataclass(frozen=True)
class _Judge:
    """The step that chooses among the matches, of which there is one for each command and end."""

    windows: Windows
    spellings: Sequence[bytes]

    def judge(
        self,
        logits: Tensor,
        starts: Tensor,
        kept: Tensor,
        kept_count: Tensor,
        speech: Tensor,
        power: Tensor,
        excerpt_length: Tensor,
        used: Tensor,
        phrases: Tensor,
        phrases_length: Tensor,
        threshold: Tensor,
        threshold_length: Tensor,
        scope: Tensor,
        fault: Tensor,
    ) -> Entries:
        """Gives the first accepted command. If there are more, they are left for the next pass."""
        count, index = len(self.spellings), np.arange(MAX_FRAMES, dtype="int32")
        logits, starts = (ops.reshape(x, (count, MAX_FRAMES)) for x in (logits, starts))
        confidences = 1 / (1 + ops.exp(-ops.maximum(logits, -50.0)))
        loudness = gather(ops.where(speech > 0, ops.sqrt(power), 0.0), kept)
        loudness = ops.where(indices_of(kept) < kept_count, loudness, 0.0)
        is_listed, has_bad_list = self._read_list(phrases, phrases_length)
        threshold = ops.where(threshold_length > 0, threshold, THRESHOLD)
        has_bad_threshold = ~((threshold >= 0) & (threshold <= 1))
        is_accepted = (
            (logits > ABSENT)
            & (confidences >= threshold)
            & (is_listed & ~has_bad_threshold)[:, None]
            & (self._is_most_of(loudness, starts, index) | ops.equal(scope, 1))
        )
        # A longer match has more evidence, so "lights on" wins over the "lights" that is in it.
        sizes = ops.cast(index - starts + 1, "float32")
        evidence = ops.where(logits > 0, sizes * ops.sqrt(ops.abs(logits)), logits)
        evidence = ops.transpose(ops.where(is_accepted, evidence, ABSENT))
        evidence, commands = ops.max(evidence, axis=1), _best_columns(evidence)
        places = commands * MAX_FRAMES + index
        starts, confidences = (gather(ops.reshape(x, (-1,)), places) for x in (starts, confidences))

        # A match is beaten by a better one that holds its middle, or whose middle it holds.
        middles = (starts + index) // 2
        holds = (starts[:, None] <= middles) & (middles <= index[:, None])
        rivals = ops.where(holds | ops.transpose(holds), evidence, ABSENT)
        wins = (evidence > ABSENT) & (evidence >= ops.max(rivals, axis=1))
        last = ops.minimum(first_true(wins), MAX_FRAMES - 1)
        samples = ops.stack([gather(starts, last), last + 1]) * FRAME_SAMPLES
        start, end = ops.split(self.windows.place_in_input(kept, excerpt_length, samples), 2)
        has_more = ops.any(wins & (middles > last)) & (used > 0)
        return {
            "pieces": gather(commands, last)[None],
            "piece_count": ops.any(wins),
            "piece_starts": start,
            "piece_ends": end,
            "fault": first_fault(
                (fault > 0, fault),
                (has_bad_threshold, Fault.BAD_NUMBER),
                (has_bad_list, Fault.BAD_PHRASES),
            ),
            "matched": ops.any(wins),
            "confidence": gather(confidences, last),
            "used": ops.where(has_more, ops.maximum(end[0] // self.windows.frames.size, 1), used),
        }

    def _read_list(self, phrases: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
        """Returns whether to listen for each command, and whether the list has other lines."""
        width = max(map(len, self.spellings)) + 2
        padded = [(b"\n%b\n" % text).ljust(width, b"\0") for text in self.spellings]
        lines = np.array([[*line] for line in padded], "int32")
        text = ops.where((indices_of(phrases) < length) & (phrases >= 32), phrases, NEW_LINE)
        text = ops.pad(text, [(1, 1)], constant_values=NEW_LINE)
        runs = gather_clamped(text, indices_of(text)[:, None] + np.arange(width, dtype="int32"))
        differences = ops.abs(runs - lines[:, None]) * np.minimum(lines[:, None], 1)
        is_equal = ops.max(differences, axis=2) < 1  # By command, and by the line break before it.
        opens_line = ops.equal(runs[:, 0], NEW_LINE) & ops.not_equal(runs[:, 1], NEW_LINE)
        is_bad = ops.any(opens_line & ~ops.any(is_equal, axis=0)) | (length > ops.length(phrases))
        is_blank = (length > 0) & ~ops.any(opens_line)
        return ops.any(is_equal, axis=1) | (length < 1), is_bad | is_blank

    def _is_most_of(self, loudness: Tensor, starts: Tensor, lasts: Tensor) -> Tensor:
        """Returns whether each match has most of the `loudness` of the excerpt's frames."""
        before, size = ops.pad(ops.cumsum(loudness, axis=0), [(1, 0)]), self.windows.frames.size
        first = ops.maximum(starts * FRAME_SAMPLES // size - _MARGIN, 0)
        stop = lasts * FRAME_SAMPLES // size + 1 + _MARGIN
        inside = gather_clamped(before, stop) - gather_clamped(before, first)
        return inside >= _MIN_SHARE * ops.sum(loudness)


def _best_columns(values: Tensor) -> Tensor:
    is_best = values >= ops.max(values, axis=1, keepdims=True)
    return ops.max(as_int(is_best) * np.arange(values.shape[1], dtype="int32"), axis=1)
