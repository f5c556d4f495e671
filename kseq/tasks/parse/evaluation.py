"""Scores a parser."""

from collections.abc import Iterable
from typing import Any

from kseq.data.incomplete import require_complete
from kseq.data.inputs import as_pairs
from kseq.evaluation.left_out import kept_inputs, scorable
from kseq.metrics import BracketScores, bracket_scores
from kseq.tasks.parse.data.trees import as_tree


def evaluate_trees(
    model: Any,
    sentences: Iterable[Any],
    trees: Iterable[str],
    *,
    strict: bool = True,
    **options: Any,
) -> BracketScores:
    """Parse `sentences` with a Keras model or a file. `options` are for its `predict`.

    The scores leave out a pair with one empty side, or a sentence over the limit. If `strict`,
    that raises `IncompleteError`.
    """
    pairs = as_pairs(sentences, trees)
    kept, faults = scorable(pairs, model.codec.encode)
    lines = [line for line, is_kept in enumerate(kept, 1) if is_kept]
    references = [as_tree(pairs[line - 1][1], line) for line in lines]
    found = model.predict(kept_inputs(pairs, kept), **options)
    scores = bracket_scores([as_tree(found[line - 1], line) for line in lines], references)
    return require_complete(scores, faults, strict)
