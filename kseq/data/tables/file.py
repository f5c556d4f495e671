"""Find the tables of a file that have a task's columns, and read their rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kseq.data.files import PathLike
from kseq.data.tables.cells import (
    Columns,
    Unreadable,
    UsualColumns,
    as_text,
    find_name,
    is_blank,
    kinds_of,
    listed_names,
    plain_name,
)
from kseq.data.tables.delimited import SEPARATORS, Delimited
from kseq.data.tables.sheet import Sheet
from kseq.data.tables.splits import Splits
from kseq.data.tables.table import Table
from kseq.data.text import OLD_EXCEL, PARQUET, ZIP, InputFile, Lines

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".parquet")
_MANY_ROWS = 20
_LINE_BREAK = re.compile(r"\r\n?|\n")


def has_table_suffix(path: PathLike) -> bool:
    return Path(str(path).lower().removesuffix(".gz")).suffix in _SUFFIXES


class Row(NamedTuple):
    """The text of some cells of a row. In a blank row, all are empty."""

    sheet: Sheet
    line: int
    cells: list[str]

    @property
    def place(self) -> str:
        return self.sheet.place(self.line)

    def named_file(self) -> Path | None:
        """Returns the path in the first cell, which is relative to the table's folder."""
        name = self.cells[0].strip().replace("\\", "/")
        return Path(self.sheet.path).parent / name if name else None


def cells_by_line(rows: Iterable[Row]) -> Iterator[Sequence[str]]:
    """Yields each row's cells, and empty ones for each line that starts no row, as a header's.

    An example's place in a list is then its line, by which later messages name it.
    """
    done = 0
    for row in rows:
        yield from [[""] * len(row.cells)] * (row.line - done - 1)
        yield row.cells
        done = row.line


class TableFile:
    """A CSV, TSV, xlsx or Parquet file, gzipped or not. Its contents tell which.

    Args:
        path: "-" is standard input.
        encoding: That of a text file.
        sheet: The one sheet of a workbook to read. By default, all visible ones are.

    Attributes:
        lines: The lines of a text file, and otherwise None.
        sheets: A workbook's sheets, or a text file as each separator splits it.
    """

    def __init__(
        self, path: PathLike, encoding: str | None = None, sheet: str | None = None
    ) -> None:
        self.path, file = path, InputFile(path)
        self.lines: Lines | None = None
        self.sheets: Sequence[Sheet]
        if file.signature == OLD_EXCEL:
            raise ValueError(f"{path} is an old or encrypted Excel file. Save it as .xlsx or CSV.")
        # A device that reads only text needs neither openpyxl nor pyarrow.
        if file.signature == ZIP:
            from kseq.data.tables.workbook import Workbook

            self.sheets = Workbook(file).sheets(sheet)
        elif file.signature == PARQUET:
            from kseq.data.tables.parquet import Parquet

            self.sheets = [Parquet(file)]
        else:
            self.lines = Lines(file, encoding)
            self.sheets = [Delimited(self.lines, separator) for separator in SEPARATORS]

    def has_columns(self, columns: Iterable[str]) -> bool:
        wanted = set(map(plain_name, columns))
        return any(Table(sheet, wanted).found == wanted for sheet in self.sheets)

    def named(self, columns: Columns, count: int = 2) -> list[str]:
        """Returns the first `count` names that the user gave, or none if the task's own apply."""
        names = listed_names(columns)
        if isinstance(columns, UsualColumns):
            return names[:count] if len(names) >= count and self.has_columns(names[:count]) else []
        if names and not count <= len(set(map(plain_name, names)) - {""}) == len(names) <= 2:
            raise ValueError(
                f"Name two columns, the input's and then the target's; not {columns!r}."
            )
        return names[:count]

    def opening_rows(self) -> Iterator[list[str]]:
        """Yields the first row of each sheet that has several cells, which may be a header."""
        for sheet in self.sheets:
            rows = (
                [as_text(cell).strip() for cell in row if not is_blank([cell])]
                for row in sheet.head
            )
            if first := next((row for row in rows if len(row) > 1), None):
                yield first
                if sheet.separator == "\t":  # Its commas are then those of prose.
                    return

    def tables(self, columns: Iterable[str]) -> list[Table]:
        """Returns the table that has the most of `columns`, and those of other sheets like it."""
        wanted = set(map(plain_name, columns))
        tables = [Table(sheet, wanted) for sheet in self.sheets]
        best = max(tables, key=lambda table: table.rank, default=None)
        if best is None or not any(best.plain_names):
            raise ValueError(f"{self.path} has no table: it is empty.")
        if self.lines:
            return [best]
        needed = best.found or set(best.plain_names)
        chosen = [table for table in tables if needed.issubset(table.plain_names)]
        for table in tables if best.found == wanted else ():
            if table not in chosen and _may_continue(best, table):
                lacking = min(needed - set(table.plain_names))
                raise ValueError(
                    f"{self.path}: the sheet {table.sheet.name!r} looks like more rows of "
                    f"{best.sheet.name!r}, but has no column {lacking}. "
                    "Give it the same header, hide it, or choose one sheet with --sheet."
                )
        return chosen

    def rows(
        self, columns: Sequence[str], split: str | None = None, *, all_splits: bool = False
    ) -> Iterator[Row]:
        """Yields the cells in `columns` of each row under the header, blank rows too.

        Args:
            split: Keep only the rows that have this value, or one of several between commas, in
                a column `split` or as their sheet's name. Without it, a table that mixes
                held-out rows with others is refused, unless `all_splits`.
        """
        if not self.has_columns(columns):
            raise self._no_header(columns)
        splits, is_empty = Splits(self.path, split, all_splits), True
        for table in self.tables(columns):
            try:
                places = [find_name(table.names, name) for name in columns]
            except ValueError as error:
                raise ValueError(f"{table.sheet.place(table.header_line)}: {error}") from error
            marks = table.plain_names.index("split") if "split" in table.plain_names else None
            for block in table.blocks():
                for line, cells in zip(*block, strict=True):
                    row = _text_row(table.sheet, line, cells, places)
                    if is_blank(cells):
                        yield row
                        continue
                    is_empty = False
                    keep = splits.keep(
                        table.sheet.name or "" if marks is None else as_text(cells[marks])
                    )
                    yield row if keep else row._replace(cells=[""] * len(columns))
        if is_empty:
            raise ValueError(f"{self.path} has no rows under its header.")
        splits.check_found()

    def rows_without_header(self, width: int, split: str | None, advice: str) -> Iterator[Row]:
        """Yields each row of a TSV file or a workbook that has `width` columns and no header."""
        splits = Splits(self.path, split, allow_all=False)
        sheets = self.sheets[:1] if self.lines else self.sheets
        sheets = [sheet for sheet in sheets if sheet.head and splits.keep(sheet.name or "")]
        splits.check_found()
        for sheet in sheets:
            # A worksheet's table may start in any column.
            starts = [kinds_of(row) for row in sheet.head if not (self.lines or is_blank(row))]
            left = min((_leading_gaps(kinds) for kinds in starts), default=0)
            for block in sheet.blocks(0):
                for line, cells in zip(*block, strict=True):
                    if is_blank(cells):
                        yield Row(sheet, line, [""] * width)
                    elif len(cells) < left + width or not is_blank(
                        cells[:left] + cells[left + width :]
                    ):
                        raise ValueError(
                            f"{sheet.place(line)}: expected {width} columns, "
                            f"found {len(cells) - left}. {advice}"
                        )
                    else:
                        yield _text_row(sheet, line, cells, range(left, left + width))

    def _no_header(self, columns: Sequence[str]) -> ValueError:
        table = self.tables(columns)[0]
        return ValueError(
            f"{self.path} has no header that names the column{'s' * (len(columns) > 1)} "
            f"{' and '.join(columns)}: it has {', '.join(filter(None, table.names))!r:.200}. "
            "Add a header, or name the columns to read with --columns."
        )


def _leading_gaps(kinds: Sequence[str]) -> int:
    return next(place for place, kind in enumerate(kinds) if kind != "empty")


def _may_continue(table: Table, other: Table) -> bool:
    """Whether a sheet that lacks a column has data that the user may expect to be read."""
    names = set(other.plain_names) - {""}
    shared = names.intersection(table.plain_names)
    if not other.first_rows:
        return False
    if shared:  # A column was renamed, or added later.
        return table.could_hold(other.first_rows[0]) or (shared == names and len(shared) > 1)
    if not all(map(table.could_hold, other.first_rows)):
        return False
    # It has another header or none. Unlike notes, it has numbers, the same labels or many rows.
    return (
        "numeric" in kinds_of(other.first_rows[0])
        or len(other.first_rows) >= _MANY_ROWS
        or not _placed_cells(table).isdisjoint(_placed_cells(other))
    )


def _placed_cells(table: Table) -> set[tuple[int, str]]:
    cells = ((place, as_text(cell)) for row in table.first_rows for place, cell in enumerate(row))
    return {(place, text) for place, text in cells if text}


def _text_row(sheet: Sheet, line: int, cells: Sequence[Any], places: Iterable[int]) -> Row:
    texts = []
    for place in places:
        cell = cells[place]
        if isinstance(cell, Unreadable):
            raise ValueError(
                f"{sheet.place(line)}: the cell {cell:.60} has no value. "
                "Mend or calculate it in a spreadsheet program, and save the workbook."
            )
        if cell is None and not is_blank(cells):
            raise ValueError(
                f"{sheet.place(line)}: expected {len(cells)} columns separated by "
                f"{sheet.separator!r}, found {cells.index(None)}. Fill or drop the row."
            )
        text = as_text(cell)
        texts.append(_LINE_BREAK.sub(" ", text) if "\n" in text else text)
    return Row(sheet, line, texts)
