"""Whisper's special tokens, and the sizes that all its checkpoints share."""

from dataclasses import dataclass, field

SAMPLE_RATE = 16_000
MAX_SAMPLES = 30 * SAMPLE_RATE
MAX_PROMPT = MAX_NEW_TOKENS = 224  # Each is half of the decoder's 448 positions.
TIMESTAMPS_PER_SECOND = 50
DETECT = -1
"""Stands in a prompt for the language's token, to let the model detect the language."""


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
