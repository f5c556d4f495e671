"""Parses the cells of a forecaster's columns, and records which series have faults."""

import copy
import re
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from kseq.data.tables import normalize_column_name
from kseq.tasks.forecast.data.parsing.cells import Cells, row_location
from kseq.tasks.forecast.data.parsing.columns import Columns
from kseq.tasks.forecast.data.parsing.date_parts import find_parts, joined_dates
from kseq.tasks.forecast.data.parsing.formats import FORMAT_OPTIONS, TableFormat
from kseq.tasks.forecast.data.parsing.numbers import (
    MAX_MAGNITUDE,
    has_decimal_commas,
    parse_numbers,
)
from kseq.tasks.forecast.data.parsing.table import Tables, find_column
from kseq.tasks.forecast.data.parsing.times import NO_TIME, Times, parse_times
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.totals import TOTAL, find_totals, total_marks
from kseq.tasks.forecast.data.timing.dates import DAY

_DAYS_TO_1904 = 1462  # Some workbooks count days from 1904 instead of 1900.


class _ParsedTable:
    """The cells of one table, parsed in that table's own number and date formats.

    The first table must have every column. A later one needs only the id and time columns.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        columns: Columns,
        labelled: Collection[str],
        is_first: bool,
        schema: Schema | None,
    ) -> None:
        required = columns.names if is_first else (*columns.id, *columns.time)
        present = set(map(normalize_column_name, table.columns))
        cells = {
            name: find_column(table, name)
            if name in required or normalize_column_name(name) in present
            else pd.Series(np.nan, table.index)
            for name in columns.names
        }
        options = (*FORMAT_OPTIONS, "separator")
        flags = TableFormat(**{name: table.attrs.get(name) for name in options})
        time = [cells[name] for name in columns.time]
        parts = schema.spelling.time_parts if schema else find_parts(time, flags.time_format)
        date, hours = time[0], time[1] if len(time) > 1 else None
        if by_part := dict(zip(parts, time, strict=False)):
            date, hours = joined_dates(by_part), by_part.get("hour")
        expected = schema.time_formats if schema else ()
        times = parse_times(date, hours, flags, expected, columns.timezone)
        if times.format == "spreadsheet" and table.attrs.get("date1904"):
            times.wall[times.wall != NO_TIME] += _DAYS_TO_1904 * DAY

        self.used = times.wall != NO_TIME
        if len(timeless := np.flatnonzero(~self.used)):
            self.used[timeless] = ~_is_empty_or_total(table, cells, columns.time, timeless)
            cells = {name: column[self.used] for name, column in cells.items()}
        self.cells, self.times = cells, times.take(self.used)
        texts = {name: Cells(cells[name]) for name in {*columns.id, *labelled}}
        self.ids = {name: texts[name].categories(fold_case=False) for name in columns.id}
        names = (*columns.target, *columns.covariates)
        used_names = list(map(normalize_column_name, columns.names))
        unused = ~table.columns.map(normalize_column_name).isin(used_names)
        numbers, self.spelling = parse_numbers(
            {name: cells[name] for name in names if name not in labelled},
            replace(flags, time_format=times.format, time_parts=parts),
            schema.spelling if schema else TableFormat(),
            has_decimal_commas(table.loc[:, unused]),
        )
        if schema:
            schema.check_percentages(numbers, self.spelling)
        texts |= {name: Cells(cells[name]) for name in numbers if np.isinf(numbers[name]).any()}
        self.errors = {name: text.errors()[text.codes] for name, text in texts.items()}
        self.values = numbers | {name: texts[name].categories(fold_case=True) for name in labelled}
        self._notes = [cells[name] for name in labelled if name not in columns.id]
        self._unused = table.loc[:, unused]

    def total_marks(self) -> np.ndarray:
        """Returns each row's word such as "Total", outside its id, time and numbers, or ""."""
        unused = [column[self.used] for _, column in self._unused.items()]
        return total_marks([*self._notes, *unused], len(self.times.wall))


def _is_empty_or_total(
    table: pd.DataFrame, used: dict[str, pd.Series], time: Sequence[str], rows: np.ndarray
) -> np.ndarray:
    """Returns which of `rows`, all without a time, are empty or hold totals and can be dropped.

    A row of totals has a word such as "Total" as its time or, if that is empty, in another cell. A
    first row without any number, such as a row of units, counts as empty.
    """

    def match(column: pd.Series, pattern: str) -> np.ndarray:
        cells = Cells(column.iloc[rows])
        return np.asarray(cells.texts.str.fullmatch(pattern)[cells.codes])

    empty = np.all([match(column, "") for column in used.values()], axis=0)
    any_total = np.any([match(column, TOTAL) for _, column in table.items()], axis=0)
    no_numbers = np.all([match(column, r"(\D|[^\W\d]\d\b)*") for column in used.values()], axis=0)
    total = np.any([match(used[name], f"{TOTAL}( \\D+)?|average|mean") for name in time], axis=0)
    total |= np.any([match(used[name], "") for name in time], axis=0) & any_total
    return np.asarray(empty | ((rows == 0) & no_numbers) | total)


class Rows:
    """The parsed rows of one or more tables. A bad cell marks only its own series as faulty.

    Attributes:
        ids: The id columns, with one row for each series, in sorted order.
        series: The series index of each row.
        times: The time of each row.
        values: The target and covariate columns, as floats or, for labels, a `pd.Categorical`.
        faults: A description of the first fault of each faulty series.
        spelling: The number and date formats of the first table.
        kept: For each row of the concatenated tables, whether it is one of these rows.
        merged_into: If these rows are aggregated, the one that each kept row went into, or -1.
        now: If these rows are sums, the time of each series' last finished period.
    """

    def __init__(
        self,
        tables: Tables,
        columns: Columns,
        labelled: Collection[str],
        schema: Schema | None = None,
        is_log: bool = False,
    ) -> None:
        is_log = is_log or bool(schema and schema.aggregate)
        several = len(tables.parts) > 1
        self._names = [f"{name}, " * several for name in tables.parts]
        self._parts: list[_ParsedTable] = []
        for name, table in tables.parts.items():
            try:
                self._parts.append(_ParsedTable(table, columns, labelled, not self._parts, schema))
            except ValueError as error:
                raise ValueError(f"{f'{name}: ' * several}{error}") from error
        self.columns, self.spelling = columns, self._parts[0].spelling
        self.kept = np.concatenate([part.used for part in self._parts])
        self.faults: dict[int, str] = {}
        self.merged_into: np.ndarray | None = None
        self.now: np.ndarray | None = None
        self.times = Times.concatenate([part.times for part in self._parts])
        self.values: dict[str, Any] = {}
        for name in (*columns.target, *columns.covariates):
            join = union_categoricals if name in labelled else np.concatenate
            self.values[name] = join([part.values[name] for part in self._parts])
        self._source = np.arange(len(self.times.wall))  # Each row's index among all tables' rows.
        self._starts = np.cumsum([0, *(part.used.sum() for part in self._parts)])
        self._assign_series()
        if schema and columns.id:  # A table that gives a schema is read again with it.
            self._warn_of_twins()
        for part, start in zip(self._parts, self._starts, strict=False):
            for name, errors in sorted(part.errors.items()):
                self.mark_faulty(start + np.flatnonzero(errors), partial(self._error_fault, name))
        if is_log:
            self._drop_totals()
        if several:
            self._drop_overlap(is_log)
        self.mark_faulty(
            self.times.wall == NO_TIME,
            lambda row: f"{self.cite(row, columns.time)} is not a time like the others: mend it",
        )
        for name in self.values:
            if name not in labelled:
                invalid = np.isinf(self.values[name])
                is_usual = invalid.sum() > np.isfinite(self.values[name]).sum()
                self.mark_faulty(invalid, partial(self._number_fault, name, is_usual))

    def __len__(self) -> int:
        return len(self._source)

    def merged(
        self,
        firsts: np.ndarray,
        times: Times,
        values: dict[str, Any],
        merged_into: np.ndarray,
        now: np.ndarray | None,
    ) -> "Rows":
        """Returns rows that each stand for several of these. Messages cite those at `firsts`."""
        rows = copy.copy(self)
        rows._source, rows.series = self._source[firsts], self.series[firsts]
        rows.times, rows.values, rows.merged_into, rows.now = times, values, merged_into, now
        return rows

    def _assign_series(self) -> None:
        """Sets `ids` and `series` from the id columns, and marks an empty id as a fault."""
        names = self.columns.id
        if not names:
            self.series, self.ids = np.zeros(len(self), int), pd.DataFrame(index=range(1))
            return
        text = pd.DataFrame(
            {name: union_categoricals([part.ids[name] for part in self._parts]) for name in names}
        )
        codes = text.groupby(list(names), sort=False).ngroup().to_numpy()
        ids = text.iloc[np.unique(codes, return_index=True)[1]].astype("str")
        # Padding the numbers gives a natural sort order: item 2 comes before item 10.
        padded = ids.apply(
            lambda ids: ids.str.replace(r"\d+", lambda n: n[0].zfill(20), regex=True) + " " + ids
        )
        order = padded.reset_index(drop=True).sort_values(list(names)).index.to_numpy()
        self.series, self.ids = np.argsort(order)[codes], ids.iloc[order].reset_index(drop=True)
        self.mark_faulty(
            (self.ids == "").any(axis=1).to_numpy()[self.series],
            lambda row: f"the id ({', '.join(names)}) is empty (pandas reads NA so): fill it in",
        )
        for name in names:
            if all(part.cells[name].dtype in ("int32", "int64") for part in self._parts):
                self.ids[name] = self.ids[name].astype("int64")

    def _warn_of_twins(self) -> None:
        """Warns of two ids that are spelt nearly alike, and whose rows would make one series."""
        plain = self.ids.astype("str")
        plain = plain.apply(lambda ids: ids.str.normalize("NFKC").str.casefold().str.rstrip("."))
        group = plain.groupby(list(plain)).ngroup().to_numpy()
        twins = np.flatnonzero((np.bincount(group) > 1)[group][self.series])
        rows = pd.DataFrame({"series": self.series[twins], "wall": self.times.wall[twins]}, twins)
        rows = rows.drop_duplicates().assign(group=lambda rows: group[rows["series"]])
        apart = rows[~rows["group"].isin(rows["group"][rows.duplicated(["group", "wall"])])]
        if len(apart):
            pair = apart[apart["group"] == apart["group"].iloc[0]].drop_duplicates("series").index
            first, second = (
                f"{self.cite(n, self.columns.id)} ({self.location(n)})" for n in pair[:2]
            )
            warnings.warn(
                f"The ids {first} and {second} are read as two series, but never share a time. "
                "If they are one, spell them alike.",
                stacklevel=2,
            )

    def _drop_totals(self) -> None:
        """Drops the rows that have a time, but are marked as totals in another column."""
        marks = np.concatenate([part.total_marks() for part in self._parts])
        targets = [self.values[name] for name in self.columns.target]
        totals = find_totals(marks, self.series, self.times.wall, targets)
        self.mark_faulty(
            totals.doubtful,
            lambda row: (
                f"{marks[row][:60]!r} seems to mark a total, but the other rows do not add up to "
                "it. Remove such rows or, if they count like any other, rename them"
            ),
        )
        self._drop(totals.certain)

    def _drop(self, dropped: np.ndarray) -> None:
        """Drops the rows in a mask."""
        self.kept[self.kept.copy()] = ~dropped
        kept = np.flatnonzero(~dropped)
        self._source, self.series = self._source[kept], self.series[kept]
        self.times = self.times.take(kept)
        self.values = {name: values[kept] for name, values in self.values.items()}

    def _drop_overlap(self, is_log: bool) -> None:
        """Drops the rows that overlapping tables repeat for the same series and time.

        A row without a target gives way to one with a target, or to one of a later table. Of rows
        with equal targets, those of the earliest table are kept.
        """
        targets = pd.DataFrame({name: self.values[name] for name in self.columns.target})
        part = pd.Series(np.searchsorted(self._starts, self._source, side="right"))
        keys, empty = [self.series, self.times.wall], targets.isna().all(axis=1)
        rank = part + len(self._parts) * ~empty
        replaced = empty & (rank < rank.groupby(keys).transform("max"))
        keys_and_targets = [*keys, *(targets[name].astype("float32") for name in targets)]
        if is_log:  # Each row of an earlier table accounts for only one copy.
            keys_and_targets.append(
                part.groupby([part, *keys_and_targets], dropna=False).cumcount()
            )
        repeated = ~empty & (part != part.groupby(keys_and_targets, dropna=False).transform("min"))
        if is_log:
            repeated &= part.isin(self._overlapping_logs(part[~empty], repeated[~empty]))
        self._drop((replaced | repeated).to_numpy())

    def _overlapping_logs(self, part: pd.Series, repeated: pd.Series) -> list[int]:
        """Returns the tables that have just the same rows as earlier ones, where their times meet.

        In other tables, such as the logs of two tills, equal rows are different events.
        """
        wall, overlapping = self.times.wall[part.index], []
        for number, copies in part[repeated].value_counts().items():
            sides = wall[(part < number) & ~repeated], wall[part == number]
            start, end = max(side.min() for side in sides), min(side.max() for side in sides)
            # A table may begin or end among the rows of one time, such as a date.
            inner = (wall > start) & (wall < end)
            judged = inner if inner.any() else (wall >= start) & (wall <= end)
            earlier, later = (judged & (part < number) & ~repeated), judged & (part == number)
            if earlier.sum() == later.sum() == repeated[later].sum():
                overlapping.append(number)
            elif inner.any() and 2 * repeated[later].sum() > later.sum():
                warnings.warn(
                    f"In {self._names[number - 1]}{copies:,} rows equal rows of an earlier table, "
                    "but others of those times differ, so all count. Remove any that are copies.",
                    stacklevel=2,
                )
        return overlapping

    def _error_fault(self, name: str, row: int) -> str:
        """Returns the message for a cell that holds a spreadsheet error."""
        return f"{self.cite(row, [name])} has no value: mend or calculate it in a spreadsheet"

    def _number_fault(self, name: str, is_usual: bool, row: int) -> str:
        """Returns the message for an invalid number. If it `is_usual`, most cells are invalid."""
        cell, advice = self.cite(row, [name]), "mend it or empty it"
        if re.search(r"'[-+]?\d+(:\d\d)+'$|\d ?h\D{0,6}\d", cell):
            return f"{cell} is a duration or a time of day: write it as one number, such as minutes"
        if is_usual:
            advice = "write plain numbers in one unit, or check that this is the right column"
        if re.search(r"\d[.,]\d[^a-zA-Z]*$", cell):
            advice += ", or give --decimal if it is right"
        elif name in self.columns.covariates:
            advice += ", or call the column categorical if it holds labels"
        size = f" and below {MAX_MAGNITUDE:g}" * bool(re.search(r"\d[eE]\+?\d|\d{30}", cell))
        if is_usual:
            return f"{cell} is not a number{size}, nor are most cells of its column: {advice}"
        return f"{cell} is not a number like the others{size}: {advice}"

    def mark_faulty(self, rows: np.ndarray, describe: Callable[[int], str]) -> None:
        """Marks the series of `rows`, a mask or indices, as faulty.

        `describe` returns the fault of a row. Only the first fault of each series is kept.
        """
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        series, firsts = np.unique(self.series[rows], return_index=True)
        for faulty, row in zip(series.tolist(), rows[firsts].tolist(), strict=True):
            if faulty not in self.faults:
                self.faults[faulty] = f"{self.location(row)}: {describe(row)}"

    def location(self, row: int) -> str:
        """Returns how messages refer to a row: by its table, if there are several, and its line."""
        number, position = self._find_source(row)
        index = self._parts[number].cells[self.columns.time[0]].index
        return self._names[number] + row_location(index, position)

    def cite(self, row: int, names: Sequence[str]) -> str:
        """Returns the name and original text of a row's cell in each column of `names`."""
        number, index = self._find_source(row)
        cells = self._parts[number].cells
        return ", ".join(f"{name} {str(cells[name].iloc[index])[:60]!r}" for name in names)

    def _find_source(self, row: int) -> tuple[int, int]:
        """Returns the index of the table that a row came from, and its index within that table."""
        number = int(np.searchsorted(self._starts, self._source[row], side="right")) - 1
        return number, self._source[row] - self._starts[number]

    def has_target(self) -> np.ndarray:
        """Returns a mask of the rows that have a value for at least one target."""
        finite = [np.isfinite(self.values[name]) for name in self.columns.target]
        return np.asarray(np.any(finite, axis=0))

    def is_usable(self) -> np.ndarray:
        """Returns a mask of the rows whose series has no fault."""
        return ~np.isin(self.series, list(self.faults))

    def usable_order(self) -> np.ndarray:
        """Returns the indices of the rows whose series has no fault, sorted by series and time."""
        rows = np.flatnonzero(self.is_usable())
        return np.asarray(rows[np.lexsort((self.times.wall[rows], self.series[rows]))])
