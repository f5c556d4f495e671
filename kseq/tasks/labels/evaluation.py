"""Scoring of a classifier or a tagger."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

from kseq import registry
from kseq.data.incomplete import require_complete
from kseq.data.inputs import as_pairs
from kseq.data.results import Progress
from kseq.evaluation.scorable_pairs import find_scorable, kept_inputs
from kseq.metrics.labels import LabelScores, label_scores
from kseq.tasks.labels.data.label_set import Label, LabelIndex, as_label
from kseq.tasks.labels.data.predictor import ClassPredictor, Decision, LabelPredictor


def evaluate_labels(
    model: LabelPredictor[Any],
    x: Iterable[Any],
    y: Iterable[Any],
    *,
    strict: bool = True,
    progress: Progress | None = None,
) -> LabelScores:
    """Scores a classifier or a tagger. A label that the model lacks counts as a miss.

    The scores leave out a pair that has one empty side, or whose input cannot be read.

    Args:
        model: A `Classifier` or a `Tagger`, in Keras or exported.
        x: The inputs.
        y: The true label of each input, or the true tags of each sentence.
        strict: Whether to raise `IncompleteError` if a pair is left out. Otherwise a warning names
            those lines.
        progress: A function that is called with the number of inputs done and their total.

    Returns:
        The accuracy, the F1 scores and the calibration error.
    """
    scores, faults = registry.find(model.task, "evaluation.score")(model, x, y, progress)
    return require_complete(cast(LabelScores, scores), faults, strict)


def score(
    model: ClassPredictor, x: Iterable[Any], y: Iterable[Any], progress: Progress | None
) -> tuple[LabelScores, list[str]]:
    """Returns a classifier's scores, and a report on the pairs that they leave out."""
    pairs = as_pairs(x, y)
    kept, faults = find_scorable(pairs, model.reader.encode_within_limit)
    inputs = kept_inputs(pairs, kept, [] if model.reader.name == "values" else "")
    answers = model.classify(inputs, strict=False, progress=progress)
    scored = [
        (answer, as_label(target, line))
        for line, ((_, target), answer) in enumerate(zip(pairs, answers, strict=True), 1)
        if kept[line - 1] and answer
    ]
    decisions, labels = [pair[0] for pair in scored], [pair[1] for pair in scored]
    return score_decisions(model, decisions, labels), faults


def score_decisions(
    model: LabelPredictor[Any], decisions: Sequence[Decision], true_labels: Iterable[Label]
) -> LabelScores:
    """Scores each decision against its true label, which may be in any spelling."""
    labels = list(map(LabelIndex(model.labels).canonical, true_labels))
    if labels and set(labels).isdisjoint(model.labels):
        raise ValueError(f"No label, such as {labels[0]!r}, is among {list(model.labels)!r:.100}.")
    confidences = [decision.confidence for decision in decisions]
    return label_scores([decision.label for decision in decisions], labels, confidences)
