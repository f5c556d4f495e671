"""Read sources and their targets."""

import csv
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence

from kseq.data.files import PathLike
from kseq.data.results import name_lines
from kseq.data.text import read_lines

_COLUMNS = ("source", "target")
_ADVICE = (
    "Write source<TAB>target on each line, or start the file with a header that names the "
    "columns source and target, or give two files."
)
_TITLE_LINES = 10  # A header is looked for among so many.
_QUOTED = re.compile(r'"([^"]|"")*"')


def read_pairs(
    path: PathLike,
    target_path: PathLike | None = None,
    *,
    encoding: str | None = None,
    keep_empty: bool = False,
) -> tuple[list[str], list[str]]:
    """Sources and targets from two parallel files, or from one of `source<TAB>target` lines.

    One file may have a header with the columns `source` and `target`. It may then also have a
    title, other columns, and commas or semicolons for tabs.

    Args:
        keep_empty: Keep an empty pair for each line without one, so that a pair's place in the
            lists is its line in the file.
    """
    files = [
        (one, read_lines(one, encoding=encoding)) for one in (path, target_path) if one is not None
    ]
    pairs = [pair for pair in pairs_in(files) if keep_empty or "".join(pair).strip()]
    return [source for source, _ in pairs], [target for _, target in pairs]


def pairs_in(files: Sequence[tuple[PathLike, Iterable[str]]]) -> Iterator[tuple[str, str]]:
    """The pair on each line of one file or of two, given their paths and their lines."""
    (path, lines), is_empty = files[0], True
    rows = read_columns(lines, _COLUMNS, path) if len(files) == 1 else _side_by_side(files)
    for source, target in rows:
        is_empty = is_empty and not (source + target).strip()
        yield source, target
    if is_empty:
        raise ValueError(f"{path} has no pairs: it is empty.")


def _side_by_side(files: Sequence[tuple[PathLike, Iterable[str]]]) -> Iterator[Sequence[str]]:
    for source, target in itertools.zip_longest(*(lines for _, lines in files)):
        if source is not None and target is not None:
            yield source, target
        elif (source or target or "").strip():  # Empty last lines do no harm.
            (path, count), (other, others) = ((one, sum(1 for _ in lines)) for one, lines in files)
            raise ValueError(
                f"{path} has {count} lines but {other} has {others}. "
                "Line n of one must be the partner of line n of the other."
            )


def read_columns(
    lines: Iterable[str], wanted: Sequence[str], path: PathLike, multiline: bool = False
) -> Iterator[list[str]]:
    """For each line the cells of the `wanted` columns, which are empty where it holds no row.

    It passes over `lines` more than once. With `multiline`, a CSV file's cell may span lines.
    """
    header = _header(lines, wanted)
    first, separator, names = header or (0, "\t", list(wanted))
    places, empty = [names.index(name) for name in wanted], [""] * len(wanted)
    advice = "Put quotes around a cell that holds the separator." if header else _ADVICE
    advice += " A line break in a cell needs CSV, not tabs." * (multiline and separator == "\t")
    if doubled := [name for name in wanted if names.count(name) > 1]:
        raise ValueError(f"{path} has two columns named {doubled[0]}. Rename one.")
    title = itertools.islice(lines, max(0, first - 1))
    if any(separator in line.strip(f"{separator} ") for line in title):
        warnings.warn(f"{path}: ignored the rows above the header in line {first}.", stacklevel=1)
    yield from [empty] * first
    for number, cells in enumerate(_cells(lines, first, separator, path, multiline), first + 1):
        # Files that were joined have their header again.
        if not "".join(cells).strip() or (header and list(map(_name, cells)) == names):
            yield empty
        elif len(cells) <= max(places) or "".join(cells[len(names) :]).strip():
            raise ValueError(
                f"{path}, line {number}: expected {len(names)} columns separated by {separator!r}, "
                f"found {len(cells)}. {advice}"
            )
        else:
            yield [cells[place] for place in places]


def has_header(lines: Iterable[str], wanted: Sequence[str]) -> bool:
    return _header(lines, wanted) is not None


def _header(lines: Iterable[str], wanted: Sequence[str]) -> tuple[int, str, list[str]] | None:
    """The header's line number, its separator and its names."""
    for number, line in enumerate(itertools.islice(lines, _TITLE_LINES), 1):
        for separator in "\t,;|":
            names = list(map(_name, line.split(separator)))
            if set(wanted) <= set(names):
                return number, separator, names
    return None


def _name(cell: str) -> str:
    return cell.strip().strip('"').lower()


def _cells(
    lines: Iterable[str], first: int, separator: str, path: PathLike, multiline: bool
) -> Iterator[list[str]]:
    body = itertools.islice(lines, first, None)
    if separator == "\t":
        if not _is_from_spreadsheet(itertools.islice(lines, first, None)):
            yield from (line.split("\t") for line in body)
            return
        warnings.warn(f"{path}: took the quotes around cells for a spreadsheet's.", stacklevel=1)
    ended = (f"{line}\n" for line in body)
    rows = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=True)
    done, spanning, advice = 0, [], "Close its quotes."
    try:
        for cells in rows:
            if rows.line_num > done + 1:
                spanning.append(first + done + 1)
                if not multiline:
                    advice = "Close its quotes, or take the line break out."
                    raise csv.Error("a cell cannot span lines")
            yield [cell.replace("\n", " ") for cell in cells]
            yield from [[]] * (rows.line_num - done - 1)
            done = rows.line_num
    except csv.Error as error:
        raise ValueError(f"{path}, line {first + done + 1}: {error}. {advice}") from error
    if spanning:  # Two stray quotation marks look the same.
        warnings.warn(
            f"{path}: joined a quoted cell's lines, from {name_lines(spanning)}.", stacklevel=1
        )


def _is_from_spreadsheet(lines: Iterable[str]) -> bool:
    """In a corpus, quotation marks are text. A spreadsheet wraps every cell that has any."""
    marked = (cell for line in lines if '"' in line for cell in line.split("\t") if '"' in cell)
    wrapped = map(_QUOTED.fullmatch, marked)
    return bool(next(wrapped, None)) and all(wrapped)
