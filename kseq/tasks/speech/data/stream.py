"""Python's host of a job on sound, which runs it by the protocol of `export/FORMAT.md`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kseq.tasks.speech.data.audio import AudioConverter
from kseq.tasks.speech.data.steps.writing import SPAN
from kseq.tasks.speech.data.transcript import Match, Segment, Transcript, Word
from kseq.text.job import Job
from kseq.text.protocol import (
    FAULT_MESSAGES,
    Fault,
    Step,
    Table,
    as_string,
    chosen_entries,
    run_pass,
)


class JobSteps(NamedTuple):
    """A recogniser's steps, which are a file's signatures or their NumPy forms."""

    steps: Sequence[Step]
    choices: Mapping[str, Any]
    sample_rate: int
    capacity: int  # The samples that `input` holds.
    min_samples: int = 1  # With fewer samples, a pass on live sound would only wait.


def numpy_protocol(job: Job, sample_rate: int) -> JobSteps:
    """Returns the steps of `job`, to run in NumPy."""
    steps = [partial(job.run, name) for name in job.steps]
    return JobSteps(steps, job.choices, sample_rate, len(job.buffers["input"]))


class _Passes:
    """One job: its table, and the sound that it has not yet consumed."""

    def __init__(self, protocol: JobSteps, choices: Mapping[str, Any]) -> None:
        self._protocol = protocol
        self.table = chosen_entries(protocol.choices, choices)
        self.results: list[tuple[str, list[Segment]]] = []  # Each pass's output and segments.
        self.truncated = False
        self._rest = np.zeros(0, "float32")
        self._offset = 0

    def add(self, sound: np.ndarray) -> None:
        self._rest = np.concatenate([self._rest, sound])

    @property
    def is_waiting(self) -> bool:
        """Whether too little sound has come for a pass to be of use."""
        return len(self._rest) < self._protocol.min_samples

    def run(self, final: bool, min_samples: int = 0) -> None:
        """Runs passes while `min_samples` are left and get consumed, and adds to `results`."""
        while not self.table.get("done") and len(self._rest) >= min_samples:
            sound = self._rest[: self._protocol.capacity]
            is_last = final and len(sound) == len(self._rest)
            # A pass works on a copy, so that one which Ctrl-C stops leaves no trace.
            table = self.table.copy()
            table |= {"input": sound, "input_length": len(sound), "final": is_last}
            run_pass(self._protocol.steps, table)
            fault, consumed = int(table["fault"]), int(table["consumed"])
            if fault not in (0, Fault.CUT_SHORT):
                raise ValueError(FAULT_MESSAGES[Fault(fault)])
            output = as_string(table["output"], size) if (size := table["output_length"]) else ""
            if segments := self._segments(table, output):
                self.results.append((output, segments))
            self.table, self._rest = table, self._rest[consumed:]
            self._offset += consumed
            self.truncated |= fault == Fault.CUT_SHORT
            if not (consumed or final):
                return

    def take_segments(self) -> list[Segment]:
        """Empties `results`, and returns the ended segments, and partial ones that still hold."""
        results, self.results = self.results, []
        ended = [segment for _, found in results[:-1] for segment in found if segment.final]
        return ended + (results[-1][1] if results else [])

    def _segments(self, table: Table, output: str) -> list[Segment]:
        """Returns the segments of the pass that made `table`."""
        words, segments = [*self._spans(table, "words", table["word_count"])], []
        for bytes_, (text, start, end) in self._spans(table, "segments", table["segment_count"]):
            inside = tuple(Word(*word) for place, word in words if place.start in bytes_)
            segments.append(Segment(text, start, end, inside, final=not table["partial"]))
        if table["partial"]:
            now = self._offset / self._protocol.sample_rate
            return segments or [Segment("", now, now, final=False)]
        if segments and table.get("matched"):
            match = Match(output.strip() or None, float(table["confidence"]))
            segments[-1] = replace(segments[-1], match=match)
        return segments

    def _spans(
        self, table: Table, name: str, count: int
    ) -> Iterator[tuple[range, tuple[str, float, float]]]:
        """Yields the bytes, and the text and the times, of each word or segment in the table."""
        for row in range(count):
            first, stop, *times = table[name][SPAN * row : SPAN * (row + 1)].tolist()
            start, end = ((self._offset + time) / self._protocol.sample_rate for time in times)
            yield range(first, stop), (as_string(table["text"][first:], stop - first), start, end)

    @property
    def language(self) -> str | None:
        """The code of the language that was given or detected, if the model has languages."""
        if not (choice := self._protocol.choices.get("language")):
            return None
        number = int(self.table.get("language", 0))
        code: str = choice["values"][number - 1] if number else choice["default"]
        return None if code == "auto" else code


def transcribe_sound(
    protocol: JobSteps, choices: Mapping[str, Any], blocks: Iterable[np.ndarray]
) -> Transcript:
    """Returns the transcript of one recording, which comes as blocks at the model's rate."""
    passes = _Passes(protocol, choices)
    for block in blocks:
        passes.add(block)
        passes.run(final=False, min_samples=protocol.capacity + 1)
    passes.run(final=True)
    text = "".join(output for output, _ in passes.results)
    segments = tuple(segment for segment in passes.take_segments() if segment.final)
    return Transcript(text, segments, passes.language, passes.truncated)


class Stream:
    """The recognition of one source of live sound. A model's `stream` returns it.

    Its memory does not grow with time. The ended utterances do not depend on how the sound is
    cut into pieces.
    """

    def __init__(self, protocol: JobSteps, rate: float, choices: Mapping[str, Any]) -> None:
        self._passes = _Passes(protocol, choices)
        self._converter = AudioConverter(rate, protocol.sample_rate)
        self._finished = False

    @property
    def language(self) -> str | None:
        """The code of the language that Whisper was given, or has detected by now."""
        return self._passes.language

    @property
    def truncated(self) -> bool:
        """Whether the model's length limit has cut the text of an utterance short."""
        return self._passes.truncated

    def push(self, samples: np.ndarray) -> list[Segment]:
        """Recognises the next piece of sound.

        Args:
            samples: An array `(time,)` or `(time, channels)`, of any length.

        Returns:
            The utterances that have ended and then, if there is a new one, the partial result.
        """
        if self._finished:
            raise ValueError("This stream has finished. Start another.")
        self._passes.add(self._converter.push(samples))
        if not self._passes.is_waiting:
            self._passes.run(final=False, min_samples=1)
        return self._passes.take_segments()

    def finish(self) -> list[Segment]:
        """Ends the stream, and recognises the sound that is still buffered.

        Returns:
            The utterances that `push` has not returned.
        """
        if not self._finished:
            self._finished = True
            self._passes.add(self._converter.finish())
        self._passes.run(final=True)
        return [segment for segment in self._passes.take_segments() if segment.final]
