"""Streaming recognition with a CTC model, shared by the Keras model and its exported file."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from kseq.data.incomplete import allow_incomplete, require_complete
from kseq.data.results import Progress
from kseq.data.tokenizers.tokenizer import SPACE_PIECES, Tokenizer
from kseq.tasks.speech.data.audio import AudioConverter
from kseq.tasks.speech.data.phrases import THRESHOLD, PhraseMatcher
from kseq.tasks.speech.data.steps.hearing import AUDIBLE
from kseq.tasks.speech.data.transcriber import Transcriber, incomplete_messages
from kseq.tasks.speech.data.transcript import Match, Segment, Transcript, Word

PAUSE = 1.0
"""The seconds without a new token that end an utterance."""

_PARTIAL_CHARACTER = "\N{REPLACEMENT CHARACTER}"
_TimedToken: TypeAlias = tuple[int, int]  # A token's id, and its frame.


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
    ) -> "Stream":
        """Starts to recognise live sound.

        Args:
            rate: The sample rate of the sound, in Hz.
            pause: The seconds without a new token that end an utterance.
            phrases: The phrases to listen for. Each ended utterance then has a `match`.
            threshold: The least probability at which a phrase is accepted.

        Returns:
            A `Stream` to `push` the sound into.
        """
        matcher = None if phrases is None else PhraseMatcher(phrases, self.tokenizer, threshold)
        return Stream(self, rate, pause, matcher)

    def transcribe(  # type: ignore[override]
        self,
        clips: Any,
        *,
        rate: float | None = None,
        pause: float = PAUSE,
        phrases: Iterable[str] | None = None,
        threshold: float = THRESHOLD,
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
            strict: As for `predict`.
            progress: A function that is called with the number of clips done, and the total.

        Returns:
            A `Transcript` for each clip.
        """
        matcher = None if phrases is None else PhraseMatcher(phrases, self.tokenizer, threshold)

        def transcribe(sound: Iterator[np.ndarray]) -> Transcript:
            stream = Stream(self, self.sample_rate, pause, matcher)
            results = (segment for block in sound for segment in stream.push(block))
            segments = [segment for segment in results if segment.final] + stream.finish()
            matches = (segment.match for segment in segments)
            accepted = (match.phrase for match in matches if match and match.phrase)
            text = " ".join(accepted) if matcher else " ".join(s.text for s in segments)
            return Transcript(text, tuple(segments))

        from kseq.tasks.speech.data.audio import as_clips, read_blocks

        return [transcribe(read_blocks(clip, self.sample_rate)) for clip in as_clips(clips, rate)]

    def match(
        self,
        clips: Any,
        phrases: Iterable[str],
        *,
        threshold: float = THRESHOLD,
        strict: bool = True,
        **options: Any,
    ) -> list[Match]:
        """Finds which of `phrases` was said in each clip, if any.

        The confidence is the probability that an utterance is exactly that phrase, out of all
        the texts that the model can write. If a clip has several utterances, the most confident
        one counts; `transcribe` returns them all.

        Args:
            clips: A list of audio paths, or of pairs `(samples, rate)`.
            phrases: The phrases to listen for.
            threshold: The least confidence to accept. Below it, the match's phrase is None.
            strict: As for `predict`.
            **options: Arguments for `transcribe`.

        Returns:
            A `Match` for each clip.
        """
        transcripts = allow_incomplete(
            self.transcribe, clips, phrases=phrases, threshold=threshold, **options
        )
        matches = [best_match(transcript) for transcript in transcripts]
        return require_complete(matches, incomplete_messages(transcripts), strict)

    def facts(self) -> dict[str, str]:
        chunk = self.framing.chunk_samples / self.sample_rate
        delay = self.framing.delay_frames * self.framing.frame_samples / self.sample_rate
        return super().facts() | {"stream": f"chunks of {chunk} s, {delay} s behind"}

    def max_samples_per_call(self) -> int:
        """Returns the most samples that one call of the signature `stream` may take."""
        return self.framing.chunk_samples


def best_match(transcript: Transcript) -> Match:
    """Returns the most confident match among the transcript's utterances."""
    matches = [segment.match for segment in transcript.segments if segment.match is not None]
    return max(matches, key=lambda match: match.confidence, default=Match(None, 0.0))


class Stream:
    """The recognition of one source of live sound. A model's `stream` returns it.

    Its memory does not grow with time. The ended utterances do not depend on how the sound is
    cut into pieces.
    """

    def __init__(
        self, model: CtcTranscriber, rate: float, pause: float, phrases: PhraseMatcher | None
    ) -> None:
        if not pause > 0:
            raise ValueError(f"pause is a number of seconds above 0, not {pause}.")
        self._model, self._matcher = model, phrases
        self._frame_seconds = model.framing.frame_samples / model.sample_rate
        self._pause_frames = pause / self._frame_seconds
        self._converter = AudioConverter(rate, model.sample_rate)
        self._state = np.zeros((1, model.framing.state_size), "float32")
        self._buffer = np.zeros(0, "float32")
        self._samples = self._frames = 0  # The samples received, and the frames decoded.
        self._last_audible = -np.inf  # The last frame that was not silent.
        self._rows: list[np.ndarray] = []  # The utterance's log-probabilities, up to now.
        self._tokens: list[_TimedToken] = []  # Its greedy tokens.
        self._partial = ""
        self._finished = False

    def push(self, samples: np.ndarray) -> list[Segment]:
        """Recognises the next piece of sound.

        Args:
            samples: An array `(time,)` or `(time, channels)`, of any length.

        Returns:
            The utterances that have ended and then, if it has changed, the partial result.
        """
        if self._finished:
            raise ValueError("This stream has finished. Start another.")
        sound = self._converter.push(samples)
        self._samples += len(sound)
        token_count, segments = len(self._tokens), self._process(sound)
        if not segments and len(self._tokens) == token_count:
            return []
        partial = self._make_segment(self._tokens)
        # A character of several bytes waits for its last one.
        partial = replace(partial, text=partial.text.rstrip(_PARTIAL_CHARACTER), final=False)
        if partial.text and (segments or partial.text != self._partial):
            segments.append(partial)
        self._partial = partial.text
        return segments

    def finish(self) -> list[Segment]:
        """Ends the stream, and recognises the sound that is still buffered.

        Returns:
            The utterances that `push` has not returned.
        """
        if self._finished:
            return []
        self._finished = True
        framing, sound = self._model.framing, self._converter.finish()
        self._samples += len(sound)
        silence = framing.delay_frames * framing.frame_samples
        silence += -(self._samples + silence) % framing.chunk_samples
        return self._process(np.pad(sound, (0, silence))) + self._end_utterance(self._frames)

    def _process(self, sound: np.ndarray) -> list[Segment]:
        """Runs the model on all whole chunks, buffers the rest, and returns ended utterances."""
        framing, call_size = self._model.framing, self._model.max_samples_per_call()
        sound = np.concatenate([self._buffer, sound])
        ready = len(sound) - len(sound) % framing.chunk_samples
        sound, self._buffer = sound[:ready], sound[ready:].copy()
        segments = []
        for start in range(0, ready, call_size):
            chunk = sound[start : start + call_size]
            outputs = self._model.run("stream", audio=chunk[None], state=self._state)
            self._state = outputs["next_state"]
            audible = chunk.reshape(-1, framing.frame_samples).var(axis=1) >= AUDIBLE
            tokens, rows = outputs["tokens"][0].tolist(), outputs["log_probabilities"][0]
            for frame in zip(tokens, rows, audible, strict=True):
                segments += self._advance(*frame)
        return segments

    def _advance(self, token: int, row: np.ndarray, audible: bool) -> list[Segment]:
        """Takes one frame's greedy token and log-probabilities, and returns what that ends.

        An utterance ends after a pause, or at `max_frames`. A token during silence is ignored.
        """
        framing, now = self._model.framing, self._frames
        self._frames += 1
        self._rows.append(row)
        if audible:
            self._last_audible = now
        if token and now - self._last_audible <= 2 * framing.delay_frames + 1:
            self._tokens.append((token, now))
        if not self._tokens:  # Only what may belong to the next utterance is kept.
            del self._rows[: -framing.delay_frames - 1]
        elif now - self._tokens[-1][1] >= self._pause_frames:
            return self._end_utterance(self._frames)
        elif len(self._rows) == framing.max_frames:
            words = _group_by_word(self._tokens, self._model.tokenizer)
            return self._end_utterance(words[-1][0][1] if len(words) > 1 else self._frames)
        return []

    def _end_utterance(self, end: int) -> list[Segment]:
        """Decodes the frames before `end` as an utterance, and keeps the rest for the next one."""
        if not self._tokens:
            return []
        first = self._frames - len(self._rows)
        rows, self._rows = self._rows[: end - first], self._rows[end - first :]
        self._tokens = [(token, frame) for token, frame in self._tokens if frame >= end]
        length = np.array([len(rows)], "int32")
        utterance = {"log_probabilities": np.stack(rows)[None], "length": length}
        result = self._model.run("search", **utterance)
        count = result["length"][0]
        tokens, frames = result["tokens"][0, :count], result["frames"][0, :count] + np.int64(first)
        segment = self._make_segment(list(zip(tokens.tolist(), frames.tolist(), strict=True)))
        if self._matcher:
            segment = replace(segment, match=self._matcher.match(self._model.run, **utterance))
        return [segment] if segment.text else []

    def _make_segment(self, tokens: list[_TimedToken]) -> Segment:
        """Builds a segment with timed words from pairs `(token, frame)`."""
        tokenizer = self._model.tokenizer
        words = tuple(
            Word(text, self._frame_time(word[0][1]), self._frame_time(word[-1][1] + 1))
            for word in _group_by_word(tokens, tokenizer)
            if (text := tokenizer.decode(token for token, _ in word).strip())
        )
        start, end = (words[0].start, words[-1].end) if words else (0.0, 0.0)
        return Segment(" ".join(word.text for word in words), start, end, words)

    def _frame_time(self, frame: int) -> float:
        """Returns the time of an output frame in seconds, corrected for the model's delay."""
        seconds = max(0, frame - self._model.framing.delay_frames) * self._frame_seconds
        return round(min(seconds, self._samples / self._model.sample_rate), 3)


def _group_by_word(tokens: list[_TimedToken], tokenizer: Tokenizer) -> list[list[_TimedToken]]:
    """Groups pairs `(token, frame)` into words, and drops the tokens that are only spaces."""
    words: list[list[_TimedToken]] = []
    for pair, piece in zip(tokens, tokenizer.pieces(token for token, _ in tokens), strict=True):
        if not words or piece.startswith(SPACE_PIECES):
            words.append([])
        if piece not in SPACE_PIECES:  # A space must not set its word's start time.
            words[-1].append(pair)
    return [word for word in words if word]
