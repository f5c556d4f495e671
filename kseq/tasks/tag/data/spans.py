"""Spans of characters: as a tagger finds them, and as training data gives them."""

import itertools
import json
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from kseq.tasks.labels.data.label_set import Label
from kseq.tasks.tag.data.scheme import OUTSIDE, WordSpan
from kseq.tasks.tag.data.words import split_words

_FIELDS = ("start", "end", "label")
_UNITS = (
    "Offsets count Unicode code points from 0, not bytes or UTF-16 units; the end is exclusive."
)


@dataclass(frozen=True)
class Span:
    """A labelled part of a text, such as a name: `text[start:end]`.

    Attributes:
        start: The index of its first character.
        end: The index after its last character.
        label: Its label, such as "PER".
        confidence: The probability that its label and both of its ends are right.
    """

    start: int
    end: int
    label: Label
    confidence: float = 1.0


class SplitExample(NamedTuple):
    """A text's `words`, its `spans` over whole words, and the text of each that `cut` a word."""

    words: list[str]
    spans: list[WordSpan]
    cut: dict[WordSpan, str]


def as_json(spans: Sequence[Span]) -> str:
    """Returns a text's spans as the line of JSON that `kseq predict --spans` writes."""
    return json.dumps(list(map(vars, spans)), ensure_ascii=False)


def are_spans(text: object, target: object) -> bool:
    """Returns whether an example is a text with a list of spans, and not a sentence with tags."""
    if not isinstance(target, list | tuple | np.ndarray):
        return False
    if not len(target):
        return isinstance(text, str)
    return isinstance(target[0], Span | Mapping | list | tuple)


def as_spans(text: object, spans: Sequence[Any], where: str) -> list[Span]:
    """Returns a text's spans in order, or raises `ValueError` with a message that opens `where`."""
    if not isinstance(text, str):
        raise ValueError(f"{where}: spans count characters, so give one text, not {text!r:.60}.")
    found = sorted({_as_span(text, span, where) for span in spans}, key=lambda x: (x.start, x.end))
    for first, second in itertools.pairwise(found):
        if second.start < first.end:
            raise ValueError(
                f"{where}: the spans {_describe(text, first)} and {_describe(text, second)} "
                "overlap. A word has one tag, so keep one of them, or train a tagger for each."
            )
    return found


def span_labels(spans: Sequence[Any]) -> list[str]:
    """Returns the label of each span, without checking the spans."""
    return [str(_fields(span).get("label")) for span in spans]


def _fields(span: object) -> Mapping[str, Any]:
    """Returns the fields of a span in any of its usual forms, or none for anything else."""
    if isinstance(span, list | tuple) and len(span) == len(_FIELDS):
        return dict(zip(_FIELDS, span, strict=True))
    if isinstance(span, Span):
        return vars(span)
    return span if isinstance(span, Mapping) else {}


def _as_span(text: str, span: Any, where: str) -> Span:
    """Returns a checked `Span` without white space at its ends."""
    if not (fields := _fields(span)).keys() >= set(_FIELDS):
        raise ValueError(f"{where}: a span has a start, an end and a label; got {span!r:.80}.")
    start, end, label = (fields[name] for name in _FIELDS)
    if not all(
        isinstance(x, Real) and not isinstance(x, bool) and x % 1 == 0 for x in (start, end)
    ):
        raise ValueError(f"{where}: a span's start and end are whole numbers; got {span!r:.80}.")
    if not isinstance(label, str | Integral) or str(label).strip() in ("", OUTSIDE):
        raise ValueError(f"{where}: a span's label is a name other than O; got {span!r:.80}.")
    if not 0 <= start < end <= len(text):
        raise ValueError(
            f"{where}: the span from {start} to {end} is empty, or is outside the text's "
            f"{len(text)} characters. {_UNITS}"
        )
    part = text[int(start) : int(end)]
    if str(fields.get("text", part)).split() != part.split():
        raise ValueError(
            f"{where}: the text from {start} to {end} is {part!r:.60}, "
            f"but the span says {fields['text']!r:.60}. {_UNITS}"
        )
    if not split_words(part)[0]:
        raise ValueError(f"{where}: the span from {start} to {end} is blank. {_UNITS}")
    start, name = int(end) - len(part.lstrip()), unicodedata.normalize("NFC", str(label).strip())
    return Span(start, start + len(part.strip()), name)


def split_example(text: Any, spans: Any, line: int, by_character: bool) -> SplitExample:
    """Splits a text into words, and widens each span to the words that it touches."""
    checked = as_spans(text, spans, f"Line {line}")
    words, bounds = split_words(text, by_character)
    example = SplitExample(words, [], {})
    for span in checked:
        start = int(np.searchsorted(bounds[:, 1], span.start, "right"))
        stop = int(np.searchsorted(bounds[:, 0], span.end))
        example.spans.append(WordSpan(start, stop, span.label))
        if bounds[start, 0] < span.start or bounds[stop - 1, 1] > span.end:
            example.cut[example.spans[-1]] = text[span.start : span.end]
    return example


def _describe(text: str, span: Span) -> str:
    return f"{text[span.start : span.end]!r:.40} ({span.start} to {span.end}, {span.label})"
