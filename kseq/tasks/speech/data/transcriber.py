"""What all recognisers do around their graphs. A Keras model and its file share this code."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from kseq.data.incomplete import map_result, require_complete
from kseq.data.results import LengthLimit, Progress, name_lines
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.tasks.speech.data.audio import UnreadableAudioError, as_clips, blocks
from kseq.tasks.speech.data.pauses import Window, windows
from kseq.tasks.speech.data.transcript import Segment, Transcript


class Transcriber:
    """Turns clips into transcripts with the signatures that `run` provides.

    A clip is the path of a WAV, FLAC, MP3 or OGG file, or a pair `(samples, rate)`. It may have
    any rate and length, and several channels.
    """

    task: ClassVar[str] = "speech"

    sample_rate: int
    tokenizer: Any
    max_samples: int = 0  # The most that the model reads at once, or 0 if it streams.

    def run(self, signature: str, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        """The named outputs of one of the model's graphs. `export/FORMAT.md` lists them."""
        raise NotImplementedError

    def transcribe(self, clips: Any, **options: Any) -> list[Transcript]:
        """A transcript of each clip. It takes `strict`, as `predict` does."""
        raise NotImplementedError

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        *,
        strict: bool = True,
        **options: Any,
    ) -> list[str]:
        """The text of each clip, with the options of `transcribe`.

        Args:
            strict: Whether to raise `IncompleteError` if a file cannot be read to its end, or the
                model's length limit cuts a text short. Otherwise a warning names those clips, and
                each has the text up to the fault.
        """
        return map_result(_texts, self.transcribe, x, strict=strict, **options)

    def facts(self) -> dict[str, str]:
        tokens = f"{self.tokenizer.vocabulary_size:,} {self.tokenizer.kind} tokens"
        seconds = self.max_samples and f", {self.max_samples / self.sample_rate:g} s at a time"
        return {"sound": f"{self.sample_rate} Hz{seconds or ''}", "text": tokens}

    def _each(
        self,
        clips: Any,
        rate: float | None,
        strict: bool,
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
        return require_complete(transcripts, missing_parts(transcripts), strict)


class AttentionTranscriber(Transcriber):
    """For a model that reads up to `max_samples` at once."""

    tokenizer: Tokenizer
    search: Any

    def transcribe(  # type: ignore[override]
        self,
        clips: Any,
        *,
        rate: float | None = None,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[Transcript]:
        """A transcript of each clip. One longer than the model reads is cut at its pauses.

        Args:
            rate: Of the clips that are bare arrays.
            strict: As for `predict`.
        """
        return self._each(clips, rate, strict, progress, self._transcribe)

    def _transcribe(self, sound: Iterator[np.ndarray]) -> Transcript:
        segments, truncated = [], False
        for window in map(Window.trimmed, windows(sound, self.sample_rate, self.max_samples)):
            if window.is_silent():
                continue
            found = self.run("transcribe", **audio_inputs(window.samples))
            tokens = best_tokens(found)
            if found["truncated"][0, 0]:
                end_score = float(found["token_scores"][0, 0, len(tokens)])
                truncated |= LengthLimit(self.search).cuts(len(tokens), end_score)
            if text := self.tokenizer.decode(tokens).strip():
                segments.append(Segment(text, window.start, window.start + window.seconds))
        return Transcript(joined(segments), tuple(segments), truncated=truncated)


def _texts(transcripts: Sequence[Transcript]) -> list[str]:
    return [transcript.text for transcript in transcripts]


def missing_parts(transcripts: Sequence[Transcript]) -> list[str]:
    """Returns sentences on the clips that could not be read, or whose texts were cut short."""
    faults = unread_clips(transcripts)
    if cut := [number for number, heard in enumerate(transcripts, 1) if heard.truncated]:
        faults.append(
            f"{len(cut)} of {len(transcripts)} texts are cut short by the model's length limit: "
            f"{name_lines(cut, 'clip')}."
        )
    return faults


def unread_clips(transcripts: Sequence[Transcript]) -> list[str]:
    """Returns the errors of the first ten clips that have one, and a count of the others."""
    errors = [heard.error for heard in transcripts if heard.error]
    others = [f"{len(errors) - 10} more recordings cannot be read."] if len(errors) > 10 else []
    return errors[:10] + others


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
