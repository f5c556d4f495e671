"""Find the table in a sheet: its header under any title, and its rows above any footnotes."""

import re
import statistics
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any

from kseq.data.tables.cells import as_text, is_blank, kind_of, kinds_of, plain_name
from kseq.data.tables.sheet import Block, Sheet

_DATE_IN_WORDS = re.compile(r"(?i)(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*[\d\W]+\d")
_CREDIT = re.compile(r"(?i)(sources?|quelle):|(exported|generated|printed)\b|©")
_REMARK = re.compile(rf"{_CREDIT.pattern}|notes?:|[*#†]|\(.*\)$")
_RULE = re.compile(r"([-=*_`])\1{2,}")


class Table:
    """The likeliest table in a sheet.

    Args:
        wanted: The plain names of the columns that are asked for. The header is the first row
            with the most of them or, if none has any, the first full row without numbers.

    Attributes:
        header_line: The line of the header, from 1.
        names: The header's cells.
        found: Those of `wanted` that it has.
        first_rows: The rows under the header that are among the sheet's first lines.
    """

    def __init__(self, sheet: Sheet, wanted: Collection[str]) -> None:
        self.sheet, self._wanted = sheet, frozenset(wanted)
        head = sheet.head or [[]]
        kinds = [kinds_of(row) for row in head]
        usual = statistics.mode([len(row) for row in reversed(kinds) if row] or [0])

        def likeness(place: int) -> tuple[int, bool, bool]:
            is_full = len(kinds[place]) >= max(usual, 1)
            return (
                len(self._wanted.intersection(map(plain_name, head[place]))),
                is_full and "numeric" not in kinds[place],
                2 * (len(kinds[place]) - kinds[place].count("empty")) > usual,
            )

        place = max(range(len(head)), key=likeness)
        self.header_line = place + 1
        # A worksheet may have formatted empty cells far to the right.
        header = head[place] if sheet.separator else head[place][: len(kinds[place])]
        self.names = [as_text(cell).strip() for cell in header]
        self.plain_names = [plain_name(name) for name in self.names]
        self.found = self._wanted.intersection(self.plain_names)
        self.first_rows = [row for row in head[place + 1 :] if not is_blank(row)]

    @property
    def rank(self) -> tuple[int, int]:
        """Of several tables in a file, the one that is meant has the highest."""
        return len(self.found), sum(map(bool, self.plain_names))

    def could_hold(self, row: list[Any]) -> bool:
        """Whether a row has its text, numbers and gaps where one of this table's first rows has."""
        return kinds_of(row) in {kinds_of(other) for other in self.first_rows}

    @cached_property
    def first_named(self) -> int:
        """The place of the first column that has a name, by which a repeated header is found."""
        return next(place for place, name in enumerate(self.plain_names) if name)

    def holds_a_name(self, cells: Sequence[Any]) -> bool:
        """Whether any of the cells may be one of the header's names."""
        try:
            column = "\n".join(cells)
        except TypeError:  # Not all are text.
            column = "\n".join(map(as_text, cells))
        column = unicodedata.normalize("NFC", column).casefold()
        return any(word in column and name.search(column) for word, name in self._name_patterns)

    @cached_property
    def _name_patterns(self) -> list[tuple[str, re.Pattern[str]]]:
        """Each name's first word, which is quick to look for, and a pattern for a whole cell."""
        names = [name.split() for name in self.plain_names if name]
        spelt = [r"[\s_]+".join(map(re.escape, words)) for words in names]
        return [
            (words[0], re.compile(rf"{pattern}(?:[^\w\n]|_)*$", re.MULTILINE))
            for words, pattern in zip(names, spelt, strict=True)
        ]

    def blocks(self, raw: Iterable[Block] | None = None) -> Iterator[Block]:
        """Yields the rows, with a cell for each name. A repeated header becomes a blank row.

        Args:
            raw: The sheet's rows from some point to its end, if not all under the header.
        """
        self._refuse_rows_above()
        for block in self._without_footer(raw or self.sheet.blocks(self.header_line)):
            yield self._without_headers(self.sheet.aligned(block, len(self.names)))

    def _refuse_rows_above(self) -> None:
        """Sorting a sheet with its header leaves rows above it, which would be lost as a title."""
        lines = []
        for line, row in enumerate(self.sheet.head[: self.header_line - 1], 1):
            filled = _filled(row)
            is_full = len(filled) >= min(2, len(self.names))
            if is_full and not filled[0].endswith(":") and self.could_hold(row):
                lines.append(line)
        # One such row with an empty one under it is a title.
        if len(lines) > 1 or self.header_line - 1 in lines:
            raise ValueError(
                f"{self.sheet.place(lines[0])} looks like a row, but is above the header. "
                "Move the header to the top or, if that is a title, remove it."
            )

    def _without_footer(self, blocks: Iterable[Block]) -> Iterator[Block]:
        held: list[Block] = []  # The blank rows and possible notes since the last row of data.
        for block in blocks:
            end = len(block.rows)
            while end and (self._is_gap(block.rows[end - 1]) or self._is_note(block.rows[end - 1])):
                end -= 1
            if end:
                yield from held
                yield block.part(0, end)
                held = []
            if end < len(block.rows):
                held.append(block.part(end))
        # A footer starts at an empty row, or at a note that cannot be a row.
        for block in held:
            for end, row in enumerate(block.rows):
                if self._is_gap(row) or self._is_note(row, set_apart=False):
                    yield from [block.part(0, end)] * bool(end)
                    return
            yield block

    def _is_gap(self, row: list[Any]) -> bool:
        if self.sheet.separator is None:
            return is_blank(row[: len(self.names)])
        # In a text file of one column, `""` is a row with an empty cell.
        return is_blank(row) and not (row == [""] and len(self.names) == 1)

    def _is_note(self, row: list[Any], set_apart: bool = True) -> bool:
        """Whether a row at the end is a remark, such as "Source: ONS", that no task could use."""
        if len(self._wanted or self.names) < 2 or not self.first_rows:
            return False
        filled = [(at, text) for at, cell in enumerate(row) if (text := as_text(cell).strip())]
        place, text = filled[0]
        if len(filled) == 1 and _RULE.fullmatch(text):
            return True
        if text[0].isdigit() or kind_of(text) == "numeric" or _DATE_IN_WORDS.fullmatch(text):
            return False
        if len(filled) > 1:  # A comma may have split it.
            return set_apart and self.sheet.separator == "," and bool(_CREDIT.match(text))
        # In a short table, the first rows include the notes.
        full = [other for other in self.first_rows if len(_filled(other)) > 1] or self.first_rows
        above = [kind_of(other[place]) for other in full if place < len(other)]
        # Under texts, it could as well be a text that lacks its label.
        return 2 * above.count("numeric") > len(full) or (set_apart and bool(_REMARK.match(text)))

    def _without_headers(self, block: Block) -> Block:
        """Files that were joined have their header again."""
        key = self.first_named
        names = set(self.plain_names) - {""}
        # In a table of one column, such as `word`, its name may well be a value too.
        if len(names) < 2 or not self.holds_a_name(list(map(itemgetter(key), block.rows))):
            return block
        for place, row in enumerate(block.rows):
            if plain_name(row[key]) in names:
                again = [plain_name(cell) for cell in row]
                if again == self.plain_names:
                    block.rows[place] = [None] * len(row)
                elif len(self.found or names) > 1 and (self.found or names).issubset(again):
                    raise ValueError(
                        f"{self.sheet.place(block.lines[place])} is a header with other columns "
                        "than the first. Give the parts as separate files."
                    )
        return block


def _filled(row: Iterable[Any]) -> list[str]:
    return [text for cell in row if (text := as_text(cell).strip())]
