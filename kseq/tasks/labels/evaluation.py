"""Scoring of a classifier, a regressor or a tagger."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import numpy as np

from kseq import registry
from kseq.data.incomplete import require_complete
from kseq.data.inputs import as_pairs
from kseq.data.results import Progress
from kseq.evaluation.scorable_pairs import find_scorable, is_empty, kept_inputs
from kseq.metrics.labels import LabelScores, label_scores, multi_label_scores
from kseq.metrics.numbers import NumberScores, number_scores
from kseq.tasks.labels.data.amounts import as_amount
from kseq.tasks.labels.data.label_set import Label, LabelIndex, as_label, as_label_set
from kseq.tasks.labels.data.predictor import (
    Decision,
    LabelPredictor,
    MultiLabelPredictor,
    NumberPredictor,
)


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
        model: A `Classifier`, a `MultiLabelClassifier` or a `Tagger`, in Keras or exported.
        x: The inputs.
        y: The true label or labels of each input, or the true tags of each sentence.
        strict: Whether to raise `IncompleteError` if a pair is left out. Otherwise a warning names
            those lines.
        progress: A function that is called with the number of inputs done and their total.

    Returns:
        The accuracy, the F1 scores and the calibration error.
    """
    scores, faults = registry.find(model.task, "evaluation.score")(model, x, y, progress)
    return require_complete(cast(LabelScores, scores), faults, strict)


def evaluate_numbers(
    model: NumberPredictor,
    x: Iterable[Any],
    y: Iterable[Any],
    *,
    strict: bool = True,
    progress: Progress | None = None,
) -> NumberScores:
    """Scores a regressor. The scores leave out the same pairs as those of `evaluate_labels`.

    Args:
        model: A `Regressor`, in Keras or exported.
        x: The inputs.
        y: The true number of each input.
        strict: As for `evaluate_labels`.
        progress: A function that is called with the number of inputs done and their total.

    Returns:
        The mean errors and the correlation.
    """
    answers, targets, faults = _answered(model, as_pairs(x, y), as_amount, progress)
    return require_complete(number_scores(answers, targets), faults, strict)


def score(
    model: LabelPredictor[Any], x: Iterable[Any], y: Iterable[Any], progress: Progress | None
) -> tuple[LabelScores, list[str]]:
    """Returns a classifier's scores, and a report on the pairs that they leave out."""
    if isinstance(model, NumberPredictor):
        raise ValueError("A regressor has no labels. Score it with evaluate_numbers.")
    pairs: list[tuple[Any, Any]] = as_pairs(x, y)
    if not isinstance(model, MultiLabelPredictor):
        decisions, labels, faults = _answered(model, pairs, as_label, progress)
        return score_decisions(model, decisions, labels), faults
    # Wrapped, an input's empty set of labels does not count as a missing target.
    pairs = [(item, target if is_empty(item) else [target]) for item, target in pairs]
    answers, sets, faults = _answered(model, pairs, lambda y, n: as_label_set(y[0], n), progress)
    index = LabelIndex(model.labels)
    sets = [list(dict.fromkeys(map(index.canonical, labels))) for labels in sets]
    _refuse_foreign_labels(model, [label for labels in sets for label in labels])
    probabilities = np.ravel([answer.probabilities for answer in answers])
    are_true = [label in labels for labels in sets for label in model.labels]
    chosen = [answer.labels for answer in answers]
    return multi_label_scores(chosen, sets, probabilities, are_true), faults


def _answered(
    model: LabelPredictor[Any],
    pairs: Sequence[tuple[Any, Any]],
    read_target: Callable[[Any, int], Any],
    progress: Progress | None,
) -> tuple[list[Any], list[Any], list[str]]:
    """Returns the answers and the targets of the pairs that can be scored, and a report."""
    kept, faults = find_scorable(pairs, model.reader.encode_within_limit)
    inputs = kept_inputs(pairs, kept, [] if model.reader.name == "values" else "")
    answers = model.decision_method()(inputs, None, strict=False, progress=progress)
    scored = [index for index, answer in enumerate(answers) if answer is not None]
    targets = [read_target(pairs[index][1], index + 1) for index in scored]
    return [answers[index] for index in scored], targets, faults


def _refuse_foreign_labels(model: LabelPredictor[Any], labels: Sequence[Label]) -> None:
    """Raises `ValueError` if the model has none of the true labels."""
    if labels and set(labels).isdisjoint(model.labels):
        raise ValueError(f"No label, such as {labels[0]!r}, is among {list(model.labels)!r:.100}.")


def score_decisions(
    model: LabelPredictor[Any], decisions: Sequence[Decision], true_labels: Iterable[Label]
) -> LabelScores:
    """Scores each decision against its true label, which may be in any spelling."""
    labels = list(map(LabelIndex(model.labels).canonical, true_labels))
    _refuse_foreign_labels(model, labels)
    confidences = [decision.confidence for decision in decisions]
    return label_scores([decision.label for decision in decisions], labels, confidences)
