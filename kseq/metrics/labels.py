"""Accuracy and F1 scores for classifiers and taggers."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kseq.metrics.calibration import Reliability

_PREFIXES = ("B-", "I-", "E-", "S-", "L-", "U-")


@dataclass(frozen=True)
class LabelScores:
    """Scores of predicted labels or tags, in percent.

    Attributes:
        count: The number of inputs, or of words, that were scored.
        accuracy: The share of predictions that are correct.
        macro_f1: The unweighted mean of the scores in `f1`.
        f1: The F1 score of each label that was true or predicted at least once.
        calibration_error: The expected calibration error (ECE) of the confidences.
        span_f1: The F1 score of whole spans, for tags such as B-PER and I-PER. Otherwise None.
    """

    count: int
    accuracy: float
    macro_f1: float
    f1: dict[Hashable, float]
    calibration_error: float
    span_f1: float | None = None


def label_scores(
    outputs: Sequence[Hashable], references: Sequence[Hashable], confidences: Sequence[float]
) -> LabelScores:
    """Scores predicted labels against the true ones.

    Args:
        outputs: The predicted labels.
        references: The true label for each output.
        confidences: The probability that each output was given.

    Returns:
        The scores in percent, with `span_f1` left as None.

    Raises:
        ValueError: If there are no labels.

    >>> scores = label_scores("aab", "abb", [1, 1, 1])
    >>> round(scores.accuracy, 1), round(scores.macro_f1, 1), round(scores.calibration_error, 1)
    (66.7, 66.7, 33.3)
    """
    correct = [output == reference for output, reference in zip(outputs, references, strict=True)]
    sets = ([[label] for label in labels] for labels in (outputs, references))
    return multi_label_scores(next(sets), next(sets), confidences, correct)


def multi_label_scores(
    outputs: Sequence[Collection[Hashable]],
    references: Sequence[Collection[Hashable]],
    confidences: ArrayLike,
    correct: ArrayLike,
) -> LabelScores:
    """Scores predicted sets of labels. For `accuracy`, a set must be wholly correct.

    Args:
        outputs: The predicted labels of each input.
        references: The true labels of each input.
        confidences: The probabilities from which the calibration error is computed.
        correct: For each of those probabilities, whether its label is true.

    Returns:
        The scores in percent, with `span_f1` left as None.

    Raises:
        ValueError: If there are no labels.
    """
    if not any(references):
        raise ValueError("There are no labels to score.")
    pairs = [(set(output), set(true)) for output, true in zip(outputs, references, strict=True)]
    hits = Counter(label for output, true in pairs for label in output & true)
    counts = Counter(label for labels in (*references, *outputs) for label in labels)
    f1 = {label: 200 * hits[label] / count for label, count in counts.most_common()}
    return LabelScores(
        count=len(references),
        accuracy=100 * float(np.mean([output == true for output, true in pairs])),
        macro_f1=float(np.mean(list(f1.values()))),
        f1=f1,
        calibration_error=100 * Reliability.of(confidences, correct).error,
    )


def span_f1(
    outputs: Sequence[Sequence[Hashable]], references: Sequence[Sequence[Hashable]]
) -> float | None:
    """Computes the F1 score of tagged spans, as the CoNLL shared tasks do.

    A span is correct if its type and both of its ends are.

    Args:
        outputs: The predicted tags of each sentence.
        references: The true tags of each sentence.

    Returns:
        The score in percent. It is None unless the true tags mark at least one span, and each is
            either O or has a prefix of the BIO, BIOES or BILOU scheme.

    >>> span_f1([["B-PER", "O", "I-LOC"]], [["B-PER", "I-PER", "B-LOC"]])
    50.0
    """
    span_tags = {str(tag) for tags in references for tag in tags} - {"O"}
    if not span_tags or not all(tag.startswith(_PREFIXES) for tag in span_tags):
        return None
    predicted, gold = _spans(outputs), _spans(references)
    return 200 * len(predicted & gold) / (len(predicted) + len(gold))


def _spans(sentences: Sequence[Sequence[Hashable]]) -> set[tuple[int, int, int, str]]:
    """Returns the tagged spans as `(sentence number, start, end, type)`, with `end` exclusive."""
    spans = set()
    for number, tags in enumerate(sentences):
        start, kind, closed = 0, "", True
        for position, tag in enumerate(map(str, [*tags, "O"])):
            if closed or tag[0] not in "IEL" or tag[2:] != kind:
                if kind:
                    spans.add((number, start, position, kind))
                start, kind = position, tag[2:]
            closed = tag[0] in "ELSUO"
    return spans
