"""Score a classifier or a tagger."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from kseq.data.incomplete import require_complete
from kseq.data.inputs import as_pairs
from kseq.data.results import Progress
from kseq.evaluation.left_out import kept_inputs, scorable
from kseq.metrics.labels import LabelScores, label_scores, span_f1
from kseq.tasks.labels.data.label_set import LabelIndex, as_label, as_tags
from kseq.tasks.labels.data.predictor import Decision


def evaluate_labels(
    model: Any,
    x: Iterable[Any],
    y: Iterable[Any],
    *,
    strict: bool = True,
    progress: Progress | None = None,
) -> LabelScores:
    """Of a `Classifier` or a `Tagger`, in Keras or in a file. A label that it lacks is a miss.

    The scores leave out a pair with one empty side, or an input that cannot be read. If `strict`,
    that raises `IncompleteError`.
    """
    pairs = as_pairs(x, y)
    kept, faults = scorable(pairs, model.reader.encode_within_limit)
    blank = [] if model.reader.name == "values" else ""
    inputs, is_tagger = kept_inputs(pairs, kept, blank), hasattr(model, "tag")
    found: Sequence[Sequence[Decision]]
    if is_tagger:
        found = model.tag(inputs, progress=progress)
    else:
        decisions = model.classify(inputs, strict=False, progress=progress)
        found = [[decision] if decision else [] for decision in decisions]
    index, true, scored = LabelIndex(model.labels), [], []
    for line, ((_, target), row) in enumerate(zip(pairs, found, strict=True), 1):
        if not kept[line - 1]:
            continue
        given = as_tags(target, line) if is_tagger else [as_label(target, line)]
        if len(row) != len(given):
            raise ValueError(f"Line {line} has {len(row)} words but {len(given)} tags.")
        true.append([index.spelt(label) for label in given if label is not None])
        scored.append([one for one, label in zip(row, given, strict=True) if label is not None])
    found = scored
    labels = [label for row in true for label in row]
    if labels and set(labels).isdisjoint(model.labels):
        raise ValueError(f"No label, such as {labels[0]!r}, is among {list(model.labels)!r:.100}.")
    scores = label_scores(
        [one.label for row in found for one in row],
        labels,
        [one.confidence for row in found for one in row],
    )
    if is_tagger:
        predicted = [[one.label for one in row] for row in found]
        scores = replace(scores, span_f1=span_f1(predicted, true))
    return require_complete(scores, faults, strict)
