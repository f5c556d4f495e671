"""Read a table's numbers, with a decimal point or a decimal comma."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Number

import numpy as np
import pandas as pd

from kseq.tasks.forecast.data.cells import TRUTH, Cells
from kseq.tasks.forecast.data.spelling import Spelling, choose, differ, fitting

LARGEST = 1e30
"""The largest number that a table may hold. Sums of larger ones would overflow float32."""

_MISSING = ["", "-", "na", "n/a", "#n/a", "nan", "null", "none"]
_SPACES = " \u00a0\u202f\u2009'\u2019"  # These can only be thousands marks.
_THOUSANDS = {".": ",", ",": "."}  # By the decimal mark.
_CURRENCIES = "$€£¥₹"
_TO_PLAIN = {
    f"^([{_CURRENCIES}][{_SPACES}]*-|-[{_SPACES}]*[{_CURRENCIES}])$": "0",  # An accountant's zero.
    f"^([-+(]?)[{_CURRENCIES}][{_SPACES}]*": r"\1",
    rf"([0-9)-])[{_SPACES}]*[{_CURRENCIES}%](\)?)$": r"\1\2",
    r"^\((.+)\)$": r"-\1",
    r"^(.*[0-9])-$": r"-\1",
}


class _TextColumn(Cells):
    """A column that is not of a numeric type. `plain` has its values without their `units`."""

    def __init__(self, column: pd.Series) -> None:
        super().__init__(column)
        self.plain, self.units = pd.Series(self.texts), np.full(len(self.texts), "", "U1")
        dressed = ~self.texts.str.fullmatch("-?[0-9.,]+")
        rest = self.plain[dressed].str.lower().replace(TRUTH).str.replace("\N{MINUS SIGN}", "-")
        wide = rest.str.contains("[\uff10-\uff19]")  # Full-width digits.
        rest = rest.mask(wide, rest[wide].str.normalize("NFKC"))
        self.units[dressed] = rest.str.replace(f"[^{_CURRENCIES}%]", "", regex=True)
        for pattern, replacement in _TO_PLAIN.items():
            rest = rest.str.replace(pattern, replacement, regex=True)
        self.plain = self.plain.mask(dressed, rest.where(~rest.isin(_MISSING)))
        self.readings = {mark: _read(self.plain, mark) for mark in _THOUSANDS}
        self.typed = self.are(Number)
        self.readings[","][self.typed] = self.readings["."][self.typed]

    def decimal(self, expected: list[str | None], separator: str | None, standard: bool) -> str:
        unclear = differ(*self.readings.values())
        if self.typed.any():
            self._doubt_conversions(unclear)
        elif unclear.any():
            standard = standard and not self._doubts_the_point(unclear, separator)
        readings = fitting(self.readings, self.counts)
        # Between semicolons a comma is usual, so a few cells such as 1,5 confirm it.
        local = separator == ";" and self.counts[np.isnan(self.readings["."])].sum() > (
            1 + self.counts[np.isnan(self.readings[","])].sum()
        )
        return choose(self, readings, [*expected, "." * standard, "," * bool(local)])

    def _doubt_conversions(self, unclear: np.ndarray) -> None:
        """A spreadsheet that left some cells as text may have converted 1,234 wrongly."""
        point, comma = self.readings.values()
        largest = np.nanmax(abs(comma[~self.typed]), initial=500)
        comma[self.typed & ((point % 1 != 0) | (abs(point) >= 2 * largest))] = np.nan
        if not self.plain.str.contains(r",.*\.|\..*,").any():
            point[unclear] = comma[unclear] = np.nan

    def _doubts_the_point(self, unclear: np.ndarray, separator: str | None) -> bool:
        """Whether the column gives a reason to read its `unclear` values with a decimal comma."""
        point, comma = self.readings.values()
        thousands = self.plain[unclear].str.contains(",")
        if (thousands.any() and not (thousands.all() and separator == ",")) or "€" in self.units:
            return True
        clear = (point == comma) & (point != 0)
        if not clear.any():
            return False
        usual, by_point, by_comma = (
            np.median(np.log(abs(values)))
            for values in (point[clear], point[unclear], comma[unclear])
        )
        # Who writes 985 and 1.014 may well mean thousands.
        return bool(not thousands.any() and abs(by_comma - usual) < abs(by_point - usual))

    def numbers(self, mark: str) -> tuple[np.ndarray, bool]:
        """Returns the cells' values, and whether they were percentages."""
        values = self.readings[mark]
        sized = abs(values) > 0  # Zero is the same in any unit.
        units = {unit: self.counts[sized & (self.units == unit)].sum() for unit in _CURRENCIES}
        percent = self.counts[sized & (self.units == "%")].sum() > self.counts[sized].sum() / 2
        # A currency's sign may be left out, but 5 beside 7% could be 5% or 500%.
        alike = np.isin(self.units, ["%"] if percent else ["", max(units, key=units.__getitem__)])
        misfits = self.plain.notna() & (np.isnan(values) | (sized & ~alike))
        return np.where(misfits, np.inf, values / (100 if percent else 1))[self.codes], percent


def parse_numbers(
    columns: Mapping[str, pd.Series], spelling: Spelling, trained: Spelling, local: bool = False
) -> tuple[dict[str, np.ndarray], Spelling]:
    """Returns floats, with NaN for an empty cell and infinity for a misfit, and their spelling.

    A column whose cells leave its mark open follows the whole table, then the table that the model
    was `trained` on if that was laid out alike, and then the standard form.

    Args:
        local: Whether the table has decimal commas in other columns, and so is not standard.
    """
    if spelling.decimal not in (None, *_THOUSANDS):
        raise ValueError(f"decimal is '.' or ',', not {spelling.decimal!r}.")
    texts = {name: _TextColumn(cells) for name, cells in columns.items() if not _is_numeric(cells)}
    layout, trained_layout = (
        (table.separator, table.time_format == "day-first") for table in (spelling, trained)
    )
    # Semicolons and day-first dates are common where the decimal mark is a comma.
    standard = layout[0] != ";" and not layout[1] and trained.decimal != "," and not local
    expected = [
        _shared_mark(list(texts.values())),
        trained.decimal if layout == trained_layout else None,
    ]
    numbers, marks = {}, {spelling.decimal}
    for name in columns:
        if (column := texts.get(name)) is None:
            values = columns[name].to_numpy("float64", na_value=np.nan)
        else:
            mark = spelling.decimal or column.decimal(expected, spelling.separator, standard)
            point, comma = column.readings.values()
            marks.add(None if np.array_equal(point, comma, equal_nan=True) else mark)
            values, percent = column.numbers(mark)
            spelling = replace(spelling, percentages=spelling.percentages + (name,) * bool(percent))
        numbers[name] = np.where(abs(values) > LARGEST, np.inf, values)
    marks.discard(None)
    return numbers, replace(spelling, decimal=marks.pop() if len(marks) == 1 else None)


def has_decimal_commas(table: pd.DataFrame) -> bool:
    """Whether any column's first rows have several numbers such as 4,05."""
    columns = (Cells(column) for _, column in table.head(100).items())
    return any(cells.counts[cells.texts.str.fullmatch(r"\d+,\d\d?")].sum() > 1 for cells in columns)


def is_labels(column: pd.Series) -> bool:
    """Whether a column holds categories, rather than numbers with some mistakes among them."""
    if _is_numeric(column) or isinstance(column.dtype, pd.CategoricalDtype):
        return not _is_numeric(column)
    cells = _TextColumn(column)
    given = cells.plain.notna() & ~cells.errors()
    words = given & ~cells.plain.str.match(r"[-+(]?[.,]?\d[^a-df-z]*$", na=False)
    return bool(2 * cells.counts[words].sum() > cells.counts[given].sum())


def _is_numeric(column: pd.Series) -> bool:
    return bool(pd.api.types.is_numeric_dtype(column))


def _shared_mark(columns: list[_TextColumn]) -> str | None:
    if len(columns) < 2:
        return None
    readings = {mark: np.concatenate([c.readings[mark] for c in columns]) for mark in _THOUSANDS}
    mark, *others = fitting(readings, np.concatenate([column.counts for column in columns]))
    return None if others else mark


def _read(plain: pd.Series, mark: str) -> np.ndarray:
    """Returns the numbers if `mark` is the decimal mark, with NaN for a text that does not fit."""
    gap = f"[{_THOUSANDS[mark]}{_SPACES}]"
    groups = rf"[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+"
    indian = rf"[1-9][0-9]?(?:{gap}[0-9]{{2}})+{gap}[0-9]{{3}}"
    number = rf"(?:[0-9]+|{groups}|{indian})(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    fits = plain.str.fullmatch(rf"[-+]?(?:{number})(?:e[-+]?[0-9]+)?", na=False)
    digits = plain.where(fits).str.replace(gap, "", regex=True).str.replace(",", ".")
    return np.array(digits.astype("float64"))
