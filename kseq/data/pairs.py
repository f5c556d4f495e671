"""Read sources and their targets."""

import csv
import re
import warnings
from collections.abc import Sequence

from kseq.data.files import PathLike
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
    lines = read_lines(path, encoding)
    if target_path is None:
        pairs = [(source, target) for source, target in read_columns(lines, _COLUMNS, path)]
    else:
        pairs = _side_by_side(lines, read_lines(target_path, encoding), path, target_path)
    full = [pair for pair in pairs if "".join(pair).strip()]
    if not full:
        raise ValueError(f"{path} has no pairs: it is empty.")
    sources, targets = zip(*(pairs if keep_empty else full), strict=True)
    return list(sources), list(targets)


def _side_by_side(
    sources: list[str], targets: list[str], path: PathLike, target_path: PathLike
) -> list[tuple[str, str]]:
    shorter = min(len(sources), len(targets))
    if "".join(sources[shorter:] + targets[shorter:]).strip():  # Empty last lines do no harm.
        raise ValueError(
            f"{path} has {len(sources)} lines but {target_path} has {len(targets)}. "
            "Line n of one must be the partner of line n of the other."
        )
    return list(zip(sources, targets, strict=False))


def read_columns(lines: list[str], wanted: Sequence[str], path: PathLike) -> list[list[str]]:
    """For each line the cells of the `wanted` columns, which are empty where it holds no row."""
    header = _header(lines, wanted)
    first, separator, names = header or (0, "\t", list(wanted))
    places, empty = [names.index(name) for name in wanted], [""] * len(wanted)
    advice = "Put quotes around a cell that holds the separator." if header else _ADVICE
    if any(separator in line.strip(f"{separator} ") for line in lines[: max(0, first - 1)]):
        warnings.warn(f"{path}: ignored the rows above the header in line {first}.", stacklevel=3)
    rows = [empty] * first
    for number, cells in enumerate(_cells(lines[first:], separator, path, first), first + 1):
        if not "".join(cells).strip():
            rows.append(empty)
        elif len(cells) <= max(places) or "".join(cells[len(names) :]).strip():
            raise ValueError(
                f"{path}, line {number}: expected {len(names)} columns separated by {separator!r}, "
                f"found {len(cells)}. {advice}"
            )
        else:
            rows.append([cells[place] for place in places])
    return rows


def has_header(lines: list[str], wanted: Sequence[str]) -> bool:
    return _header(lines, wanted) is not None


def _header(lines: list[str], wanted: Sequence[str]) -> tuple[int, str, list[str]] | None:
    """The header's line number, its separator and its names."""
    for number, line in enumerate(lines[:_TITLE_LINES], 1):
        for separator in "\t,;|":
            names = [name.strip().strip('"').lower() for name in line.split(separator)]
            if set(wanted) <= set(names):
                return number, separator, names
    return None


def _cells(lines: list[str], separator: str, path: PathLike, offset: int) -> list[list[str]]:
    if separator == "\t":
        rows = [line.split("\t") for line in lines]
        # In a corpus, quotation marks are text. A spreadsheet wraps every cell that has any.
        marked = [cell for row in rows for cell in row if '"' in cell]
        if not marked or not all(map(_QUOTED.fullmatch, marked)):
            return rows
        warnings.warn(f"{path}: took the quotes around cells for a spreadsheet's.", stacklevel=4)
    rows = []
    for number, line in enumerate(lines, offset + 1):
        try:
            rows.append(next(csv.reader([line], delimiter=separator, strict=True)))
        except csv.Error as error:
            raise ValueError(
                f"{path}, line {number}: {error}. Close its quotes; a cell cannot span lines."
            ) from error
    return rows
