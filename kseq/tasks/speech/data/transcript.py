"""The results of speech recognition. Times are seconds from the start of the recording."""

from dataclasses import dataclass

from kseq.tasks.speech.data.subtitles import format_srt, format_vtt, make_cues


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
        words: The words with their times. An attention model gives none.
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
        error: Why the file could not be read in full, if so. The text is then that of the rest.

    >>> print(Transcript("Hello.", (Segment("Hello.", 59.5, 61.25),)).to_srt())
    1
    00:00:59,500 --> 00:01:01,250
    Hello.
    <BLANKLINE>
    """

    text: str = ""
    segments: tuple[Segment, ...] = ()
    language: str | None = None
    truncated: bool = False
    error: str | None = None

    def to_srt(self) -> str:
        """Formats the text as SubRip subtitles, which break at pauses and at a readable length.

        Returns:
            The contents of an `.srt` file.
        """
        return format_srt(make_cues((segment, segment.words) for segment in self.segments))

    def to_vtt(self) -> str:
        """Formats the text as WebVTT subtitles, which break at pauses and at a readable length.

        Returns:
            The contents of a `.vtt` file.
        """
        return format_vtt(make_cues((segment, segment.words) for segment in self.segments))
