"""Get a forecaster's table from a file or from arrays."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kseq.data.files import PathLike
from kseq.data.tables import TableFile, find_name
from kseq.data.tables.frames import as_frame

ARRAY_COLUMNS = {"id": "id", "time": "time", "target": "value"}
"""The columns of the table that arrays stand for."""

_Table = str | os.PathLike | pd.DataFrame


def read_table(
    path: PathLike,
    columns: Iterable[str] = (),
    *,
    encoding: str | None = None,
    day_first: bool | None = None,
    decimal: str | None = None,
    time_format: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Reads a CSV, TSV, Parquet or xlsx file, gzipped or not, as a table for a forecaster.

    Text stays text, so that ids such as `007` and `NA` survive; a forecaster parses the columns
    that it uses. The index is each row's line in the file, and its sheet if there are several.

    Args:
        path: "-" is standard input.
        columns: Some names in the header, by which to tell it from a title, and find its sheets.
        day_first: Whether 01/02/2024 is in February. Needed only if no date in the column tells.
        decimal: "." or ",". Needed only if no number in the table tells.
        time_format: Such as "weeks" or "months" for 202405, and "spreadsheet" or "steps" for
            45292. Needed only if the times fit several.
        sheet: The one sheet of a workbook to read. By default, every visible sheet with the
            columns is.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal is '.' or ',', not {decimal!r}.")
    tables = TableFile(path, encoding, sheet).tables(columns)
    source = tables[0].sheet
    if hasattr(source, "to_pandas"):
        frame = as_table(source.to_pandas())
        frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    else:
        frame = as_frame(tables)
    if not len(frame):
        raise ValueError(f"{path} has no rows under its header.")
    frame.attrs = {"day_first": day_first, "decimal": decimal, "separator": source.separator}
    frame.attrs |= {"time_format": time_format, "date1904": source.date1904}
    return frame


@dataclass(frozen=True)
class Tables:
    """Several tables of the same series, such as a history and its future rows, by name."""

    parts: Mapping[str, pd.DataFrame]


def as_tables(data: Any, columns: Sequence[str]) -> Tables:
    """From what `as_table` takes, or from a list of tables or paths."""
    if isinstance(data, Tables):
        return data
    if not (isinstance(data, list | tuple) and data and isinstance(data[0], _Table)):
        return Tables({"": as_table(data, columns)})
    names = [
        f"table {n}" if isinstance(one, pd.DataFrame) else str(one) for n, one in enumerate(data, 1)
    ]
    return Tables({name: as_table(one, columns) for name, one in zip(names, data, strict=True)})


def is_arrays(data: Any) -> bool:
    return not isinstance(data, _Table | pd.Series | Mapping)


def as_table(data: Any, columns: Iterable[str] = ()) -> pd.DataFrame:
    """A table from any form that a forecaster takes: a table, a path, or arrays."""
    if is_arrays(data):
        return _from_arrays(data)
    if isinstance(data, str | os.PathLike):
        return read_table(data, columns)
    if isinstance(data, pd.Series):
        data = data.rename_axis(data.index.name or ARRAY_COLUMNS["time"])
        data = data.to_frame(ARRAY_COLUMNS["target"] if data.name is None else data.name)
    if isinstance(data, Mapping):
        data = pd.DataFrame(data)
    if isinstance(data.index, pd.DatetimeIndex | pd.PeriodIndex) and data.index.name is None:
        data = data.rename_axis(ARRAY_COLUMNS["time"])
    named = [name for name in data.index.names if name not in (None, "line", *data.columns)]
    return data.reset_index(named) if named else data


def find_column(table: pd.DataFrame, name: str) -> pd.Series:
    """Returns the column of that name or, failing that, of that name in another letter case."""
    return table.iloc[:, find_name([str(column) for column in table.columns], name)].rename(name)


def _from_arrays(data: Any) -> pd.DataFrame:
    if isinstance(data, np.ndarray) and data.ndim == 2 and len(data) > 8 >= data.shape[1]:
        raise ValueError(
            f"Arrays are (series, time), and this one is {data.shape}. Transpose it or, if its "
            "series are that short, give a list of them."
        )
    try:
        several = not len(data) or np.ndim(data[0]) > 0
        series = [np.asarray(one, "float64") for one in (data if several else [data])]
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Expected a table, a path, or one or several series of numbers, not {data!r:.60}."
        ) from error
    if any(one.ndim != 1 for one in series):
        raise ValueError("Arrays are (time,) or (series, time). Put other columns in a table.")
    lengths = np.array([len(one) for one in series], int)
    if not lengths.all():
        raise ValueError(f"Series {lengths.argmin()} is empty.")
    ids = np.repeat(np.arange(len(series)), lengths)
    times = np.arange(len(ids)) - (lengths.cumsum() - lengths)[ids]
    columns = (ids, times, np.concatenate([np.zeros(0), *series]))
    return pd.DataFrame(dict(zip(ARRAY_COLUMNS.values(), columns, strict=True)))
