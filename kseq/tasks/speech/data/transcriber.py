"""The steps from clips to transcripts that a Keras recogniser and its exported file share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from kseq.data.incomplete import map_result, require_complete
from kseq.data.results import LengthLimit, Progress, format_lines
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.tasks.speech.data.audio import UnreadableAudioError, as_clips, read_blocks
from kseq.tasks.speech.data.steps.attention import attention_job
from kseq.tasks.speech.data.steps.cutting import Windows
from kseq.tasks.speech.data.steps.hearing import Detector, Frames
from kseq.tasks.speech.data.stream import JobSteps, numpy_protocol, transcribe_sound
from kseq.tasks.speech.data.transcript import Transcript
from kseq.text.job import Entries, Job

_ATTENTION_PAUSE = 2.0  # The seconds without speech that end a window.


class Transcriber:
    """A mixin that turns clips into transcripts, with the signatures that `run` provides.

    A clip is the path of a recording or a video, or a pair `(samples, rate)`. It may have any rate
    and length, and several channels.
    """

    task: ClassVar[str] = "speech"

    sample_rate: int
    tokenizer: Any
    max_samples: int = 0  # The most samples that the model reads at once, or 0 if it streams.

    def run(self, signature: str, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        """Runs one signature, and returns its named outputs. `export/FORMAT.md` lists them."""
        raise NotImplementedError

    def job(self) -> Job:
        """Returns the steps that turn sound into text. They call the network through `run`."""
        raise NotImplementedError

    def voice_detector(self) -> Detector | None:
        """Returns the detector for the steps of `job`, if the model has one."""
        return None

    @property
    def has_detector(self) -> bool:
        """Whether a voice detector keeps other sound from the network."""
        return self.voice_detector() is not None

    def protocol(self) -> JobSteps:
        """Returns the steps of `job`, to run in NumPy. A file that holds them gives its own."""
        return numpy_protocol(self.job(), self.sample_rate)

    def transcribe(self, clips: Any, **options: Any) -> list[Transcript]:
        """Returns a `Transcript` for each clip. It takes `strict`, as `predict` does."""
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
        """Transcribes each clip, and returns only the texts.

        Args:
            x: A list of audio paths, or of pairs `(samples, rate)`.
            batch_size: Ignored, as clips are transcribed one at a time.
            verbose: Ignored. It is accepted because Keras's `predict` has it.
            strict: Whether to raise `IncompleteError` if a file cannot be read to its end, or the
                model's length limit cuts a text short. Otherwise a warning names those clips, and
                each has the text up to the fault.
            **options: Arguments for `transcribe`.

        Returns:
            The text of each clip.
        """
        return map_result(_texts, self.transcribe, x, strict=strict, **options)

    def facts(self) -> dict[str, str]:
        """Returns what `kseq inspect` shows about the model's input and output, by label."""
        tokens = f"{self.tokenizer.vocabulary_size:,} {self.tokenizer.kind} tokens"
        seconds = self.max_samples and f", {self.max_samples / self.sample_rate:g} s at a time"
        detector = "Silero VAD" if self.has_detector else "none"
        return {
            "sound": f"{self.sample_rate} Hz{seconds or ''}",
            "voice detector": detector,
            "text": tokens,
        }

    def _transcribe_each(
        self,
        clips: Any,
        rate: float | None,
        strict: bool,
        progress: Progress | None,
        choices: Mapping[str, Any],
        protocol: JobSteps | None = None,
    ) -> list[Transcript]:
        """Runs the job on each clip with the user's `choices`, and reports incomplete results."""
        checked, protocol, transcripts = as_clips(clips, rate), protocol or self.protocol(), []
        for clip in checked:
            errors: list[str] = []
            blocks = _until_error(read_blocks(clip, self.sample_rate), errors)
            transcript = transcribe_sound(protocol, choices, blocks)
            transcripts.append(replace(transcript, error=errors[0]) if errors else transcript)
            if progress:
                progress(len(transcripts), len(checked))
        return require_complete(transcripts, incomplete_messages(transcripts), strict)


class AttentionTranscriber(Transcriber):
    """The `Transcriber` of an attention model, which reads up to `max_samples` at once."""

    tokenizer: Tokenizer
    search: Any
    max_target_length: int

    def transcribe(  # type: ignore[override]
        self,
        clips: Any,
        *,
        rate: float | None = None,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[Transcript]:
        """Transcribes each clip, with a segment for each stretch between long pauses.

        Args:
            clips: A list of audio paths, pairs `(samples, rate)` or bare arrays.
            rate: The sample rate of the bare arrays, in Hz.
            strict: As for `predict`.
            progress: A function that is called with the number of clips done, and the total.

        Returns:
            A `Transcript` for each clip.
        """
        return self._transcribe_each(clips, rate, strict, progress, {})

    def job(self) -> Job:
        def transcribe(audio: np.ndarray, length: np.ndarray) -> Entries:
            return self.run("transcribe", **audio_inputs(audio[:length]))

        frames, limit = Frames(self.sample_rate, self.max_samples), LengthLimit(self.search)
        windows = Windows(frames, self.voice_detector(), _ATTENTION_PAUSE)
        max_tokens = limit.max_length(self.max_target_length)
        return attention_job(windows, transcribe, self.tokenizer.spellings(), max_tokens, limit)


def checked_pause(pause: float | None) -> float | None:
    """Returns `pause`. Raises `ValueError` if it is neither a positive number nor None."""
    if pause is not None and not pause > 0:
        raise ValueError(f"pause is a number of seconds above 0, not {pause}.")
    return pause


def _texts(transcripts: Sequence[Transcript]) -> list[str]:
    return [transcript.text for transcript in transcripts]


def incomplete_messages(transcripts: Sequence[Transcript]) -> list[str]:
    """Returns messages on the clips that could not be read, or whose texts were cut short."""
    faults = read_errors(transcripts)
    if cut := [number for number, transcript in enumerate(transcripts, 1) if transcript.truncated]:
        faults.append(
            f"{len(cut)} of {len(transcripts)} texts are cut short by the model's length limit: "
            f"{format_lines(cut, 'clip')}."
        )
    return faults


def read_errors(transcripts: Sequence[Transcript]) -> list[str]:
    """Returns the errors of the first ten clips that have one, and a count of the others."""
    errors = [transcript.error for transcript in transcripts if transcript.error]
    remainder = [f"{len(errors) - 10} more recordings cannot be read."] if len(errors) > 10 else []
    return errors[:10] + remainder


def _until_error(sound: Iterator[np.ndarray], errors: list[str]) -> Iterator[np.ndarray]:
    """Yields the blocks of `sound` until one cannot be read, and adds that error to `errors`."""
    try:
        yield from sound
    except UnreadableAudioError as error:
        errors.append(str(error))


def audio_inputs(samples: np.ndarray) -> dict[str, np.ndarray]:
    """Returns the inputs `audio` and `length` of a signature, for one waveform."""
    return {"audio": samples[None], "length": np.array([len(samples)], "int32")}


def best_tokens(outputs: dict[str, np.ndarray]) -> list[int]:
    """Returns the best hypothesis's tokens from the outputs of the signature `transcribe`."""
    return list(outputs["tokens"][0, 0, : outputs["length"][0, 0]].tolist())
