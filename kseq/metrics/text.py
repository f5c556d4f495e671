"""BLEU, chrF and error rates."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jiwer
import sacrebleu


@dataclass(frozen=True)
class TextScores:
    """Scores of the outputs for a whole corpus, in percent.

    Attributes:
        outputs: The number of outputs that were scored.
        bleu: BLEU from sacreBLEU, with its default settings. Case matters.
        chrf: chrF from sacreBLEU, with its default settings. Case matters.
        word_error_rate: The word edits divided by the number of words in the references.
        character_error_rate: The same for characters.
        sequence_error_rate: The share of outputs with any wrong word. Papers on pronunciation call
            this the word error rate, as each input is a word.
        bleu_signature: sacreBLEU's settings, to quote beside the score.
    """

    outputs: int
    bleu: float
    chrf: float
    word_error_rate: float
    character_error_rate: float
    sequence_error_rate: float
    bleu_signature: str


def text_scores(outputs: Sequence[str], references: Sequence[str | Sequence[str]]) -> TextScores:
    """Scores output texts against their references.

    Args:
        outputs: The texts that a model produced.
        references: For each output, one reference or a list of several. Error rates use the closest
            one.

    Returns:
        The scores of the whole corpus, in percent.

    Raises:
        ValueError: If there are no outputs, or `references` has a different length.

    >>> text_scores(["a b c d", "e f"], ["a b x d", ["g", "e f"]]).sequence_error_rate
    50.0
    """
    if len(outputs) != len(references) or not len(outputs):
        raise ValueError(f"Cannot score {len(outputs)} outputs by {len(references)} references.")
    outputs = [" ".join(output.split()) for output in outputs]
    lists = ([entry] if isinstance(entry, str) else entry for entry in references)
    choices = [[" ".join(text.split()) for text in texts] for texts in lists]
    streams = list(itertools.zip_longest(*choices))
    bleu = sacrebleu.BLEU(force=True)
    wrong = sum(output not in options for output, options in zip(outputs, choices, strict=True))
    return TextScores(
        outputs=len(outputs),
        bleu=bleu.corpus_score(outputs, streams).score,
        chrf=sacrebleu.CHRF().corpus_score(outputs, streams).score,
        word_error_rate=_error_rate(outputs, choices, jiwer.process_words),
        character_error_rate=_error_rate(outputs, choices, jiwer.process_characters),
        sequence_error_rate=100 * wrong / len(outputs),
        bleu_signature=str(bleu.get_signature()),
    )


def character_error_fraction(outputs: Sequence[str], references: Sequence[str]) -> float:
    """Returns the character error rate as a fraction, not in percent."""
    choices = [[reference] for reference in references]
    return _error_rate(list(outputs), choices, jiwer.process_characters) / 100


def _error_rate(
    outputs: list[str], choices: list[list[str]], align: Callable[[str, str], Any]
) -> float:
    """Returns the edits in percent of the references' length, in the units that `align` counts.

    Each output is compared with the closest of its references in `choices`.
    """

    def edits_and_length(reference: str, output: str) -> tuple[int, int]:
        counts = align(reference, output)
        missed = counts.substitutions + counts.deletions
        return missed + counts.insertions, missed + counts.hits

    closest = [
        min(edits_and_length(reference, output) for reference in options)
        for output, options in zip(outputs, choices, strict=True)
    ]
    return 100 * sum(edits for edits, _ in closest) / max(1, sum(length for _, length in closest))
