"""What each file format gives to the reader."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from kseq.data.files import PathLike

HEAD_ROWS = 60
"""A header is looked for among so many rows."""

BLOCK_ROWS = 512
"""Checks on a whole block run at the speed of C. Larger blocks would leave the CPU's cache."""


class Block(NamedTuple):
    """Consecutive rows, and the line on which each starts."""

    lines: Sequence[int]
    rows: list[list[Any]]

    def part(self, start: int, stop: int | None = None) -> "Block":
        return Block(self.lines[start:stop], self.rows[start:stop])


class Sheet(ABC):
    """The raw rows of a worksheet, or of a text file as one separator splits it.

    Attributes:
        head: The row that starts on each of the first lines.
        name: A worksheet's name.
        separator: A text file's separator.
        date1904: Whether a worksheet counts days from 1904, and not from 1900.
    """

    path: PathLike
    head: list[list[Any]]
    name: str | None = None
    separator: str | None = None
    date1904: bool = False

    @abstractmethod
    def blocks(self, header_line: int) -> Iterator[Block]:
        """Yields the rows under the header, or all of them if `header_line` is 0."""

    def aligned(self, block: Block, width: int) -> Block:
        """Returns the block with `width` cells in each row. Cells that a row lacks are None."""
        padding = [None] * width
        rows = [row if len(row) == width else (row + padding)[:width] for row in block.rows]
        return Block(block.lines, rows)

    def place(self, line: int) -> str:
        """Returns the words by which a message points at a row."""
        if self.name is not None:
            return f"{self.path}, sheet {self.name!r}, row {line}"
        return f"{self.path}, line {line}"
