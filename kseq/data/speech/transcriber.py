"""What all recognisers do around their graphs. A Keras model and its file share this code."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from kseq.data.results import Progress
from kseq.data.speech.audio import UnreadableAudioError, as_clips, blocks
from kseq.data.speech.pauses import Window, windows
from kseq.data.speech.transcript import Segment, Transcript
from kseq.data.tokenizer import Tokenizer


class Transcriber:
    """Turns clips into transcripts with the signatures that `run` provides.

    A clip is the path of a WAV, FLAC, MP3 or OGG file, or a pair `(samples, rate)`. It may have
    any rate and length, and several channels.
    """

    task: ClassVar[str] = "speech"

    sample_rate: int

    def run(self, signature: str, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        """The named outputs of one of the model's graphs. `export/FORMAT.md` lists them."""
        raise NotImplementedError

    def transcribe(self, clips: Any, **options: Any) -> list[Transcript]:
        """A transcript of each clip."""
        raise NotImplementedError

    def predict(
        self, x: Any, batch_size: int | None = None, verbose: int | str = "auto", **options: Any
    ) -> list[str]:
        """The text of each clip, with the options of `transcribe`.

        A file that cannot be read is named in a warning, and has the text up to the fault.
        """
        transcripts = self._warning_of_errors(x, **options)
        for number, transcript in enumerate(transcripts, 1):
            if transcript.truncated:
                warnings.warn(f"The text of clip {number} may be incomplete.", stacklevel=2)
        return [transcript.text for transcript in transcripts]

    def _warning_of_errors(self, clips: Any, **options: Any) -> list[Transcript]:
        transcripts = self.transcribe(clips, **options)
        for transcript in transcripts:
            if transcript.error:
                warnings.warn(transcript.error, stacklevel=3)
        return transcripts

    def _each(
        self,
        clips: Any,
        rate: float | None,
        progress: Progress | None,
        transcribe: Callable[[Iterator[np.ndarray]], Transcript],
    ) -> list[Transcript]:
        checked, transcripts = as_clips(clips, rate), []
        for clip in checked:
            errors: list[str] = []
            heard = transcribe(_until_a_fault(blocks(clip, self.sample_rate), errors))
            transcripts.append(replace(heard, error=errors[0]) if errors else heard)
            if progress:
                progress(len(transcripts), len(checked))
        return transcripts


class AttentionTranscriber(Transcriber):
    """For a model that reads up to `max_samples` at once."""

    tokenizer: Tokenizer
    max_samples: int

    def transcribe(  # type: ignore[override]
        self, clips: Any, *, rate: float | None = None, progress: Progress | None = None
    ) -> list[Transcript]:
        """A transcript of each clip. One longer than the model reads is cut at its pauses.

        Args:
            rate: Of the clips that are bare arrays.
        """
        return self._each(clips, rate, progress, self._transcribe)

    def _transcribe(self, sound: Iterator[np.ndarray]) -> Transcript:
        segments, truncated = [], False
        for window in map(Window.trimmed, windows(sound, self.sample_rate, self.max_samples)):
            if window.is_silent():
                continue
            found = self.run("transcribe", **audio_inputs(window.samples))
            truncated |= bool(found["truncated"][0, 0])
            if text := self.tokenizer.decode(best_tokens(found)).strip():
                segments.append(Segment(text, window.start, window.start + window.seconds))
        return Transcript(joined(segments), tuple(segments), truncated=truncated)


def _until_a_fault(sound: Iterator[np.ndarray], errors: list[str]) -> Iterator[np.ndarray]:
    try:
        yield from sound
    except UnreadableAudioError as error:
        errors.append(str(error))


def audio_inputs(samples: np.ndarray) -> dict[str, np.ndarray]:
    return {"audio": samples[None], "length": np.array([len(samples)], "int32")}


def best_tokens(found: dict[str, np.ndarray]) -> list[int]:
    return list(found["tokens"][0, 0, : found["length"][0, 0]].tolist())


def joined(segments: list[Segment]) -> str:
    return " ".join(segment.text for segment in segments)
