"""Reads a table of recordings and their transcripts."""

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
    """Reads a manifest: a table of audio paths and their transcripts. No audio is read.

    Args:
        path: A CSV, TSV, xlsx or Parquet file. The paths in it are relative to it.
        split: Keep the rows that have this value in a column `split`, or one of several, as
            "train,dev". A manifest that has held-out rows among others is refused without it.
        columns: The names of the two columns, if not "path,text".
        encoding: The encoding of a text file. By default it is UTF-8, or else is detected.
        sheet: The one sheet of a workbook to read.

    Returns:
        The paths of the clips, and their texts.

    Raises:
        ValueError: If a row has a text but no path, or if there are no recordings.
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
