"""The privacy rule that a model may store only training text which several rows contain.

A password or an address is in one row, however often that row repeats it.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain
from typing import TypeVar

MIN_ROWS = 2
"""The default of `min_rows`, which is the fewest rows that must hold a text for it to be stored."""

STORE_ALL_HINT = "--min-rows 1 (in Python, min_rows=1)"
"""The words with which messages name the setting that stores all text."""

_Part = TypeVar("_Part", bound=Hashable)


def check_min_rows(min_rows: int) -> None:
    """Raises `ValueError` unless `min_rows` is a positive integer."""
    if not isinstance(min_rows, int) or min_rows < 1:
        raise ValueError(f"min_rows must be a whole number of at least 1, not {min_rows!r}.")


def shared_by_rows(rows: Iterable[Iterable[_Part]], min_rows: int) -> set[_Part]:
    """Returns the parts, such as words or ids, that at least `min_rows` of the rows hold.

    >>> shared_by_rows([["pin", "4711", "4711"], ["pin"]], 2)
    {'pin'}
    """
    check_min_rows(min_rows)
    counts = Counter(chain.from_iterable(map(set, rows)))
    return {part for part, count in counts.items() if count >= min_rows}


def by_frequency(counts: Counter[str]) -> list[str]:
    """Returns the texts, most frequent first. Ties are sorted, so the order reveals no sentence.

    >>> by_frequency(Counter("dcbaa"))
    ['a', 'b', 'c', 'd']
    """
    return sorted(counts, key=lambda text: (-counts[text], text))


def rows_of_pairs(sources: Sequence[str], targets: Sequence[str]) -> list[tuple[str, ...]]:
    """Returns the pairs as rows, without each source that only repeats a target.

    In a conversation every message is the target of one pair and the source of the next, though
    it was written once.

    >>> rows_of_pairs(["Your PIN?", "4711"], ["4711", "Thanks."])
    [('Your PIN?', '4711'), ('Thanks.',)]
    """
    unmatched = Counter(targets)
    rows: list[tuple[str, ...]] = []
    for source, target in zip(sources, targets, strict=True):
        rows.append((target,) if unmatched[source] > 0 else (source, target))
        unmatched[source] -= 1
    return rows
