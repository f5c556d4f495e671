"""Scores a recogniser's transcripts, and its matches of spoken commands."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from kseq.data.incomplete import allow_incomplete, require_complete
from kseq.data.inputs import as_items
from kseq.data.results import format_lines
from kseq.tasks.speech.data.steps.ctc_tokens import is_border
from kseq.tasks.speech.data.streaming import best_match
from kseq.tasks.speech.data.transcriber import Transcriber, read_errors
from kseq.tasks.speech.data.transcript import Transcript


@dataclass(frozen=True)
class SpeechScores:
    """The error rates of transcripts, in percent.

    Attributes:
        clips: The number of clips that were scored.
        word_error_rate: The word edits, over the number of words in the references.
        character_error_rate: The character edits, over the number of characters in them.
        sequence_error_rate: The share of clips with any error.
    """

    clips: int
    word_error_rate: float
    character_error_rate: float
    sequence_error_rate: float


@dataclass(frozen=True)
class CommandScores:
    """The outcomes of matching clips against a list of phrases, as counts of clips.

    Attributes:
        commands: The clips in which a listed phrase is said.
        missed: The commands that matched no phrase.
        confused: The commands that matched the wrong phrase.
        unrelated: The clips in which no listed phrase is said.
        false_accepts: The unrelated clips that matched a phrase.
    """

    commands: int
    missed: int
    confused: int
    unrelated: int
    false_accepts: int


def evaluate_speech(
    model: Transcriber,
    clips: Any,
    texts: Iterable[str],
    *,
    exact: bool = False,
    strict: bool = True,
    **options: Any,
) -> SpeechScores:
    """Transcribes `clips`, and scores the results against `texts`.

    A text that the model's length limit cut short is scored as it is.

    Args:
        model: A `kseq.Recognizer`, or what `kseq.runtime.load` returns.
        clips: A list of audio paths, or of pairs `(samples, rate)`.
        texts: The reference transcript of each clip.
        exact: Whether letter case and punctuation count.
        strict: Whether to raise `IncompleteError` if a file cannot be read to its end. The scores
            leave out such a file, as its errors are not the model's.
        **options: Arguments for the model's `transcribe`.

    Returns:
        The word, character and sequence error rates, in percent.
    """
    from kseq.metrics import text_scores  # A device can score commands, but lacks these scorers.

    transcripts, references, faults = _transcribe_readable(model, clips, texts, **options)
    outputs = [transcript.text for transcript in transcripts]
    if not exact:
        outputs, references = [*map(normalize_text, outputs)], [*map(normalize_text, references)]
    scores = text_scores(outputs, references)
    rates = scores.word_error_rate, scores.character_error_rate, scores.sequence_error_rate
    return require_complete(SpeechScores(scores.outputs, *rates), faults, strict)


def evaluate_commands(
    model: Transcriber,
    clips: Any,
    texts: Iterable[str],
    phrases: Iterable[str],
    *,
    strict: bool = True,
    **options: Any,
) -> CommandScores:
    """Matches `clips` against `phrases`, and counts the misses, confusions and false accepts.

    Args:
        model: A `kseq.CtcRecognizer`, or its exported form.
        clips: A list of audio paths, or of pairs `(samples, rate)`.
        texts: What is said in each clip. One that has none of `phrases` should match nothing.
            For one that has several, any of them is right.
        phrases: The commands to listen for.
        strict: As for `evaluate_speech`.
        **options: Arguments for the model's `transcribe`, such as `threshold`, or
            `whole_utterance=False`, with which a text may have other words too.

    Returns:
        The number of clips with each outcome.
    """
    phrases = [*map(str, as_items(phrases, "phrases"))]
    options["phrases"] = phrases
    transcripts, references, faults = _transcribe_readable(model, clips, texts, **options)
    listed = {normalize_text(phrase) for phrase in phrases} - {""}
    matches = [best.phrase and normalize_text(best.phrase) for best in map(best_match, transcripts)]
    is_whole = options.get("whole_utterance", True)
    said = (_phrases_in(normalize_text(text), listed, is_whole) for text in references)
    pairs = list(zip(said, matches, strict=True))
    commands = [(expected, match) for expected, match in pairs if expected]
    unrelated = [match for expected, match in pairs if not expected]
    scores = CommandScores(
        commands=len(commands),
        missed=sum(match is None for _, match in commands),
        confused=sum(match not in (None, *expected) for expected, match in commands),
        unrelated=len(unrelated),
        false_accepts=sum(match is not None for match in unrelated),
    )
    return require_complete(scores, faults, strict)


def _phrases_in(text: str, phrases: set[str], is_whole: bool) -> set[str]:
    """Returns the phrases that a model should find in `text`: the first and longest ones."""
    inner = (n for n in range(1, len(text)) if is_border(text[n - 1]) or is_border(text[n]))
    borders, found, end = [0, *(() if is_whole else inner), len(text)], set(), 0
    for start in borders:
        stops = [stop for stop in borders if start >= end and text[start:stop] in phrases]
        if stops:
            found.add(text[start : (end := stops[-1])])
    return found


def normalize_text(text: str) -> str:
    """Returns `text` without letter case and punctuation, which cannot be heard.

    >>> normalize_text("Well—don't, Mr. Hale!")
    'well dont mr hale'
    """
    letters = unicodedata.normalize("NFKC", text).casefold().replace("'", "").replace("’", "")
    spaced = "".join(" " if unicodedata.category(char)[0] == "P" else char for char in letters)
    return " ".join(spaced.split())


def _transcribe_readable(
    model: Transcriber, clips: Any, texts: Iterable[str], **options: Any
) -> tuple[list[Transcript], list[str], list[str]]:
    """Returns the transcripts and the texts of the readable clips, and messages on the others."""
    clips, references = as_items(clips, "The clips"), as_items(texts, "The texts")
    if len(clips) != len(references) or not clips:
        raise ValueError(f"Cannot score {len(clips)} clips by {len(references)} texts.")
    if lines := [n for n, text in enumerate(references, 1) if not isinstance(text, str)]:
        raise ValueError(f"The texts must be strings, and are not in {format_lines(lines)}.")
    transcripts = allow_incomplete(model.transcribe, clips, **options)
    faults = read_errors(transcripts)
    read = [index for index, transcript in enumerate(transcripts) if not transcript.error]
    if not read:
        raise ValueError(" ".join(["There is no clip to score.", *faults]))
    if faults:
        faults.insert(0, f"The scores leave out {len(clips) - len(read)} of {len(clips)} clips.")
    return [transcripts[i] for i in read], [str(references[i]) for i in read], faults
