"""Scoring of a tagger."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from kseq.data.inputs import as_pairs
from kseq.data.results import Progress
from kseq.evaluation.scorable_pairs import find_scorable, kept_inputs
from kseq.metrics.labels import LabelScores
from kseq.tasks.labels.data.label_set import Label, LabelIndex, as_tags
from kseq.tasks.labels.evaluation import score_decisions
from kseq.tasks.tag.data.predictor import TagPredictor
from kseq.tasks.tag.data.scheme import TagScheme, WordSpan
from kseq.tasks.tag.data.spans import are_spans, split_example


def score(
    model: TagPredictor, x: Iterable[Any], y: Iterable[Any], progress: Progress | None
) -> tuple[LabelScores, list[str]]:
    """Returns a tagger's scores, and a report on the pairs that they leave out."""
    pairs: list[tuple[Any, Any]] = as_pairs(x, y)
    cut: set[tuple[int, WordSpan]] = set()  # No prediction can match a span that cuts a word.
    for line, (text, target) in enumerate(pairs, 1):
        if are_spans(text, target):
            example = split_example(text, target, line, model.by_character)
            tags = model.tag_scheme.tags_of(example.spans, len(example.words))
            pairs[line - 1] = example.words, tags
            cut |= {(line, span._replace(kind="")) for span in example.cut}
    kept, faults = find_scorable(pairs, model.reader.encode_within_limit)
    rows = model.tag(kept_inputs(pairs, kept, ""), progress=progress)
    index, references, scored = LabelIndex(model.labels), {}, {}
    for line, ((_, target), row) in enumerate(zip(pairs, rows, strict=True), 1):
        if not kept[line - 1]:
            continue
        true = as_tags(target, line)
        if len(row) != len(true):
            raise ValueError(f"Line {line} has {len(row)} words but {len(true)} tags.")
        references[line] = [index.canonical(label) for label in true if label is not None]
        scored[line] = [row[i] for i, label in enumerate(true) if label is not None]
    labels = [label for row in references.values() for label in row]
    scores = score_decisions(model, [one for row in scored.values() for one in row], labels)
    scheme = TagScheme([*dict.fromkeys([*model.labels, *labels])])
    predicted = _spans(scheme, {line: [one.label for one in row] for line, row in scored.items()})
    if scheme.has_prefixes and (gold := _spans(scheme, references)):
        hits = sum((line, span._replace(kind="")) not in cut for line, span in predicted & gold)
        scores = replace(scores, span_f1=200 * hits / (len(predicted) + len(gold)))
    return scores, faults


def _spans(scheme: TagScheme, rows: dict[int, list[Label]]) -> set[tuple[int, WordSpan]]:
    """Returns the spans that the tags of each line mark, with that line."""
    return {(line, span) for line, tags in rows.items() for span in scheme.word_spans(tags)}
