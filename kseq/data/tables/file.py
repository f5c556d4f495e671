"""Finds the tables in a file that have a task's columns, and reads their rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from kseq.data.files import PathLike
from kseq.data.tables.cells import (
    ColumnNames,
    TrainingColumns,
    UnreadableCell,
    as_text,
    cell_kinds,
    find_column_index,
    is_blank,
    normalize_column_name,
    parse_column_names,
)
from kseq.data.tables.delimited import SEPARATORS, Delimited
from kseq.data.tables.sheet import Sheet
from kseq.data.tables.splits import SplitFilter
from kseq.data.tables.table import Table
from kseq.data.text import OLD_EXCEL, PARQUET, ZIP, InputFile, Lines

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".parquet")
_MANY_ROWS = 20
_LINE_BREAK = re.compile(r"\r\n?|\n")


def has_table_suffix(path: PathLike) -> bool:
    return Path(str(path).lower().removesuffix(".gz")).suffix in _SUFFIXES


class Row(NamedTuple):
    """The requested cells of one row, as text. In a blank row, all of them are empty."""

    sheet: Sheet
    line: int
    cells: list[str]

    @property
    def location(self) -> str:
        """The row's file and line, as error messages cite them."""
        return self.sheet.location(self.line)

    def linked_path(self) -> Path | None:
        """Returns the first cell as a path from the table's folder, or `None` if it is empty."""
        name = self.cells[0].strip().replace("\\", "/")
        return Path(self.sheet.path).parent / name if name else None


def links_in(table: PathLike, paths: Iterable[Path]) -> list[str]:
    """Returns each of `paths` as `table` names it, undoing `Row.linked_path`.

    >>> links_in("data/clips.tsv", [Path("data/yes/1.wav")])
    ['yes/1.wav']
    """
    folder = Path(table).parent.absolute()
    return [
        (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
        for path in map(Path.absolute, paths)
    ]


def cells_by_line(rows: Iterable[Row]) -> Iterator[Sequence[str]]:
    """Yields each row's cells, and empty cells for each line that starts no row, such as a header.

    An example's position in the resulting list is then its line, which later messages cite.
    """
    last_line = 0
    for row in rows:
        yield from [[""] * len(row.cells)] * (row.line - last_line - 1)
        yield row.cells
        last_line = row.line


class TableFile:
    """A CSV, TSV, xlsx or Parquet file, gzipped or not. The format is detected from the contents.

    Args:
        path: The file, or "-" for standard input.
        encoding: The encoding of a text file.
        sheet: The one sheet of a workbook to read. By default, all visible sheets are read.

    Attributes:
        lines: The lines of a text file, or `None` for other formats.
        sheets: A workbook's sheets or, for a text file, one sheet for each candidate separator.
    """

    def __init__(
        self, path: PathLike, encoding: str | None = None, sheet: str | None = None
    ) -> None:
        self.path, file = path, InputFile(path)
        self.lines: Lines | None = None
        self.sheets: Sequence[Sheet]
        if file.signature == OLD_EXCEL:
            raise ValueError(f"{path} is an old or encrypted Excel file. Save it as .xlsx or CSV.")
        # These imports are lazy, so that reading text needs neither openpyxl nor pyarrow.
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
        """Returns whether any sheet has a header with all of `columns`."""
        requested = set(map(normalize_column_name, columns))
        return any(Table(sheet, requested).matched == requested for sheet in self.sheets)

    def requested_columns(self, columns: ColumnNames, count: int = 2) -> list[str]:
        """Returns the first `count` names in `columns`, or `[]` if the task's defaults apply.

        The defaults apply if no names are given, or if the file lacks the `TrainingColumns`.
        """
        names = parse_column_names(columns)
        if isinstance(columns, TrainingColumns):
            return names[:count] if len(names) >= count and self.has_columns(names[:count]) else []
        if (
            names
            and not count <= len(set(map(normalize_column_name, names)) - {""}) == len(names) <= 2
        ):
            raise ValueError(
                f"Name two columns, the input's and then the target's; not {columns!r}."
            )
        return names[:count]

    def header_candidates(self) -> Iterator[list[str]]:
        """Yields each sheet's first row with several non-empty cells, which may be a header."""
        for sheet in self.sheets:
            rows = (
                [as_text(cell).strip() for cell in row if not is_blank([cell])]
                for row in sheet.head
            )
            if first := next((row for row in rows if len(row) > 1), None):
                yield first
                if sheet.separator == "\t":  # In a TSV file, the other separators are just prose.
                    return

    def tables(self, columns: Iterable[str]) -> list[Table]:
        """Returns the table with the most of `columns`, and other sheets' tables that match it.

        Raises:
            ValueError: If the file is empty, or a sheet looks like more rows but lacks a column.
        """
        requested = set(map(normalize_column_name, columns))
        tables = [Table(sheet, requested) for sheet in self.sheets]
        best = max(tables, key=lambda table: table.rank, default=None)
        if best is None or not any(best.normalized_names):
            raise ValueError(f"{self.path} has no table: it is empty.")
        if self.lines:
            return [best]
        required = best.matched or set(best.normalized_names)
        chosen = [table for table in tables if required.issubset(table.normalized_names)]
        for table in tables if best.matched == requested else ():
            if table not in chosen and _looks_like_continuation(best, table):
                missing = min(required - set(table.normalized_names))
                raise ValueError(
                    f"{self.path}: the sheet {table.sheet.name!r} looks like more rows of "
                    f"{best.sheet.name!r}, but has no column {missing}. "
                    "Give it the same header, hide it, or choose one sheet with --sheet."
                )
        return chosen

    def rows(
        self, columns: Sequence[str], split: str | None = None, *, all_splits: bool = False
    ) -> Iterator[Row]:
        """Yields the cells in `columns` of each row under the header, including blank rows.

        Args:
            columns: The names of the columns to read.
            split: The splits to keep, separated by commas. A row's split is its value in the column
                `split`, or else its sheet's name. Rows of other splits are yielded blank.
            all_splits: Whether held-out rows may be mixed with others when no `split` is given. By
                default, such a table is refused.
        """
        if not self.has_columns(columns):
            raise self._no_header_error(columns)
        splits, is_empty = SplitFilter(self.path, split, all_splits), True
        for table in self.tables(columns):
            try:
                indices = [find_column_index(table.names, name) for name in columns]
            except ValueError as error:
                raise ValueError(f"{table.sheet.location(table.header_line)}: {error}") from error
            column = (
                table.normalized_names.index("split") if "split" in table.normalized_names else None
            )
            for block in table.blocks():
                for line, cells in zip(*block, strict=True):
                    row = _text_row(table.sheet, line, cells, indices)
                    if is_blank(cells):
                        yield row
                        continue
                    is_empty = False
                    label = table.sheet.name or "" if column is None else as_text(cells[column])
                    yield row if splits.keep(label) else row._replace(cells=[""] * len(columns))
        if is_empty:
            raise ValueError(f"{self.path} has no rows under its header.")
        splits.check_chosen_exist()

    def rows_without_header(self, width: int, split: str | None, advice: str) -> Iterator[Row]:
        """Yields each row of a TSV file or a workbook that has `width` columns and no header.

        `advice` is appended to the error for a row with another number of columns.
        """
        splits = SplitFilter(self.path, split, allow_all=False)
        sheets = self.sheets[:1] if self.lines else self.sheets
        sheets = [sheet for sheet in sheets if sheet.head and splits.keep(sheet.name or "")]
        splits.check_chosen_exist()
        for sheet in sheets:
            # A worksheet's table may start in any column.
            starts = [cell_kinds(row) for row in sheet.head if not (self.lines or is_blank(row))]
            left = min((_count_leading_empty(kinds) for kinds in starts), default=0)
            for block in sheet.blocks(0):
                for line, cells in zip(*block, strict=True):
                    if is_blank(cells):
                        yield Row(sheet, line, [""] * width)
                    elif len(cells) < left + width or not is_blank(
                        cells[:left] + cells[left + width :]
                    ):
                        raise ValueError(
                            f"{sheet.location(line)}: expected {width} columns, "
                            f"found {len(cells) - left}. {advice}"
                        )
                    else:
                        yield _text_row(sheet, line, cells, range(left, left + width))

    def _no_header_error(self, columns: Sequence[str]) -> ValueError:
        table = self.tables(columns)[0]
        return ValueError(
            f"{self.path} has no header that names the column{'s' * (len(columns) > 1)} "
            f"{' and '.join(columns)}: it has {', '.join(filter(None, table.names))!r:.200}. "
            "Add a header, or name the columns to read with --columns."
        )


def _count_leading_empty(kinds: Sequence[str]) -> int:
    return next(i for i, kind in enumerate(kinds) if kind != "empty")


def _looks_like_continuation(table: Table, candidate: Table) -> bool:
    """Returns whether `candidate`, which lacks a column, looks like more rows of `table`."""
    names = set(candidate.normalized_names) - {""}
    shared = names.intersection(table.normalized_names)
    if not candidate.first_rows:
        return False
    if shared:  # A column was renamed, or added later.
        return table.could_hold(candidate.first_rows[0]) or (shared == names and len(shared) > 1)
    if not all(map(table.could_hold, candidate.first_rows)):
        return False
    # Its header differs or is missing. Numbers, shared labels or many rows tell data from notes.
    return (
        "numeric" in cell_kinds(candidate.first_rows[0])
        or len(candidate.first_rows) >= _MANY_ROWS
        or not _indexed_cells(table).isdisjoint(_indexed_cells(candidate))
    )


def _indexed_cells(table: Table) -> set[tuple[int, str]]:
    """Returns the column index and the text of each non-empty cell in the table's first rows."""
    cells = ((i, as_text(cell)) for row in table.first_rows for i, cell in enumerate(row))
    return {(i, text) for i, text in cells if text}


def _text_row(sheet: Sheet, line: int, cells: Sequence[object], indices: Iterable[int]) -> Row:
    """Returns the cells at `indices` as single-line text, refusing absent or unreadable cells."""
    texts = []
    for index in indices:
        cell = cells[index]
        if isinstance(cell, UnreadableCell):
            raise ValueError(
                f"{sheet.location(line)}: the cell {cell:.60} has no value. "
                "Mend or calculate it in a spreadsheet program, and save the workbook."
            )
        if cell is None and not is_blank(cells):
            raise ValueError(
                f"{sheet.location(line)}: expected {len(cells)} columns separated by "
                f"{sheet.separator!r}, found {cells.index(None)}. Fill or drop the row."
            )
        text = as_text(cell)
        texts.append(_LINE_BREAK.sub(" ", text) if "\n" in text else text)
    return Row(sheet, line, texts)
