"""Finding a new tagger's tags and their scheme in its data, which has tags or spans."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from kseq.data.inputs import as_pairs
from kseq.tasks.labels.data.label_set import (
    Label,
    LabelIndex,
    as_tags,
    learn_labels,
    refuse_private_labels,
)
from kseq.tasks.tag.data.scheme import OUTSIDE, TagScheme, infer_scheme
from kseq.tasks.tag.data.spans import are_spans, split_example


class TagSet(NamedTuple):
    """A new tagger's `labels` and `scheme`, and the `sentences` of its data as it reads them."""

    labels: list[Label]
    scheme: str | None
    sentences: list[Any]


def learn_tag_set(
    x: Iterable[Any], y: Iterable[Any], keep_case: bool | None, min_rows: int, by_character: bool
) -> TagSet:
    """Returns the tags in `y`. Spans get the tags O, and B and I for each of their labels."""
    sentences: list[Any] = []
    rows, names, spelt, bio = [], [], set(), TagScheme([])
    for line, (sentence, target) in enumerate(as_pairs(x, y), 1):
        if are_spans(sentence, target):
            words, spans, _ = split_example(sentence, target, line, by_character)
            sentences.append(words)
            rows.append(bio.tags_of(spans, len(words)))
            names.append([span.kind for span in spans])
            spelt |= {OUTSIDE, *(f"I-{span.kind}" for span in spans)}
        else:
            sentences.append(sentence)
            rows.append([tag for tag in as_tags(target, line) if tag is not None])
            names.append(rows[-1])
    tags = [tag for row in rows for tag in row]
    if spelt and set(tags) <= {OUTSIDE}:
        raise ValueError("No text has a span, so there is nothing to learn.")
    labels = learn_labels([*tags, *sorted(spelt.difference(tags))], keep_case, are_tags=True)
    refuse_private_labels(names, min_rows)
    canonical = {tag: LabelIndex(labels).canonical(tag) for tag in set(tags) - set(labels)}
    rows = [[canonical.get(tag, tag) for tag in row] for row in rows]
    return TagSet(labels, infer_scheme(labels, rows), sentences)
