"""Rows of CSV and TSV files.

Stray quotation marks and unquoted separators leave a file well formed, and shift or swallow its
cells. Both are found by comparing a row with its neighbours.
"""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any

from kseq.data.tables.cells import is_blank, kind_of
from kseq.data.tables.sheet import BLOCK_ROWS, HEAD_ROWS, Block, Sheet
from kseq.data.text import MAX_LINE_BYTES, Lines

SEPARATORS = "\t;|,"
"""On a tie the first wins, as a comma may be a decimal mark."""

_NUMBER = re.compile(r"\s*[-+]?\d+([.,]\d+)?\s*")
_CUT_NUMBER = re.compile(r"(^|\t)[-+$€£]?\d{1,3}\t\d{3}(\.\d+)?(\t|$)")
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_TSV_CELL = rf'(?:{_QUOTED.pattern}|[^"\t\n]*+)'
_TSV_ROW = re.compile(rf"{_TSV_CELL}(?:\t{_TSV_CELL})*+")
_MOST_LINES_IN_TSV_CELL = 1000
_ROWS_THAT_TELL = 100_000


class Delimited(Sheet):
    """A text file, split at `separator`.

    Attributes:
        last_column_has_gaps: Whether any row so far ends before its last column is filled.
    """

    separator: str

    def __init__(self, lines: Lines, separator: str) -> None:
        self.path, self.separator, self._lines = lines.path, separator, lines
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        with lines.open(universal_newlines=True) as text:
            first = [line[:100_000] for line in itertools.islice(text, HEAD_ROWS)]
        # Each line is split on its own, so that a quotation mark in a title hides nothing.
        self.head = [
            next(csv.reader(first[start : start + 3], delimiter=separator, skipinitialspace=True))
            for start in range(len(first))
        ]
        self.last_column_has_gaps = False
        self._first_long_row: int | None = None

    def blocks(self, header_line: int, skip: int = 0) -> Iterator[Block]:
        """Yields the rows under the header, after `skip` lines that were read another way."""
        header = self.head[header_line - 1] if header_line else []
        done = header_line + _line_breaks(header)
        if self.separator == "\t" and not self._is_from_spreadsheet(done):
            return self._unquoted_blocks(done + skip)
        return self._quoted_blocks(done + skip, len(header) or 2)

    def _is_from_spreadsheet(self, skipped: int) -> bool:
        """Whether the quotation marks of a TSV file wrap its cells. In a corpus they are text."""
        return self._lines.has_quotes and (
            _is_quoted_throughout(self._body(skipped))
            or _is_quoted_but_for_slips(self._body(skipped))
        )

    def first_line(self, header_line: int) -> int:
        return header_line + _line_breaks(self.head[header_line - 1]) + 1

    def chunks(self, header_line: int, size: int) -> Iterator[str]:
        """Yields the text under the header, in whole lines of at least `size` characters in all."""
        with self._lines.open(universal_newlines=True) as text:
            for _ in range(1, self.first_line(header_line)):
                text.readline()
            while chunk := text.read(size):
                yield chunk + text.readline()

    def _body(self, skipped: int) -> Iterator[str]:
        """Yields lines with their ends. In a corpus, which has no header, a lone CR is text."""
        if not skipped:
            yield from (f"{line}\n" for line in self._lines)
            return
        with self._lines.open(universal_newlines=True) as text:
            yield from itertools.islice(text, skipped, None)

    def _unquoted_blocks(self, done: int) -> Iterator[Block]:
        body = self._body(done)
        while lines := list(itertools.islice(body, BLOCK_ROWS)):
            rows = [line.rstrip("\n").split("\t") if line != "\n" else [] for line in lines]
            yield Block(range(done + 1, done + 1 + len(rows)), rows)
            done += len(rows)

    def _quoted_blocks(self, skipped: int, width: int) -> Iterator[Block]:
        reader = csv.reader(
            self._body(skipped), delimiter=self.separator, skipinitialspace=True, strict=True
        )
        while True:
            first = skipped + reader.line_num + 1
            rows: list[list[str]] = []
            try:
                rows.extend(itertools.islice(reader, BLOCK_ROWS))
            except csv.Error as error:
                raise ValueError(
                    f"{self.place(_starts(first, rows)[-1])}: a quotation mark is never closed, or "
                    f"text follows its close ({error}). Close its quotes at the cell's end, and "
                    "double each quotation mark inside it."
                ) from error
            if not rows:
                return
            block = Block(range(first, first + len(rows)), rows)
            if block.lines[-1] != skipped + reader.line_num:
                block = Block(_starts(first, rows)[:-1], rows)
                self._refuse_swallowed_rows(block, width)
            yield block

    def _refuse_swallowed_rows(self, block: Block, width: int) -> None:
        """Two stray quotation marks make one cell of all the rows between them."""
        rows = [row for row in block.rows if 1 < len(row) <= width]
        columns = [
            _Column(row[place] for row in rows if place < len(row) and "\n" not in row[place])
            for place in range(width)
        ]
        shortest = min(map(len, rows), default=width)
        for line, row in zip(*block, strict=True):
            for place, cell in enumerate(row[:width]):
                if "\n" in cell and _holds_rows(cell, place, columns, shortest, self.separator):
                    last = line + _line_breaks(row)
                    raise ValueError(
                        f"{self.place(line)}: quotation marks join the lines up to {last} into "
                        "one cell, but they look like rows. Remove the stray quotation marks or, "
                        "if it is one cell, its line breaks."
                    )

    def aligned(self, block: Block, width: int) -> Block:
        lengths = set(map(len, block.rows))
        if lengths <= {0, width}:
            if not self.last_column_has_gaps:
                self.last_column_has_gaps = not all(map(itemgetter(-1), filter(any, block.rows)))
        else:
            self._check_lengths(block, width)
            self._refuse_shifted_rows(block, width)
        if self._first_long_row and self.last_column_has_gaps:
            raise self._too_many_cells(self._first_long_row, width)
        return block if lengths == {width} else super().aligned(block, width)

    def _check_lengths(self, block: Block, width: int) -> None:
        """A row may have more or fewer empty cells at its end, unless a cell may have moved."""
        numeric: dict[int, bool] = {}
        for line, row in zip(*block, strict=True):
            if is_blank(row):
                continue
            if len(row) <= width:
                self.last_column_has_gaps |= len(row) < width or not row[-1]
            elif not is_blank(row[width:]) or (
                self.separator == "," and row[width - 1] and _CUT_NUMBER.search("\t".join(row))
            ):
                raise self._too_many_cells(line, width)
            elif row[width - 1]:
                # If that column is empty elsewhere, a separator in a cell may have filled it.
                self._first_long_row = self._first_long_row or line
            if 1 < (count := len(row)) < width and _NUMBER.fullmatch(row[-1]):
                if count not in numeric:
                    cells = (other[count] for other in block.rows if len(other) > count)
                    numeric[count] = any(map(_NUMBER.fullmatch, cells))
                if numeric[count]:
                    raise ValueError(
                        f"{self.place(line)} has {count} cells and other rows have more, so its "
                        f"last number may belong to either column. Give each row {width} cells, "
                        "and put quotes around a cell that holds the separator."
                    )

    def _refuse_shifted_rows(self, block: Block, width: int) -> None:
        """Where rows omit their last cells, an unquoted separator shifts a cell into the room."""
        counts = Counter(len(row) for row in block.rows if 1 < len(row) < width)
        for count, _ in counts.most_common(1):
            usual = {row[-1] for row in block.rows if len(row) == count} - {""}
            for line, row in zip(*block, strict=True):
                if len(row) > count and row[count] in usual and row[count - 1] not in usual:
                    raise ValueError(
                        f"{self.place(line)} has {row[count]!r:.40} one column further than other "
                        f"rows do. Put quotes around a cell that holds {self.separator!r}."
                    )

    def _too_many_cells(self, line: int, width: int) -> ValueError:
        return ValueError(
            f"{self.place(line)} has more cells than the header, which has {width}. "
            f"Put quotes around a cell that holds the separator {self.separator!r}."
        )


class _Column:
    """The values that a column has in some rows."""

    def __init__(self, cells: Iterable[str]) -> None:
        texts = [cell.strip() for cell in cells]
        self._values = set(texts)
        self._repeats = 2 * len(self._values) <= len(texts) > 0

    def could_hold(self, cell: str) -> bool:
        if cell.strip() in self._values:
            return True
        kind = kind_of(cell)
        if self._values and all(kind_of(value) != kind for value in self._values):
            return False
        # In prose, a space follows a comma or a semicolon.
        return kind == "numeric" or (kind == "text" and not self._repeats and cell[0] != " ")


def _holds_rows(
    cell: str, place: int, columns: Sequence[_Column], shortest: int, separator: str
) -> bool:
    """Whether most lines of a cell in the column `place` would fill the other columns too.

    Rows may omit their last cells, down to as few as the `shortest` has.
    """
    lines, width, votes = cell.split("\n"), len(columns), []
    for number, line in enumerate(lines):
        # The first line starts at this column, and the last one ends at it.
        places = range(0 if number else place, width if number + 1 < len(lines) else place + 1)
        if len(places) > 1 and line.strip():
            parts = dict(enumerate(line.split(separator), places.start))
            votes.append(
                max(2, min(shortest - places.start, len(places))) <= len(parts) <= len(places)
                and all(columns[at].could_hold(parts[at]) for at in parts if at != place)
            )
    return 2 * sum(votes) > len(votes)


def _is_quoted_throughout(lines: Iterator[str]) -> bool:
    """A spreadsheet wraps whole cells: either those that need it, or some in every row."""
    in_every_row, all_needed, any_doubled = True, True, False
    for line in lines:
        if '"' not in line:
            in_every_row = in_every_row and line.isspace()
            continue
        parts, quotes = [line], line.count('"')
        while quotes % 2 and len(parts) < _MOST_LINES_IN_TSV_CELL:
            parts.append(next(lines, ""))
            quotes += parts[-1].count('"')
        row = "".join(parts).removesuffix("\n")
        if not _TSV_ROW.fullmatch(row):
            return False
        for cell in _QUOTED.findall(row):
            if "\n" in cell and "\t" in cell:  # Two rows that each have a lone quotation mark.
                return False
            any_doubled |= '"' in cell[1:-1]
            all_needed &= bool(re.search('[",;\t\n]|^$', cell[1:-1]))
    return in_every_row or all_needed or any_doubled


def _is_quoted_but_for_slips(lines: Iterator[str]) -> bool:
    """A stray quotation mark that was typed into a spreadsheet's file does not make it a corpus."""
    rows = [line.rstrip("\n") for line in itertools.islice(lines, _ROWS_THAT_TELL)]
    wrapped = [row for row in rows if '"' in row and _TSV_ROW.fullmatch(row)]
    slips = sum('"' in row for row in rows) - len(wrapped)
    doubled = sum(any('"' in cell[1:-1] for cell in _QUOTED.findall(row)) for row in wrapped)
    return 0 < slips <= 2 * doubled or len(wrapped) > 0.9 * sum(map(bool, rows))


def _line_breaks(row: Sequence[Any]) -> int:
    return sum(cell.count("\n") for cell in row)


def _starts(first: int, rows: Iterable[Sequence[str]]) -> list[int]:
    """Returns the line on which each row starts, and then the line after the last."""
    return list(itertools.accumulate((1 + _line_breaks(row) for row in rows), initial=first))
