"""Scoring of a parser."""

from collections.abc import Iterable
from typing import Any

from kseq.data.array_predictor import ArrayPredictor
from kseq.data.incomplete import require_complete
from kseq.data.inputs import as_pairs
from kseq.evaluation.scorable_pairs import find_scorable, kept_inputs
from kseq.metrics import BracketScores, bracket_scores
from kseq.tasks.parse.data.trees import as_tree


def evaluate_trees(
    model: ArrayPredictor,
    sentences: Iterable[Any],
    trees: Iterable[str],
    *,
    strict: bool = True,
    **options: Any,
) -> BracketScores:
    """Parses the sentences, and scores the brackets against the true trees.

    The scores leave out a pair that has one empty side, or whose sentence is over the limit.

    Args:
        model: A `Parser`, in Keras or exported.
        sentences: Lists of words, or texts that are split at spaces.
        trees: The true tree of each sentence, as bracketed text.
        strict: Whether to raise `IncompleteError` if a pair is left out. Otherwise a warning names
            those lines.
        **options: Options of the model's `predict`.

    Returns:
        The precision, recall and F1 of brackets, and the accuracy of whole trees and of tags.
    """
    pairs = as_pairs(sentences, trees)
    kept, faults = find_scorable(pairs, model.codec.encode)
    lines = [line for line, is_kept in enumerate(kept, 1) if is_kept]
    references = [as_tree(pairs[line - 1][1], line) for line in lines]
    outputs = model.predict(kept_inputs(pairs, kept), **options)
    scores = bracket_scores([as_tree(outputs[line - 1], line) for line in lines], references)
    return require_complete(scores, faults, strict)
