"""Scoring of a classifier or a tagger."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from kseq.data.incomplete import require_complete
from kseq.data.inputs import as_pairs
from kseq.data.results import Progress
from kseq.evaluation.scorable_pairs import find_scorable, kept_inputs
from kseq.metrics.labels import LabelScores, label_scores, span_f1
from kseq.tasks.labels.data.label_set import LabelIndex, as_label, as_tags
from kseq.tasks.labels.data.predictor import AnyPredictor, Decision, TagPredictor


def evaluate_labels(
    model: AnyPredictor,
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
    pairs = as_pairs(x, y)
    kept, faults = find_scorable(pairs, model.reader.encode_within_limit)
    blank = [] if model.reader.name == "values" else ""
    inputs = kept_inputs(pairs, kept, blank)
    rows: Sequence[Sequence[Decision]]
    if isinstance(model, TagPredictor):
        rows = model.tag(inputs, progress=progress)
    else:
        decisions = model.classify(inputs, strict=False, progress=progress)
        rows = [[decision] if decision else [] for decision in decisions]
    index, references, scored = LabelIndex(model.labels), [], []
    for line, ((_, target), row) in enumerate(zip(pairs, rows, strict=True), 1):
        if not kept[line - 1]:
            continue
        true = as_tags(target, line) if model.is_tagger else [as_label(target, line)]
        if len(row) != len(true):
            raise ValueError(f"Line {line} has {len(row)} words but {len(true)} tags.")
        references.append([index.canonical(label) for label in true if label is not None])
        scored.append([row[i] for i, label in enumerate(true) if label is not None])
    labels = [label for row in references for label in row]
    if labels and set(labels).isdisjoint(model.labels):
        raise ValueError(f"No label, such as {labels[0]!r}, is among {list(model.labels)!r:.100}.")
    predicted = [[decision.label for decision in row] for row in scored]
    confidences = [decision.confidence for row in scored for decision in row]
    scores = label_scores([label for row in predicted for label in row], labels, confidences)
    if model.is_tagger:
        scores = replace(scores, span_f1=span_f1(predicted, references))
    return require_complete(scores, faults, strict)
