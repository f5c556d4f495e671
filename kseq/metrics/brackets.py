"""Labelled bracket scores, as EVALB computes them with Collins's settings."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

_PUNCTUATION = {",", ":", "``", "''", "."}  # Tags.
_ROOTS = {"", "ROOT", "TOP"}
_FUNCTION = re.compile(r"(?<=.)[-=].*")


@dataclass(frozen=True)
class BracketScores:
    """In percent. `exact` is the share of trees with all brackets right; `tags` is of words."""

    count: int
    f1: float
    precision: float
    recall: float
    exact: float
    tags: float


def bracket_scores(outputs: Sequence[Any], references: Sequence[Any]) -> BracketScores:
    """Of `kseq.data.Tree`s, pooled. Punctuation, the root and function tags do not count.

    `PRT` counts as `ADVP`. The reference's tags say what is punctuation.
    """
    right = ours = theirs = exact = right_tags = words = 0
    for line, (tree, reference) in enumerate(zip(outputs, references, strict=True), 1):
        tags, true_tags = list(_tags(tree)), list(_tags(reference))
        if len(tags) != len(true_tags):
            raise ValueError(f"Tree {line} has {len(tags)} words, its reference {len(true_tags)}.")
        counted = [tag not in _PUNCTUATION for tag in true_tags]
        brackets, true = _brackets(tree, counted), _brackets(reference, counted)
        right, ours = right + (brackets & true).total(), ours + brackets.total()
        theirs, exact = theirs + true.total(), exact + (brackets == true)
        right_tags += sum(a == b and c for a, b, c in zip(tags, true_tags, counted, strict=True))
        words += sum(counted)
    shares = [(2 * right, ours + theirs), (right, ours), (right, theirs)]
    shares += [(exact, len(outputs)), (right_tags, words)]
    return BracketScores(len(outputs), *(100 * part / max(1, whole) for part, whole in shares))


def _tags(node: Any) -> Iterator[str | None]:
    if isinstance(node, str) or node.is_tag:
        yield getattr(node, "label", None)
    else:
        for child in node.children:
            yield from _tags(child)


def _brackets(tree: Any, counted: Sequence[bool]) -> Counter[tuple[str, int, int]]:
    brackets: Counter[tuple[str, int, int]] = Counter()
    flags = iter(counted)

    def end_of(node: Any, start: int) -> int:
        if isinstance(node, str) or node.is_tag:
            return start + next(flags)
        end, label = start, _FUNCTION.sub("", node.label)
        for child in node.children:
            end = end_of(child, end)
        if end > start and label not in _ROOTS:
            brackets["ADVP" if label == "PRT" else label, start, end] += 1
        return end

    end_of(tree, 0)
    return brackets
