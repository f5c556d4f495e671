"""Scoring of a tagger."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from kseq.data.inputs import as_pairs
from kseq.data.results import Progress
from kseq.evaluation.scorable_pairs import find_scorable, kept_inputs
from kseq.metrics.labels import LabelScores, span_f1
from kseq.tasks.labels.data.label_set import LabelIndex, as_tags
from kseq.tasks.labels.evaluation import score_decisions
from kseq.tasks.tag.data.predictor import TagPredictor


def score(
    model: TagPredictor, x: Iterable[Any], y: Iterable[Any], progress: Progress | None
) -> tuple[LabelScores, list[str]]:
    """Returns a tagger's scores, and a report on the pairs that they leave out."""
    pairs = as_pairs(x, y)
    kept, faults = find_scorable(pairs, model.reader.encode_within_limit)
    rows = model.tag(kept_inputs(pairs, kept, ""), progress=progress)
    index, references, scored = LabelIndex(model.labels), [], []
    for line, ((_, target), row) in enumerate(zip(pairs, rows, strict=True), 1):
        if not kept[line - 1]:
            continue
        true = as_tags(target, line)
        if len(row) != len(true):
            raise ValueError(f"Line {line} has {len(row)} words but {len(true)} tags.")
        references.append([index.canonical(label) for label in true if label is not None])
        scored.append([row[i] for i, label in enumerate(true) if label is not None])
    decisions = [decision for row in scored for decision in row]
    scores = score_decisions(model, decisions, (label for row in references for label in row))
    predicted = [[decision.label for decision in row] for row in scored]
    return replace(scores, span_f1=span_f1(predicted, references)), faults
