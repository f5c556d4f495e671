"""Reads the rows of CSV and TSV files.

A stray quotation mark or an unquoted separator leaves a file well formed, but shifts or swallows
its cells. Both are detected by comparing a row with its neighbours.
"""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

from kseq.data.tables.cells import cell_kind, is_blank
from kseq.data.tables.sheet import BLOCK_ROWS, HEAD_ROWS, Block, Sheet
from kseq.data.text import MAX_LINE_BYTES, Lines

SEPARATORS = "\t;|,"
"""Candidate separators. The earlier one wins a tie, because a comma may be a decimal mark."""

_NUMBER = re.compile(r"\s*[-+]?\d+([.,]\d+)?\s*")
_SPLIT_THOUSANDS = re.compile(r"(^|\t)[-+$€£]?\d{1,3}\t\d{3}(\.\d+)?(\t|$)")
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_TSV_CELL = rf'(?:{_QUOTED.pattern}|[^"\t\n]*+)'
_TSV_ROW = re.compile(rf"{_TSV_CELL}(?:\t{_TSV_CELL})*+")
_MAX_LINES_IN_TSV_CELL = 1000
_QUOTING_SAMPLE_ROWS = 100_000


class Delimited(Sheet):
    """A text file whose cells are split at `separator`.

    Attributes:
        last_column_has_gaps: Whether any row read so far has an empty or missing last cell.
    """

    separator: str

    def __init__(self, lines: Lines, separator: str) -> None:
        self.path, self.separator, self._lines = lines.path, separator, lines
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        with lines.open(universal_newlines=True) as text:
            lines_at_top = [line[:100_000] for line in itertools.islice(text, HEAD_ROWS)]
        # Parsing restarts at every line, so that a quotation mark in a title cannot hide a header.
        self.head = [
            next(csv.reader(lines_at_top[i : i + 3], delimiter=separator, skipinitialspace=True))
            for i in range(len(lines_at_top))
        ]
        self.last_column_has_gaps = False
        self._first_long_row: int | None = None

    def blocks(self, header_line: int, skip: int = 0) -> Iterator[Block]:
        """Yields the rows under the header, skipping `skip` lines that the caller already has."""
        header = self.head[header_line - 1] if header_line else []
        lines_read = header_line + _count_line_breaks(header)
        if self.separator == "\t" and not self._has_quoted_cells(lines_read):
            return self._unquoted_blocks(lines_read + skip)
        return self._quoted_blocks(lines_read + skip, len(header) or 2)

    def _has_quoted_cells(self, skipped: int) -> bool:
        """Returns whether a TSV file's quotation marks wrap cells, or are text as in a corpus."""
        return self._lines.has_quotes and (
            _is_consistently_quoted(self._lines_after(skipped))
            or _is_mostly_quoted(self._lines_after(skipped))
        )

    def first_line(self, header_line: int) -> int:
        """Returns the number of the first line after the header, which may span several lines."""
        return header_line + _count_line_breaks(self.head[header_line - 1]) + 1

    def chunks(self, header_line: int, size: int) -> Iterator[str]:
        """Yields the text under the header in chunks of `size` characters, up to a line's end."""
        with self._lines.open(universal_newlines=True) as text:
            for _ in range(1, self.first_line(header_line)):
                text.readline()
            while chunk := text.read(size):
                yield chunk + text.readline()

    def _lines_after(self, skipped: int) -> Iterator[str]:
        """Yields the lines after the first `skipped`, with their line endings.

        In a corpus, which has no header, a lone carriage return is text and does not end a line.
        """
        if not skipped:
            yield from (f"{line}\n" for line in self._lines)
            return
        with self._lines.open(universal_newlines=True) as text:
            yield from itertools.islice(text, skipped, None)

    def _unquoted_blocks(self, lines_read: int) -> Iterator[Block]:
        """Yields blocks of rows split at every tab, treating quotation marks as text."""
        body = self._lines_after(lines_read)
        while lines := list(itertools.islice(body, BLOCK_ROWS)):
            rows = [line.rstrip("\n").split("\t") if line != "\n" else [] for line in lines]
            yield Block(range(lines_read + 1, lines_read + 1 + len(rows)), rows)
            lines_read += len(rows)

    def _quoted_blocks(self, skipped: int, width: int) -> Iterator[Block]:
        """Yields blocks of rows parsed by CSV's quoting rules, so a cell may span several lines."""
        reader = csv.reader(
            self._lines_after(skipped), delimiter=self.separator, skipinitialspace=True, strict=True
        )
        while True:
            first = skipped + reader.line_num + 1
            rows: list[list[str]] = []
            try:
                rows.extend(itertools.islice(reader, BLOCK_ROWS))
            except csv.Error as error:
                raise ValueError(
                    f"{self.location(_start_lines(first, rows)[-1])}: a quotation mark is never "
                    f"closed, or text follows its close ({error}). Close its quotes at the cell's "
                    "end, and double each quotation mark inside it."
                ) from error
            if not rows:
                return
            block = Block(range(first, first + len(rows)), rows)
            if block.lines[-1] != skipped + reader.line_num:
                block = Block(_start_lines(first, rows)[:-1], rows)
                self._refuse_swallowed_rows(block, width)
            yield block

    def _refuse_swallowed_rows(self, block: Block, width: int) -> None:
        """Raises `ValueError` if two stray quotation marks have joined several rows in one cell."""
        rows = [row for row in block.rows if 1 < len(row) <= width]
        columns = [
            _ColumnValues(row[index] for row in rows if index < len(row) and "\n" not in row[index])
            for index in range(width)
        ]
        shortest = min(map(len, rows), default=width)
        for line, row in zip(*block, strict=True):
            for index, cell in enumerate(row[:width]):
                if "\n" in cell and _contains_rows(cell, index, columns, shortest, self.separator):
                    last = line + _count_line_breaks(row)
                    raise ValueError(
                        f"{self.location(line)}: quotation marks join the lines up to {last} into "
                        "one cell, but they look like rows. Remove the stray quotation marks or, "
                        "if it is one cell, its line breaks."
                    )

    def align(self, block: Block, width: int) -> Block:
        """Gives each row `width` cells, or raises `ValueError` if cells seem to have shifted."""
        lengths = set(map(len, block.rows))
        if lengths <= {0, width}:
            if not self.last_column_has_gaps:
                self.last_column_has_gaps = not all(map(itemgetter(-1), filter(any, block.rows)))
        else:
            self._check_lengths(block, width)
            self._refuse_shifted_rows(block, width)
        if self._first_long_row and self.last_column_has_gaps:
            raise self._extra_cells_error(self._first_long_row, width)
        return block if lengths == {width} else super().align(block, width)

    def _check_lengths(self, block: Block, width: int) -> None:
        """Raises `ValueError` for a long or short row whose cells may be in the wrong columns.

        Otherwise a row may have more or fewer empty cells at its end than the header implies.
        """
        has_numbers: dict[int, bool] = {}
        for line, row in zip(*block, strict=True):
            if is_blank(row):
                continue
            if len(row) <= width:
                self.last_column_has_gaps |= len(row) < width or not row[-1]
            elif not is_blank(row[width:]) or (
                self.separator == "," and row[width - 1] and _SPLIT_THOUSANDS.search("\t".join(row))
            ):
                raise self._extra_cells_error(line, width)
            elif row[width - 1]:
                # If other rows leave the last column empty, a stray separator may have filled it.
                self._first_long_row = self._first_long_row or line
            if 1 < (count := len(row)) < width and _NUMBER.fullmatch(row[-1]):
                if count not in has_numbers:
                    cells = (peer[count] for peer in block.rows if len(peer) > count)
                    has_numbers[count] = any(map(_NUMBER.fullmatch, cells))
                if has_numbers[count]:
                    raise ValueError(
                        f"{self.location(line)} has {count} cells and other rows have more, so its "
                        f"last number may belong to either column. Give each row {width} cells, "
                        "and put quotes around a cell that holds the separator."
                    )

    def _refuse_shifted_rows(self, block: Block, width: int) -> None:
        """Raises `ValueError` if an unquoted separator has moved a cell into an omitted column.

        Where most rows omit their last cells, such a row is not too long, so only its values show
        the shift.
        """
        counts = Counter(len(row) for row in block.rows if 1 < len(row) < width)
        for count, _ in counts.most_common(1):
            ends = {row[-1] for row in block.rows if len(row) == count} - {""}
            for line, row in zip(*block, strict=True):
                if len(row) > count and row[count] in ends and row[count - 1] not in ends:
                    raise ValueError(
                        f"{self.location(line)} has {row[count]!r:.40} one column further than "
                        f"other rows do. Put quotes around a cell that holds {self.separator!r}."
                    )

    def _extra_cells_error(self, line: int, width: int) -> ValueError:
        return ValueError(
            f"{self.location(line)} has more cells than the header, which has {width}. "
            f"Put quotes around a cell that holds the separator {self.separator!r}."
        )


class _ColumnValues:
    """The values of one column in some rows, used to judge whether another cell belongs there."""

    def __init__(self, cells: Iterable[str]) -> None:
        texts = [cell.strip() for cell in cells]
        self._values = set(texts)
        self._is_categorical = 2 * len(self._values) <= len(texts) > 0

    def could_hold(self, cell: str) -> bool:
        """Returns whether `cell` is plausible as a value of this column."""
        if cell.strip() in self._values:
            return True
        kind = cell_kind(cell)
        if self._values and all(cell_kind(value) != kind for value in self._values):
            return False
        # In prose, a space follows a comma or a semicolon.
        return kind == "numeric" or (kind == "text" and not self._is_categorical and cell[0] != " ")


def _contains_rows(
    cell: str, index: int, columns: Sequence[_ColumnValues], shortest: int, separator: str
) -> bool:
    """Returns whether most lines of a multi-line cell, when split, fit the table's columns.

    The cell is in column `index`. Rows may omit their last cells, but have at least `shortest`.
    """
    lines, width, votes = cell.split("\n"), len(columns), []
    for number, line in enumerate(lines):
        # The first line starts at this column, and the last one ends at it.
        span = range(0 if number else index, width if number + 1 < len(lines) else index + 1)
        if len(span) > 1 and line.strip():
            parts = dict(enumerate(line.split(separator), span.start))
            votes.append(
                max(2, min(shortest - span.start, len(span))) <= len(parts) <= len(span)
                and all(columns[i].could_hold(parts[i]) for i in parts if i != index)
            )
    return 2 * sum(votes) > len(votes)


def _is_consistently_quoted(lines: Iterator[str]) -> bool:
    """Returns whether TSV lines are quoted as a spreadsheet would quote them.

    A spreadsheet wraps whole cells: either those that need it, or some in every row.
    """
    in_every_row, all_needed, any_doubled = True, True, False
    for line in lines:
        if '"' not in line:
            in_every_row = in_every_row and line.isspace()
            continue
        parts, quotes = [line], line.count('"')
        while quotes % 2 and len(parts) < _MAX_LINES_IN_TSV_CELL:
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


def _is_mostly_quoted(lines: Iterator[str]) -> bool:
    """Returns whether TSV lines are quoted like a spreadsheet's, apart from a few stray marks."""
    rows = [line.rstrip("\n") for line in itertools.islice(lines, _QUOTING_SAMPLE_ROWS)]
    wrapped = [row for row in rows if '"' in row and _TSV_ROW.fullmatch(row)]
    malformed = sum('"' in row for row in rows) - len(wrapped)
    doubled = sum(any('"' in cell[1:-1] for cell in _QUOTED.findall(row)) for row in wrapped)
    return 0 < malformed <= 2 * doubled or len(wrapped) > 0.9 * sum(map(bool, rows))


def _count_line_breaks(row: Sequence[str]) -> int:
    return sum(cell.count("\n") for cell in row)


def _start_lines(first: int, rows: Iterable[Sequence[str]]) -> list[int]:
    """Returns the line on which each row starts, and then the line after the last."""
    return list(itertools.accumulate((1 + _count_line_breaks(row) for row in rows), initial=first))
