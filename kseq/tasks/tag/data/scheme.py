"""How tags such as B-PER and I-PER mark spans, and which sequences of them are legal."""

import itertools
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kseq.tasks.labels.data.label_set import Label
from kseq.text import ops
from kseq.text.ops import Tensor
from kseq.text.unicode import append_end
from kseq.text.vectors import as_int, gather, look_up, next_values, previous_values, where_true

SCHEMES = ("BIO", "IOB1", None)
OUTSIDE = "O"
BARE_KIND = "span"
"""The label of the spans that the bare tags B and I mark."""

_PREFIXED = re.compile(r"([BIESMLU])[-_](.+)")
_SYNONYMS = {"M": "I", "L": "E", "U": "S"}  # From BMES and BILOU.


class WordSpan(NamedTuple):
    """A span from the word `start` to the word before `stop`, with a label such as "PER"."""

    start: int
    stop: int
    kind: Label


class _Tag(NamedTuple):
    """A tag's role, which is one of the letters BIOES, and the label of its span."""

    role: str
    kind: Label | None = None

    def continues(self, before: "_Tag") -> bool:
        return self.role in "IE" and before.role in "BI" and self.kind == before.kind


_OUTSIDE = _Tag(OUTSIDE)


class TagScheme:
    """The meaning of a model's tags.

    Tags without a prefix mark runs of words if there is a tag O, and otherwise single words.

    Args:
        labels: The tags.
        name: "BIO", in which B opens a span and, if there are such tags, E closes it; "IOB1", in
            which B only parts two spans of one kind; or None, which allows any sequence.

    >>> TagScheme(["O", "B-PER", "I-PER"]).word_spans(["B-PER", "I-PER", "O"])
    [WordSpan(start=0, stop=2, kind='PER')]
    """

    def __init__(self, labels: Sequence[Label], name: str | None = "BIO") -> None:
        if name not in SCHEMES:
            raise ValueError(f'scheme is "BIO" (also for BIOES), "IOB1" or None; got {name!r}.')
        self.name = name
        self._tags = dict(zip(labels, _parse(labels), strict=True))
        self._labels = {tag: label for label, tag in self._tags.items()}
        self.kinds = [*dict.fromkeys(tag.kind for tag in self._labels if tag.kind is not None)]

    @cached_property
    def allowed(self) -> np.ndarray:
        """Whether each tag may precede each other. The last row and column are the two ends."""
        tags = [*self._tags.values(), _OUTSIDE]
        return np.array([[self._may_follow(before, tag) for tag in tags] for before in tags])

    @property
    def has_prefixes(self) -> bool:
        """Whether tags mark spans by prefixes, as B-PER does and NOUN does not."""
        return any(tag.kind not in (label, None) for label, tag in self._tags.items())

    @property
    def is_constrained(self) -> bool:
        """Whether any sequence is illegal."""
        return self.name is not None and any(tag.role == "B" for tag in self._labels)

    def _may_follow(self, before: _Tag, tag: _Tag) -> bool:
        if self.name is None or tag.continues(before):
            return True
        if self.name == "IOB1":
            return tag.role != "B" or tag.kind == before.kind
        lacks_opening = tag.role in "IE" and self._has("B", tag.kind)
        lacks_closing = before.role in "BI" and self._has("BE", before.kind)
        return not (lacks_opening or lacks_closing)

    def _has(self, roles: str, kind: Label | None) -> bool:
        return all(_Tag(role, kind) in self._labels for role in roles)

    def count_illegal(self, labels: Iterable[Label]) -> int:
        """Returns the number of illegal transitions in a sentence's tags."""
        tags = [_OUTSIDE, *(self._tags[label] for label in labels), _OUTSIDE]
        return sum(not self._may_follow(*pair) for pair in itertools.pairwise(tags))

    def word_spans(self, labels: Iterable[Label]) -> list[WordSpan]:
        """Returns the spans that a sentence's tags mark. An I that continues none opens one."""
        spans: list[WordSpan] = []
        tags = [_OUTSIDE, *(self._tags[label] for label in labels)]
        for position, (before, tag) in enumerate(itertools.pairwise(tags)):
            if tag.continues(before):
                spans[-1] = spans[-1]._replace(stop=position + 1)
            elif tag.kind is not None:
                spans.append(WordSpan(position, position + 1, tag.kind))
        return spans

    def tags_of(self, spans: Iterable[WordSpan], length: int) -> list[Label]:
        """Returns the tags of `length` words. One that the model lacks is spelt as in BIO."""
        tags = [_OUTSIDE] * length
        for start, stop, kind in sorted(spans):
            roles = ["I"] * (stop - start)
            if self.name != "IOB1" or (start and tags[start - 1].kind == kind):
                roles[0] = "B" if self._has("B", kind) or not self._has("I", kind) else "I"
            if len(roles) > 1 and self._has("E", kind):
                roles[-1] = "E"
            if len(roles) == 1 and self._has("S", kind):
                roles[0] = "S"
            tags[start:stop] = (_Tag(role, kind) for role in roles)
        return [self._labels.get(tag, "-".join(map(str, filter(None, tag)))) for tag in tags]

    def legalized(self, labels: Sequence[Label]) -> Sequence[Label]:
        """Returns legal tags for the same spans, if the model has them; otherwise `labels`."""
        if not self._tags.keys() >= set(labels) or not self.count_illegal(labels):
            return labels
        legal = self.tags_of(self.word_spans(labels), len(labels))
        return legal if self._tags.keys() >= set(legal) else labels

    def find_spans(self, ids: Tensor, scores: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Does what `word_spans` does, in operations that a file can run.

        Args:
            ids: Each word's index into the labels.
            scores: An integer for each word.

        Returns:
            Each span's first word, its last word, its index into `kinds`, and its lowest score.
                The vectors have a spare last element.
        """
        tags = [*self._tags.values(), _OUTSIDE]
        numbers = {kind: number for number, kind in enumerate([None, *self.kinds])}
        ids = append_end(ids, len(tags) - 1)

        def kinds_in(roles: str) -> Tensor:
            return look_up(np.array([numbers[tag.kind] * (tag.role in roles) for tag in tags]), ids)

        inner = kinds_in("IE")
        opens = ~((inner > 0) & ops.equal(inner, previous_values(kinds_in("BI"))))
        runs = ops.cumsum(as_int(opens), axis=0) - 1
        lowest = -ops.segment_max(-append_end(scores, 0), runs, ops.length(ids))
        starts = where_true(opens)
        kinds = gather(kinds_in("BIES"), starts)
        kept = where_true(kinds > 0)
        lasts = ops.maximum(next_values(starts) - 1, 0)
        return tuple(gather(x, kept) for x in (starts, lasts, ops.maximum(kinds - 1, 0), lowest))


def infer_scheme(labels: Sequence[Label], rows: Sequence[Sequence[Label]]) -> str | None:
    """Returns the scheme that the tags of `rows` break least, or None if most spans break both.

    >>> infer_scheme(["O", "B-X", "I-X"], [["I-X", "O", "I-X", "B-X"]])
    'IOB1'
    """
    schemes = [TagScheme(labels, name) for name in ("BIO", "IOB1")]
    faults, name = min((sum(map(scheme.count_illegal, rows)), scheme.name) for scheme in schemes)
    return name if 2 * faults <= sum(len(schemes[0].word_spans(row)) for row in rows) else None


def _parse(labels: Sequence[Label]) -> list[_Tag]:
    """Returns the role and the kind of each tag."""
    names = [str(label) for label in labels]
    if {"B", "I"} <= set(names) <= {*"BIOESLU"} or set(names) == {*"BMES"}:
        names = [name if name == OUTSIDE else f"{name}-{BARE_KIND}" for name in names]
    matches = [_PREFIXED.fullmatch(name) for name in names]
    if OUTSIDE not in names and not any(match and match[1] in "BI" for match in matches):
        return [_Tag("S", label) for label in labels]
    return [
        _Tag(_SYNONYMS.get(match[1], match[1]), match[2])
        if match
        else (_OUTSIDE if label == OUTSIDE else _Tag("I", label))
        for label, match in zip(labels, matches, strict=True)
    ]
