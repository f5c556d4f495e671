"""The choice of pairs to score: those with an empty side or an unreadable input are left out."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from kseq.data.inputs import encode_each
from kseq.data.results import format_errors, format_lines


def find_scorable(
    pairs: Sequence[tuple[Any, Any]], encode: Callable[[Any, int], object]
) -> tuple[list[bool], list[str]]:
    """Returns whether each pair can be scored, and messages about those that cannot.

    A pair is left out if a side is empty, or if `encode(input, line)` refuses its input. A pair
    that is empty on both sides is left out with no message.

    Raises:
        ValueError: If no pair can be scored.
    """
    filled = [[not is_empty(side) for side in pair] for pair in pairs]
    total, complete = sum(map(any, filled)), list(map(all, filled))
    faults = []
    if half_empty := [line for line, (x, y) in enumerate(filled, 1) if x != y]:
        faults.append(
            f"The scores leave out {len(half_empty)} of {total} pairs, which have one empty side: "
            f"{format_lines(half_empty)}. Fill or drop those rows."
        )

    def check(item: Any, line: int) -> None:  # It drops the result, as pictures are large.
        if complete[line - 1]:
            encode(item, line)

    _, errors = encode_each(check, (x for x, _ in pairs))
    if count := sum(map(bool, errors)):
        summary = f"The scores leave out {count} of {total} pairs, whose inputs cannot be read"
        faults.append(format_errors(summary, errors))
    kept = [is_complete and not error for is_complete, error in zip(complete, errors, strict=True)]
    if not any(kept):
        raise ValueError(" ".join(["There is nothing to score.", *faults]))
    return kept, faults


def kept_inputs(
    pairs: Sequence[tuple[Any, Any]], kept: Sequence[bool], blank: Any = ""
) -> list[Any]:
    """Returns the inputs, with `blank` for those left out, so that lines keep their numbers."""
    return [x if is_kept else blank for (x, _), is_kept in zip(pairs, kept, strict=True)]


def is_empty(side: object) -> bool:
    """Returns whether an input or target is blank text, an empty sequence, None or NaN."""
    if isinstance(side, str):
        return not side.strip()
    if isinstance(side, list | tuple):
        return not side
    # pandas reads an empty cell as NaN.
    is_missing = side is None or (isinstance(side, float) and math.isnan(side))
    return is_missing or getattr(side, "size", None) == 0
