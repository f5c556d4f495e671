"""The methods of a model of enrolled commands, shared by the Keras model and its exported file."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from kseq.data.incomplete import allow_incomplete, require_complete
from kseq.data.inputs import as_items
from kseq.data.results import Progress
from kseq.tasks.speech.data.steps.cutting import LIVE_PAUSE
from kseq.tasks.speech.data.steps.enrolled import SAMPLE_RATE, THRESHOLD, enrolled_job
from kseq.tasks.speech.data.stream import Stream
from kseq.tasks.speech.data.streaming import best_match
from kseq.tasks.speech.data.transcriber import (
    Transcriber,
    audio_inputs,
    checked_pause,
    incomplete_messages,
)
from kseq.tasks.speech.data.transcript import Match, Transcript
from kseq.text.job import Entries, Job
from kseq.text.protocol import NORMALIZATION


class EnrolledTranscriber(Transcriber):
    """The `Transcriber` of enrolled commands. It writes those, and nothing for other speech."""

    sample_rate = SAMPLE_RATE
    commands: tuple[str, ...]

    def transcribe(  # type: ignore[override]
        self,
        clips: Any,
        *,
        rate: float | None = None,
        pause: float = LIVE_PAUSE,
        phrases: Iterable[str] | None = None,
        threshold: float = THRESHOLD,
        whole_utterance: bool = True,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[Transcript]:
        """Finds the commands in each clip, and gives each a segment with its times and `match`.

        Args:
            clips: A list of audio paths, pairs `(samples, rate)` or bare arrays.
            rate: The sample rate of the bare arrays, in Hz.
            pause: The seconds without speech that end an utterance.
            phrases: The commands to listen for. By default all of them.
            threshold: The least confidence to accept. At 0.5, a command is as far from its
                template as enrolment allowed.
            whole_utterance: Whether a command counts only if little else is said between two
                pauses. With False, it is also found among other words.
            strict: As for `predict`.
            progress: A function that is called with the number of clips done, and the total.

        Returns:
            A `Transcript` for each clip.
        """
        choices = self._choices(pause, phrases, threshold, whole_utterance)
        return self._transcribe_each(clips, rate, strict, progress, choices)

    def match(
        self,
        clips: Any,
        phrases: Iterable[str] | None = None,
        *,
        strict: bool = True,
        **options: Any,
    ) -> list[Match]:
        """Finds which command was said in each clip, if any. Of several, the most confident counts.

        Args:
            clips: A list of audio paths, or of pairs `(samples, rate)`.
            phrases: The commands to listen for. By default all of them.
            strict: As for `predict`.
            **options: Arguments for `transcribe`, such as `threshold`.

        Returns:
            A `Match` for each clip. With no command, its confidence is 0.
        """
        transcripts = allow_incomplete(self.transcribe, clips, phrases=phrases, **options)
        matches = [best_match(transcript) for transcript in transcripts]
        return require_complete(matches, incomplete_messages(transcripts), strict)

    def stream(
        self,
        rate: float,
        *,
        pause: float = LIVE_PAUSE,
        phrases: Iterable[str] | None = None,
        threshold: float = THRESHOLD,
        whole_utterance: bool = True,
    ) -> Stream:
        """Starts to listen for the commands in live sound.

        Args:
            rate: The sample rate of the sound, in Hz.
            pause: As for `transcribe`.
            phrases: As for `transcribe`.
            threshold: As for `transcribe`.
            whole_utterance: As for `transcribe`.

        Returns:
            A `Stream` to `push` the sound into.
        """
        choices = self._choices(pause, phrases, threshold, whole_utterance)
        return Stream(self.protocol(), rate, choices)

    def facts(self) -> dict[str, str]:
        return {"sound": f"{self.sample_rate} Hz", "commands": ", ".join(self.commands)}

    def job(self) -> Job:
        def compare(audio: np.ndarray, length: np.ndarray) -> Entries:
            return self.run("compare", **audio_inputs(audio[:length]))

        return enrolled_job(self.commands, self.voice_detector(), compare)

    def _choices(
        self, pause: float, phrases: Iterable[str] | None, threshold: float, whole_utterance: bool
    ) -> dict[str, Any]:
        """Checks the user's options, and returns them as the choices of a job."""
        if not 0 <= threshold <= 1:
            raise ValueError(f"threshold is a confidence from 0 to 1, not {threshold}.")
        choices = {"pause": checked_pause(pause), "threshold": threshold}
        scope = {"scope": "utterance" if whole_utterance else "anywhere"}
        if phrases is None:
            return choices | scope
        listed = {as_command(str(item)) for item in as_items(phrases, "phrases")} - {""}
        if not listed or not listed <= set(self.commands):
            raise ValueError(
                f"The phrases must be some of the enrolled commands: {', '.join(self.commands)}. "
                f"Got {sorted(listed - set(self.commands))!r:.200}."
            )
        return choices | scope | {"phrases": "\n".join(listed)}


def as_command(text: str) -> str:
    """Returns `text` as a model stores it: normalised, with single spaces between its words."""
    return " ".join(unicodedata.normalize(NORMALIZATION, text).split())
