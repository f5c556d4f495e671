"""Parses a table's numbers, which may have a decimal point or a decimal comma."""

import re
from collections.abc import Mapping
from dataclasses import replace
from numbers import Number

import numpy as np
import pandas as pd

from kseq.tasks.forecast.data.parsing.cells import BOOLEANS, Cells
from kseq.tasks.forecast.data.parsing.formats import (
    TableFormat,
    choose_format,
    disagree,
    plausible_formats,
)

MAX_MAGNITUDE = 1e30
"""The largest number that a table may hold. Sums of larger ones would overflow float32."""

_MISSING = ["", "-", "na", "n/a", "#n/a", "nan", "null", "none"]
_SPACES = " \u00a0\u202f\u2009'\u2019"  # These can only be thousands marks.
_THOUSANDS = {".": ",", ",": "."}  # By the decimal mark.
_CURRENCIES = "$€£¥₹"
_AMOUNT = rf"[-+(\N{{MINUS SIGN}}]?[0-9.,{_SPACES}]*[0-9]\)?"
_WITH_UNIT = re.compile(
    rf"(?:(?P<code>[A-Z]{{3}}|[A-Z]{{1,2}}\$|kr\.?|Rs\.?)\s*)?(?P<amount>{_AMOUNT})"
    r"\s*(?P<unit>[^\W\d_²³]\D*|°\D*|[a-z/]*m[23])?"
)
_MAX_LABELS = 20  # More different cells such as "3 beds" are measurements.
_CLEANUP_PATTERNS = {
    f"^([{_CURRENCIES}][{_SPACES}]*-|-[{_SPACES}]*[{_CURRENCIES}])$": "0",  # An accountant's zero.
    f"^([-+(]?)[{_CURRENCIES}][{_SPACES}]*": r"\1",
    rf"([0-9)-])[{_SPACES}]*[{_CURRENCIES}%](\)?)$": r"\1\2",
    r"^\((.+)\)$": r"-\1",
    r"^(.*[0-9])-$": r"-\1",
}


class _TextColumn(Cells):
    """A column of a non-numeric type, parsed as numbers with each of the two decimal marks.

    Attributes:
        bare: The distinct values without their units, or NaN for a missing value.
        shared_unit: The unit in words that most cells have, such as "kg", or "".
        units: The currency or percent sign of each value, or "".
        parsed: For each decimal mark, the values as floats, with NaN where they do not fit.
        typed: Which values a workbook already stored as numbers.
    """

    def __init__(self, column: pd.Series) -> None:
        super().__init__(column)
        self.bare, self.units = pd.Series(self.texts), np.full(len(self.texts), "", "U1")
        self.shared_unit, self._has_unit = "", np.zeros(len(self.texts), bool)
        self._remove_shared_unit()
        marked = ~self.bare.str.fullmatch("-?[0-9.,]+").to_numpy()
        rest = self.bare[marked].str.lower().replace(BOOLEANS).str.replace("\N{MINUS SIGN}", "-")
        wide = rest.str.contains("[\uff10-\uff19]")  # Full-width digits.
        rest = rest.mask(wide, rest[wide].str.normalize("NFKC"))
        self.units[marked] = rest.str.replace(f"[^{_CURRENCIES}%]", "", regex=True)
        for pattern, replacement in _CLEANUP_PATTERNS.items():
            rest = rest.str.replace(pattern, replacement, regex=True)
        self.bare = self.bare.mask(marked, rest.where(~rest.isin(_MISSING)))
        self.parsed = {mark: _parse_with_mark(self.bare, mark) for mark in _THOUSANDS}
        self.typed = self.has_type(Number)
        self.parsed[","][self.typed] = self.parsed["."][self.typed]

    def _remove_shared_unit(self) -> None:
        """Takes a unit such as kg or CHF off the `bare` values, if most numbers have it."""
        has_digit = self.texts.str.contains("[0-9]")
        worded = np.flatnonzero(has_digit & self.texts.str.contains("[a-df-zA-DF-Z°]"))
        if 2 * self.counts[worded].sum() <= self.counts[has_digit].sum():
            return
        parts = self.bare[worded].str.extract(f"^(?:{_WITH_UNIT.pattern})$").fillna("")
        units = (parts["code"] + parts["unit"]).str.replace(r"(...)s$", r"\1", regex=True)
        counts = pd.Series(self.counts[worded], worded).groupby(units).sum()
        if counts.idxmax() and 2 * counts.max() > self.counts[has_digit].sum():
            self.shared_unit = counts.idxmax()
            self._has_unit[worded] = units == self.shared_unit
            self.bare = self.bare.mask(self._has_unit, parts["amount"])

    def choose_mark(self, expected: list[str | None], separator: str | None, standard: bool) -> str:
        """Returns the column's decimal mark, or raises `ValueError` if it is ambiguous.

        Args:
            expected: The marks to prefer if the cells fit both, most likely first.
            separator: The file's separator.
            standard: Whether a decimal point may be assumed if nothing suggests a comma.
        """
        ambiguous = disagree(*self.parsed.values())
        if self.typed.any():
            self._drop_doubtful_values(ambiguous)
        elif ambiguous.any():
            standard = standard and not self._suggests_decimal_comma(ambiguous, separator)
        candidates = plausible_formats(self.parsed, self.counts)
        # Files with semicolons usually have decimal commas, so a few cells such as 1,5 confirm it.
        comma = separator == ";" and self.counts[np.isnan(self.parsed["."])].sum() > (
            1 + self.counts[np.isnan(self.parsed[","])].sum()
        )
        return choose_format(self, candidates, [*expected, "." * standard, "," * bool(comma)])

    def _drop_doubtful_values(self, ambiguous: np.ndarray) -> None:
        """Sets doubtful values to NaN, in a column that a spreadsheet only partly converted.

        A spreadsheet that left some cells as text may have converted 1,234 wrongly.
        """
        point, comma = self.parsed.values()
        largest = np.nanmax(abs(comma[~self.typed]), initial=500)
        comma[self.typed & ((point % 1 != 0) | (abs(point) >= 2 * largest))] = np.nan
        if not self.bare.str.contains(r",.*\.|\..*,").any():
            point[ambiguous] = comma[ambiguous] = np.nan

    def _suggests_decimal_comma(self, ambiguous: np.ndarray, separator: str | None) -> bool:
        """Returns whether the column suggests a decimal comma for its `ambiguous` values."""
        point, comma = self.parsed.values()
        thousands = self.bare[ambiguous].str.contains(",")
        if (thousands.any() and not (thousands.all() and separator == ",")) or "€" in self.units:
            return True
        clear = (point == comma) & (point != 0)
        if not clear.any():
            return False
        usual, by_point, by_comma = (
            np.median(np.log(abs(values)))
            for values in (point[clear], point[ambiguous], comma[ambiguous])
        )
        # Next to values such as 985, the value 1.014 probably means one thousand and fourteen.
        return bool(not thousands.any() and abs(by_comma - usual) < abs(by_point - usual))

    def to_numbers(self, mark: str) -> tuple[np.ndarray, bool]:
        """Returns each cell's number, infinite if invalid, and whether they were percentages."""
        values = self.parsed[mark]
        nonzero = abs(values) > 0  # Zero is the same in any unit.
        units = {unit: self.counts[nonzero & (self.units == unit)].sum() for unit in _CURRENCIES}
        percent = self.counts[nonzero & (self.units == "%")].sum() > self.counts[nonzero].sum() / 2
        # A currency's sign may be left out, but 5 beside 7% could be 5% or 500%.
        unit_ok = np.isin(self.units, ["%"] if percent else ["", max(units, key=units.__getitem__)])
        if self.shared_unit:  # Likewise, 900 beside 1.2k.
            unit_ok &= self._has_unit
        invalid = self.bare.notna() & (np.isnan(values) | (nonzero & ~unit_ok))
        return np.where(invalid, np.inf, values / (100 if percent else 1))[self.codes], percent


def parse_numbers(
    columns: Mapping[str, pd.Series],
    spelling: TableFormat,
    trained: TableFormat,
    commas: bool = False,
) -> tuple[dict[str, np.ndarray], TableFormat]:
    """Parses columns as floats, with NaN for an empty cell and infinity for an invalid one.

    If a column's cells fit both decimal marks, it takes the mark of the whole table, then that of
    the training table if its separator and date order were alike, and then the decimal point.

    Args:
        columns: The columns to parse, by name.
        spelling: What is already known about the table's format.
        trained: The format of the table that the model was trained on.
        commas: Whether other columns have decimal commas, so that no point is assumed.

    Returns:
        The numbers by column, and `spelling` with the decimal mark and the percentage columns.
    """
    if spelling.decimal not in (None, *_THOUSANDS):
        raise ValueError(f"decimal is '.' or ',', not {spelling.decimal!r}.")
    texts = {name: _TextColumn(cells) for name, cells in columns.items() if not _is_numeric(cells)}
    layout, trained_layout = (
        (table.separator, table.time_format == "day-first") for table in (spelling, trained)
    )
    # Semicolons and day-first dates are common where the decimal mark is a comma.
    standard = layout[0] != ";" and not layout[1] and trained.decimal != "," and not commas
    expected = [
        _shared_decimal_mark(list(texts.values())),
        trained.decimal if layout == trained_layout else None,
    ]
    numbers, marks = {}, {spelling.decimal}
    for name in columns:
        if (column := texts.get(name)) is None:
            values = columns[name].to_numpy("float64", na_value=np.nan)
        else:
            mark = spelling.decimal or column.choose_mark(expected, spelling.separator, standard)
            point, comma = column.parsed.values()
            marks.add(None if np.array_equal(point, comma, equal_nan=True) else mark)
            values, percent = column.to_numbers(mark)
            spelling = replace(spelling, percentages=spelling.percentages + (name,) * bool(percent))
        numbers[name] = np.where(abs(values) > MAX_MAGNITUDE, np.inf, values)
    marks.discard(None)
    return numbers, replace(spelling, decimal=marks.pop() if len(marks) == 1 else None)


def has_decimal_commas(table: pd.DataFrame) -> bool:
    """Returns whether any column's first rows have several numbers such as 4,05."""
    columns = (Cells(column) for _, column in table.head(100).items())
    return any(cells.counts[cells.texts.str.fullmatch(r"\d+,\d\d?")].sum() > 1 for cells in columns)


def is_categorical(column: pd.Series) -> bool:
    """Returns whether a column holds categories, rather than numbers with a few mistakes."""
    if _is_numeric(column) or isinstance(column.dtype, pd.CategoricalDtype):
        return not _is_numeric(column)
    cells = _TextColumn(column)
    filled = cells.bare.notna() & ~cells.errors()
    if cells.shared_unit:
        is_code = cells.texts.str.match("[A-Z]{3}") & ~cells.texts.str.contains("[0-9][.,][0-9]")
        has_fractions = (cells.parsed["."] % 1 > 0).any() or (cells.parsed[","] % 1 > 0).any()
        return not (has_fractions or (filled.sum() > _MAX_LABELS and not is_code.any()))
    words = filled & ~cells.bare.str.match(r"[-+(]?[.,]?\d[^a-df-z]*$", na=False)
    return bool(2 * cells.counts[words].sum() > cells.counts[filled].sum())


def _is_numeric(column: pd.Series) -> bool:
    return bool(pd.api.types.is_numeric_dtype(column))


def _shared_decimal_mark(columns: list[_TextColumn]) -> str | None:
    """Returns the only decimal mark that fits two or more columns together, or else `None`."""
    if len(columns) < 2:
        return None
    parsed = {mark: np.concatenate([c.parsed[mark] for c in columns]) for mark in _THOUSANDS}
    mark, *rivals = plausible_formats(parsed, np.concatenate([column.counts for column in columns]))
    return None if rivals else mark


def _parse_with_mark(texts: pd.Series, mark: str) -> np.ndarray:
    """Parses texts with `mark` as the decimal mark, giving NaN for a text that does not fit."""
    thousands = f"[{_THOUSANDS[mark]}{_SPACES}]"
    groups = rf"[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+"
    indian = rf"[1-9][0-9]?(?:{thousands}[0-9]{{2}})+{thousands}[0-9]{{3}}"
    number = rf"(?:[0-9]+|{groups}|{indian})(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    fits = texts.str.fullmatch(rf"[-+]?(?:{number})(?:e[-+]?[0-9]+)?", na=False)
    digits = texts.where(fits).str.replace(thousands, "", regex=True).str.replace(",", ".")
    return np.array(digits.astype("float64"))
