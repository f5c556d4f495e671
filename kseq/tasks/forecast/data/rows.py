"""Parse the cells of a forecaster's columns, and keep track of what is wrong with them."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from kseq.data.tables import plain_name
from kseq.tasks.forecast.data.cells import Cells, place_of
from kseq.tasks.forecast.data.columns import Columns
from kseq.tasks.forecast.data.dates import DAY
from kseq.tasks.forecast.data.numbers import LARGEST, has_decimal_commas, parse_numbers
from kseq.tasks.forecast.data.spelling import FLAGS, Spelling
from kseq.tasks.forecast.data.table import Tables, find_column
from kseq.tasks.forecast.data.times import NO_TIME, Times, parse_times

if TYPE_CHECKING:
    from kseq.tasks.forecast.data.schema import Schema


_TOTAL = (
    r"(?i)(.* )?((sub)?totaa?le?s?|summ?[ae]?|gesamt\w*|ergebnis|итого|合計|合计|总计)( \d+)?:?"
)
_DAYS_TO_1904 = 1462  # Where the serial numbers of some workbooks start.


class _Part:
    """One table's cells, parsed in its own spelling. A later table needs only ids and times."""

    def __init__(
        self,
        table: pd.DataFrame,
        columns: Columns,
        labelled: Collection[str],
        first: bool,
        schema: "Schema | None",
    ) -> None:
        needed = columns.names if first else (*columns.id, *columns.time)
        present = set(map(plain_name, table.columns))
        cells = {
            name: find_column(table, name)
            if name in needed or plain_name(name) in present
            else pd.Series(np.nan, table.index)
            for name in columns.names
        }
        flags = Spelling(**{name: table.attrs.get(name) for name in (*FLAGS, "separator")})
        time, *hours = (cells[name] for name in columns.time)
        expected = schema.time_formats if schema else ()
        times = parse_times(time, next(iter(hours), None), flags, expected, columns.timezone)
        if times.format == "spreadsheet" and table.attrs.get("date1904"):
            times.wall[times.wall != NO_TIME] += _DAYS_TO_1904 * DAY

        self.used = times.wall != NO_TIME
        if len(timeless := np.flatnonzero(~self.used)):
            self.used[timeless] = ~_is_empty_or_total(table, cells, columns.time[0], timeless)
            cells = {name: column[self.used] for name, column in cells.items()}
        self.cells, self.times = cells, times.take(self.used)
        texts = {name: Cells(cells[name]) for name in {*columns.id, *labelled}}
        self.ids = {name: texts[name].categories(fold_case=False) for name in columns.id}
        names = (*columns.target, *columns.covariates)
        unused = ~table.columns.map(plain_name).isin(map(plain_name, columns.names))
        numbers, self.spelling = parse_numbers(
            {name: cells[name] for name in names if name not in labelled},
            replace(flags, time_format=times.format),
            schema.spelling if schema else Spelling(),
            has_decimal_commas(table.loc[:, unused]),
        )
        if schema:
            schema.check_percentages(numbers, self.spelling)
        texts |= {name: Cells(cells[name]) for name in numbers if np.isinf(numbers[name]).any()}
        self.errors = {name: text.errors()[text.codes] for name, text in texts.items()}
        self.values = numbers | {name: texts[name].categories(fold_case=True) for name in labelled}


def _is_empty_or_total(
    table: pd.DataFrame, used: dict[str, pd.Series], time: str, rows: np.ndarray
) -> np.ndarray:
    """Of `rows` that have no time. One of totals says so in its time's place, or beside it.

    A first row without any number, such as one of units, is empty too.
    """

    def match(column: pd.Series, pattern: str) -> np.ndarray:
        cells = Cells(column.iloc[rows])
        return np.asarray(cells.texts.str.fullmatch(pattern)[cells.codes])

    empty = np.all([match(column, "") for column in used.values()], axis=0)
    beside = np.any([match(column, _TOTAL) for _, column in table.items()], axis=0)
    units = (rows == 0) & np.all(
        [match(column, r"(\D|[^\W\d]\d\b)*") for column in used.values()], axis=0
    )
    total = match(used[time], f"{_TOTAL}( \\D+)?|average|mean") | (match(used[time], "") & beside)
    return np.asarray(empty | units | total)


class Rows:
    """A table's cells, parsed. A mistake marks its series as faulty, and spares the others.

    Attributes:
        ids: The id columns, with a row for each series, in sorted order.
        series: Each row's series.
        times: Each row's time.
        values: The target and covariate columns: floats, or for labels a `pd.Categorical`.
        faults: For each faulty series, what is wrong.
        spelling: That of the first table.
        kept: For each row of the tables, end to end, whether it is one of these rows.
    """

    def __init__(
        self,
        tables: Tables,
        columns: Columns,
        labelled: Collection[str],
        schema: "Schema | None" = None,
    ) -> None:
        several = len(tables.parts) > 1
        self._names = [f"{name}, " * several for name in tables.parts]
        self._parts: list[_Part] = []
        for name, table in tables.parts.items():
            try:
                self._parts.append(_Part(table, columns, labelled, not self._parts, schema))
            except ValueError as error:
                raise ValueError(f"{f'{name}: ' * several}{error}") from error
        self.columns, self.spelling = columns, self._parts[0].spelling
        self.kept = np.concatenate([part.used for part in self._parts])
        self.faults: dict[int, str] = {}
        self.times = Times.joined([part.times for part in self._parts])
        self.values: dict[str, Any] = {
            name: (union_categoricals if name in labelled else np.concatenate)(
                [part.values[name] for part in self._parts]
            )
            for name in (*columns.target, *columns.covariates)
        }
        self._source = np.arange(len(self.times.wall))  # Each row's place among all parts' rows.
        self._starts = np.cumsum([0, *(part.used.sum() for part in self._parts)])
        self._read_ids()
        for part, start in zip(self._parts, self._starts, strict=False):
            for name, errors in sorted(part.errors.items()):
                self.blame(start + np.flatnonzero(errors), partial(self._no_value, name))
        if several:
            self._drop_shared()
        self.blame(
            self.times.wall == NO_TIME,
            lambda row: f"{self.quote(row, columns.time)} is not a time like the others: mend it",
        )
        for name in self.values:
            if name not in labelled:
                self.blame(np.isinf(self.values[name]), partial(self._no_number, name))

    def __len__(self) -> int:
        return len(self._source)

    def _read_ids(self) -> None:
        names = self.columns.id
        if not names:
            self.series, self.ids = np.zeros(len(self), int), pd.DataFrame(index=range(1))
            return
        text = pd.DataFrame(
            {name: union_categoricals([part.ids[name] for part in self._parts]) for name in names}
        )
        codes = text.groupby(list(names), sort=False).ngroup().to_numpy()
        ids = text.iloc[np.unique(codes, return_index=True)[1]].astype("str")
        # In the order that people sort in: item 2 before item 10.
        padded = ids.apply(
            lambda ids: ids.str.replace(r"\d+", lambda n: n[0].zfill(20), regex=True) + " " + ids
        )
        order = padded.reset_index(drop=True).sort_values(list(names)).index.to_numpy()
        self.series, self.ids = np.argsort(order)[codes], ids.iloc[order].reset_index(drop=True)
        self.blame(
            (self.ids == "").any(axis=1).to_numpy()[self.series],
            lambda row: f"the id ({', '.join(names)}) is empty (pandas reads NA so): fill it in",
        )
        for name in names:
            if all(part.cells[name].dtype in ("int32", "int64") for part in self._parts):
                self.ids[name] = self.ids[name].astype("int64")

    def _drop_shared(self) -> None:
        """Of two tables' rows for one time, an empty one gives way, and equal ones are one."""
        targets = pd.DataFrame({name: self.values[name] for name in self.columns.target})
        part = pd.Series(np.searchsorted(self._starts, self._source, side="right"))
        keys, empty = [self.series, self.times.wall], targets.isna().all(axis=1)
        rank = part + len(self._parts) * ~empty
        replaced = empty & (rank < rank.groupby(keys).transform("max"))
        alike = [*keys, *(targets[name].astype("float32") for name in targets)]
        repeated = ~empty & (part != part.groupby(alike, dropna=False).transform("min"))
        self.kept[self.kept.copy()] = ~(replaced | repeated)
        kept = np.flatnonzero(~(replaced | repeated))
        self._source, self.series, self.times = kept, self.series[kept], self.times.take(kept)
        self.values = {name: values[kept] for name, values in self.values.items()}

    def _no_value(self, name: str, row: int) -> str:
        return f"{self.quote(row, [name])} has no value: mend or calculate it in a spreadsheet"

    def _no_number(self, name: str, row: int) -> str:
        cell, advice = self.quote(row, [name]), "mend it or empty it"
        if re.search(r"\d[.,]\d", cell):
            advice += ", or give --decimal if it is right"
        elif name in self.columns.covariates:
            advice += ", or call the column categorical if it holds labels"
        size = f" and below {LARGEST:g}" * bool(re.search(r"\d[eE]\+?\d|\d{30}", cell))
        return f"{cell} is not a number like the others{size}: {advice}"

    def blame(self, rows: np.ndarray, describe: Callable[[int], str]) -> None:
        """Mark the series of `rows`, a mask or places, each with the fault of its first."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        series, firsts = np.unique(self.series[rows], return_index=True)
        for faulty, row in zip(series.tolist(), rows[firsts].tolist(), strict=True):
            if faulty not in self.faults:
                self.faults[faulty] = f"{self.place(row)}: {describe(row)}"

    def place(self, row: int) -> str:
        """Returns what a message calls a row: its table if there are several, and its line."""
        number, own = self._find(row)
        index = self._parts[number].cells[self.columns.time[0]].index
        return self._names[number] + place_of(index, own)

    def quote(self, row: int, names: Sequence[str]) -> str:
        number, own = self._find(row)
        cells = self._parts[number].cells
        return ", ".join(f"{name} {str(cells[name].iloc[own])[:60]!r}" for name in names)

    def _find(self, row: int) -> tuple[int, int]:
        """Returns which table a row came from, and its place among that table's rows."""
        number = int(np.searchsorted(self._starts, self._source[row], side="right")) - 1
        return number, self._source[row] - self._starts[number]

    def has_target(self) -> np.ndarray:
        return np.asarray(
            np.any([np.isfinite(self.values[n]) for n in self.columns.target], axis=0)
        )

    def is_sound(self) -> np.ndarray:
        """For each row, whether its series has no fault."""
        return ~np.isin(self.series, list(self.faults))

    def sound(self) -> np.ndarray:
        """The places of the rows of series with no fault, sorted by series and time."""
        rows = np.flatnonzero(self.is_sound())
        return np.asarray(rows[np.lexsort((self.times.wall[rows], self.series[rows]))])
