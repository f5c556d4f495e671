"""Read tables of labelled texts."""

import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from kseq.data.files import PathLike
from kseq.data.pairs import has_header, read_columns
from kseq.data.text import read_lines


def read_labelled(
    path: PathLike, columns: str | Sequence[str] | None = None, *, encoding: str | None = None
) -> tuple[list[str], list[str]]:
    """The texts and labels of a CSV, TSV, xlsx or Parquet file. Labels stay text, as `007` does.

    Args:
        columns: Their names, if not "text,label".
    """
    texts, labels, names = [], [], two_names(columns or "text,label")
    for line, (text, label) in table_rows(path, encoding, names, multiline=True):
        if bool(text.strip()) != bool(label.strip()):
            missing = names[1] if text.strip() else names[0]
            raise ValueError(f"{path}, line {line}: the {missing} is empty. Fill or drop the row.")
        if text.strip():
            texts.append(text)
            labels.append(unicodedata.normalize("NFC", label.strip()))
    if not texts:
        raise ValueError(f"{path} has no rows under its header.")
    return texts, labels


def two_names(columns: str | Sequence[str]) -> list[str]:
    given = columns.split(",") if isinstance(columns, str) else columns
    names = [name.strip().lower() for name in given]
    if len(names) != 2 or names[0] == names[1]:
        raise ValueError(f"Name two columns, the input's and then the label's; not {columns!r}.")
    return names


def is_binary_table(path: PathLike) -> bool:
    return Path(path).suffix.lower() in (".xlsx", ".parquet")


def table_rows(
    path: PathLike, encoding: str | None, names: Sequence[str], multiline: bool = False
) -> Iterator[tuple[int, Sequence[str]]]:
    """Each line's number, and its cells in the columns of these lower-case `names`."""
    if is_binary_table(path):
        from kseq.data.series.table import find_column, read_table  # Only these need pandas.

        table = read_table(path, names)
        cells = [find_column(table, name).astype("string").fillna("") for name in names]
        return zip(table.index, zip(*cells, strict=True), strict=True)
    lines = read_lines(path, encoding=encoding)
    if not has_header(lines, names):
        raise ValueError(f"{path} has no header that names the columns {' and '.join(names)}.")
    return enumerate(read_columns(lines, names, path, multiline), 1)
