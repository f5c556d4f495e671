"""Get a table from a file or from arrays."""

import csv
import difflib
import io
import itertools
import os
import re
import statistics
import unicodedata
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kseq.data.files import PathLike
from kseq.data.text import OLD_EXCEL, PARQUET, ZIP, decode, read_bytes

ARRAY_COLUMNS = {"id": "id", "time": "time", "target": "value"}
"""The columns of the table that arrays stand for."""

_Table = str | os.PathLike | pd.DataFrame
_TITLE_LINES = 50  # A header is looked for among so many.
_SEPARATORS = "\t;|,"  # On a tie the first wins, as a comma may be a decimal mark.


def read_table(
    path: PathLike,
    columns: Iterable[str] = (),
    *,
    encoding: str | None = None,
    day_first: bool | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """A CSV, TSV, Parquet or xlsx file, gzipped or not, as a table for a forecaster.

    Text stays text, so that ids such as `007` and `NA` survive; a forecaster parses the columns
    that it uses. The index is each row's line in the file.

    Args:
        path: "-" is standard input.
        columns: Some names in the header, by which to tell it from a title, or find its sheet.
        day_first: Whether 01/02/2024 is in February. Needed only if no date in the column tells.
        decimal: "." or ",". Needed only if no number in the table tells.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal is '.' or ',', not {decimal!r}.")
    wanted = {plain_name(name) for name in columns}
    data, separator = read_bytes(path), None
    if data.startswith(PARQUET):
        table = _parquet(data, path)
    elif data.startswith(ZIP):
        table = _workbook(data, wanted, path)
    elif data.startswith(OLD_EXCEL):
        raise ValueError(f"{path} is an old or encrypted Excel file. Save it as .xlsx or CSV.")
    else:
        table, separator = _delimited(decode(data, encoding, path), wanted, path)
    table.attrs = {"day_first": day_first, "decimal": decimal, "separator": separator}
    return table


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
    """The column of that name or, failing that, of that name in another letter case."""
    present = [str(column) for column in table.columns]
    places = [place for place, column in enumerate(present) if column == name]
    places = places or [
        place for place, column in enumerate(present) if plain_name(column) == plain_name(name)
    ]
    if len(places) > 1:
        raise ValueError(f"The table has {len(places)} columns named {name}. Rename the others.")
    if not places:
        close = difflib.get_close_matches(name, present, 1)
        hint = f"Did you mean {close[0]}?" if close else f"It has {', '.join(present):.300}."
        raise ValueError(f"The table has no column {name}. {hint}")
    return table.iloc[:, places[0]].rename(name)


def plain_name(name: object) -> str:
    """What two spellings of a column's name have in common."""
    return " ".join(unicodedata.normalize("NFC", str(name)).replace("_", " ").casefold().split())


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


def _parquet(data: bytes, path: PathLike) -> pd.DataFrame:
    try:
        table = as_table(pd.read_parquet(io.BytesIO(data)))
    except (ValueError, OSError) as error:
        raise ValueError(f"{path} is a damaged Parquet file ({error}).") from error
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def _workbook(data: bytes, wanted: set[str], path: PathLike) -> pd.DataFrame:
    try:
        sheets = pd.read_excel(
            io.BytesIO(data), None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    except (ValueError, KeyError, OSError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is not a whole .xlsx workbook ({error}).") from error
    headers = {
        name: _header(sheet.head(_TITLE_LINES).to_numpy().tolist(), wanted)
        for name, sheet in sheets.items()
    }
    name = max(headers, key=lambda name: (headers[name][0], headers[name][1] > 0))
    line = headers[name][2]
    return _under_header(sheets[name].iloc[line:], line, path)


def _delimited(text: str, wanted: set[str], path: PathLike) -> tuple[pd.DataFrame, str]:
    stream = io.StringIO(text, newline=None)
    lines = [line[:100_000] for line in itertools.islice(stream, _TITLE_LINES)]
    splits = {
        mark: [next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for line in lines]
        for mark in _SEPARATORS
    }
    headers = {mark: _header(rows, wanted) for mark, rows in splits.items()}
    separator = max(headers, key=lambda mark: headers[mark][:2])
    _, named, line = headers[separator]
    if not named:
        raise ValueError(f"{path} has no table: it is empty.")
    stream.seek(0)
    for _ in range(line):
        stream.readline()
    width = len(splits[separator][line])
    advice = "Put quotes around a cell that holds the separator."
    try:
        cells = pd.read_csv(
            stream,
            sep=separator,
            names=range(width + 1),  # A row may end in one more separator than the header.
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        if found := re.search(r"in line (\d+)", str(error)):
            cause = f"line {int(found[1]) + line} has more cells than the header. {advice}"
        else:
            cause = f"a quotation mark is never closed ({error})."
        raise ValueError(f"{path}: {cause}") from error
    if (surplus := cells.pop(width).str.strip() != "").any():
        number = surplus.argmax() + line + 1
        raise ValueError(f"{path}: line {number} has more cells than the header. {advice}")
    return _under_header(cells, line, path), separator


def _header(rows: Sequence[Sequence[Any]], wanted: set[str]) -> tuple[int, int, int]:
    """Of the likeliest header: how many wanted names it has, how many names, and its place."""
    names = [[name for cell in row if (name := plain_name(cell))] for row in rows] or [[]]
    widths = [
        max((n for n, cell in enumerate(row, 1) if plain_name(cell)), default=0) for row in rows
    ]
    usual = statistics.mode([width for width in reversed(widths) if width] or [0])

    def likeness(place: int) -> tuple[int, bool, bool]:
        words = not any(re.fullmatch(r"[\d .,:/-]+", name) for name in names[place])
        full = bool(names[place]) and widths[place] >= usual
        return len(wanted.intersection(names[place])), full and words, 2 * len(names[place]) > usual

    place = max(range(len(names)), key=likeness)
    return len(wanted.intersection(names[place])), len(names[place]), place


def _under_header(cells: pd.DataFrame, lines_above: int, path: PathLike) -> pd.DataFrame:
    if len(cells) < 2:
        raise ValueError(f"{path} has no rows under its header.")
    first = lines_above + 2
    table = cells.iloc[1:].set_axis([str(name).strip() for name in cells.iloc[0]], axis=1)
    return table.set_axis(pd.RangeIndex(first, first + len(table), name="line"))
