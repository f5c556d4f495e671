"""Whole tables as pandas DataFrames."""

import importlib.util
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from kseq.data.tables.delimited import Delimited
from kseq.data.tables.table import Table

_CELLS_AT_ONCE = 50_000  # So many are Python strings, before pandas packs them.


def as_frame(tables: Sequence[Table]) -> pd.DataFrame:
    """Returns the rows of a file's tables, indexed by line and, if there are several, by sheet.

    The sheets' columns match by name, in any order and spelling.
    """
    if len(tables) == 1:
        return _frame(tables[0])
    frames: dict[str | None, pd.DataFrame] = {}
    spellings: dict[str, str] = {}
    for table in tables:
        # Counting tells apart the columns that have the same name, or none.
        names = table.plain_names
        keys = [f"{name} {names[:place].count(name)}" for place, name in enumerate(names)]
        spellings = dict(zip(keys, table.names, strict=True)) | spellings
        frames[table.sheet.name] = _frame(table).set_axis(keys, axis=1)
    joined = pd.concat(frames, names=["sheet", "line"]).astype(object).fillna("")
    return joined.set_axis([spellings[key] for key in joined.columns], axis=1)


def _frame(table: Table) -> pd.DataFrame:
    sheet, width = table.sheet, len(table.names)
    parts: list[list[pd.Series]] = [[] for _ in range(width)]
    lines: list[Sequence[int]] = []
    rest = None
    # The install for devices has no pyarrow.
    if isinstance(sheet, Delimited) and importlib.util.find_spec("pyarrow"):
        from kseq.data.tables.regular import regular_chunks

        first, count = sheet.first_line(table.header_line), 0
        for chunk in regular_chunks(table, sheet):
            lines.append(range(first + count, first + count + len(chunk)))
            count += len(chunk)
            for column, texts in zip(parts, chunk.columns, strict=True):
                column.append(pd.Series(texts, dtype="str"))
        rest = sheet.blocks(table.header_line, skip=count)

    cells: list[Any] = []
    dtype = "str" if sheet.separator else object

    def pack() -> None:
        for place, column in enumerate(parts):
            column.append(pd.Series(cells[place::width], dtype=dtype).fillna(""))
        cells.clear()

    for block in table.blocks(rest):
        lines.append(block.lines)
        cells.extend(itertools.chain.from_iterable(block.rows))
        if len(cells) > _CELLS_AT_ONCE:
            pack()
    pack()
    columns = {place: pd.concat(column, ignore_index=True) for place, column in enumerate(parts)}
    frame = pd.DataFrame(columns, copy=False).set_axis(table.names, axis=1)
    return frame.set_axis(_line_index(lines, len(frame)))


def _line_index(lines: Sequence[Sequence[int]], count: int) -> pd.Index:
    if lines and lines[-1][-1] - lines[0][0] + 1 == count:
        return pd.RangeIndex(lines[0][0], lines[-1][-1] + 1, name="line")
    return pd.Index(np.fromiter(itertools.chain.from_iterable(lines), int), name="line")
