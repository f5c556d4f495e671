"""Reads the rows of xlsx workbooks.

It uses openpyxl, because python-calamine returns an error cell as an empty one.
"""

import io
import itertools
import re
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries
from openpyxl.utils.escape import unescape

from kseq.data.tables.cells import UnreadableCell
from kseq.data.tables.sheet import BLOCK_ROWS, HEAD_ROWS, Block, Sheet
from kseq.data.text import InputFile

_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')


class Workbook:
    """An xlsx file, whose sheets are parsed lazily as their rows are requested."""

    def __init__(self, file: InputFile) -> None:
        self.path, self._data = file.path, file.read()
        with self.translate_errors():
            self.values = self._load(data_only=True)
            settings = zipfile.ZipFile(io.BytesIO(self._data)).read("xl/workbook.xml")
        # XlsxWriter sets this flag, and stores 0 as the value of every formula.
        self.awaits_calculation = b'fullCalcOnLoad="1"' in settings

    @cached_property
    def formulas(self) -> openpyxl.Workbook:
        """The same workbook, with each formula in place of its value."""
        return self._load(data_only=False)

    def sheets(self, name: str | None) -> list[Sheet]:
        """Returns the sheet called `name` in a list, or all visible sheets if `name` is `None`."""
        sheets = self.values.worksheets
        if name is None:
            return [_Worksheet(self, sheet) for sheet in sheets if sheet.sheet_state == "visible"]
        for sheet in sheets:
            if sheet.title.strip().casefold() == str(name).strip().casefold():
                return [_Worksheet(self, sheet)]
        titles = ", ".join(repr(sheet.title) for sheet in sheets)
        raise ValueError(f"{self.path} has no sheet {name!r}. Its sheets are {titles}.")

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Returns a context that turns the errors of a damaged file into a `ValueError`.

        It also silences openpyxl's warnings, which concern parts that are never read, like styles.
        """
        damage = (zipfile.BadZipFile, zlib.error, EOFError, OSError, SyntaxError)
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        except (*damage, LookupError, TypeError, ValueError) as error:
            raise ValueError(
                f"{self.path} is not a whole .xlsx workbook ({error}). Save it as .xlsx or CSV."
            ) from error

    def _load(self, data_only: bool) -> openpyxl.Workbook:
        stream = io.BytesIO(self._data)
        return openpyxl.load_workbook(stream, read_only=True, data_only=data_only, keep_links=False)


class _Worksheet(Sheet):
    """One sheet of a workbook, whose cells keep their types."""

    def __init__(self, workbook: Workbook, sheet: Any) -> None:
        self.path, self.name = workbook.path, sheet.title
        self._workbook, self._sheet = workbook, sheet
        self.date1904 = workbook.values.epoch.year == 1904
        with workbook.translate_errors():
            # In read-only mode openpyxl reports neither merged cells nor which values are formulas.
            with sheet._get_source() as source:
                xml = source.read()
            self._has_formulas = bool(_FORMULA.search(xml))
            self._merged_down: dict[int, list[tuple[int, int]]] = defaultdict(list)
            for reference in _MERGED.findall(xml):
                left, top, _, bottom = range_boundaries(reference.decode())
                self._merged_down[top].append((left - 1, bottom))
            self.head = list(itertools.islice(self._rows(), HEAD_ROWS))

    def blocks(self, header_line: int) -> Iterator[Block]:
        body, last_line = itertools.islice(self._rows(), header_line, None), header_line
        while True:
            with self._workbook.translate_errors():
                rows = list(itertools.islice(body, BLOCK_ROWS))
            if not rows:
                return
            yield Block(range(last_line + 1, last_line + 1 + len(rows)), rows)
            last_line += len(rows)

    def align(self, block: Block, width: int) -> Block:
        """Pads or cuts each row to `width` cells. Cells beyond a row's last count as empty."""
        padding = [""] * width
        rows = [(row + padding)[:width] if row else [None] * width for row in block.rows]
        return Block(block.lines, rows)

    def _rows(self) -> Iterator[list[Any]]:
        """Yields each row's values, repeating a vertically merged cell in every row it covers."""
        merged: dict[int, tuple[int, Any]] = {}  # By column: the last row, and the value.
        for number, row in enumerate(self._stored_rows(), 1):
            for column, bottom in self._merged_down.get(number, ()):
                if column < len(row):
                    merged[column] = bottom, row[column]
            for column, (bottom, value) in list(merged.items()):
                row += [""] * (column + 1 - len(row))
                row[column] = value
                if bottom == number:
                    del merged[column]
            yield row

    def _stored_rows(self) -> Iterator[list[Any]]:
        """Yields each row's values as the file stores them, without filling merged cells."""
        cells = _iter_rows(self._sheet)
        formulas = _iter_rows(self._workbook.formulas[self.name]) if self._has_formulas else None
        for row in cells:
            sources = next(formulas) if formulas else row
            yield [self._cell_value(*pair) for pair in zip(row, sources, strict=True)]

    def _cell_value(self, cell: Any, source: Any) -> Any:
        """Returns a cell's value, or an `UnreadableCell` for an error or an uncalculated formula.

        `source` is the same cell in the workbook that was loaded with its formulas.
        """
        value = cell.value
        if source.data_type == "f" and (
            (value is None and cell.data_type != "str")  # A formula may give the empty text.
            or (value == 0 and self._workbook.awaits_calculation)
        ):
            return UnreadableCell(getattr(source.value, "text", source.value))
        if cell.data_type == "e":
            return UnreadableCell(value)
        if isinstance(value, str):
            return unescape(value)
        return "" if value is None else value


def _iter_rows(sheet: Any) -> Iterator[Any]:
    """Yields the rows of an openpyxl worksheet, ignoring the size that the file declares."""
    sheet.reset_dimensions()  # Some writers state a wrong size, and one far cell widens all rows.
    yield from sheet.iter_rows()
