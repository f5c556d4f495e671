"""Read a table of recordings and their transcripts."""

import warnings
from pathlib import Path

from kseq.data.files import PathLike
from kseq.data.pairs import has_header, read_columns
from kseq.data.text import read_lines

_COLUMNS = ("path", "text")


def read_recordings(
    path: PathLike, split: str | None = None, *, encoding: str | None = None
) -> tuple[list[Path], list[str]]:
    """The clips and the texts of a CSV or TSV file with the columns `path` and `text`.

    Paths are relative to the manifest. `split` keeps the rows that have this value in a column
    `split`. No audio is read.
    """
    lines = read_lines(path, encoding=encoding)
    if not has_header(lines, _COLUMNS):
        raise ValueError(f"{path} is not a manifest: no header names the columns path and text.")
    has_splits = has_header(lines, (*_COLUMNS, "split"))
    rows = list(read_columns(lines, (*_COLUMNS, "split") if has_splits else _COLUMNS, path))
    for line, (clip, text, *_) in enumerate(rows, 1):
        if text.strip() and not clip.strip():
            raise ValueError(f"{path}, line {line}: the path is empty.")
    rows = [row for row in rows if row[0].strip()]
    if not rows:
        raise ValueError(f"{path} has no rows under its header.")
    labels = [row[2].strip().lower() if has_splits else "" for row in rows]
    known = ", ".join(sorted(set(labels) - {""})) or "none"
    if split is not None:
        rows = [row for row, label in zip(rows, labels, strict=True) if label == split.lower()]
        if not rows:
            raise ValueError(f"{path} has no rows of the split {split!r}. Its splits: {known}.")
    elif len(set(labels)) > 1:
        warnings.warn(f"{path}: using all of the splits {known}. Name one to choose.", stacklevel=2)
    folder = Path(path).parent
    clips = [folder / row[0].strip().replace("\\", "/") for row in rows]
    return clips, [" ".join(row[1].split()) for row in rows]
