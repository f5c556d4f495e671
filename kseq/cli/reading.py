"""How a command reads its files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

Examples = tuple[list[Any], list[Any]]


@dataclass(frozen=True)
class FileOptions:
    """The arguments that every reader of examples takes."""

    encoding: str | None = None
    sheet: str | None = None
    columns: str | None = None
    split: str | None = None

    def examples(self, read: Callable[..., Examples], paths: Sequence[str]) -> Examples:
        """Returns the inputs and the targets that `read` finds in all the files."""
        parts = [read(path, **vars(self)) for path in paths]
        return [x for inputs, _ in parts for x in inputs], [y for _, found in parts for y in found]

    def table(self, path: str) -> Any:
        from kseq.data.tables import TableFile

        return TableFile(path, self.encoding, self.sheet)

    def is_table(self, path: str) -> bool:
        """Whether a file of inputs has columns, by its name or by the user's word."""
        from kseq.data.tables import TrainingColumns, has_table_suffix

        is_asked = bool(self.columns) and not isinstance(self.columns, TrainingColumns)
        return is_asked or bool(self.sheet) or has_table_suffix(path)

    def input_rows(self, file: Any, default: str) -> Any:
        """Yields the input's cell in each row of a table, blank rows too."""
        names = file.requested_columns(self.columns, 1) or [default]
        return file.rows(names, self.split, all_splits=True)

    def lines(self, path: str) -> list[str]:
        from kseq.data.text import read_lines

        return read_lines(path, encoding=self.encoding)
