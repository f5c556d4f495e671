"""Read sources and their targets."""

import itertools
from collections.abc import Iterator, Sequence

from kseq.data.files import PathLike
from kseq.data.pairs.header import pair_columns
from kseq.data.tables import Row, TableFile, TrainingColumns, cells_by_line
from kseq.data.text import InputFile, Lines

_TITLE_ROWS = 5
_ADVICE = (
    "Write source<TAB>target on each line, or start the file with a header that names the "
    "columns source and target, or name its columns with --columns, or give two files."
)


def read_pairs(
    path: PathLike,
    target_path: PathLike | None = None,
    *,
    columns: str | Sequence[str] | None = None,
    split: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    keep_empty: bool = False,
) -> tuple[list[str], list[str]]:
    """Returns the sources and the targets of two parallel files, or of one table.

    A table has `source<TAB>target` on each line, or it is a CSV, TSV, xlsx or Parquet file with a
    header such as `source` and `target`, or `English` and `German`.

    Args:
        columns: The names of the sources' column and of the targets', as "en,de".
        split: Keep the rows that have this value in a column `split`.
        sheet: The one sheet of a workbook to read.
        keep_empty: Keep an empty pair for each line without one, so that a pair's place in the
            lists is its line in the file.
    """
    corpus = Corpus(path, target_path, columns, split, encoding, sheet)
    pairs = [pair for pair in corpus if keep_empty or "".join(pair).strip()]
    return [source for source, _ in pairs], [target for _, target in pairs]


class Corpus:
    """One table of pairs, or two parallel files. Each pass reads the pair on each line anew."""

    def __init__(
        self,
        path: PathLike,
        target_path: PathLike | None,
        columns: str | Sequence[str] | None,
        split: str | None,
        encoding: str | None,
        sheet: str | None,
    ) -> None:
        self._path, self._columns, self._split = path, columns, split
        self._files: TableFile | list[Lines]
        if target_path is None:
            self._files = TableFile(path, encoding, sheet)
        elif split or (columns and not isinstance(columns, TrainingColumns)):
            raise ValueError("--columns and --split are for one table, not for two parallel files.")
        else:
            self._files = [Lines(InputFile(side), encoding) for side in (path, target_path)]

    def __iter__(self) -> Iterator[tuple[str, str]]:
        if isinstance(self._files, TableFile):
            pairs = cells_by_line(pair_rows(self._files, self._columns, self._split))
        else:
            pairs = _side_by_side(*self._files)
        is_empty = True
        for source, target in pairs:
            is_empty = is_empty and not (source + target).strip()
            yield source, target
        if is_empty:
            raise ValueError(f"{self._path} has no pairs: it is empty.")


def pair_rows(
    file: TableFile, columns: str | Sequence[str] | None = None, split: str | None = None
) -> Iterator[Row]:
    """Yields the source and the target in each row of a table, with or without a header."""
    if names := pair_columns(file, columns):
        return file.rows(names, split)
    if not (file.lines or any(sheet.name for sheet in file.sheets)):  # Parquet has a header.
        return file.rows(["source", "target"], split)
    return _without_title(file.rows_without_header(2, split, _ADVICE))


def _without_title(rows: Iterator[Row]) -> Iterator[Row]:
    """Blanks out a title: first rows with nothing on their right, above an empty one."""
    first = list(itertools.islice(rows, _TITLE_ROWS))
    lone = list(itertools.takewhile(lambda row: not row.cells[1].strip(), first))
    end = max((place for place, row in enumerate(lone) if not row.cells[0].strip()), default=0)
    yield from (row._replace(cells=["", ""]) for row in first[:end])
    yield from first[end:]
    yield from rows


def _side_by_side(sources: Lines, targets: Lines) -> Iterator[Sequence[str]]:
    for source, target in itertools.zip_longest(sources, targets):
        if source is not None and target is not None:
            yield source, target
        elif (source or target or "").strip():  # Empty last lines do no harm.
            counts = [sum(1 for _ in lines) for lines in (sources, targets)]
            raise ValueError(
                f"{sources.path} has {counts[0]} lines but {targets.path} has {counts[1]}. "
                "Line n of one must be the partner of line n of the other."
            )
