"""BLEU, chrF and error rates."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jiwer
import sacrebleu


@dataclass(frozen=True)
class TextScores:
    """Scores of a whole corpus, each in percent.

    Attributes:
        bleu, chrf: By sacreBLEU, with its default settings; case counts.
        word_error_rate, character_error_rate: Edits over the references' length.
        sequence_error_rate: The share of outputs with any wrong word. Papers on
            pronunciation call this the word error rate, as each input is a word.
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
    """Score each output against its reference, or against the closest of its several.

    >>> text_scores(["a b c d", "e f"], ["a b x d", ["g", "e f"]]).sequence_error_rate
    50.0
    """
    if len(outputs) != len(references) or not len(outputs):
        raise ValueError(f"Cannot score {len(outputs)} outputs by {len(references)} references.")
    outputs = [" ".join(output.split()) for output in outputs]
    choices = [
        [" ".join(text.split()) for text in ([one] if isinstance(one, str) else one)]
        for one in references
    ]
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


def edit_share(outputs: Sequence[str], references: Sequence[str]) -> float:
    """Character edits over the references' length, as a share."""
    return _error_rate(list(outputs), [[one] for one in references], jiwer.process_characters) / 100


def _error_rate(
    outputs: list[str], choices: list[list[str]], align: Callable[[str, str], Any]
) -> float:
    def edits_and_length(reference: str, output: str) -> tuple[int, int]:
        counts = align(reference, output)
        missed = counts.substitutions + counts.deletions
        return missed + counts.insertions, missed + counts.hits

    closest = [
        min(edits_and_length(reference, output) for reference in options)
        for output, options in zip(outputs, choices, strict=True)
    ]
    return 100 * sum(edits for edits, _ in closest) / max(1, sum(length for _, length in closest))
