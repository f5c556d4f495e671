"""Reading of tables of labelled texts."""

import re
import unicodedata
from collections.abc import Sequence

from kseq.data.files import PathLike
from kseq.data.tables import TableFile, normalize_column_name
from kseq.data.tables.cells import SPREADSHEET_ERROR

_TOTALS = ("total", "total:", "totals", "grand total")


def read_labelled(
    path: PathLike,
    columns: str | Sequence[str] | None = None,
    *,
    split: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> tuple[list[str], list[str]]:
    """Reads the texts and the labels of a CSV, TSV, xlsx or Parquet file.

    Labels stay text, so `007` is not `7`. A last row of totals is dropped.

    Args:
        path: The file.
        columns: The names of the two columns, if they are not "text,label".
        split: Keep only the rows that have this value in a column `split`.
        encoding: The file's text encoding. By default it is detected.
        sheet: The one sheet of a workbook to read.

    Returns:
        The texts, and the label of each.
    """
    file = TableFile(path, encoding, sheet)
    texts, labels, names = [], [], file.requested_columns(columns) or ["text", "label"]
    for row in file.rows(names, split):
        text, label = row.cells[0], unicodedata.normalize("NFC", row.cells[1].strip())
        if bool(text.strip()) != bool(label):
            missing = names[0] if label else names[1]
            raise ValueError(f"{row.location}: the {missing} is empty. Fill or drop the row.")
        if label == "#N/A" or re.fullmatch(SPREADSHEET_ERROR, label):
            fault = f"the {names[1]} is the error {label}"
            raise ValueError(f"{row.location}: {fault}. Mend or drop it.")
        if label:
            texts.append(text)
            labels.append(label)
    if texts and normalize_column_name(texts[-1]) in _TOTALS and labels.count(labels[-1]) == 1:
        del texts[-1], labels[-1]
    if not texts:
        raise ValueError(f"{path} has no labelled texts under its header.")
    return texts, labels
