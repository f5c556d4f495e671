"""Pairs with an empty side, which say nothing of a model and so cannot be scored."""

from collections.abc import Sequence
from typing import Any

from kseq.data.results import name_lines


def is_whole(pair: tuple[Any, Any]) -> bool:
    """Returns whether both sides of the pair have text."""
    return all(str(side).strip() for side in pair)


def half_pair_faults(pairs: Sequence[tuple[Any, Any]]) -> list[str]:
    """Returns a sentence on the pairs with one empty side, if any. An empty row is no loss."""
    filled = [[bool(str(side).strip()) for side in pair] for pair in pairs]
    lines = [line for line, (first, second) in enumerate(filled, 1) if first != second]
    if not any(map(all, filled)):
        raise ValueError("There is nothing to score: no pair has text on both sides.")
    if not lines:
        return []
    return [
        f"The scores leave out {len(lines)} of {sum(map(any, filled))} pairs, which have one "
        f"empty side: {name_lines(lines)}. Fill or drop those rows."
    ]
