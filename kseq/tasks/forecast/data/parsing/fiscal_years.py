"""Reads labels of years, such as 2015/16 and FY15, as step numbers, and writes them again."""

import datetime
import re
from typing import NamedTuple

import numpy as np

from kseq.tasks.forecast.data.parsing.cells import Cells

_YEAR = "[12][0-9]{3}|[0-9]{2}"
_LABEL = re.compile(
    rf"(?P<before>fy ?[-']?)?(?P<first>{_YEAR})"
    rf"(?:(?P<mark> ?[-/\u2013] ?)(?P<second>{_YEAR}))?(?P<after> ?fy)?",
    re.IGNORECASE,
)


class FiscalYears(NamedTuple):
    """A column of labels of years.

    Attributes:
        years: The first year that each distinct value names, or NaN if it is no such label.
        example: One of the labels, whose spelling `spell_years` follows.
    """

    years: np.ndarray
    example: str


def find_fiscal_years(cells: Cells, expected: bool) -> FiscalYears | None:
    """Returns the years of a column, or `None` unless most of its values are labels of years.

    One label alone, such as 2003/04, is more likely a month or a week, unless years are `expected`.
    """
    texts = cells.texts[:1000]
    sample = texts[texts.str.contains("[0-9]")]
    labels = [text for text in sample if not np.isnan(_first_year(text))]
    if 2 * len(labels) <= len(sample):
        return None
    if len(labels) == 1 and not expected and re.fullmatch(r"\d{4}\W+\d\d", labels[0]):
        return None
    return FiscalYears(np.array([_first_year(text) for text in cells.texts]), labels[-1])


def spell_years(years: np.ndarray, example: str) -> np.ndarray:
    """Returns the label of each year, spelt like `example`."""
    before, first, mark, second, after = _LABEL.findall(example)[0]

    def digits(year: int, like: str) -> str:
        return str(year)[-len(like) :] if like else ""

    labels = [f"{before}{digits(n, first)}{mark}{digits(n + 1, second)}{after}" for n in years]
    return np.array(labels, object)


def _first_year(text: str) -> float:
    """Returns the first year in a label, or NaN. A two-digit year is at most ten years from now."""
    if not (label := _LABEL.fullmatch(text)):
        return np.nan
    year, second = int(label["first"]), label["second"]
    # Without FY, 2015 is a plain number and 10-11 may be hours.
    if not (label["before"] or label["after"] or (second and year >= 1000)):
        return np.nan
    if year < 100:
        latest = datetime.date.today().year + 10
        year = latest - (latest - year) % 100
    return year if not second or str(year + 1).endswith(second) else np.nan
