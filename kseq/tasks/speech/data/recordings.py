"""Read a table of recordings and their transcripts."""

from collections.abc import Sequence
from pathlib import Path

from kseq.data.files import PathLike
from kseq.data.tables import TableFile


def read_recordings(
    path: PathLike,
    split: str | None = None,
    *,
    columns: str | Sequence[str] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> tuple[list[Path], list[str]]:
    """Returns the clips and the texts of a manifest: a CSV, TSV, xlsx or Parquet file.

    Paths are relative to the manifest. No audio is read.

    Args:
        split: Keep the rows that have this value in a column `split`, or one of several, as
            "train,dev". A manifest that has held-out rows among others is refused without it.
        columns: Their names, if not "path,text".
        sheet: The one sheet of a workbook to read.
    """
    file = TableFile(path, encoding, sheet)
    names = file.requested_columns(columns) or ["path", "text"]
    clips, texts = [], []
    for row in file.rows(names, split):
        text = " ".join(row.cells[1].split())
        if clip := row.linked_path():
            clips.append(clip)
            texts.append(text)
        elif text:
            raise ValueError(f"{row.location}: the {names[0]} is empty. Fill or drop the row.")
    if not clips:
        raise ValueError(f"{path} names no recordings.")
    return clips, texts
