"""Builds a forecaster's input table from a file, a pandas object or arrays."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kseq.data.files import PathLike
from kseq.data.tables import TableFile, find_column_index
from kseq.data.tables.frames import as_frame
from kseq.tasks.forecast.data.ragged import ragged_indices

ARRAY_COLUMNS = {"id": "id", "time": "time", "target": "value"}
"""The column names, by role, of a table that is built from arrays."""

_TableOrPath = str | os.PathLike | pd.DataFrame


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

    Text stays text, so that ids such as `007` and `NA` survive. A forecaster parses the columns
    that it uses.

    Args:
        path: The file, or "-" for standard input.
        columns: Some names in the header. They tell the header from a title, and select the sheets
            to read.
        encoding: The encoding of a text file. By default, it is UTF-8 or else detected.
        day_first: Whether 01/02/2024 is in February. Needed only if every date is ambiguous.
        decimal: The decimal mark, "." or ",". Needed only if every number is ambiguous.
        time_format: The format of the times, such as "weeks" or "months" for 202405, and
            "spreadsheet" or "steps" for 45292. Needed only if the times fit several formats.
        sheet: The one sheet of a workbook to read. By default, every visible sheet that has the
            columns is read.

    Returns:
        A DataFrame indexed by each row's line in the file (for Parquet, its row number), and by its
            sheet if there are several. Its `attrs` carry the format options to the forecaster.

    Raises:
        ValueError: If the file is damaged or malformed, or has no rows.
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
    """Several named tables of the same series, such as a history and its future rows."""

    parts: Mapping[str, pd.DataFrame]


def as_tables(data: Any, columns: Sequence[str]) -> Tables:
    """Converts a list of tables or paths, or anything that `as_table` accepts, to `Tables`."""
    if isinstance(data, Tables):
        return data
    if not (isinstance(data, list | tuple) and data and isinstance(data[0], _TableOrPath)):
        return Tables({"": as_table(data, columns)})
    names = [f"table {n}" if isinstance(t, pd.DataFrame) else str(t) for n, t in enumerate(data, 1)]
    return Tables({name: as_table(part, columns) for name, part in zip(names, data, strict=True)})


def is_arrays(data: object) -> bool:
    """Returns whether `data` is to be read as bare arrays, rather than as a table or a path."""
    return not isinstance(data, _TableOrPath | pd.Series | Mapping)


def as_table(data: Any, columns: Iterable[str] = ()) -> pd.DataFrame:
    """Converts a DataFrame, a Series, a mapping of columns, a path or arrays to a DataFrame."""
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
    """Returns the column called `name`, preferring an exact match to a normalised one."""
    return table.iloc[:, find_column_index(list(map(str, table.columns)), name)].rename(name)


def _from_arrays(data: Any) -> pd.DataFrame:
    """Returns a table of id, time and value columns for one series of numbers, or for several."""
    if isinstance(data, np.ndarray) and data.ndim == 2 and len(data) > 8 >= data.shape[1]:
        raise ValueError(
            f"Arrays are (series, time), and this one is {data.shape}. Transpose it or, if its "
            "series are that short, give a list of them."
        )
    try:
        several = not len(data) or np.ndim(data[0]) > 0
        series = [np.asarray(values, "float64") for values in (data if several else [data])]
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Expected a table, a path, or one or several series of numbers, not {data!r:.60}."
        ) from error
    if any(values.ndim != 1 for values in series):
        raise ValueError("Arrays are (time,) or (series, time). Put other columns in a table.")
    lengths = np.array([len(values) for values in series], int)
    if not lengths.all():
        raise ValueError(f"Series {lengths.argmin()} is empty.")
    ids, times = ragged_indices(lengths)
    columns = (ids, times, np.concatenate([np.zeros(0), *series]))
    return pd.DataFrame(dict(zip(ARRAY_COLUMNS.values(), columns, strict=True)))
