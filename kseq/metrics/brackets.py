"""Labelled bracket scores, as EVALB computes them with Collins's settings."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

_PUNCTUATION_TAGS = {",", ":", "``", "''", "."}
_ROOT_LABELS = {"", "ROOT", "TOP"}
_FUNCTION_TAG = re.compile(r"(?<=.)[-=].*")


class Tree(Protocol):
    """The parts of a `kseq.data.Tree` that the scores read."""

    @property
    def label(self) -> str: ...
    @property
    def children(self) -> tuple[Any, ...]: ...
    @property
    def is_tag(self) -> bool: ...


@dataclass(frozen=True)
class BracketScores:
    """Labelled bracket scores of parse trees, in percent.

    Attributes:
        count: The number of trees that were scored.
        f1: The harmonic mean of `precision` and `recall`.
        precision: The share of the output brackets that are correct.
        recall: The share of the reference brackets that were found.
        exact: The share of trees whose brackets are all correct.
        tags: The share of words whose tag is correct, not counting punctuation.
    """

    count: int
    f1: float
    precision: float
    recall: float
    exact: float
    tags: float


def bracket_scores(outputs: Sequence[Tree], references: Sequence[Tree]) -> BracketScores:
    """Scores parse trees against their references, with counts pooled over all trees.

    Punctuation, the root and function tags do not count, and `PRT` counts as `ADVP`. The
    reference's tags decide which words are punctuation.

    Args:
        outputs: The predicted `kseq.data.Tree`s.
        references: The true tree for each output.

    Returns:
        The scores, in percent.

    Raises:
        ValueError: If a tree and its reference have different numbers of words.
    """
    matched = predicted = expected = exact = tag_hits = words = 0
    for line, (tree, reference) in enumerate(zip(outputs, references, strict=True), 1):
        tags, true_tags = list(_tags(tree)), list(_tags(reference))
        if len(tags) != len(true_tags):
            raise ValueError(f"Tree {line} has {len(tags)} words, its reference {len(true_tags)}.")
        counted = [tag not in _PUNCTUATION_TAGS for tag in true_tags]
        brackets, gold = _count_brackets(tree, counted), _count_brackets(reference, counted)
        matched, predicted = matched + (brackets & gold).total(), predicted + brackets.total()
        expected, exact = expected + gold.total(), exact + (brackets == gold)
        tag_hits += sum(a == b and c for a, b, c in zip(tags, true_tags, counted, strict=True))
        words += sum(counted)
    ratios = [(2 * matched, predicted + expected), (matched, predicted), (matched, expected)]
    ratios += [(exact, len(outputs)), (tag_hits, words)]
    return BracketScores(len(outputs), *(100 * part / max(1, whole) for part, whole in ratios))


def _tags(node: Tree | str) -> Iterator[str | None]:
    """Yields the tag of each word under `node` in order, and None for a word with no tag."""
    if isinstance(node, str) or node.is_tag:
        yield getattr(node, "label", None)
    else:
        for child in node.children:
            yield from _tags(child)


def _count_brackets(tree: Tree, counted: Sequence[bool]) -> Counter[tuple[str, int, int]]:
    """Counts a tree's brackets as `(label, start, end)`. Positions skip words not `counted`."""
    brackets: Counter[tuple[str, int, int]] = Counter()
    flags = iter(counted)

    def visit(node: Tree | str, start: int) -> int:
        """Counts the brackets under `node`, and returns the position at which it ends."""
        if isinstance(node, str) or node.is_tag:
            return start + next(flags)
        end, label = start, _FUNCTION_TAG.sub("", node.label)
        for child in node.children:
            end = visit(child, end)
        if end > start and label not in _ROOT_LABELS:
            brackets["ADVP" if label == "PRT" else label, start, end] += 1
        return end

    visit(tree, 0)
    return brackets
