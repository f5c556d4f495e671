"""How Whisper is asked, and how its answers are read (Radford et al. 2022)."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kseq.data.results import LengthLimit, Progress
from kseq.data.tokenizers.byte_pairs import BytePairTokenizer
from kseq.tasks.speech.data.pauses import Window, windows
from kseq.tasks.speech.data.transcriber import Transcriber, audio_inputs, best_tokens, joined
from kseq.tasks.speech.data.transcript import Segment, Transcript

SAMPLE_RATE = 16_000
MAX_SAMPLES = 30 * SAMPLE_RATE
MAX_OPENING = MAX_NEW_TOKENS = 224
STAMPS_A_SECOND = 50
DETECT = -1
"""In place of the language's token: let the model choose it."""

# The paper's thresholds, from section 4.5.
_NO_SPEECH, _LOW_SCORE, _REPETITIVE = 0.6, -1.0, 2.4
_SHORTEST_TO_SPLIT = 4  # Seconds.
# For noise, Whisper writes "Thank you" or "oh, oh" with confidence, but doubts that it is speech.
_DOUBT, _FEW_WORDS, _LONG_SECONDS = 0.5, 2, 4


@dataclass(frozen=True, kw_only=True)
class WhisperIds:
    """The special tokens. All ids below `end` are text, and all from `first_stamp` are times.

    Attributes:
        pad: One that is never said.
        languages: The id of each language's code. Empty for a model that knows only English.
        banned: Text that is not speech, such as brackets and music signs.
        banned_first: What an answer may not begin with.
    """

    end: int
    start: int
    pad: int
    previous: int
    transcribe: int
    translate: int
    no_speech: int
    no_stamps: int
    first_stamp: int
    languages: dict[str, int] = field(repr=False)
    banned: list[int] = field(repr=False)
    banned_first: list[int] = field(repr=False)

    def opening(
        self, language: str | None, translate: bool = False, timestamps: bool = False
    ) -> list[int]:
        """The tokens that ask for a task."""
        codes = self.languages or {"en": DETECT}
        codes, code = {"auto": DETECT, **codes}, (language or "auto").lower()
        if code not in codes:
            raise ValueError(f"language is one of {', '.join(codes)}; got {language!r}.")
        if translate and not self.languages:
            raise ValueError("This model knows only English, and so cannot translate.")
        task = [
            codes[code],
            self.translate if translate else self.transcribe,
        ]
        return [self.start, *task * bool(self.languages), *[self.no_stamps] * (not timestamps)]


class WhisperTranscriber(Transcriber):
    """For a model that reads 30 seconds at once, and is told its task in tokens."""

    sample_rate, max_samples = SAMPLE_RATE, MAX_SAMPLES
    tokenizer: BytePairTokenizer
    ids: WhisperIds
    language: str | None
    full_window: bool
    search: Any

    def transcribe(  # type: ignore[override]
        self,
        clips: Any,
        *,
        language: str | None = None,
        translate: bool = False,
        prompt: str | None = None,
        timestamps: bool = False,
        rate: float | None = None,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[Transcript]:
        """A transcript of each clip. One of over 30 seconds is cut at its pauses.

        Args:
            language: What is spoken, as a code such as "de", or "auto" for the one that a clip's
                first words are in. By default the model's `language`, or else "auto".
            translate: Whether to write English, whatever is spoken.
            prompt: Text that might have come just before, to suggest names and a style.
            timestamps: Whether the model times its phrases. Otherwise a segment is a whole window.
            rate: Of the clips that are bare arrays.
            strict: As for `predict`.
        """
        opening = self.ids.opening(language or self.language, translate, timestamps)
        if prompt and prompt.strip():
            opening = [self.ids.previous, *self.tokenizer.encode(f" {prompt.strip()}"), *opening]
        if len(opening) > MAX_OPENING:
            raise ValueError(f"The prompt is {len(opening) - MAX_OPENING} tokens too long.")
        return self._each(
            clips, rate, strict, progress, lambda sound: _Reader(self, opening)(sound)
        )

    def facts(self) -> dict[str, str]:
        short_clips = "padded to 30 s" if self.full_window else "read at their length"
        return super().facts() | {
            "language": self.language or "detected",
            "short clips": short_clips,
        }


class _Reader:
    """Goes through one recording."""

    def __init__(self, model: WhisperTranscriber, opening: list[int]) -> None:
        self.model, self.ids = model, model.ids
        self.opening = opening
        self.truncated = False

    def __call__(self, sound: Iterator[np.ndarray]) -> Transcript:
        parts = windows(sound, SAMPLE_RATE, MAX_SAMPLES)
        segments = [segment for window in parts for segment in self._read(window)]
        codes = (code for code, token in self.ids.languages.items() if token in self.opening)
        language = next(codes, None) if self.ids.languages else "en"
        return Transcript(joined(segments), tuple(segments), language, self.truncated)

    def _read(self, window: Window) -> list[Segment]:
        window = window.trimmed()
        if window.is_silent():
            return []
        found = self.model.run("transcribe", **whisper_inputs(window.samples, self.opening))
        said = [self.opening[0], *best_tokens(found)]
        opening, tokens = said[: len(self.opening)], said[len(self.opening) :]
        text, truncated = self.model.tokenizer.decode(tokens), bool(found["truncated"][0, 0])
        repetitive = len(text.encode()) > _REPETITIVE * len(zlib.compress(text.encode()))
        if self._heard_no_speech(found["token_scores"][0, 0, : len(said)], text, window):
            return []
        self.opening = opening  # It has the language, if that was to be detected.
        if (truncated or repetitive) and window.seconds >= _SHORTEST_TO_SPLIT:
            # Other sound gives other scores, so a loop seldom survives in both halves.
            length = len(window.samples)
            halves = window.split(window.quietest(length // 4, 3 * length // 4))
            return self._read(halves[0]) + self._read(halves[1])
        if truncated:
            self.truncated |= len(tokens) != LengthLimit(self.model.search).chosen
            return _segment(
                self.model.tokenizer.decode(_without_loop(tokens)), window, 0, window.seconds
            )
        return self._timed(tokens, window)

    def _heard_no_speech(self, scores: np.ndarray, text: str, window: Window) -> bool:
        """The step after the start token is scored by the probability that there is speech."""
        start, first = self.opening.index(self.ids.start), len(self.opening) - 1
        no_speech = 1 - np.exp(scores[start]) if start < first else 0
        words = set(re.findall(r"[A-Za-z]+|\w", text.lower()))  # Some scripts have no spaces.
        if no_speech > _DOUBT and len(words) <= _FEW_WORDS and window.seconds > _LONG_SECONDS:
            return True
        return bool(no_speech > _NO_SPEECH and scores[first:].mean() < _LOW_SCORE)

    def _timed(self, tokens: list[int], window: Window) -> list[Segment]:
        segments: list[Segment] = []
        start, words, decode = 0.0, [], self.model.tokenizer.decode
        for token in tokens:
            if token < self.ids.first_stamp:
                words.append(token)
                continue
            time = min((token - self.ids.first_stamp) / STAMPS_A_SECOND, window.seconds)
            segments += _segment(decode(words), window, start, time)
            start, words = time, []
        # A phrase that is opened but not written is one that the model leaves for its next call.
        if segments and min(tokens[-2:]) >= self.ids.first_stamp and 0 < start < window.seconds - 1:
            return segments + self._read(window.split(int(start * SAMPLE_RATE))[1])
        return segments + _segment(decode(words), window, start, window.seconds)


def _without_loop(tokens: list[int]) -> list[int]:
    """If they end in three or more rounds of the same, only the first round is kept."""
    shortest = len(tokens)
    for period in range(1, len(tokens) // 3 + 1):
        end = len(tokens)
        while end > period and tokens[end - 1] == tokens[end - 1 - period]:
            end -= 1
        if len(tokens) - end >= 2 * period:
            shortest = min(shortest, end)
    return tokens[:shortest]


def _segment(text: str, window: Window, start: float, end: float) -> list[Segment]:
    times = (round(window.start + seconds, 3) for seconds in (start, end))
    return [Segment(text.strip(), *times)] if any(map(str.isalnum, text)) else []  # type: ignore[arg-type]


def whisper_inputs(samples: np.ndarray, opening: list[int]) -> dict[str, np.ndarray]:
    tokens = np.zeros((1, MAX_OPENING), "int32")
    tokens[0, : len(opening)] = opening
    length = np.array([len(opening)], "int32")
    return {**audio_inputs(samples), "opening": tokens, "opening_length": length}
