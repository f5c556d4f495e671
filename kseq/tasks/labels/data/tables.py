"""Reading of tables of labelled texts."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from kseq.data.files import PathLike
from kseq.data.tables import TableFile, TrainingColumns, normalize_column_name
from kseq.data.tables.cells import SPREADSHEET_ERROR, ColumnNames, parse_column_names
from kseq.tasks.labels.data.amounts import parse_amounts
from kseq.tasks.labels.data.label_set import as_label_set

_TOTALS = ("total", "total:", "totals", "grand total")
_SUMMARIES = (*_TOTALS, "sum", "mean", "average")
_TARGETS = ("label", "labels", "number")
_TARGET_COLUMNS = ("label", "labels")
_PAIR_COLUMNS = (("text", "text pair"), ("text1", "text2"), ("sentence1", "sentence2"))


def read_labelled(
    path: PathLike,
    columns: str | Sequence[str] | None = None,
    *,
    target: str = "label",
    split: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> tuple[list[Any], list[Any]]:
    """Reads the texts and the targets of a CSV, TSV, xlsx or Parquet file.

    Labels stay text, so `007` is not `7`. A last row of totals is dropped.

    Args:
        path: The file.
        columns: The names of the texts' and the targets' columns, if they are not "text,label".
            With three names, the first two are a pair of texts.
        target: "label" for one label in each cell; "labels" for any number, with commas, semicolons
            or bars between them; or "number".
        split: Keep only the rows that have this value in a column `split`.
        encoding: The file's text encoding. By default it is detected.
        sheet: The one sheet of a workbook to read.

    Returns:
        The texts, or tuples of two; and for each its label, its list of labels or its number.
    """
    if target not in _TARGETS:
        raise ValueError(f"target is one of {', '.join(_TARGETS)}; got {target!r}.")
    file = TableFile(path, encoding, sheet)
    names, rows = _columns(file, columns), []
    for row in file.rows(names, split):
        *texts, cell = row.cells
        cell = unicodedata.normalize("NFC", cell.strip())
        filled = [bool(text.strip()) for text in row.cells]
        if any(filled) and not all(filled[:-1] if target == "labels" else filled):
            missing = names[filled.index(False)]
            raise ValueError(f"{row.location}: the {missing} is empty. Fill or drop the row.")
        if cell == "#N/A" or re.fullmatch(SPREADSHEET_ERROR, cell):
            raise ValueError(
                f"{row.location}: the {names[-1]} is the error {cell}. Mend or drop it."
            )
        if any(filled):
            rows.append((tuple(texts) if texts[1:] else texts[0], cell, row.location))
    if rows and _is_total(rows[-1][0], [cell for _, cell, _ in rows], target):
        del rows[-1]
    if not rows:
        raise ValueError(f"{path} has no labelled texts under its header.")
    inputs, cells, locations = map(list, zip(*rows, strict=True))
    if target == "number":
        return inputs, parse_amounts(cells, locations)
    return inputs, [as_label_set(cell, 1) for cell in cells] if target == "labels" else cells


def _is_total(text: Any, cells: Sequence[str], target: str) -> bool:
    """Returns whether the last row, which has this text, sums up the others."""
    name = normalize_column_name(text)
    return (
        name in _SUMMARIES
        if target == "number"
        else name in _TOTALS and cells.count(cells[-1]) == 1
    )


def _columns(file: TableFile, columns: ColumnNames) -> list[str]:
    """Returns the names of the one or two columns of texts, and then that of the targets."""
    names = parse_column_names(columns)
    if len(set(map(normalize_column_name, names)) - {""}) == len(names) == 3:
        if not isinstance(columns, TrainingColumns) or file.has_columns(names):
            return names
    elif requested := file.requested_columns(columns):
        return requested
    target = next((name for name in _TARGET_COLUMNS if file.has_columns([name])), "label")
    return [*(pair_columns(file, None) or ["text"]), target]


def pair_columns(file: TableFile, columns: ColumnNames) -> list[str]:
    """Returns the names of the two columns that hold pairs of texts, or `[]` if there are none."""
    names = parse_column_names(columns)[:2]
    if names and not isinstance(columns, TrainingColumns):
        return names if len(names) == 2 else []
    is_trained_on_pairs = len(parse_column_names(columns)) == 3
    candidates = [names, *_PAIR_COLUMNS] if is_trained_on_pairs else _PAIR_COLUMNS
    return next((list(pair) for pair in candidates if file.has_columns(pair)), [])
