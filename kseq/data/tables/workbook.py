"""Rows of xlsx workbooks.

They are read by openpyxl, as python-calamine gives an error cell as an empty one.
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

from kseq.data.tables.cells import Unreadable
from kseq.data.tables.sheet import BLOCK_ROWS, HEAD_ROWS, Block, Sheet
from kseq.data.text import InputFile

_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')


class Workbook:
    """An xlsx file. A sheet is read only as far as its rows are asked for."""

    def __init__(self, file: InputFile) -> None:
        self.path, self._data = file.path, file.read()
        with self.reading():
            self.values = self._load(data_only=True)
            settings = zipfile.ZipFile(io.BytesIO(self._data)).read("xl/workbook.xml")
        # XlsxWriter sets this, and stores 0 for each formula.
        self.awaits_calculation = b'fullCalcOnLoad="1"' in settings

    @cached_property
    def formulas(self) -> Any:
        """The same workbook, with each formula in place of its value."""
        return self._load(data_only=False)

    def sheets(self, name: str | None) -> list[Sheet]:
        """Returns the sheet of that name, or else all visible ones."""
        sheets = self.values.worksheets
        if name is None:
            return [_Worksheet(self, sheet) for sheet in sheets if sheet.sheet_state == "visible"]
        for sheet in sheets:
            if sheet.title.strip().casefold() == str(name).strip().casefold():
                return [_Worksheet(self, sheet)]
        known = ", ".join(repr(sheet.title) for sheet in sheets)
        raise ValueError(f"{self.path} has no sheet {name!r}. Its sheets are {known}.")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Refuses a damaged file. What openpyxl warns of, such as styles, is never read here."""
        damage = (zipfile.BadZipFile, zlib.error, EOFError, OSError, SyntaxError)
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        except (*damage, LookupError, TypeError, ValueError) as error:
            raise ValueError(
                f"{self.path} is not a whole .xlsx workbook ({error}). Save it as .xlsx or CSV."
            ) from error

    def _load(self, data_only: bool) -> Any:
        stream = io.BytesIO(self._data)
        return openpyxl.load_workbook(stream, read_only=True, data_only=data_only, keep_links=False)


class _Worksheet(Sheet):
    def __init__(self, workbook: Workbook, sheet: Any) -> None:
        self.path, self.name, self._workbook, self._sheet = (
            workbook.path,
            sheet.title,
            workbook,
            sheet,
        )
        self.date1904 = workbook.values.epoch.year == 1904
        with workbook.reading():
            # In read-only mode openpyxl tells of neither merged cells nor formulas beside values.
            with sheet._get_source() as source:
                xml = source.read()
            self._has_formulas = bool(_FORMULA.search(xml))
            self._merged_down: dict[int, list[tuple[int, int]]] = defaultdict(list)
            for reference in _MERGED.findall(xml):
                left, top, _, bottom = range_boundaries(reference.decode())
                self._merged_down[top].append((left - 1, bottom))
            self.head = list(itertools.islice(self._rows(), HEAD_ROWS))

    def blocks(self, header_line: int) -> Iterator[Block]:
        body, done = itertools.islice(self._rows(), header_line, None), header_line
        while True:
            with self._workbook.reading():
                rows = list(itertools.islice(body, BLOCK_ROWS))
            if not rows:
                return
            yield Block(range(done + 1, done + 1 + len(rows)), rows)
            done += len(rows)

    def aligned(self, block: Block, width: int) -> Block:
        """A worksheet's row lacks no cell: it is empty beyond its last."""
        padding = [""] * width
        rows = [(row + padding)[:width] if row else [None] * width for row in block.rows]
        return Block(block.lines, rows)

    def _rows(self) -> Iterator[list[Any]]:
        """Yields each row's values. A cell that is merged down gives its value to each row."""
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
        cells = _cells(self._sheet)
        formulas = _cells(self._workbook.formulas[self.name]) if self._has_formulas else None
        for row in cells:
            sources = next(formulas) if formulas else row
            yield [self._value(*both) for both in zip(row, sources, strict=True)]

    def _value(self, cell: Any, source: Any) -> Any:
        value = cell.value
        if source.data_type == "f" and (
            (value is None and cell.data_type != "str")  # A formula may give the empty text.
            or (value == 0 and self._workbook.awaits_calculation)
        ):
            return Unreadable(getattr(source.value, "text", source.value))
        if cell.data_type == "e":
            return Unreadable(value)
        if isinstance(value, str):
            return unescape(value)
        return "" if value is None else value


def _cells(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # Some writers state a wrong size, and one far cell widens all rows.
    yield from sheet.iter_rows()
