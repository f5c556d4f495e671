"""What the reader needs to know of single cells and of columns' names."""

import datetime
import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, Literal

Columns = str | Sequence[str] | None
"""Names of columns, in a list or between commas."""

Kind = Literal["empty", "numeric", "text"]

SPREADSHEET_ERROR = r"(?i)#(ref!|div/0!|value!|name\?|num!|null!|spill!|calc!)"

_NUMERIC = re.compile(r"[-+(]?[$€£]?\d[\d\s.,:/'TZ+-]*[%€)]?")


class Unreadable(str):
    """A workbook's cell that has no value: an error as `#REF!`, or a formula never calculated."""

    __slots__ = ()


class UsualColumns(str):
    """The columns of a model's training, as "review,stars". A table without them has its own."""

    __slots__ = ()


def plain_name(name: object) -> str:
    """Returns what all spellings of a column's name have in common."""
    text = unicodedata.normalize("NFC", as_text(name)).strip('\N{BYTE ORDER MARK}" ')
    return " ".join(text.replace("_", " ").casefold().split())


def listed_names(columns: Columns) -> list[str]:
    given = columns.split(",") if isinstance(columns, str) and columns else columns
    return [name.strip() for name in given or ()]


def find_name(names: Sequence[str], name: str) -> int:
    """Returns the place of `name` in a header or, failing that, of another spelling of it."""
    places = [place for place, found in enumerate(names) if found == name]
    places = places or [
        place for place, found in enumerate(names) if plain_name(found) == plain_name(name)
    ]
    if len(places) > 1:
        raise ValueError(f"The table has {len(places)} columns named {name}. Rename the others.")
    if not places:
        close = difflib.get_close_matches(name, names, 1)
        hint = f"Did you mean {close[0]}?" if close else f"It has {', '.join(names):.300}."
        raise ValueError(f"The table has no column {name}. {hint}")
    return places[0]


def as_text(cell: Any) -> str:
    """Returns a cell as a spreadsheet would write it to a CSV file."""
    if isinstance(cell, str):
        return cell
    if cell is None or cell != cell:  # The second is NaN.
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return str(cell.date())
    return str(cell)


def is_blank(row: Iterable[Any]) -> bool:
    return not any(as_text(cell).strip() for cell in row)


def kind_of(cell: Any) -> Kind:
    """Numbers, dates and times in digits are all numeric."""
    text = as_text(cell).strip()
    return "empty" if not text else "numeric" if _NUMERIC.fullmatch(text) else "text"


def kinds_of(row: Iterable[Any]) -> tuple[Kind, ...]:
    """Returns the kinds of a row's cells, up to the last that is filled."""
    kinds = [kind_of(cell) for cell in row]
    while kinds and kinds[-1] == "empty":
        kinds.pop()
    return tuple(kinds)
