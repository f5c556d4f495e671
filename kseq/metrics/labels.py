"""Scores of labels against the true ones."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from kseq.metrics.calibration import Reliability

_PREFIXES = ("B-", "I-", "E-", "S-", "L-", "U-")


@dataclass(frozen=True)
class LabelScores:
    """In percent.

    Attributes:
        count: How many inputs, or words, were scored.
        f1: For each label that was true or predicted.
        calibration_error: The ECE of the confidences.
        span_f1: For tags such as B-PER and I-PER, of whole spans; otherwise None.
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
    """
    >>> scores = label_scores("aab", "abb", [1, 1, 1])
    >>> round(scores.accuracy, 1), round(scores.macro_f1, 1), round(scores.calibration_error, 1)
    (66.7, 66.7, 33.3)
    """
    if not references:
        raise ValueError("There are no labels to score.")
    right = [ours == theirs for ours, theirs in zip(outputs, references, strict=True)]
    hits = Counter(label for label, hit in zip(references, right, strict=True) if hit)
    f1 = {
        one: 200 * hits[one] / count
        for one, count in Counter([*references, *outputs]).most_common()
    }
    return LabelScores(
        count=len(references),
        accuracy=100 * float(np.mean(right)),
        macro_f1=float(np.mean(list(f1.values()))),
        f1=f1,
        calibration_error=100 * Reliability.of(confidences, right).error,
    )


def span_f1(
    outputs: Sequence[Sequence[Hashable]], references: Sequence[Sequence[Hashable]]
) -> float | None:
    """As the CoNLL tasks score: a span is right if its kind and both its ends are.

    None unless the true tags are O, and tags with the prefixes of BIO, BIOES or BILOU.

    >>> span_f1([["B-PER", "O", "I-LOC"]], [["B-PER", "I-PER", "B-LOC"]])
    50.0
    """
    kinds = {str(tag) for tags in references for tag in tags} - {"O"}
    if not kinds or not all(kind.startswith(_PREFIXES) for kind in kinds):
        return None
    ours, theirs = _spans(outputs), _spans(references)
    return 200 * len(ours & theirs) / (len(ours) + len(theirs))


def _spans(sentences: Sequence[Sequence[Hashable]]) -> set[tuple[int, int, int, str]]:
    spans = set()
    for number, tags in enumerate(sentences):
        start, kind, closed = 0, "", True
        for place, tag in enumerate(map(str, [*tags, "O"])):
            if closed or tag[0] not in "IEL" or tag[2:] != kind:
                if kind:
                    spans.add((number, start, place, kind))
                start, kind = place, tag[2:]
            closed = tag[0] in "ELSUO"
    return spans
