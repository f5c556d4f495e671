"""Converts whole tables to pandas DataFrames."""

import importlib.util
import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from kseq.data.tables.delimited import Delimited
from kseq.data.tables.table import Table

_MAX_BUFFERED_CELLS = 50_000  # Python strings take far more memory than pandas columns.


def as_frame(tables: Sequence[Table]) -> pd.DataFrame:
    """Returns the rows of a file's tables, indexed by line and, if there are several, by sheet.

    The sheets' columns are matched by normalised name, in any order.
    """
    if len(tables) == 1:
        return _table_to_frame(tables[0])
    frames: dict[str | None, pd.DataFrame] = {}
    spellings: dict[str, str] = {}
    for table in tables:
        # The count distinguishes columns that have the same name, or no name.
        names = table.normalized_names
        keys = [f"{name} {names[:i].count(name)}" for i, name in enumerate(names)]
        spellings = dict(zip(keys, table.names, strict=True)) | spellings
        frames[table.sheet.name] = _table_to_frame(table).set_axis(keys, axis=1)
    joined = pd.concat(frames, names=["sheet", "line"]).astype(object).fillna("")
    return joined.set_axis([spellings[key] for key in joined.columns], axis=1)


def _table_to_frame(table: Table) -> pd.DataFrame:
    """Returns one table as a DataFrame indexed by line, using Arrow for as many rows as it can."""
    sheet, width = table.sheet, len(table.names)
    parts: list[list[pd.Series]] = [[] for _ in range(width)]
    lines: list[Sequence[int]] = []
    remaining_blocks = None
    # pyarrow is optional: the on-device install does not include it.
    if isinstance(sheet, Delimited) and importlib.util.find_spec("pyarrow"):
        from kseq.data.tables.arrow import regular_chunks

        first, count = sheet.first_line(table.header_line), 0
        for chunk in regular_chunks(table, sheet):
            lines.append(range(first + count, first + count + len(chunk)))
            count += len(chunk)
            for column, texts in zip(parts, chunk.columns, strict=True):
                column.append(pd.Series(texts, dtype="str"))
        remaining_blocks = sheet.blocks(table.header_line, skip=count)

    cells: list[object] = []
    dtype = "str" if sheet.separator else object

    def flush_cells() -> None:
        for i, column in enumerate(parts):
            column.append(pd.Series(cells[i::width], dtype=dtype).fillna(""))
        cells.clear()

    for block in table.blocks(remaining_blocks):
        lines.append(block.lines)
        cells.extend(itertools.chain.from_iterable(block.rows))
        if len(cells) > _MAX_BUFFERED_CELLS:
            flush_cells()
    flush_cells()
    columns = {i: pd.concat(column, ignore_index=True) for i, column in enumerate(parts)}
    frame = pd.DataFrame(columns, copy=False).set_axis(table.names, axis=1)
    return frame.set_axis(_line_index(lines, len(frame)))


def _line_index(lines: Sequence[Sequence[int]], count: int) -> pd.Index:
    """Returns the index of `count` rows from their blocks' line numbers, as a range if possible."""
    if lines and lines[-1][-1] - lines[0][0] + 1 == count:
        return pd.RangeIndex(lines[0][0], lines[-1][-1] + 1, name="line")
    return pd.Index(np.fromiter(itertools.chain.from_iterable(lines), int), name="line")
