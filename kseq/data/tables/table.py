"""Locates the table in a sheet: its header below any title, and its rows above any footnotes."""

import re
import statistics
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any

from kseq.data.tables.cells import as_text, cell_kind, cell_kinds, is_blank, normalize_column_name
from kseq.data.tables.sheet import Block, Sheet

_DATE_IN_WORDS = re.compile(r"(?i)(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*[\d\W]+\d")
_CREDIT = re.compile(r"(?i)(sources?|quelle):|(exported|generated|printed)\b|©")
_REMARK = re.compile(rf"{_CREDIT.pattern}|notes?:|[*#†]|\(.*\)$")
_HORIZONTAL_RULE = re.compile(r"([-=*_`])\1{2,}")


class Table:
    """The most likely table in a sheet.

    Args:
        sheet: The sheet to search.
        requested: The normalised names of the columns to look for. The header is the first row with
            the most of them or, if no row has any, the first full row without numbers.

    Attributes:
        header_line: The line of the header, counted from 1.
        names: The header's cells.
        normalized_names: The same names, normalised.
        matched: The requested names that the header has.
        first_rows: The non-blank rows under the header that lie in the sheet's `head`.
    """

    def __init__(self, sheet: Sheet, requested: Collection[str]) -> None:
        self.sheet, self._requested = sheet, frozenset(requested)
        head = sheet.head or [[]]
        kinds = [cell_kinds(row) for row in head]
        usual_width = statistics.mode([len(row) for row in reversed(kinds) if row] or [0])

        def header_score(index: int) -> tuple[int, bool, bool]:
            is_full = len(kinds[index]) >= max(usual_width, 1)
            return (
                len(self._requested.intersection(map(normalize_column_name, head[index]))),
                is_full and "numeric" not in kinds[index],
                2 * (len(kinds[index]) - kinds[index].count("empty")) > usual_width,
            )

        index = max(range(len(head)), key=header_score)
        self.header_line = index + 1
        # A worksheet may have formatted empty cells far to the right.
        header = head[index] if sheet.separator else head[index][: len(kinds[index])]
        self.names = [as_text(cell).strip() for cell in header]
        self.normalized_names = [normalize_column_name(name) for name in self.names]
        self.matched = self._requested.intersection(self.normalized_names)
        self.first_rows = [row for row in head[index + 1 :] if not is_blank(row)]

    @property
    def rank(self) -> tuple[int, int]:
        """A sort key that is highest for the table of a file that the user most likely means."""
        return len(self.matched), sum(map(bool, self.normalized_names))

    def could_hold(self, row: list[Any]) -> bool:
        """Returns whether a row's text, numbers and gaps line up with one of the first rows."""
        return cell_kinds(row) in set(map(cell_kinds, self.first_rows))

    @cached_property
    def key_column(self) -> int:
        """The index of the first named column, which is searched for repeated headers."""
        return next(i for i, name in enumerate(self.normalized_names) if name)

    def may_contain_header(self, cells: Sequence[Any]) -> bool:
        """Returns whether any of the cells may be one of the header's names, as a quick filter."""
        try:
            column = "\n".join(cells)
        except TypeError:  # Some cells are not strings.
            column = "\n".join(map(as_text, cells))
        column = unicodedata.normalize("NFC", column).casefold()
        return any(word in column and name.search(column) for word, name in self._name_patterns)

    @cached_property
    def _name_patterns(self) -> list[tuple[str, re.Pattern[str]]]:
        """For each column name, its first word for a quick search, and a pattern for the cell."""
        names = [name.split() for name in self.normalized_names if name]
        patterns = [r"[\s_]+".join(map(re.escape, words)) for words in names]
        return [
            (words[0], re.compile(rf"{pattern}(?:[^\w\n]|_)*$", re.MULTILINE))
            for words, pattern in zip(names, patterns, strict=True)
        ]

    def blocks(self, raw: Iterable[Block] | None = None) -> Iterator[Block]:
        """Yields the data rows, with one cell for each column. Repeated headers become blank rows.

        Args:
            raw: The sheet's blocks from some row to its end. By default, all under the header.
        """
        self._refuse_rows_above()
        for block in self._without_footer(raw or self.sheet.blocks(self.header_line)):
            yield self._blank_repeated_headers(self.sheet.align(block, len(self.names)))

    def _refuse_rows_above(self) -> None:
        """Raises `ValueError` if there are data rows above the header.

        Sorting a sheet together with its header leaves such rows, which would be lost as a title.
        """
        lines = []
        for line, row in enumerate(self.sheet.head[: self.header_line - 1], 1):
            filled = _filled_cells(row)
            is_full = len(filled) >= min(2, len(self.names))
            if is_full and not filled[0].endswith(":") and self.could_hold(row):
                lines.append(line)
        # A single such row that is not directly above the header is a title.
        if len(lines) > 1 or self.header_line - 1 in lines:
            raise ValueError(
                f"{self.sheet.location(lines[0])} looks like a row, but is above the header. "
                "Move the header to the top or, if that is a title, remove it."
            )

    def _without_footer(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Yields the blocks without the blank rows and footnotes at the end of the table."""
        pending: list[Block] = []  # The blank rows and possible notes since the last row of data.
        for block in blocks:
            end = len(block.rows)
            while end and (self._is_gap(block.rows[end - 1]) or self._is_note(block.rows[end - 1])):
                end -= 1
            if end:
                yield from pending
                yield block.slice(0, end)
                pending = []
            if end < len(block.rows):
                pending.append(block.slice(end))
        # A footer starts at an empty row, or at a note that cannot be a row.
        for block in pending:
            for end, row in enumerate(block.rows):
                if self._is_gap(row) or self._is_note(row, set_apart=False):
                    yield from [block.slice(0, end)] * bool(end)
                    return
            yield block

    def _is_gap(self, row: list[Any]) -> bool:
        """Returns whether a row is blank, and so may separate the table from a footer."""
        if self.sheet.separator is None:
            return is_blank(row[: len(self.names)])
        # In a text file of one column, `""` is a row with an empty cell.
        return is_blank(row) and not (row == [""] and len(self.names) == 1)

    def _is_note(self, row: list[Any], set_apart: bool = True) -> bool:
        """Returns whether a trailing row is a note, such as "Source: ONS", that no task could use.

        `set_apart` says that an empty row may lie above it, so that its wording is enough evidence.
        """
        if len(self._requested or self.names) < 2 or not self.first_rows:
            return False
        filled = [(i, text) for i, cell in enumerate(row) if (text := as_text(cell).strip())]
        index, text = filled[0]
        if len(filled) == 1 and _HORIZONTAL_RULE.fullmatch(text):
            return True
        if text[0].isdigit() or cell_kind(text) == "numeric" or _DATE_IN_WORDS.fullmatch(text):
            return False
        if len(filled) > 1:  # A comma may have split the note into cells.
            return set_apart and self.sheet.separator == "," and bool(_CREDIT.match(text))
        # In a short table, the first rows include the notes.
        full = [peer for peer in self.first_rows if len(_filled_cells(peer)) > 1] or self.first_rows
        above = [cell_kind(peer[index]) for peer in full if index < len(peer)]
        # In a text column it could be an example without a label, so it must look like a remark.
        return 2 * above.count("numeric") > len(full) or (set_apart and bool(_REMARK.match(text)))

    def _blank_repeated_headers(self, block: Block) -> Block:
        """Blanks the rows that repeat the header, as in files that were concatenated.

        Raises:
            ValueError: If a repeated header has other columns than the first.
        """
        key = self.key_column
        names = set(self.normalized_names) - {""}
        # In a table of one column, such as `word`, its name may well be a value too.
        if len(names) < 2 or not self.may_contain_header(list(map(itemgetter(key), block.rows))):
            return block
        for i, row in enumerate(block.rows):
            if normalize_column_name(row[key]) in names:
                cells = [normalize_column_name(cell) for cell in row]
                if cells == self.normalized_names:
                    block.rows[i] = [None] * len(row)
                elif len(self.matched or names) > 1 and (self.matched or names).issubset(cells):
                    raise ValueError(
                        f"{self.sheet.location(block.lines[i])} is a header with other columns "
                        "than the first. Give the parts as separate files."
                    )
        return block


def _filled_cells(row: Iterable[object]) -> list[str]:
    """Returns the stripped text of a row's non-empty cells."""
    return [text for cell in row if (text := as_text(cell).strip())]
