"""The interface that each file format implements for the table reader."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from kseq.data.files import PathLike

HEAD_ROWS = 60
"""The number of rows at the top of a sheet that are searched for a header."""

BLOCK_ROWS = 512
"""The rows in a block. Whole-block checks run at C speed; larger blocks overflow the CPU cache."""


class Block(NamedTuple):
    """A run of consecutive rows, with the line on which each row starts."""

    lines: Sequence[int]
    rows: list[list[Any]]

    def slice(self, start: int, stop: int | None = None) -> "Block":
        return Block(self.lines[start:stop], self.rows[start:stop])


class Sheet(ABC):
    """The raw rows of a worksheet, or of a text file split at one separator.

    Attributes:
        head: The row that starts on each of the first `HEAD_ROWS` lines.
        name: A worksheet's name.
        separator: A text file's separator.
        date1904: Whether a worksheet counts days from 1904 instead of 1900.
    """

    path: PathLike
    head: list[list[Any]]
    name: str | None = None
    separator: str | None = None
    date1904: bool = False

    @abstractmethod
    def blocks(self, header_line: int) -> Iterator[Block]:
        """Yields the rows under the header, or all of them if `header_line` is 0."""

    def align(self, block: Block, width: int) -> Block:
        """Returns the block with `width` cells in each row. Missing cells become `None`."""
        padding = [None] * width
        rows = [row if len(row) == width else (row + padding)[:width] for row in block.rows]
        return Block(block.lines, rows)

    def location(self, line: int) -> str:
        """Returns the file, sheet and line of a row, as error messages cite them."""
        if self.name is not None:
            return f"{self.path}, sheet {self.name!r}, row {line}"
        return f"{self.path}, line {line}"
