"""Finds the rows of a log that are totals of its other rows, and would count twice."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from kseq.tasks.forecast.data.parsing.cells import Cells

TOTAL = r"(?i)(.* )?((sub)?totaa?le?s?|summ?[ae]?|gesamt\w*|ergebnis|итого|合計|合计|总计)( \d+)?:?"
"""The pattern of a cell that marks a row of totals."""

_MARK = rf"{TOTAL}|(sub)?total \D+"
_ROUNDING = 0.005  # The share by which a total may miss the sum of its rounded parts.
_HEAVY = 0.9  # Totals weigh as much as all other rows together.


class Totals(NamedTuple):
    """Masks of the rows that are totals, and of those that are marked so but do not add up."""

    certain: np.ndarray
    doubtful: np.ndarray


def total_marks(columns: Iterable[pd.Series], size: int) -> np.ndarray:
    """Returns each row's cell that has a word such as "Total", or "" if it has none."""
    marks = np.full(size, "", object)
    for column in columns:
        if column.dtype.kind == "O":
            cells = Cells(column)
            rows = np.asarray(cells.texts.str.fullmatch(_MARK))[cells.codes]
            marks[rows] = cells.texts[cells.codes[rows]]
    return marks


def find_totals(
    marks: np.ndarray, series: np.ndarray, wall: np.ndarray, targets: Sequence[np.ndarray]
) -> Totals:
    """Tells totals from rows with a label such as "Dim sum", by whether they add up.

    All arguments have an entry for each row, in the table's order. `marks` is from `total_marks`.
    """
    is_marked = marks != ""
    is_marked &= np.isin(series, series[~is_marked])  # Otherwise nothing would count twice.
    if not is_marked.any():
        return Totals(is_marked, is_marked)
    values = np.nan_to_num(np.stack(targets), posinf=0)
    adds_up = np.any([_adds_up(y, is_marked, series, wall) for y in values], axis=0)
    has_value = is_marked & values.any(axis=0)
    votes = pd.Series(np.where(adds_up, 1, -1) * has_value)
    if votes.sum() > 0:
        certain = is_marked & (votes.groupby(marks).transform("sum") >= 0).to_numpy()
        return Totals(certain, is_marked & ~certain)
    sizes, others = abs(values).sum(axis=0), ~is_marked & np.isin(series, series[is_marked])
    is_heavy = sizes[has_value].sum() >= _HEAVY * sizes[others].sum()
    return Totals(np.zeros_like(is_marked), has_value & is_heavy)


def _adds_up(
    values: np.ndarray, is_marked: np.ndarray, series: np.ndarray, wall: np.ndarray
) -> np.ndarray:
    """Returns a mask of the marked rows that are the sum of several rows without a mark.

    Those are the rows up to the next mark above or below, the rows of the same time, or all rows.
    """
    rows = pd.DataFrame({"sum": values * ~is_marked, "count": ~is_marked})
    rows["marked"] = values * is_marked
    below = pd.Series(is_marked).groupby(series).cumsum().to_numpy()
    found = np.zeros(len(values), bool)
    for key in (below, below - is_marked, wall, np.zeros_like(wall)):
        parts, count, marked = rows.groupby([series, key]).transform("sum").to_numpy("float64").T
        # Subtotals of one time add up together, and a grand total beside them doubles that.
        for total in (values, marked, marked / 2):
            found |= (abs(total - parts) < _ROUNDING * abs(parts)) & (count > 1)
    return np.asarray(found & is_marked)
