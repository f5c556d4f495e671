"""Parses a time column, and converts times back for output.

Times are wall-clock times. People's days follow the wall clock, so the value of a day ago is then
the same number of steps back on both sides of a daylight-saving change.
"""

import datetime
import re
import zoneinfo
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kseq.tasks.forecast.data.parsing.cells import Cells
from kseq.tasks.forecast.data.parsing.date_parts import FORMS
from kseq.tasks.forecast.data.parsing.fiscal_years import find_fiscal_years, spell_years
from kseq.tasks.forecast.data.parsing.formats import (
    Candidates,
    TableFormat,
    choose_format,
    plausible_formats,
)
from kseq.tasks.forecast.data.timing.dates import (
    DAY,
    NUMBER_FORMATS,
    ORDERS,
    TEXT_FORMATS,
    Formats,
    normalize_date,
)

NO_TIME = np.iinfo("int64").min  # This is NumPy's NaT.

_CLOCK = (
    r"(?P<hour>[0-9]{1,2})(?::(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:\.[0-9]+)?))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<zone>z|utc|gmt)?(?:(?P<sign>[+-])(?P<east>[0-9]{2}):?(?P<east_minute>[0-9]{2})?)?"
)
_DATE_AND_CLOCK = r"^(?P<date>.*?)(?:[t_, ]+(?P<clock>[0-9]{1,2}(?::| ?[ap]\.?m).*))?$"
_STRONG_HINTS = {"weeks": r"week|woche|sema[in]|wk$|^kw$", "quarters": r"quart|qtr|trimest"}
"""Header patterns whose format is preferred to all others, even to the one that a model expects."""
_WEAK_HINTS = {
    "months": "month",
    "steps": "step",
    "spreadsheet": r"(?<!up)date|datum|fecha|day|week|month|quarter|日|^(ds|data|jour|tag)$",
}
"""Header patterns whose format counts only after even spacing and what a model expects."""


@dataclass(frozen=True)
class Times:
    """A parsed column of times.

    Attributes:
        wall: Seconds since 1970 on the wall clock, or step numbers; `NO_TIME` if unreadable.
        format: The name of the column's format.
        utc_offset: Each time's offset in seconds east of UTC, if the times had a zone.
        zone: The time zone in which to write later times.
        year_label: One of the cells, such as "2015/16", if the steps are years with such labels.
    """

    wall: np.ndarray
    format: str = "iso"
    utc_offset: np.ndarray | None = None
    zone: datetime.tzinfo | None = None
    year_label: str | None = None

    @property
    def dated(self) -> bool:
        """Whether the times are dates rather than step numbers."""
        return self.format != "steps"

    @classmethod
    def concatenate(cls, parts: Sequence["Times"]) -> "Times":
        """Joins the times of several tables, keeping UTC offsets only if all tables have them."""
        if len({part.dated for part in parts}) > 1:
            raise ValueError("One table has dates where another has step numbers.")
        wall = np.concatenate([part.wall for part in parts])
        offsets = [part.utc_offset for part in parts if part.utc_offset is not None]
        utc_offset = np.concatenate(offsets) if len(offsets) == len(parts) else None
        return cls(wall, parts[0].format, utc_offset, parts[-1].zone, parts[0].year_label)

    def take(self, rows: np.ndarray) -> "Times":
        offsets = None if self.utc_offset is None else self.utc_offset[rows]
        return replace(self, wall=self.wall[rows], utc_offset=offsets)

    def to_timestamps(self, wall: np.ndarray, rows: np.ndarray) -> pd.Index | np.ndarray:
        """Converts wall-clock times to timestamps in this column's zone, or returns step numbers.

        `rows` holds the index of each time in this column, or -1 for a time that is not in it.
        """
        if not self.dated:
            return spell_years(wall, self.year_label) if self.year_label else wall
        naive = pd.DatetimeIndex(wall.astype("datetime64[s]"))
        if self.utc_offset is None:
            return naive
        new = naive.tz_localize(self.zone, np.ones(len(wall), bool), nonexistent="NaT")
        times = _in_utc(wall - self.utc_offset[rows]).tz_convert(self.zone).where(rows >= 0, new)
        if not (moved := (times.tz_localize(None) != naive) & (rows >= 0)).any():
            return times
        # Each time keeps its original offset. A DatetimeIndex has only one zone, so use objects.
        entries = zip(times, moved, map(_fixed_zone, self.utc_offset[rows]), strict=True)
        return pd.Index([t.tz_convert(zone) if is_moved else t for t, is_moved, zone in entries])


def parse_times(
    column: pd.Series,
    hours: pd.Series | None,
    flags: TableFormat,
    expected: Sequence[str | None] = (),
    timezone: str | None = None,
) -> Times:
    """Parses a column of dates, times or step numbers.

    Args:
        column: The time column.
        hours: A separate column with the time of day, if there is one.
        flags: The format options that the user gave.
        expected: The formats to prefer if the cells fit several, most likely first.
        timezone: The zone to convert to, if the times have UTC offsets.
    """
    if flags.time_format not in (None, *(formats := {**TEXT_FORMATS, **NUMBER_FORMATS})):
        raise ValueError(f"time_format is one of {', '.join(formats)}; got {flags.time_format!r}.")
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if pd.api.types.is_datetime64_any_dtype(column):
        times = _from_timestamps(pd.DatetimeIndex(column))
    else:
        cells, name = Cells(column), str(column.name).lower()
        expected = [*expected, *(fmt for fmt, hint in _WEAK_HINTS.items() if re.search(hint, name))]
        times = (
            _from_numbers(cells, flags, expected)
            or _from_year_labels(cells, flags, expected)
            or _from_texts(cells, flags, expected)
        )
        if (times.wall == NO_TIME).all() and (filled := cells.texts != "").any():
            raise ValueError(
                f"{cells.cite(filled.argmax())} and the cells under it are in no known format of "
                "times. Write them as 2024-01-31, as 2024-01-31 13:30, or as step numbers."
            )
        times = times.take(cells.codes)
    if hours is not None:
        if not times.dated:
            raise ValueError(f"The columns {column.name}, {hours.name} make no date. {FORMS}")
        cells = Cells(hours)
        texts = cells.texts.str.lower().str.replace(r"^0 days |[.,]0$", "", regex=True)
        clocks = _parse_clock(texts)
        midnight = np.where(times.wall == NO_TIME, np.nan, times.wall // DAY * DAY)
        times = _add_time_of_day(times, midnight, clocks[cells.codes])
    if timezone and times.utc_offset is not None:
        utc = _in_utc(np.where(times.wall == NO_TIME, NO_TIME, times.wall - times.utc_offset))
        return replace(_from_timestamps(utc.tz_convert(timezone)), format=times.format)
    return times


def in_repeated_hour(wall: np.ndarray) -> np.ndarray:
    """Returns a mask of the times that occurred twice because clocks went back.

    The zone is unknown, so it uses the one in which the most of these times were repeated.
    """
    times = wall.astype("datetime64[s]").tolist()
    masks = (
        [zone.utcoffset(time) > zone.utcoffset(time.replace(fold=1)) for time in times]  # type: ignore[operator]
        for zone in map(zoneinfo.ZoneInfo, sorted(zoneinfo.available_timezones()))
    )
    return np.array(max(masks, key=sum))


def _from_timestamps(timestamps: pd.DatetimeIndex) -> Times:
    wall = timestamps.tz_localize(None).round("s").as_unit("s").asi8
    if timestamps.tz is None:
        return Times(wall)
    offsets = wall - timestamps.tz_convert(None).round("s").as_unit("s").asi8
    return Times(wall, "iso", offsets, timestamps.tz)


def _from_numbers(cells: Cells, flags: TableFormat, expected: Sequence[str | None]) -> Times | None:
    """Parses times such as 20240131 or 45292. Returns `None` unless most cells are numbers."""
    numbers = cells.values
    if not pd.api.types.is_numeric_dtype(numbers):
        # With four digits before its mark, a fraction is a month, as in 2024.01.
        is_number = cells.texts.str.fullmatch(r"-?[0-9]{1,15}([.,]0+)?|[0-9]{5,15}[.,][0-9]+")
        if 2 * cells.counts[is_number].sum() <= cells.counts[cells.texts != ""].sum():
            return None
        numbers = cells.texts.where(is_number).str.replace(",", ".")
    numbers = numbers.astype("float64").to_numpy()
    formats = _shortlist(NUMBER_FORMATS, numbers, flags)
    # Numbers that read as dates with a full year are unlikely to be steps, or day- or month-first.
    if formats.keys() & {"iso", "months", "weeks", "unix"}:
        unlikely = {"steps", *ORDERS[:2]} - ({"steps"} & set(expected))
        formats = {name: parse for name, parse in formats.items() if name not in unlikely}
    candidates = {name: parse(numbers) for name, parse in formats.items()}
    chosen = _best_format(cells, candidates, slice(None), [*expected, "iso"])
    times = Times(_round_seconds(candidates[chosen]), chosen)
    in_utc = replace(times, utc_offset=np.zeros_like(times.wall), zone=datetime.UTC)
    return in_utc if chosen == "unix" else times


def _from_year_labels(
    cells: Cells, flags: TableFormat, expected: Sequence[str | None]
) -> Times | None:
    """Parses years such as 2015/16 or FY15. Returns `None` unless most cells are of that kind."""
    if flags.time_format in ("months", "weeks"):
        return None
    found = find_fiscal_years(cells, "steps" in (flags.time_format, *expected))
    return Times(_round_seconds(found.years), "steps", year_label=found.example) if found else None


def _from_texts(cells: Cells, flags: TableFormat, expected: Sequence[str | None]) -> Times:
    """Parses textual dates, each with an optional time of day and UTC offset."""
    texts = cells.texts.where(cells.texts.str.contains("[0-9]"), "")
    if texts.str.fullmatch(r"([0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9:]{5,8})?)?").all():
        iso = pd.to_datetime(texts, format="ISO8601", errors="coerce")  # Ten times as fast.
        if (iso.notna() | (texts == "")).all():
            return _from_timestamps(iso)
    texts = texts.str.replace(r"^(\d{8})T(\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4", regex=True)
    texts = texts.str.lower().str.replace(r"\s+(at )?", " ", regex=True)
    parts = texts.str.extract(_DATE_AND_CLOCK).fillna("")
    days, dates = pd.factorize(parts["date"])
    words = pd.Index(list(map(normalize_date, dates)), dtype="str")
    # Jan 01 and Feb 01 are months, but Jan 01 and Jan 02 are days of an unknown year.
    months = words[words.str.fullmatch(r"[a-z]{3} ([0-2]\d|3[01])")].str[:3]
    if 2 * (months[1:] == months[:-1]).sum() > max(1, len(words) - 1):
        raise ValueError(f"{cells.cite(0)} and the dates like it need a year.")
    if cells.has_type(datetime.date).any() and (left := texts.str.match(r"\d\d?\W\d\d?\W")).any():
        raise ValueError(
            f"{cells.cite(left.argmax())} is text among dates that a spreadsheet has converted, "
            "which may have swapped their days and months. Give the file that it came from."
        )
    parsed = {name: parse(words) for name, parse in _shortlist(TEXT_FORMATS, words, flags).items()}
    dotted = dates.str.match(r"\d\d?\.\d").any()  # Dates with dots have the day first.
    chosen = _best_format(cells, parsed, days, [*expected, "day-first" * bool(dotted), "months"])
    clocks = _parse_clock(parts["clock"].replace("", "0"))
    return _add_time_of_day(Times(days, chosen), parsed[chosen][days], clocks)


def _shortlist(formats: Formats, dates: pd.Index | np.ndarray, flags: TableFormat) -> Formats:
    """Returns the formats that the flags allow, and that parse a sample nearly as well as any."""
    sample, order = dates[:: len(dates) // 1000 + 1], flags.order or flags.time_format
    allowed = formats.keys() - (set(ORDERS) - {order} if order in ORDERS else set())
    hits = {name: np.isfinite(formats[name](sample)).sum() for name in formats if name in allowed}
    likely = {name: formats[name] for name in hits if 3 * hits[name] >= 2 * max(hits.values())}
    flagged = [name for name in (flags.time_format, order) if name and name in likely]
    return {name: likely[name] for name in flagged[:1]} or likely


def _best_format(
    cells: Cells, parsed: Candidates, days: np.ndarray | slice, expected: Sequence[str | None]
) -> str:
    """Returns the format of a column's dates, judging by its header, spacing and `expected`.

    `parsed` holds the distinct dates in each format, and `days` each value's index among them.
    """
    parsed = plausible_formats(parsed, np.ones(len(next(iter(parsed.values()))), int))
    gaps = {}
    if len(parsed) > 1:
        gaps = {name: np.diff(np.unique(t[~np.isnan(t)])) for name, t in parsed.items()}
    # Taking the days of 31/01/24 for years would scatter a series over decades.
    rivals = [gaps[name].sum() for name in ORDERS[:2] if name in gaps]
    if rivals and "year-first" in gaps and gaps["year-first"].sum() > 3 * rivals[0]:
        del parsed["year-first"], gaps["year-first"]
    # Prefer even spacing: the firsts of months also parse as twelve days of each January.
    uneven = {name: gap.max() / gap.min() for name, gap in gaps.items() if len(gap)}
    even = [name for name in uneven if uneven[name] < 10 * min(uneven.values())]
    evenest = even[0] if len(even) == 1 and uneven[even[0]] < 5 else None
    header = str(cells.column.name).lower()
    periods = [fmt for fmt, hint in _STRONG_HINTS.items() if re.search(hint, header)]
    by_value = {name: times[days] for name, times in parsed.items()}
    return choose_format(cells, by_value, [*periods, evenest, *expected])


def _add_time_of_day(times: Times, midnight: np.ndarray, clocks: np.ndarray) -> Times:
    """Returns `times` set to `midnight` plus the times of day and UTC offsets in `clocks`."""
    wall, offsets = _round_seconds(midnight + clocks[:, 0]), clocks[:, 1]
    if np.isnan(offsets).all():
        return replace(times, wall=wall)
    wall[np.isnan(offsets)] = NO_TIME  # Among zoned times, one without a zone is ambiguous.
    offsets = np.nan_to_num(offsets).astype(int)
    return Times(wall, times.format, offsets, _fixed_zone(offsets[wall.argmax()]))


def _parse_clock(texts: pd.Index | pd.Series) -> np.ndarray:
    """Returns each text's seconds since midnight and UTC offset, shape `(n, 2)`, NaN if absent."""
    codes, distinct = pd.factorize(texts)
    matches = [re.fullmatch(_CLOCK, text) for text in distinct]
    clocks = np.array([_clock_seconds(clock) if clock else (np.nan, np.nan) for clock in matches])
    return np.asarray(clocks.reshape(-1, 2)[codes])


def _clock_seconds(clock: re.Match[str]) -> tuple[float, float]:
    """Returns the seconds since midnight and the UTC offset of a match of `_CLOCK`, or NaN."""
    hour, minute, second, east, east_minute = (
        float(clock[name] or 0) for name in ("hour", "minute", "second", "east", "east_minute")
    )
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] == "p") if hour <= 12 else np.nan
    seconds = 3600 * hour + 60 * minute + second
    offset = (3600 * east + 60 * east_minute) * (-1 if clock["sign"] == "-" else 1)
    zoned = (clock["zone"] or clock["sign"]) and east < 24
    return seconds if seconds <= DAY else np.nan, offset if zoned else np.nan


def _round_seconds(seconds: np.ndarray) -> np.ndarray:
    """Rounds seconds to integers, with `NO_TIME` for NaN."""
    return np.where(np.isnan(seconds), NO_TIME, np.rint(np.nan_to_num(seconds)).astype("int64"))


def _in_utc(seconds: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(seconds.astype("datetime64[s]"), tz="UTC")


def _fixed_zone(utc_offset: int) -> datetime.timezone:
    return datetime.timezone(datetime.timedelta(seconds=int(utc_offset)))
