"""Helpers that classify single cells and match column names."""

import datetime
import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Literal

ColumnNames = str | Sequence[str] | None
"""Column names, as a list or as one comma-separated string."""

CellKind = Literal["empty", "numeric", "text"]

SPREADSHEET_ERROR = r"(?i)#(ref!|div/0!|value!|name\?|num!|null!|spill!|calc!)"
"""Matches a spreadsheet's error values, except `#N/A`, which a time series reads as missing."""

_NUMERIC = re.compile(r"[-+(]?[$€£]?\d[\d\s.,:/'TZ+-]*[%€)]?")


class UnreadableCell(str):
    """A workbook cell without a value: an error such as `#REF!`, or an uncalculated formula."""

    __slots__ = ()


class TrainingColumns(str):
    """The names of the columns that a model was trained on, such as "review,stars".

    Unlike names that the user gives, they are optional: a table that lacks them is read by the
    task's default columns.
    """

    __slots__ = ()


def normalize_column_name(name: object) -> str:
    """Returns a column name in a normal form that ignores case, underscores, spacing and quotes."""
    text = unicodedata.normalize("NFC", as_text(name)).strip('\N{BYTE ORDER MARK}" ')
    return " ".join(text.replace("_", " ").casefold().split())


def parse_column_names(columns: ColumnNames) -> list[str]:
    """Returns column names as a list, splitting a string at its commas."""
    names = columns.split(",") if isinstance(columns, str) and columns else columns
    return [name.strip() for name in names or ()]


def find_column_index(names: Sequence[str], name: str) -> int:
    """Returns the index of `name` in a header, preferring an exact match to a normalised one.

    Raises:
        ValueError: If no column matches, or several do.
    """
    matches = [i for i, header in enumerate(names) if header == name]
    matches = matches or [
        i
        for i in range(len(names))
        if normalize_column_name(names[i]) == normalize_column_name(name)
    ]
    if len(matches) > 1:
        raise ValueError(f"The table has {len(matches)} columns named {name}. Rename the others.")
    if not matches:
        similar = difflib.get_close_matches(name, names, 1)
        hint = f"Did you mean {similar[0]}?" if similar else f"It has {', '.join(names):.300}."
        raise ValueError(f"The table has no column {name}. {hint}")
    return matches[0]


def as_text(cell: object) -> str:
    """Returns a cell as a spreadsheet would write it to a CSV file."""
    if isinstance(cell, str):
        return cell
    if cell is None or cell != cell:  # Only NaN and NaT differ from themselves.
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return str(cell.date())
    return str(cell)


def is_blank(row: Iterable[object]) -> bool:
    return not any(as_text(cell).strip() for cell in row)


def cell_kind(cell: object) -> CellKind:
    """Classifies a cell as empty, numeric or text. Dates and times in digits count as numeric."""
    text = as_text(cell).strip()
    return "empty" if not text else "numeric" if _NUMERIC.fullmatch(text) else "text"


def cell_kinds(row: Iterable[object]) -> tuple[CellKind, ...]:
    """Returns the kind of each cell of a row, up to the last non-empty cell."""
    kinds = [cell_kind(cell) for cell in row]
    while kinds and kinds[-1] == "empty":
        kinds.pop()
    return tuple(kinds)
