"""A column has one spelling, which all of its cells choose.

A cell that disagrees is refused by its place. Where two spellings fit and mean different things,
the table is refused with the flag that settles it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kseq.tasks.forecast.data.cells import Cells

Readings: TypeAlias = Mapping[str, np.ndarray]
"""For each spelling, what a column's distinct values mean in it; NaN where they do not fit."""

FLAGS = ("decimal", "day_first", "time_format")
_IN_PYTHON = "(in Python, to read_table or for_data)"


@dataclass(frozen=True)
class Spelling:
    """How a table is written: its `FLAGS` and separator, and the columns whose numbers end in %."""

    decimal: str | None = None
    day_first: bool | None = None
    time_format: str | None = None
    separator: str | None = None
    percentages: tuple[str, ...] = ()

    @property
    def order(self) -> str | None:
        return {True: "day-first", False: "month-first", None: None}[self.day_first]


def fitting(readings: Readings, counts: np.ndarray) -> dict[str, np.ndarray]:
    """Returns the readings that the cells do not rule out, with the one that reads most first.

    A few typing mistakes must not change the meaning of all other cells. So to rule out a spelling
    takes a lead of two cells, one more for every 4 whose meaning is at stake, and then also ten
    for each that speaks for it.
    """
    read = {name: counts[~np.isnan(values)].sum() for name, values in readings.items()}
    names = sorted(readings, key=lambda name: -read[name])
    best = readings[names[0]]

    def fits(name: str) -> bool:
        at_stake = counts[differ(best, readings[name])].sum()
        in_favour = counts[_only_in(readings[name], best)].sum() if at_stake else 0
        return bool(read[names[0]] - read[name] < 2 + at_stake // 4 + 10 * in_favour)

    return {name: readings[name] for name in names if fits(name)}


def choose(cells: Cells, readings: Readings, expected: Sequence[str | None]) -> str:
    """Returns the first of the `expected` spellings that is `fitting`, or else the only meaning."""
    best = next(iter(readings))
    chosen = next((name for name in expected if name and name in readings), None)
    rivals = [name for name in readings if differ(readings[best], readings[name]).any()]
    if chosen == best or not rivals:
        return chosen or best
    rival = chosen or rivals[0]
    first, second = readings[best], readings[rival]
    of_odd = rival if _only_in(second, first).any() else best
    odd = _only_in(second, first) if of_odd == rival else _only_in(first, second)
    if chosen and not odd.any():
        return chosen
    unclear = differ(first, readings[rivals[0]]).argmax()
    if odd.any():
        raise ValueError(
            f"{cells.quote(odd.argmax())} is spelt unlike other cells, and would change the "
            f"meaning of those such as {cells.texts[unclear]!r}. Mend it or, only if all cells are "
            f"meant like it, give {_flag(of_odd)} {_IN_PYTHON}."
        )
    raise ValueError(
        f"{cells.quote(unclear)} has several meanings, and no other cell settles it. "
        f"Give {' or '.join(map(_flag, [best, *rivals]))} {_IN_PYTHON}."
    )


def differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns which values both spellings read, but with different meanings."""
    return np.asarray((first < second) | (first > second))


def _only_in(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(np.isnan(second) & ~np.isnan(first))


def _flag(spelling: str) -> str:
    if spelling in (".", ","):
        return f"--decimal '{spelling}'"
    return f"--{'time-format ' * (spelling not in ('day-first', 'month-first'))}{spelling}"
