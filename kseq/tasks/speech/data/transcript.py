"""The results of speech recognition. Times are seconds from the start of the recording."""

import html
import math
from collections.abc import Iterator
from dataclasses import dataclass

_SHORTEST_CUE = 1.0  # A subtitle stays for this many seconds, unless the next one starts.


@dataclass(frozen=True)
class Word:
    """A recognised word, with its times in seconds from the start of the recording.

    Attributes:
        text: The word.
        start: The time at which it starts.
        end: The time at which it ends.
    """

    text: str
    start: float
    end: float


@dataclass(frozen=True)
class Match:
    """The result of matching an utterance against a list of phrases. It is false with no phrase.

    Attributes:
        phrase: The listed phrase that was said, or None if none reached the threshold.
        confidence: The probability of the likeliest phrase.
    """

    phrase: str | None
    confidence: float

    def __bool__(self) -> bool:
        return self.phrase is not None


@dataclass(frozen=True)
class Segment:
    """An utterance, or a stretch of a long recording.

    Attributes:
        text: The recognised text.
        start: Its start, in seconds from the start of the recording.
        end: Its end, in seconds from the start of the recording.
        words: The words with their times. Only a CTC model gives them.
        final: False for a stream's partial result, which a later segment replaces.
        match: The `Match` of an ended utterance, if a list of phrases was given.
    """

    text: str
    start: float
    end: float
    words: tuple[Word, ...] = ()
    final: bool = True
    match: Match | None = None


@dataclass(frozen=True)
class Transcript:
    """The recognised text of one clip, with its segments.

    Attributes:
        text: The whole text.
        segments: The parts of the text, with their times.
        language: The code of the language that Whisper detected or was given.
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
        """Formats the segments as SubRip subtitles.

        Returns:
            The contents of an `.srt` file.
        """
        # SubRip cannot quote text, and players obey tags in brackets and braces.
        escapes = str.maketrans("<>{}", "‹›()")
        cues = enumerate(self._cues(","), 1)
        return "\n".join(f"{n}\n{times}\n{text.translate(escapes)}\n" for n, (times, text) in cues)

    def to_vtt(self) -> str:
        """Formats the segments as WebVTT subtitles.

        Returns:
            The contents of a `.vtt` file.
        """
        cues = (f"{times}\n{html.escape(text, quote=False)}\n" for times, text in self._cues("."))
        return "\n".join(["WEBVTT\n", *cues])

    def _cues(self, mark: str) -> Iterator[tuple[str, str]]:
        """Yields the time range and the text of each subtitle. `mark` is the decimal mark."""
        following = [*(segment.start for segment in self.segments[1:]), math.inf]
        for segment, next_start in zip(self.segments, following, strict=False):
            end = max(segment.end, min(segment.start + _SHORTEST_CUE, next_start))
            times = f"{_format_time(segment.start, mark)} --> {_format_time(end, mark)}"
            yield times, " ".join(segment.text.split())


def _format_time(seconds: float, mark: str) -> str:
    """Formats a time as `HH:MM:SS`, then the decimal `mark` and the milliseconds."""
    whole, milliseconds = divmod(round(1000 * seconds), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{mark}{milliseconds:03}"
