"""Chooses one number or date format for a whole column, from the evidence of all its cells.

A cell that disagrees is refused, with its location. If two formats fit and give different values,
the table is refused, with the flag that would settle it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kseq.tasks.forecast.data.parsing.cells import Cells

Candidates: TypeAlias = Mapping[str, np.ndarray]
"""For each format, a column's distinct values parsed in it, with NaN where they do not fit."""

FORMAT_OPTIONS = ("decimal", "day_first", "time_format")
_IN_PYTHON = "(in Python, to read_table or for_data)"


@dataclass(frozen=True)
class TableFormat:
    """The way in which a table writes its numbers and dates. `None` means unknown.

    Attributes:
        decimal: The decimal mark, "." or ",".
        day_first: Whether dates have the day before the month.
        time_format: The name of the time column's format.
        separator: The separator of a text file.
        percentages: The columns whose numbers end in %.
        time_parts: The part of a date in each time column, such as "year", if one has years.
    """

    decimal: str | None = None
    day_first: bool | None = None
    time_format: str | None = None
    separator: str | None = None
    percentages: tuple[str, ...] = ()
    time_parts: tuple[str, ...] = ()

    @property
    def order(self) -> str | None:
        """The name of the date format that `day_first` implies, if it is set."""
        return {True: "day-first", False: "month-first", None: None}[self.day_first]


def plausible_formats(candidates: Candidates, counts: np.ndarray) -> dict[str, np.ndarray]:
    """Returns the candidates that the cells do not rule out, those that parse most cells first.

    A few typos must not change the meaning of all other cells. So a format is ruled out only if the
    best one parses more cells by a margin: two, plus one for every four cells on which they
    disagree, plus (if they disagree at all) ten for each cell that only this format parses.
    """
    parsed = {name: counts[~np.isnan(values)].sum() for name, values in candidates.items()}
    names = sorted(candidates, key=lambda name: -parsed[name])
    best = candidates[names[0]]

    def fits(name: str) -> bool:
        at_stake = counts[disagree(best, candidates[name])].sum()
        in_favour = counts[_parsed_only_by(candidates[name], best)].sum() if at_stake else 0
        return bool(parsed[names[0]] - parsed[name] < 2 + at_stake // 4 + 10 * in_favour)

    return {name: candidates[name] for name in names if fits(name)}


def choose_format(cells: Cells, parsed: Candidates, expected: Sequence[str | None]) -> str:
    """Returns the first `expected` format among the plausible ones, or the best if they all agree.

    Raises:
        ValueError: If the formats disagree and none is expected, or if the expected one is not the
            best and some cell fits only one of those two.
    """
    best = next(iter(parsed))
    chosen = next((name for name in expected if name and name in parsed), None)
    rivals = [name for name in parsed if disagree(parsed[best], parsed[name]).any()]
    if chosen == best or not rivals:
        return chosen or best
    rival = chosen or rivals[0]
    first, second = parsed[best], parsed[rival]
    odd_format = rival if _parsed_only_by(second, first).any() else best
    odd = _parsed_only_by(second, first) if odd_format == rival else _parsed_only_by(first, second)
    if chosen and not odd.any():
        return chosen
    unclear = disagree(first, parsed[rivals[0]]).argmax()
    if odd.any():
        raise ValueError(
            f"{cells.cite(odd.argmax())} is spelt unlike other cells, and would change the "
            f"meaning of those such as {cells.texts[unclear]!r}. Mend it or, only if all cells are "
            f"meant like it, give {_flag_for(odd_format)} {_IN_PYTHON}."
        )
    raise ValueError(
        f"{cells.cite(unclear)} has several meanings, and no other cell settles it. "
        f"Give {' or '.join(map(_flag_for, [best, *rivals]))} {_IN_PYTHON}."
    )


def disagree(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns a mask of the values that two formats both parse, but with different results."""
    return np.asarray((first < second) | (first > second))


def _parsed_only_by(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns a mask of the values that the first format parses and the second does not."""
    return np.asarray(np.isnan(second) & ~np.isnan(first))


def _flag_for(spelling: str) -> str:
    """Returns the command-line flag that selects a format."""
    if spelling in (".", ","):
        return f"--decimal '{spelling}'"
    return f"--{'time-format ' * (spelling not in ('day-first', 'month-first'))}{spelling}"
