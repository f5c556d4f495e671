"""What a recogniser heard. Times are seconds from the start of the recording."""

import html
import math
from collections.abc import Iterator
from dataclasses import dataclass

_SHORTEST_CUE = 1.0  # Seconds, to read it in.


@dataclass(frozen=True)
class Word:
    text: str
    start: float
    end: float


@dataclass(frozen=True)
class Match:
    """The listed phrase that was said, and its probability. With no phrase, a match is false."""

    phrase: str | None
    confidence: float

    def __bool__(self) -> bool:
        return self.phrase is not None


@dataclass(frozen=True)
class Segment:
    """An utterance, or a stretch of a long recording.

    Attributes:
        words: From a CTC model, with their times.
        final: False for a stream's partial result, which a later segment replaces.
        match: For an ended utterance, if a list of phrases was given.
    """

    text: str
    start: float
    end: float
    words: tuple[Word, ...] = ()
    final: bool = True
    match: Match | None = None


@dataclass(frozen=True)
class Transcript:
    """All the words of one clip.

    Attributes:
        language: From Whisper, the code that it detected or was given.
        truncated: Whether the model's length limit cut a part of the text short.
        error: Why the file could not be read, if so. The text is then what came before the fault.

    >>> print(Transcript("Hello.", (Segment("Hello.", 0.5, 61.25),)).to_srt())
    1
    00:00:00,500 --> 00:01:01,250
    Hello.
    <BLANKLINE>
    """

    text: str = ""
    segments: tuple[Segment, ...] = ()
    language: str | None = None
    truncated: bool = False
    error: str | None = None

    def to_srt(self) -> str:
        """Subtitles in SubRip's format."""
        # It has no escapes, and players obey tags in brackets and braces.
        harmless = str.maketrans("<>{}", "‹›()")
        cues = enumerate(self._cues(","), 1)
        return "\n".join(f"{n}\n{times}\n{text.translate(harmless)}\n" for n, (times, text) in cues)

    def to_vtt(self) -> str:
        """Subtitles in WebVTT."""
        cues = (f"{times}\n{html.escape(text, quote=False)}\n" for times, text in self._cues("."))
        return "\n".join(["WEBVTT\n", *cues])

    def _cues(self, mark: str) -> Iterator[tuple[str, str]]:
        following = [*(segment.start for segment in self.segments[1:]), math.inf]
        for segment, next_start in zip(self.segments, following, strict=False):
            end = max(segment.end, min(segment.start + _SHORTEST_CUE, next_start))
            times = f"{_clock(segment.start, mark)} --> {_clock(end, mark)}"
            yield times, " ".join(segment.text.split())


def _clock(seconds: float, mark: str) -> str:
    whole, milliseconds = divmod(round(1000 * seconds), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{mark}{milliseconds:03}"
