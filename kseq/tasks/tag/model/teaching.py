"""Distillation of a tagger: its answers become a student's training data."""

import warnings
from collections.abc import Iterable
from typing import Any

from kseq.data.incomplete import allow_incomplete
from kseq.data.inputs import as_items, as_pairs
from kseq.tasks.labels.data.readers import as_words
from kseq.tasks.labels.data.teaching import TaughtInputs, unlabelled_skips
from kseq.tasks.tag.data.predictor import TagPredictor
from kseq.tasks.tag.data.spans import are_spans
from kseq.tasks.tag.data.words import split_words


def teach(
    teacher: TagPredictor, x: Iterable[Any], y: Iterable[Any], unlabelled: Iterable[Any]
) -> tuple[list[Any], list[Any]]:
    """Returns the labelled examples, followed by `unlabelled` with the teacher's answers."""
    pairs: list[tuple[Any, Any]] = as_pairs(x, y)
    labelled = len(pairs)
    has_spans = any(are_spans(*pair) for pair in pairs)
    items = as_items(unlabelled, "unlabelled")
    splits = [
        split_words(item, teacher.by_character) if isinstance(item, str) else (item, None)
        for item in items
    ]
    sentences = [as_words(words, line) for line, (words, _) in enumerate(splits, 1)]
    if not any(sentences):
        message = "Without unlabelled text, a tagger's teacher adds nothing to the true tags."
        warnings.warn(message, stacklevel=3)
        return TaughtInputs(x, labelled, [item for item, _ in pairs]), [tags for _, tags in pairs]
    skipped = unlabelled_skips()
    answers = allow_incomplete(teacher.tag, sentences)
    for item, words, (_, bounds), answer in zip(items, sentences, splits, answers, strict=True):
        if answer and has_spans and bounds is not None:
            pairs.append((item, teacher.spans_of(answer, bounds)))
        elif answer:
            pairs.append((words, [decision.label for decision in answer]))
        elif words:
            skipped.add(f"{item!r:.30}", "are too long for the teacher")
    skipped.used = len(pairs) - labelled
    skipped.finish()
    return TaughtInputs(x, labelled, [item for item, _ in pairs]), [tags for _, tags in pairs]
