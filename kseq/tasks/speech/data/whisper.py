"""Builds Whisper's decoder prompts, and turns its tokens into segments (Radford et al. 2022)."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kseq.data.batching.batcher import pad
from kseq.data.results import LengthLimit, Progress
from kseq.data.tokenizers.byte_pairs import BytePairTokenizer
from kseq.tasks.speech.data.pauses import Window, windows
from kseq.tasks.speech.data.transcriber import Transcriber, audio_inputs, best_tokens, join_texts
from kseq.tasks.speech.data.transcript import Segment, Transcript

SAMPLE_RATE = 16_000
MAX_SAMPLES = 30 * SAMPLE_RATE
MAX_PROMPT = MAX_NEW_TOKENS = 224  # Each is half of the decoder's 448 positions.
TIMESTAMPS_PER_SECOND = 50
DETECT = -1
"""Stands in a prompt for the language's token, to let the model detect the language."""

# The paper's thresholds, from section 4.5.
_NO_SPEECH, _LOW_SCORE, _MAX_COMPRESSION = 0.6, -1.0, 2.4
_SHORTEST_TO_SPLIT = 4  # Seconds.
# For noise, Whisper writes "Thank you" or "oh, oh" with confidence, but doubts that it is speech.
_WEAK_NO_SPEECH, _FEW_WORDS, _LONG_SECONDS = 0.5, 2, 4


@dataclass(frozen=True, kw_only=True)
class WhisperIds:
    """The ids of Whisper's special tokens. Saved models and manifests store these fields.

    Attributes:
        end: The end of the text. All lower ids are text.
        start: The start of the transcript.
        pad: A token that the model never emits, which serves as padding.
        previous: The token before a text prompt, which stands for earlier speech.
        transcribe: The token that asks for a transcript in the spoken language.
        translate: The token that asks for a translation into English.
        no_speech: The token whose probability, after `start`, is that nobody speaks.
        no_stamps: The token that asks for no timestamps.
        first_stamp: The timestamp of 0 seconds. Each higher id is 20 ms later.
        languages: The id of each language's code. Empty for a model that knows only English.
        banned: The tokens that are not speech, such as brackets and music signs.
        banned_first: The tokens that an output may not begin with.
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

    def decoder_prompt(
        self, language: str | None, translate: bool = False, timestamps: bool = False
    ) -> list[int]:
        """Returns the decoder prompt: the tokens that set the language, task and timestamps."""
        codes = self.languages or {"en": DETECT}
        codes, code = {"auto": DETECT, **codes}, (language or "auto").lower()
        if code not in codes:
            raise ValueError(f"language is one of {', '.join(codes)}; got {language!r}.")
        if translate and not self.languages:
            raise ValueError("This model knows only English, and so cannot translate.")
        task = [codes[code], self.translate if translate else self.transcribe]
        return [self.start, *task * bool(self.languages), *[self.no_stamps] * (not timestamps)]


class WhisperTranscriber(Transcriber):
    """The `Transcriber` of Whisper, which reads 30 seconds at once after a decoder prompt."""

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
        """Transcribes or translates each clip. One of over 30 seconds is cut at its pauses.

        Args:
            clips: A list of audio paths, pairs `(samples, rate)` or bare arrays.
            language: The spoken language, as a code such as "de", or "auto" to detect it from a
                clip's first words. By default it is the model's `language`, or else "auto".
            translate: Whether to write English, whatever is spoken.
            prompt: Text that might have come just before, to suggest names and a style.
            timestamps: Whether the model times its phrases. Otherwise a segment is a whole window.
            rate: The sample rate of the bare arrays, in Hz.
            strict: As for `predict`.
            progress: A function that is called with the number of clips done, and the total.

        Returns:
            A `Transcript` for each clip.
        """
        tokens = self.ids.decoder_prompt(language or self.language, translate, timestamps)
        if prompt and prompt.strip():
            tokens = [self.ids.previous, *self.tokenizer.encode(f" {prompt.strip()}"), *tokens]
        if len(tokens) > MAX_PROMPT:
            raise ValueError(f"The prompt is {len(tokens) - MAX_PROMPT} tokens too long.")
        return self._transcribe_each(
            clips, rate, strict, progress, lambda sound: _RecordingDecoder(self, tokens)(sound)
        )

    def facts(self) -> dict[str, str]:
        short_clips = "padded to 30 s" if self.full_window else "read at their length"
        language = self.language or "detected"
        return super().facts() | {"language": language, "short clips": short_clips}


class _RecordingDecoder:
    """The decoder of one recording, which carries the detected language from window to window."""

    def __init__(self, model: WhisperTranscriber, prompt: list[int]) -> None:
        self.model, self.ids, self.prompt = model, model.ids, prompt
        self.truncated = False

    def __call__(self, sound: Iterator[np.ndarray]) -> Transcript:
        parts = windows(sound, SAMPLE_RATE, MAX_SAMPLES)
        segments = [segment for window in parts for segment in self._decode_window(window)]
        codes = (code for code, token in self.ids.languages.items() if token in self.prompt)
        language = next(codes, None) if self.ids.languages else "en"
        return Transcript(join_texts(segments), tuple(segments), language, self.truncated)

    def _decode_window(self, window: Window) -> list[Segment]:
        """Returns a window's segments. If its text loops or is cut short, it is halved."""
        window = window.trimmed()
        if window.is_silent():
            return []
        outputs = self.model.run("transcribe", **whisper_inputs(window.samples, self.prompt))
        sequence = [self.prompt[0], *best_tokens(outputs)]
        prompt, tokens = sequence[: len(self.prompt)], sequence[len(self.prompt) :]
        text, truncated = self.model.tokenizer.decode(tokens), bool(outputs["truncated"][0, 0])
        repetitive = len(text.encode()) > _MAX_COMPRESSION * len(zlib.compress(text.encode()))
        if self._is_not_speech(outputs["token_scores"][0, 0, : len(sequence)], text, window):
            return []
        self.prompt = prompt  # It now names the detected language, if any.
        if (truncated or repetitive) and window.seconds >= _SHORTEST_TO_SPLIT:
            # A different window gives different scores, so a loop seldom recurs in both halves.
            length = len(window.samples)
            halves = window.split(window.quietest(length // 4, 3 * length // 4))
            return self._decode_window(halves[0]) + self._decode_window(halves[1])
        if truncated:
            self.truncated |= len(tokens) != LengthLimit(self.model.search).search_max_length
            text = self.model.tokenizer.decode(_trim_repeats(tokens))
            return _make_segments(text, window, 0, window.seconds)
        return self._split_at_timestamps(tokens, window)

    def _is_not_speech(self, scores: np.ndarray, text: str, window: Window) -> bool:
        """Returns whether the window holds no speech, so that its text is to be dropped.

        The score of the step after the start token is the log-probability that there is speech.
        """
        start, first = self.prompt.index(self.ids.start), len(self.prompt) - 1
        no_speech = 1 - np.exp(scores[start]) if start < first else 0
        words = set(re.findall(r"[A-Za-z]+|\w", text.lower()))  # Some scripts have no spaces.
        is_sparse = len(words) <= _FEW_WORDS and window.seconds > _LONG_SECONDS
        if no_speech > _WEAK_NO_SPEECH and is_sparse:
            return True
        return bool(no_speech > _NO_SPEECH and scores[first:].mean() < _LOW_SCORE)

    def _split_at_timestamps(self, tokens: list[int], window: Window) -> list[Segment]:
        """Splits `tokens` into segments at their timestamps, and decodes any speech left over."""
        segments: list[Segment] = []
        start, words, decode = 0.0, [], self.model.tokenizer.decode
        for token in tokens:
            if token < self.ids.first_stamp:
                words.append(token)
                continue
            time = min((token - self.ids.first_stamp) / TIMESTAMPS_PER_SECOND, window.seconds)
            segments += _make_segments(decode(words), window, start, time)
            start, words = time, []
        # A phrase that is opened but not written is one that the model leaves for its next call.
        if segments and min(tokens[-2:]) >= self.ids.first_stamp and 0 < start < window.seconds - 1:
            return segments + self._decode_window(window.split(int(start * SAMPLE_RATE))[1])
        return segments + _make_segments(decode(words), window, start, window.seconds)


def _trim_repeats(tokens: list[int]) -> list[int]:
    """Returns `tokens` with a final run of three or more repeats cut to its first occurrence."""
    shortest = len(tokens)
    for period in range(1, len(tokens) // 3 + 1):
        end = len(tokens)
        while end > period and tokens[end - 1] == tokens[end - 1 - period]:
            end -= 1
        if len(tokens) - end >= 2 * period:
            shortest = min(shortest, end)
    return tokens[:shortest]


def _make_segments(text: str, window: Window, start: float, end: float) -> list[Segment]:
    """Returns a list of one segment, or none if `text` has no letter or digit.

    `start` and `end` are seconds from the start of `window`.
    """
    start, end = round(window.start + start, 3), round(window.start + end, 3)
    return [Segment(text.strip(), start, end)] if any(map(str.isalnum, text)) else []


def whisper_inputs(samples: np.ndarray, prompt: list[int]) -> dict[str, np.ndarray]:
    """Returns the inputs of the signature `transcribe`, whose `opening` is the decoder prompt."""
    tokens, length = pad([prompt], 0, (1, MAX_PROMPT)), np.array([len(prompt)], "int32")
    return {**audio_inputs(samples), "opening": tokens, "opening_length": length}
