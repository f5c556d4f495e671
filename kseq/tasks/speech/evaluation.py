"""Score a recogniser."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from kseq.data.incomplete import allow_incomplete, require_complete
from kseq.data.inputs import as_items
from kseq.data.results import name_lines

if TYPE_CHECKING:
    from kseq.tasks.speech.data.transcript import Transcript


@dataclass(frozen=True)
class SpeechScores:
    """In percent: edits over the references' length, and the share of clips with any."""

    clips: int
    word_error_rate: float
    character_error_rate: float
    sequence_error_rate: float


@dataclass(frozen=True)
class CommandScores:
    """Counts of clips.

    Attributes:
        commands: Those in which a listed phrase is said.
        missed, confused: Of those, how many gave no match, and how many another phrase.
        unrelated: The others.
        false_accepts: Of those, how many gave a phrase.
    """

    commands: int
    missed: int
    confused: int
    unrelated: int
    false_accepts: int


def evaluate_speech(
    model: Any,
    clips: Any,
    texts: Iterable[str],
    *,
    exact: bool = False,
    strict: bool = True,
    **options: Any,
) -> SpeechScores:
    """Transcribe `clips`, and score the results against `texts`.

    A text that the model's length limit cut short is scored as it is.

    Args:
        model: A `kseq.Recognizer`, or what `kseq.runtime.load` returns.
        exact: Whether letter case and punctuation count.
        strict: Whether to raise `IncompleteError` if a file cannot be read to its end. The scores
            leave out such a file, as its errors are not the model's.
        **options: For the model's `transcribe`.
    """
    from kseq.metrics import text_scores  # A device has `describe`, but not the scorers.

    transcripts, references, faults = _transcribed(model, clips, texts, **options)
    outputs = [transcript.text for transcript in transcripts]
    if not exact:
        outputs, references = [*map(spoken, outputs)], [*map(spoken, references)]
    scores = text_scores(outputs, references)
    rates = scores.word_error_rate, scores.character_error_rate, scores.sequence_error_rate
    return require_complete(SpeechScores(scores.outputs, *rates), faults, strict)


def evaluate_commands(
    model: Any,
    clips: Any,
    texts: Iterable[str],
    phrases: Iterable[str],
    *,
    strict: bool = True,
    **options: Any,
) -> CommandScores:
    """Match `clips` with a CTC model. Those whose texts are not in `phrases` should match none.

    `strict` is as for `evaluate_speech`.
    """
    from kseq.tasks.speech.data.streaming import best_match

    phrases = [*map(str, as_items(phrases, "phrases"))]
    transcripts, references, faults = _transcribed(model, clips, texts, phrases=phrases, **options)
    listed = {spoken(phrase) for phrase in phrases} - {""}
    matches = [one.phrase and spoken(one.phrase) for one in map(best_match, transcripts)]
    pairs = list(zip(map(spoken, references), matches, strict=True))
    commands = [(said, heard) for said, heard in pairs if said in listed]
    scores = CommandScores(
        commands=len(commands),
        missed=sum(heard is None for _, heard in commands),
        confused=sum(heard not in (None, said) for said, heard in commands),
        unrelated=len(pairs) - len(commands),
        false_accepts=sum(heard is not None for said, heard in pairs if said not in listed),
    )
    return require_complete(scores, faults, strict)


def spoken(text: str) -> str:
    """Without what cannot be heard: letter case and punctuation.

    >>> spoken("Well—don't, Mr. Hale!")
    'well dont mr hale'
    """
    letters = unicodedata.normalize("NFKC", text).casefold().replace("'", "").replace("’", "")
    return " ".join(
        "".join(" " if unicodedata.category(c)[0] == "P" else c for c in letters).split()
    )


def _transcribed(
    model: Any, clips: Any, texts: Iterable[str], **options: Any
) -> tuple[list["Transcript"], list[str], list[str]]:
    """Returns the transcripts and the texts of the readable clips, and sentences on the others."""
    from kseq.tasks.speech.data.transcriber import unread_clips

    clips, references = _paired(clips, texts)
    transcripts = allow_incomplete(model.transcribe, clips, **options)
    faults = unread_clips(transcripts)
    read = [index for index, transcript in enumerate(transcripts) if not transcript.error]
    if not read:
        raise ValueError(" ".join(["There is no clip to score.", *faults]))
    if faults:
        faults.insert(0, f"The scores leave out {len(clips) - len(read)} of {len(clips)} clips.")
    return [transcripts[index] for index in read], [references[index] for index in read], faults


def _paired(clips: Any, texts: Iterable[str]) -> tuple[list[Any], list[Any]]:
    clips, references = as_items(clips, "The clips"), as_items(texts, "The texts")
    if len(clips) != len(references) or not clips:
        raise ValueError(f"Cannot score {len(clips)} clips by {len(references)} texts.")
    if lines := [n for n, text in enumerate(references, 1) if not isinstance(text, str)]:
        raise ValueError(f"The texts must be strings, and are not in {name_lines(lines)}.")
    return clips, references
