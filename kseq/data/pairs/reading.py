"""Reading of sources and targets from two parallel files or from one table."""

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
    """Reads the sources and the targets of two parallel files, or of one table.

    A table has `source<TAB>target` on each line, or it is a CSV, TSV, xlsx or Parquet file with a
    header such as `source` and `target`, or `English` and `German`.

    Args:
        path: A file of sources, or a table of pairs.
        target_path: The file of targets, if `path` has only sources.
        columns: The names of a table's source and target columns, as "en,de".
        split: The value of the column `split` whose rows are kept.
        encoding: The encoding of text files. By default it is detected.
        sheet: The one sheet of a workbook to read.
        keep_empty: Whether to keep an empty pair for each line without one, so that a pair's
            position in the lists is its line in the file.

    Returns:
        The list of sources and the list of targets.

    Raises:
        ValueError: If there are no pairs, the files differ in length, or the header is unclear.
    """
    reader = PairReader(path, target_path, columns, split, encoding, sheet)
    pairs = [pair for pair in reader if keep_empty or "".join(pair).strip()]
    return [source for source, _ in pairs], [target for _, target in pairs]


class PairReader:
    """An iterable over the pairs of one table or two parallel files, read again on each pass."""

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
            pairs = _zip_lines(*self._files)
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
    """Blanks out a title: leading rows with an empty second cell, above a wholly empty row."""
    first = list(itertools.islice(rows, _TITLE_ROWS))
    one_sided = list(itertools.takewhile(lambda row: not row.cells[1].strip(), first))
    end = max((i for i, row in enumerate(one_sided) if not row.cells[0].strip()), default=0)
    yield from (row._replace(cells=["", ""]) for row in first[:end])
    yield from first[end:]
    yield from rows


def _zip_lines(sources: Lines, targets: Lines) -> Iterator[Sequence[str]]:
    """Yields the lines of two files in pairs. Raises `ValueError` if their numbers differ."""
    for source, target in itertools.zip_longest(sources, targets):
        if source is not None and target is not None:
            yield source, target
        elif (source or target or "").strip():  # Empty last lines do no harm.
            counts = [sum(1 for _ in lines) for lines in (sources, targets)]
            raise ValueError(
                f"{sources.path} has {counts[0]} lines but {targets.path} has {counts[1]}. "
                "Line n of one must be the partner of line n of the other."
            )
