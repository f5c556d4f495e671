"""Parse the cells of a forecaster's columns, and keep track of what is wrong with them."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from kseq.data.series.cells import LARGEST, as_composed, is_blank, parse_labels, parse_numbers
from kseq.data.series.columns import Columns
from kseq.data.series.table import Tables, find_column, plain_name
from kseq.data.series.times import NO_TIME, Times, parse_times


class _Part:
    """One table's cells, parsed in its own spelling. A later table needs only ids and times."""

    def __init__(
        self,
        table: pd.DataFrame,
        name: str,
        columns: Columns,
        labelled: Collection[str],
        first: bool,
    ) -> None:
        needed = columns.names if first else (*columns.id, *columns.time)
        present = set(map(plain_name, table.columns))
        try:
            cells = {
                column: find_column(table, column)
                if column in needed or plain_name(column) in present
                else pd.Series(np.nan, table.index)
                for column in columns.names
            }
        except ValueError as error:
            raise ValueError(f"{name}: {error}".removeprefix(": ")) from error
        used = ~np.logical_and.reduce([is_blank(column) for column in cells.values()])
        self.name, self.index = name, table.index[used]
        self.cells = {key: column if used.all() else column[used] for key, column in cells.items()}
        self.ids = pd.DataFrame({key: as_composed(self.cells[key]) for key in columns.id})
        time, *hours = (self.cells[key] for key in columns.time)
        day_first = table.attrs.get("day_first")
        self.times = parse_times(time, next(iter(hours), None), day_first, columns.timezone)
        keys = (*columns.target, *columns.covariates)
        numeric = {key: self.cells[key] for key in keys if key not in labelled}
        self.values: dict[str, Any] = parse_numbers(numeric, table.attrs)
        self.values |= {key: parse_labels(self.cells[key]) for key in keys if key in labelled}


class Rows:
    """A table's cells, parsed. A mistake marks its series as faulty, and spares the others.

    Attributes:
        ids: The id columns, with a row for each series, in sorted order.
        series: Each row's series.
        times: Each row's time.
        values: The target and covariate columns: floats, or for labels a `pd.Categorical`.
        faults: For each faulty series, what is wrong.
    """

    def __init__(self, tables: Tables, columns: Columns, labelled: Collection[str]) -> None:
        several = len(tables.parts) > 1
        self._parts = [
            _Part(table, name * several, columns, labelled, first=not place)
            for place, (name, table) in enumerate(tables.parts.items())
        ]
        self.columns = columns
        self.faults: dict[int, str] = {}
        self.times = Times.joined([part.times for part in self._parts])
        self.values: dict[str, Any] = {
            name: (union_categoricals if name in labelled else np.concatenate)(
                [part.values[name] for part in self._parts]
            )
            for name in (*columns.target, *columns.covariates)
        }
        self._source = np.arange(len(self.times.wall))  # Each row's place among all parts' rows.
        self._starts = np.cumsum([0, *(len(part.index) for part in self._parts)])
        self._read_ids()
        if several:
            self._drop_shared()
        self.blame(
            self.times.wall == NO_TIME,
            lambda row: f"{self.quote(row, columns.time)} is not a time like the others",
        )
        for name in self.values:
            if name not in labelled:
                self.blame(np.isinf(self.values[name]), partial(self._no_number, name))

    def __len__(self) -> int:
        return len(self._source)

    def _read_ids(self) -> None:
        if not self.columns.id:
            self.series, self.ids = np.zeros(len(self), int), pd.DataFrame(index=range(1))
            return
        text = pd.concat([part.ids for part in self._parts], ignore_index=True)
        codes = text.groupby(list(text), sort=False).ngroup().to_numpy()
        firsts = np.unique(codes, return_index=True)[1]
        # In the order that people sort in: item 2 before item 10.
        padded = text.iloc[firsts].apply(
            lambda ids: ids.str.replace(r"\d+", lambda n: n[0].zfill(20), regex=True) + " " + ids
        )
        order = padded.reset_index(drop=True).sort_values(list(text)).index.to_numpy()
        self.series = np.argsort(order)[codes]
        self.ids = text.iloc[firsts[order]].reset_index(drop=True)
        for name in self.columns.id:
            if all(part.cells[name].dtype in ("int32", "int64") for part in self._parts):
                self.ids[name] = self.ids[name].astype("int64")
        self.blame(
            (text == "").any(axis=1).to_numpy(),
            lambda row: f"the id ({', '.join(text)}) is empty: a row of totals, or pandas's NA?",
        )

    def _drop_shared(self) -> None:
        """Of two tables' rows for one time, an empty one gives way, and equal ones are one."""
        targets = pd.DataFrame({name: self.values[name] for name in self.columns.target})
        part = pd.Series(np.searchsorted(self._starts, self._source, side="right"))
        keys, empty = [self.series, self.times.wall], targets.isna().all(axis=1)
        rank = part + len(self._parts) * ~empty
        replaced = empty & (rank < rank.groupby(keys).transform("max"))
        alike = [*keys, *(targets[name].astype("float32") for name in targets)]
        repeated = ~empty & (part != part.groupby(alike, dropna=False).transform("min"))
        kept = np.flatnonzero(~(replaced | repeated))
        self._source, self.series, self.times = kept, self.series[kept], self.times.take(kept)
        self.values = {name: values[kept] for name, values in self.values.items()}

    def _no_number(self, name: str, row: int) -> str:
        advice = "; if its column holds labels, call it categorical" * (
            name in self.columns.covariates
        )
        return f"{self.quote(row, [name])} is not a number from -{LARGEST:g} to {LARGEST:g}{advice}"

    def blame(self, rows: np.ndarray, describe: Callable[[int], str]) -> None:
        """Mark the series of `rows`, a mask or places, each with the fault of its first."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        series, firsts = np.unique(self.series[rows], return_index=True)
        for one, row in zip(series.tolist(), rows[firsts].tolist(), strict=True):
            if one not in self.faults:
                self.faults[one] = f"{self.place(row)}: {describe(row)}"

    def place(self, row: int) -> str:
        """As a message calls a row: by its line in a file, or by its label in a DataFrame."""
        part, own = self._find(row)
        unit = "line" if part.index.name == "line" else "row"
        return f"{part.name}, {unit} {part.index[own]}".removeprefix(", ")

    def quote(self, row: int, names: Sequence[str]) -> str:
        part, own = self._find(row)
        return ", ".join(f"{name} {str(part.cells[name].iloc[own])[:60]!r}" for name in names)

    def _find(self, row: int) -> tuple[_Part, int]:
        number = np.searchsorted(self._starts, self._source[row], side="right") - 1
        return self._parts[number], self._source[row] - self._starts[number]

    def is_sound(self) -> np.ndarray:
        """For each row, whether its series has no fault."""
        return ~np.isin(self.series, list(self.faults))

    def sound(self) -> np.ndarray:
        """The places of the rows of series with no fault, sorted by series and time."""
        rows = np.flatnonzero(self.is_sound())
        return np.asarray(rows[np.lexsort((self.times.wall[rows], self.series[rows]))])
