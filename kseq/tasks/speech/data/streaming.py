"""The methods of a CTC recogniser, shared by the Keras model and its exported file."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kseq.data.incomplete import allow_incomplete, require_complete
from kseq.data.results import Progress
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.tasks.speech.data.phrases import PhraseList
from kseq.tasks.speech.data.steps.ctc import CtcParts
from kseq.tasks.speech.data.steps.ctc_phrases import PHRASE_BYTES, THRESHOLD
from kseq.tasks.speech.data.steps.ctc_scoring import Framing
from kseq.tasks.speech.data.steps.ctc_utterances import PAUSE
from kseq.tasks.speech.data.stream import JobSteps, Stream, numpy_protocol
from kseq.tasks.speech.data.transcriber import Transcriber, checked_pause, incomplete_messages
from kseq.tasks.speech.data.transcript import Match, Transcript
from kseq.text.job import Job
from kseq.text.protocol import as_string


class CtcTranscriber(Transcriber):
    """The `Transcriber` of a CTC model, which reads sound one chunk at a time."""

    tokenizer: Tokenizer
    framing: Framing

    def stream(
        self,
        rate: float,
        *,
        pause: float = PAUSE,
        phrases: Iterable[str] | None = None,
        threshold: float = THRESHOLD,
        whole_utterance: bool = True,
    ) -> Stream:
        """Starts to recognise live sound.

        Args:
            rate: The sample rate of the sound, in Hz.
            pause: The seconds without a new token that end an utterance.
            phrases: The phrases to listen for. An utterance then also ends after a phrase, and each
                ended one has a `match`.
            threshold: The least probability at which a phrase is accepted.
            whole_utterance: As for `match`.

        Returns:
            A `Stream` to `push` the sound into.
        """
        protocol, choices = self._set_up(pause, phrases, threshold, whole_utterance)
        return Stream(protocol._replace(min_samples=self.framing.chunk_samples), rate, choices)

    def transcribe(  # type: ignore[override]
        self,
        clips: Any,
        *,
        rate: float | None = None,
        pause: float = PAUSE,
        phrases: Iterable[str] | None = None,
        threshold: float = THRESHOLD,
        whole_utterance: bool = True,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[Transcript]:
        """Transcribes each clip, with a segment for each utterance and the times of its words.

        Args:
            clips: A list of audio paths, pairs `(samples, rate)` or bare arrays.
            rate: The sample rate of the bare arrays, in Hz.
            pause: The seconds without a new token that end an utterance.
            phrases: The phrases to listen for. A transcript's text is then made of those that
                were accepted.
            threshold: The least probability at which a phrase is accepted.
            whole_utterance: As for `match`.
            strict: As for `predict`.
            progress: A function that is called with the number of clips done, and the total.

        Returns:
            A `Transcript` for each clip.
        """
        protocol, choices = self._set_up(pause, phrases, threshold, whole_utterance)
        return self._transcribe_each(clips, rate, strict, progress, choices, protocol)

    def match(
        self,
        clips: Any,
        phrases: Iterable[str],
        *,
        threshold: float = THRESHOLD,
        whole_utterance: bool = True,
        strict: bool = True,
        **options: Any,
    ) -> list[Match]:
        """Finds which of `phrases` was said in each clip, if any.

        The confidence is the probability that the phrase was said, out of all the texts that the
        model can write. If a clip has several phrases, the most confident one counts; `transcribe`
        returns them all.

        Args:
            clips: A list of audio paths, or of pairs `(samples, rate)`.
            phrases: The phrases to listen for.
            threshold: The least confidence to accept. Below it, the match's phrase is None.
            whole_utterance: Whether a phrase counts only if nothing else is said between two
                pauses. With False it is found among other words too, as a wake word.
            strict: As for `predict`.
            **options: Arguments for `transcribe`.

        Returns:
            A `Match` for each clip.
        """
        options |= {"phrases": phrases, "threshold": threshold, "whole_utterance": whole_utterance}
        transcripts = allow_incomplete(self.transcribe, clips, **options)
        matches = [best_match(transcript) for transcript in transcripts]
        return require_complete(matches, incomplete_messages(transcripts), strict)

    def facts(self) -> dict[str, str]:
        chunk = self.framing.chunk_samples / self.sample_rate
        delay = self.framing.delay_frames * self.framing.frame_samples / self.sample_rate
        return super().facts() | {"stream": f"chunks of {chunk} s, {delay} s behind"}

    def job(self) -> Job:
        return self.job_parts().job()

    def job_parts(self) -> CtcParts:
        """Returns the parts of `job`, for NumPy."""

        def encode(text: np.ndarray) -> np.ndarray:
            return np.array([*self.tokenizer.encode(as_string(text)), 0], "int32")

        stream, search = partial(self.run, "stream"), partial(self.run, "search")
        parts = self.framing, self.sample_rate, self.tokenizer, self.voice_detector()
        return CtcParts(*parts, stream, search, encode, self.max_chunks_per_call())

    def max_chunks_per_call(self) -> int:
        """Returns the most chunks that one call of the signature `stream` may take."""
        return 1

    def _set_up(
        self, pause: float, phrases: Iterable[str] | None, threshold: float, whole_utterance: bool
    ) -> tuple[JobSteps, dict[str, Any]]:
        """Checks the user's options, and returns the steps and the choices of a job."""
        choices: dict[str, Any] = {"pause": checked_pause(pause)}
        if phrases is None:
            return self.protocol(), choices
        if not 0 <= threshold <= 1:
            raise ValueError(f"threshold is a probability from 0 to 1, not {threshold}.")
        listed = PhraseList(phrases, self.tokenizer)
        if listed.size <= PHRASE_BYTES:
            protocol = self.protocol()
        else:  # No file holds such a list, so its steps run in NumPy.
            job = replace(self.job_parts(), phrase_bytes=listed.size).job()
            protocol = numpy_protocol(job, self.sample_rate)
        *steps, last = protocol.steps
        choices |= {"phrases": listed.text, "threshold": threshold}
        choices["scope"] = "utterance" if whole_utterance else "anywhere"
        return protocol._replace(steps=[*steps, partial(listed.name_as_given, last)]), choices


def best_match(transcript: Transcript) -> Match:
    """Returns the most confident match among the transcript's utterances."""
    matches = [segment.match for segment in transcript.segments if segment.match is not None]
    return max(matches, key=lambda match: match.confidence, default=Match(None, 0.0))
