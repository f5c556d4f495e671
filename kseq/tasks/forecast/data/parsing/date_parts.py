"""Joins a date whose year, month and so on have columns of their own, and splits it again."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from kseq.tasks.forecast.data.parsing.cells import Cells, row_location
from kseq.tasks.forecast.data.timing.dates import TEXT_FORMATS

FORMS = (
    "Several time columns are a date and an hour; a four-digit year and a month, a quarter or a "
    "week; or a year, a month, a day and perhaps an hour."
)
"""The sentence for time columns that are in no known form."""

_DATE = ("year", "month", "day", "hour")
_PERIODS = {"months": "month", "quarters": "quarter", "weeks": "week"}  # By `time_format`.
_HEADERS = {
    "day": r"^(d|dd|dy|day|date|tag|jour|d[ií]a|giorno)$|day.?of.?month|日",
    "hour": r"hour|stunde|heure|^(h|hh|hr|hora|time)$",
    "week": r"week(?!.?day)|woche|sema[in]|wk$|^(w|kw)$",
    "quarter": r"quart|qtr|trimest|^q$",
    "month": r"month|mnth|monat|maand|月|^(m|mm|mo|mon|mth|m[eê]s|mese|mois)$",
}
_PREFIXES = {"month": "m|month", "quarter": "q|qtr|quarter", "week": "w|wk|kw|week"}
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_YEARS = r"(1[89]|2[01])[0-9]{2}([.,]0)?"
_IN_ORDER = 0.8  # The share of the rows that must follow by one month, in a sorted table.


def find_parts(columns: Sequence[pd.Series], time_format: str | None) -> tuple[str, ...]:
    """Returns the part of a date that each column holds, or `()` if none holds a year.

    Raises:
        ValueError: If the parts are unclear, or make no date.
    """
    if len(columns) < 2:
        return ()
    cells = [Cells(column) for column in columns]
    parts = ["year" if _mostly(one, _YEARS) else _named_part(one) for one in cells]
    if "year" not in parts and len(columns) == 2:
        return ()
    if len(columns) == 2 and parts.count("year") == 1:
        other = 1 - parts.index("year")
        parts[other] = _PERIODS.get(time_format or "") or parts[other] or _period(cells[other])
    elif parts[0] == "year":
        parts = [part or usual for part, usual in zip(parts, _DATE, strict=False)]
    forms = [_DATE[: len(parts)], *(("year", period) for period in _PERIODS.values())]
    if sorted(parts) not in map(sorted, forms):
        names = ", ".join(str(column.name) for column in columns)
        raise ValueError(f"The columns {names} make no date. {FORMS}")
    return tuple(parts)


def joined_dates(columns: Mapping[str, pd.Series]) -> pd.Series:
    """Returns each row's date, or NaT if it has none, given the column of each part."""
    numbers = {part: _numbers(column, part) for part, column in columns.items() if part != "hour"}
    year, ones = numbers["year"], np.ones(len(numbers["year"]), int)
    if "week" in numbers:
        form, codes = "weeks", 100 * year + numbers["week"]
    else:
        month = 3 * numbers["quarter"] - 2 if "quarter" in numbers else numbers["month"]
        month = np.where((month >= 1) & (month <= 12), month, 0)
        form, codes = "iso", 10_000 * year + 100 * month + numbers.get("day", ones)
        _check_calendar_years(columns["year"], year, month)
    rows, distinct = pd.factorize(codes)
    texts = [
        f"{n // 100} w {n % 100}"
        if form == "weeks"
        else f"{n // 10_000} {n // 100 % 100} {n % 100}"
        for n in distinct
    ]
    seconds = TEXT_FORMATS[form](pd.Index(texts, dtype="str"))
    return pd.Series(pd.to_datetime(seconds, unit="s")[rows])


def time_cells(
    times: pd.Index | np.ndarray, parts: Sequence[str], count: int
) -> list[pd.Index | np.ndarray]:
    """Returns `times` as `count` columns. Two columns without `parts` are a date and an hour."""
    if count == 1:
        return [times]
    if not isinstance(times, pd.DatetimeIndex):  # The times have several offsets from UTC.
        times = pd.DatetimeIndex([timestamp.tz_localize(None) for timestamp in times])
    times = times.tz_localize(None)
    if "week" in parts:
        return [times.isocalendar()[part].to_numpy("int64") for part in parts]
    whole_hours = not (times.dropna().as_unit("s").asi8 % 3600).any()
    cells = {"date": times.normalize()}
    cells["hour"] = times.hour if whole_hours else times.strftime("%H:%M:%S")
    return [cells[p] if p in cells else getattr(times, p) for p in parts or ("date", "hour")]


def _mostly(cells: Cells, pattern: str) -> bool:
    matches = cells.texts.str.lower().str.fullmatch(pattern)
    return bool(2 * cells.counts[matches].sum() > cells.counts[cells.texts != ""].sum())


def _named_part(cells: Cells) -> str:
    """Returns the part that a column's words or else its header name, or ""."""
    if _mostly(cells, rf"({_MONTHS})[a-z]*\.?"):
        return "month"
    parts = [part for part, prefix in _PREFIXES.items() if _mostly(cells, rf"({prefix}) ?[0-9]+")]
    header = str(cells.column.name).lower().strip()
    parts += [part for part, pattern in _HEADERS.items() if re.search(pattern, header)]
    return next(iter(parts), "")


def _period(cells: Cells) -> str:
    """Returns the part that numbers beside a year stand for, judging by how far they count."""
    highest = _numbers(cells.column, "").max()
    if highest == 12:
        return "month"
    if highest in (52, 53):
        return "week"
    if highest == 4 and len(cells.column) > 4:
        return "quarter"
    raise ValueError(
        f"{cells.cite(0)} may be a month, a quarter or a week. Give --time-format months, quarters "
        "or weeks (in Python, to read_table or for_data)."
    )


def _numbers(column: pd.Series, part: str) -> np.ndarray:
    """Returns the number in each cell of a part's column, or 0 if it has none."""
    cells, digits = Cells(column), "{4}" if part == "year" else "{1,2}"
    number = re.compile(rf"(?:(?:{_PREFIXES.get(part, '')}) ?)?([0-9]{digits})(?:[.,]0)?")
    names = _MONTHS.split("|") if part == "month" else []

    def parse(text: str) -> int:
        if text[:3] in names and text.removesuffix(".").isalpha():
            return names.index(text[:3]) + 1
        return int(match[1]) if (match := number.fullmatch(text)) else 0

    return np.asarray(np.array([parse(text) for text in cells.texts.str.lower()], int)[cells.codes])


def _check_calendar_years(column: pd.Series, year: np.ndarray, month: np.ndarray) -> None:
    """Raises `ValueError` if sorted rows start each new year in another month than January."""
    moves, jumps = abs(np.diff(month)), abs(np.diff(12 * year + month))
    is_sorted = np.isin(moves, (1, 11)).sum() >= _IN_ORDER * (moves > 0).sum()
    stays, turns_early = (moves == 11) & (jumps == 11), (moves == 1) & (jumps == 13)
    if is_sorted and stays.any() and turns_early.any() and not (jumps[moves == 11] == 1).any():
        raise ValueError(
            f"{row_location(column.index, int(stays.argmax()) + 1)}: {column.name} stays the same "
            "between December and January, as a fiscal year does. Give the calendar's years."
        )
