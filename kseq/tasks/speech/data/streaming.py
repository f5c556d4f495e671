"""Recognise sound as it arrives, with a CTC model."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kseq.data.incomplete import allow_incomplete, require_complete
from kseq.data.results import Progress
from kseq.data.tokenizers.tokenizer import SPACE_PIECES, Tokenizer
from kseq.tasks.speech.data.audio import Converter
from kseq.tasks.speech.data.pauses import AUDIBLE
from kseq.tasks.speech.data.phrases import THRESHOLD, Phrases
from kseq.tasks.speech.data.transcriber import Transcriber, joined, missing_parts
from kseq.tasks.speech.data.transcript import Match, Segment, Transcript, Word

PAUSE = 1.0
"""The seconds without a new token that end an utterance."""

_BROKEN = "\N{REPLACEMENT CHARACTER}"


@dataclass(frozen=True)
class Framing:
    """How a model's frames lie over the sound.

    Attributes:
        frame_samples: The samples from one frame to the next.
        chunk_frames: The frames in one call of the signature `stream`.
        delay_frames: A frame's tokens come out so many frames later.
        max_frames: The most in an utterance. A longer one is cut between two words.
        state_size: The floats that one call hands to the next.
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
    """For a model that reads sound a chunk at a time."""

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
        """Start to recognise live sound that has `rate` samples a second.

        Args:
            pause: The seconds without a new token that end an utterance.
            phrases, threshold: As for `match`. Each ended utterance then has a `match`.
        """
        listed = None if phrases is None else Phrases(phrases, self.tokenizer, threshold)
        return Stream(self, rate, pause, listed)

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
        """A transcript of each clip, with a segment for each utterance, and the words' times.

        `rate` is that of the clips that are bare arrays. See `predict` for `strict`, and `stream`
        for the rest. With `phrases`, a transcript's text is made of those that were accepted.
        """
        listed = None if phrases is None else Phrases(phrases, self.tokenizer, threshold)

        def transcribe(sound: Iterator[np.ndarray]) -> Transcript:
            stream = Stream(self, self.sample_rate, pause, listed)
            segments = [one for block in sound for one in stream.push(block) if one.final]
            segments += stream.finish()
            accepted = (one.match.phrase for one in segments if one.match and one.match.phrase)
            return Transcript(" ".join(accepted) if listed else joined(segments), tuple(segments))

        return self._each(clips, rate, strict, progress, transcribe)

    def match(
        self,
        clips: Any,
        phrases: Iterable[str],
        *,
        threshold: float = THRESHOLD,
        strict: bool = True,
        **options: Any,
    ) -> list[Match]:
        """For each clip, which of `phrases` was said, if any. `options` go to `transcribe`.

        The confidence is the probability that an utterance is exactly that phrase, out of all
        that the model can write. Below `threshold`, the phrase is None. Of several utterances the
        most confident counts; `transcribe` has them all. `strict` is as for `predict`.
        """
        transcripts = allow_incomplete(
            self.transcribe, clips, phrases=phrases, threshold=threshold, **options
        )
        matches = [best_match(transcript) for transcript in transcripts]
        return require_complete(matches, missing_parts(transcripts), strict)

    def facts(self) -> dict[str, str]:
        chunk = self.framing.chunk_samples / self.sample_rate
        delay = self.framing.delay_frames * self.framing.frame_samples / self.sample_rate
        return super().facts() | {"stream": f"chunks of {chunk} s, {delay} s behind"}

    def most_samples_a_call(self) -> int:
        return self.framing.chunk_samples


def best_match(transcript: Transcript) -> Match:
    """Returns the most confident match among the transcript's utterances."""
    matches = [segment.match for segment in transcript.segments if segment.match is not None]
    return max(matches, key=lambda match: match.confidence, default=Match(None, 0.0))


class Stream:
    """One source of live sound, from a model's `stream`. Its memory does not grow with time.

    The ended utterances do not depend on how the sound is cut into pieces.
    """

    def __init__(
        self, model: CtcTranscriber, rate: float, pause: float, phrases: Phrases | None
    ) -> None:
        if not pause > 0:
            raise ValueError(f"pause is a number of seconds above 0, not {pause}.")
        self._model, self._phrases = model, phrases
        self._frame_seconds = model.framing.frame_samples / model.sample_rate
        self._pause_frames = pause / self._frame_seconds
        self._converter = Converter(rate, model.sample_rate)
        self._state = np.zeros((1, model.framing.state_size), "float32")
        self._waiting = np.zeros(0, "float32")
        self._samples = self._frames = 0  # How many have come in, and come out.
        self._last_sound = -np.inf  # The frame.
        self._rows: list[np.ndarray] = []  # The utterance's log-probabilities, up to now.
        self._tokens: list[tuple[int, int]] = []  # Its greedy ones, each with its frame.
        self._partial = ""
        self._finished = False

    def push(self, samples: np.ndarray) -> list[Segment]:
        """Hear more sound, `(time,)` or `(time, channels)`, of any length.

        Returns the utterances that have ended and then, if it has changed, the partial result.
        """
        if self._finished:
            raise ValueError("This stream has finished. Start another.")
        sound = self._converter.push(samples)
        self._samples += len(sound)
        heard, segments = len(self._tokens), self._hear(sound)
        if not segments and len(self._tokens) == heard:
            return []
        partial = self._segment(self._tokens)
        # A character of several bytes waits for its last one.
        partial = replace(partial, text=partial.text.rstrip(_BROKEN), final=False)
        if partial.text and (segments or partial.text != self._partial):
            segments.append(partial)
        self._partial = partial.text
        return segments

    def finish(self) -> list[Segment]:
        """The sound has ended. Returns the utterances that `push` has not."""
        if self._finished:
            return []
        self._finished = True
        framing, sound = self._model.framing, self._converter.finish()
        self._samples += len(sound)
        silence = framing.delay_frames * framing.frame_samples
        silence += -(self._samples + silence) % framing.chunk_samples
        return self._hear(np.pad(sound, (0, silence))) + self._end_utterance(self._frames)

    def _hear(self, sound: np.ndarray) -> list[Segment]:
        framing, most = self._model.framing, self._model.most_samples_a_call()
        sound = np.concatenate([self._waiting, sound])
        ready = len(sound) - len(sound) % framing.chunk_samples
        sound, self._waiting = sound[:ready], sound[ready:].copy()
        segments = []
        for start in range(0, ready, most):
            chunk = sound[start : start + most]
            heard = self._model.run("stream", audio=chunk[None], state=self._state)
            self._state = heard["next_state"]
            audible = chunk.reshape(-1, framing.frame_samples).var(axis=1) >= AUDIBLE
            tokens, rows = heard["tokens"][0].tolist(), heard["log_probabilities"][0]
            for frame in zip(tokens, rows, audible, strict=True):
                segments += self._advance(*frame)
        return segments

    def _advance(self, token: int, row: np.ndarray, audible: bool) -> list[Segment]:
        framing, now = self._model.framing, self._frames
        self._frames += 1
        self._rows.append(row)
        if audible:
            self._last_sound = now
        if token and now - self._last_sound <= 2 * framing.delay_frames + 1:
            self._tokens.append((token, now))
        if not self._tokens:  # Only what may belong to the next utterance is kept.
            del self._rows[: -framing.delay_frames - 1]
        elif now - self._tokens[-1][1] >= self._pause_frames:
            return self._end_utterance(self._frames)
        elif len(self._rows) == framing.max_frames:
            words = _by_word(self._tokens, self._model.tokenizer)
            return self._end_utterance(words[-1][0][1] if len(words) > 1 else self._frames)
        return []

    def _end_utterance(self, end: int) -> list[Segment]:
        """Search what lies before the frame `end`, and keep the rest for the next utterance."""
        if not self._tokens:
            return []
        first = self._frames - len(self._rows)
        rows, self._rows = self._rows[: end - first], self._rows[end - first :]
        self._tokens = [(token, frame) for token, frame in self._tokens if frame >= end]
        utterance = {
            "log_probabilities": np.stack(rows)[None],
            "length": np.array([len(rows)], "int32"),
        }
        found = self._model.run("search", **utterance)
        count = found["length"][0]
        tokens, frames = found["tokens"][0, :count], found["frames"][0, :count] + np.int64(first)
        segment = self._segment(list(zip(tokens.tolist(), frames.tolist(), strict=True)))
        if self._phrases:
            segment = replace(segment, match=self._phrases.match(self._model.run, **utterance))
        return [segment] if segment.text else []

    def _segment(self, tokens: list[tuple[int, int]]) -> Segment:
        tokenizer = self._model.tokenizer
        words = tuple(
            Word(text, self._time(word[0][1]), self._time(word[-1][1] + 1))
            for word in _by_word(tokens, tokenizer)
            if (text := tokenizer.decode(token for token, _ in word).strip())
        )
        start, end = (words[0].start, words[-1].end) if words else (0.0, 0.0)
        return Segment(" ".join(word.text for word in words), start, end, words)

    def _time(self, frame: int) -> float:
        seconds = max(0, frame - self._model.framing.delay_frames) * self._frame_seconds
        return round(min(seconds, self._samples / self._model.sample_rate), 3)


def _by_word(tokens: list[tuple[int, int]], tokenizer: Tokenizer) -> list[list[tuple[int, int]]]:
    words: list[list[tuple[int, int]]] = []
    for one, piece in zip(tokens, tokenizer.pieces(token for token, _ in tokens), strict=True):
        if not words or piece.startswith(SPACE_PIECES):
            words.append([])
        if piece not in SPACE_PIECES:  # A space's time is not its word's.
            words[-1].append(one)
    return [word for word in words if word]
