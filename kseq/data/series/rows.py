"""Find a forecaster's columns in a table, and parse their cells."""

import zoneinfo
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kseq.data.series.cells import LARGEST, as_text, is_blank, parse_labels, parse_numbers
from kseq.data.series.table import find_column, name_row, plain_name
from kseq.data.series.times import NO_TIME, parse_times

Names = str | Sequence[str]
ROLES = ("time", "target", "id", "past", "known", "static")


@dataclass(frozen=True)
class Columns:
    """The part that each column plays. `Forecaster.for_data` describes them."""

    time: tuple[str, ...]
    target: tuple[str, ...]
    id: tuple[str, ...] = ()
    past: tuple[str, ...] = ()
    known: tuple[str, ...] = ()
    static: tuple[str, ...] = ()
    timezone: str | None = None

    def __post_init__(self) -> None:
        for role in ROLES:
            object.__setattr__(self, role, as_names(getattr(self, role)))
        if len(self.time) not in (1, 2) or not self.target:
            raise ValueError("Name a target, and as time one column, or a date and an hour column.")
        names = [*self.time, *self.target, *self.covariates]
        names += [name for name in self.id if name not in self.static]
        if twice := [name for name in names if sum(_same(name, other) for other in names) > 1]:
            raise ValueError(f"The column {twice[0]} is given two parts. It can play only one.")
        if self.timezone and self.timezone not in zoneinfo.available_timezones():
            raise ValueError(f"{self.timezone!r} is not a time zone, such as 'Europe/Paris'.")

    @property
    def covariates(self) -> tuple[str, ...]:
        return (*self.past, *self.known, *self.static)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.id, *self.time, *self.target, *self.covariates)))


def as_names(names: Names | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, () if names is None else names))


def _same(name: str, other: str) -> bool:
    return plain_name(name) == plain_name(other)


class Rows:
    """A table's cells, parsed. A mistake marks its series as faulty, and spares the others.

    Attributes:
        ids: The id columns, with a row for each series, in sorted order.
        series: Each row's series.
        times: Each row's time.
        values: The target and covariate columns: floats, or for labels a `pd.Categorical`.
        faults: For each faulty series, what is wrong.
    """

    def __init__(self, table: pd.DataFrame, columns: Columns, labelled: Collection[str]) -> None:
        cells = {name: find_column(table, name) for name in columns.names}
        used = ~np.logical_and.reduce([is_blank(column) for column in cells.values()])
        self.columns = columns
        self.cells = {
            name: column if used.all() else column[used] for name, column in cells.items()
        }
        self.index = table.index[used]
        self.faults: dict[int, str] = {}
        self._read_ids()
        time, *hours = (self.cells[name] for name in columns.time)
        day_first = table.attrs.get("day_first")
        self.times = parse_times(time, next(iter(hours), None), day_first, columns.timezone)
        self.blame(
            self.times.wall == NO_TIME,
            lambda row: f"{self.quote(row, columns.time)} is not a time like the others",
        )
        self._read_values(labelled, table.attrs)

    def __len__(self) -> int:
        return len(self.index)

    def _read_ids(self) -> None:
        if not self.columns.id:
            self.series, self.ids = np.zeros(len(self), int), pd.DataFrame(index=range(1))
            return
        text = pd.DataFrame({name: as_text(self.cells[name]) for name in self.columns.id})
        codes = text.groupby(list(text), sort=False).ngroup().to_numpy()
        firsts = np.unique(codes, return_index=True)[1]
        # In the order that people sort in: item 2 before item 10.
        padded = text.iloc[firsts].apply(
            lambda ids: ids.str.replace(r"\d+", lambda n: n[0].zfill(20), regex=True) + " " + ids
        )
        order = padded.reset_index(drop=True).sort_values(list(text)).index.to_numpy()
        self.series = np.argsort(order)[codes]
        self.ids = pd.DataFrame(
            {name: self.cells[name].iloc[firsts[order]].array for name in self.columns.id}
        ).apply(lambda ids: ids if pd.api.types.is_numeric_dtype(ids) else as_text(ids))
        self.blame(
            (text == "").any(axis=1).to_numpy(),
            lambda row: f"the id ({', '.join(text)}) is empty; if it was NA, use kseq.read_table",
        )

    def _read_values(self, labelled: Collection[str], spelling: Any) -> None:
        names = (*self.columns.target, *self.columns.covariates)
        numeric = {name: self.cells[name] for name in names if name not in labelled}
        self.values: dict[str, Any] = parse_numbers(numeric, spelling)
        for name, numbers in self.values.items():
            self.blame(
                np.isinf(numbers),
                lambda row, name=name: (  # type: ignore[misc]
                    f"{self.quote(row, [name])} is not a number (of at most {LARGEST:g})"
                ),
            )
        self.values |= {name: parse_labels(self.cells[name]) for name in names if name in labelled}

    def blame(self, rows: np.ndarray, describe: Callable[[int], str]) -> None:
        """Mark the series of `rows`, a mask or places, each with the fault of its first."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        series, firsts = np.unique(self.series[rows], return_index=True)
        for one, row in zip(series.tolist(), rows[firsts].tolist(), strict=True):
            if one not in self.faults:
                self.faults[one] = f"{self.place(row)}: {describe(row)}"

    def place(self, row: int) -> str:
        return name_row(self.index, row)

    def quote(self, row: int, names: Sequence[str]) -> str:
        return ", ".join(f"{name} {str(self.cells[name].iloc[row])[:60]!r}" for name in names)

    def sound(self) -> np.ndarray:
        """The places of the rows of series with no fault, sorted by series and time."""
        rows = np.flatnonzero(~np.isin(self.series, list(self.faults)))
        return np.asarray(rows[np.lexsort((self.times.wall[rows], self.series[rows]))])
