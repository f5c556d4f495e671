"""The options with which a command reads its data files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from kseq.data.tables import Row, TableFile, TrainingColumns, has_table_suffix
from kseq.data.text import read_lines

Examples = tuple[list[Any], list[Any]]
"""The inputs and the targets of a data set."""


@dataclass(frozen=True)
class FileOptions:
    """The keyword arguments that every reader of examples takes."""

    encoding: str | None = None
    sheet: str | None = None
    columns: str | None = None
    split: str | None = None

    def read_examples(self, read: Callable[..., Examples], paths: Sequence[str]) -> Examples:
        """Returns the inputs and the targets that `read` finds in all the files."""
        parts = [read(path, **vars(self)) for path in paths]
        return [x for xs, _ in parts for x in xs], [y for _, ys in parts for y in ys]

    def open_table(self, path: str) -> TableFile:
        """Opens a file as a table."""
        return TableFile(path, self.encoding, self.sheet)

    def is_table(self, path: str) -> bool:
        """Returns whether a file is a table, judging by its suffix, `--columns` and `--sheet`."""
        has_columns = bool(self.columns) and not isinstance(self.columns, TrainingColumns)
        return has_columns or bool(self.sheet) or has_table_suffix(path)

    def input_rows(self, file: TableFile, default: str) -> Iterator[Row]:
        """Yields each row's input cell, even if blank. `default` names the usual input column."""
        names = file.requested_columns(self.columns, 1) or [default]
        return file.rows(names, self.split, all_splits=True)

    def lines(self, path: str) -> list[str]:
        """Returns the lines of a text file."""
        return read_lines(path, encoding=self.encoding)
