"""Read a time column, and write one.

Times are those on the wall clock. People's days follow it, so with it the value of a day ago is
the same number of steps back on both sides of a daylight-saving change.
"""

import datetime
import re
import zoneinfo
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kseq.tasks.forecast.data.cells import Cells
from kseq.tasks.forecast.data.dates import DAY, OF_NUMBERS, OF_WORDS, ORDERS, Formats, as_words
from kseq.tasks.forecast.data.spelling import Readings, Spelling, choose, fitting

NO_TIME = np.iinfo("int64").min  # Which is NumPy's NaT.

_CLOCK = (
    r"(?P<hour>[0-9]{1,2})(?::(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:\.[0-9]+)?))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<zone>z|utc|gmt)?(?:(?P<sign>[+-])(?P<east>[0-9]{2}):?(?P<east_minute>[0-9]{2})?)?"
)
_DATE_AND_CLOCK = r"^(?P<date>.*?)(?:[t_, ]+(?P<clock>[0-9]{1,2}(?::| ?[ap]\.?m).*))?$"
_PERIODS = {"weeks": r"week|woche|sema[in]|wk$|^kw$", "quarters": r"quart|qtr|trimest"}
_HEADERS = {
    "months": "month",
    "steps": "step",
    "spreadsheet": r"(?<!up)date|datum|fecha|day|week|month|quarter|日|^(ds|data|jour|tag)$",
}


@dataclass(frozen=True)
class Times:
    """A column of times.

    Attributes:
        wall: Seconds since 1970 on the wall clock, or step numbers; `NO_TIME` if unreadable.
        format: The column's spelling.
        east: If the times had a zone, each one's seconds east of UTC.
        zone: The zone in which to write later times.
    """

    wall: np.ndarray
    format: str = "iso"
    east: np.ndarray | None = None
    zone: Any = None

    @property
    def dated(self) -> bool:
        return self.format != "steps"

    @classmethod
    def joined(cls, parts: Sequence["Times"]) -> "Times":
        if len({part.dated for part in parts}) > 1:
            raise ValueError("One table has dates where another has step numbers.")
        wall = np.concatenate([part.wall for part in parts])
        offsets = [part.east for part in parts if part.east is not None]
        east = np.concatenate(offsets) if len(offsets) == len(parts) else None
        return cls(wall, parts[0].format, east, parts[-1].zone)

    def take(self, rows: np.ndarray) -> "Times":
        east = None if self.east is None else self.east[rows]
        return replace(self, wall=self.wall[rows], east=east)

    def spell(self, wall: np.ndarray, rows: np.ndarray) -> Any:
        """`wall` in this column's form. `rows` has each one's place in it, or -1 for a new time."""
        if not self.dated:
            return wall
        naive = pd.DatetimeIndex(wall.astype("datetime64[s]"))
        if self.east is None:
            return naive
        new = naive.tz_localize(self.zone, np.ones(len(wall), bool), nonexistent="NaT")
        stamps = _in_utc(wall - self.east[rows]).tz_convert(self.zone).where(rows >= 0, new)
        if not (moved := (stamps.tz_localize(None) != naive) & (rows >= 0)).any():
            return stamps
        # Each keeps the offset that it was given with, and a column of times could have only one.
        own = zip(stamps, moved, map(_fixed_zone, self.east[rows]), strict=True)
        return pd.Index([time.tz_convert(zone) if back else time for time, back, zone in own])


def parse_times(
    column: pd.Series,
    hours: pd.Series | None,
    flags: Spelling,
    expected: Sequence[str | None] = (),
    timezone: str | None = None,
) -> Times:
    """Reads times. A model's `expected` formats settle what the cells leave open."""
    if flags.time_format not in (None, *(formats := {**OF_WORDS, **OF_NUMBERS})):
        raise ValueError(f"time_format is one of {', '.join(formats)}; got {flags.time_format!r}.")
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if pd.api.types.is_datetime64_any_dtype(column):
        times = _of_stamps(pd.DatetimeIndex(column))
    else:
        cells, name = Cells(column), str(column.name).lower()
        expected = [*expected, *(form for form in _HEADERS if re.search(_HEADERS[form], name))]
        times = _of_numbers(cells, flags, expected) or _of_texts(cells, flags, expected)
        if (times.wall == NO_TIME).all() and (filled := cells.texts != "").any():
            raise ValueError(
                f"{cells.quote(filled.argmax())} and the cells under it are in no known format of "
                "times. Write them as 2024-01-31, as 2024-01-31 13:30, or as step numbers."
            )
        times = times.take(cells.codes)
    if hours is not None:
        if not times.dated:
            raise ValueError(f"The hours in {hours.name} need dates in {column.name}, not numbers.")
        cells = Cells(hours)
        clocks = _clock(cells.texts.str.lower().str.replace(r"^0 days |[.,]0$", "", regex=True))
        midnight = np.where(times.wall == NO_TIME, np.nan, times.wall // DAY * DAY)
        times = _at_clock(times, midnight, clocks[cells.codes])
    if timezone and times.east is not None:
        utc = _in_utc(np.where(times.wall == NO_TIME, NO_TIME, times.wall - times.east))
        return replace(_of_stamps(utc.tz_convert(timezone)), format=times.format)
    return times


def came_twice(wall: np.ndarray) -> np.ndarray:
    """Which times came twice as clocks went back, in the zone on Earth where most of them did."""
    times = wall.astype("datetime64[s]").tolist()
    answers = (
        [zone.utcoffset(time) > zone.utcoffset(time.replace(fold=1)) for time in times]  # type: ignore[operator]
        for zone in map(zoneinfo.ZoneInfo, sorted(zoneinfo.available_timezones()))
    )
    return np.array(max(answers, key=sum))


def _of_stamps(stamps: pd.DatetimeIndex) -> Times:
    wall = stamps.tz_localize(None).round("s").as_unit("s").asi8
    if stamps.tz is None:
        return Times(wall)
    east = wall - stamps.tz_convert(None).round("s").as_unit("s").asi8
    return Times(wall, "iso", east, stamps.tz)


def _of_numbers(cells: Cells, flags: Spelling, expected: Sequence[str | None]) -> Times | None:
    numbers = cells.values
    if not pd.api.types.is_numeric_dtype(numbers):
        # With four digits before its mark, a fraction is a month, as in 2024.01.
        is_number = cells.texts.str.fullmatch(r"-?[0-9]{1,15}([.,]0+)?|[0-9]{5,15}[.,][0-9]+")
        if 2 * cells.counts[is_number].sum() <= cells.counts[cells.texts != ""].sum():
            return None
        numbers = cells.texts.where(is_number).str.replace(",", ".")
    numbers = numbers.astype("float64").to_numpy()
    formats = _likely(OF_NUMBERS, numbers, flags)
    # A number that starts with a whole year is no step, and does not start with a day or a month.
    if formats.keys() & {"iso", "months", "weeks", "unix"}:
        unlikely = {"steps", *ORDERS[:2]} - ({"steps"} & set(expected))
        formats = {name: read for name, read in formats.items() if name not in unlikely}
    readings = {name: read(numbers) for name, read in formats.items()}
    form = _choose(cells, readings, slice(None), [*expected, "iso"])
    times = Times(_whole(readings[form]), form)
    in_utc = replace(times, east=np.zeros_like(times.wall), zone=datetime.UTC)
    return in_utc if form == "unix" else times


def _of_texts(cells: Cells, flags: Spelling, expected: Sequence[str | None]) -> Times:
    texts = cells.texts.where(cells.texts.str.contains("[0-9]"), "")
    if texts.str.fullmatch(r"([0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9:]{5,8})?)?").all():
        stamps = pd.to_datetime(texts, format="ISO8601", errors="coerce")  # Ten times as fast.
        if (stamps.notna() | (texts == "")).all():
            return _of_stamps(stamps)
    texts = texts.str.replace(r"^(\d{8})T(\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4", regex=True)
    texts = texts.str.lower().str.replace(r"\s+(at )?", " ", regex=True)
    parts = texts.str.extract(_DATE_AND_CLOCK).fillna("")
    days, dates = pd.factorize(parts["date"])
    words = pd.Index(list(map(as_words, dates)), dtype="str")
    # Jan 01 and Feb 01 are months, but Jan 01 and Jan 02 are days of an unknown year.
    months = words[words.str.fullmatch(r"[a-z]{3} ([0-2]\d|3[01])")].str[:3]
    if 2 * (months[1:] == months[:-1]).sum() > max(1, len(words) - 1):
        raise ValueError(f"{cells.quote(0)} and the dates like it need a year.")
    if cells.are(datetime.date).any() and (left := texts.str.match(r"\d\d?\W\d\d?\W")).any():
        raise ValueError(
            f"{cells.quote(left.argmax())} is text among dates that a spreadsheet has converted, "
            "which may have swapped their days and months. Give the file that it came from."
        )
    readings = {name: read(words) for name, read in _likely(OF_WORDS, words, flags).items()}
    dotted = dates.str.match(r"\d\d?\.\d").any()  # Those who write dots put the day first.
    form = _choose(cells, readings, days, [*expected, "day-first" * bool(dotted), "months"])
    clocks = _clock(parts["clock"].replace("", "0"))
    return _at_clock(Times(days, form), readings[form][days], clocks)


def _likely(formats: Formats, dates: Any, flags: Spelling) -> Formats:
    """Returns the formats that the flags allow, and that read a sample nearly as well as any."""
    sample, order = dates[:: len(dates) // 1000 + 1], flags.order or flags.time_format
    allowed = formats.keys() - (set(ORDERS) - {order} if order in ORDERS else set())
    read = {name: np.isfinite(formats[name](sample)).sum() for name in formats if name in allowed}
    likely = {name: formats[name] for name in read if 3 * read[name] >= 2 * max(read.values())}
    flagged = [name for name in (flags.time_format, order) if name and name in likely]
    return {name: likely[name] for name in flagged[:1]} or likely


def _choose(cells: Cells, readings: Readings, days: Any, expected: Sequence[str | None]) -> str:
    """Returns the spelling of the distinct dates. `days` has each value's place among them."""
    readings = fitting(readings, np.ones(len(next(iter(readings.values()))), int))
    gaps = {}
    if len(readings) > 1:
        gaps = {name: np.diff(np.unique(t[~np.isnan(t)])) for name, t in readings.items()}
    # Taking the days of 31/01/24 for years would scatter a series over decades.
    rivals = [gaps[name].sum() for name in ORDERS[:2] if name in gaps]
    if rivals and "year-first" in gaps and gaps["year-first"].sum() > 3 * rivals[0]:
        del readings["year-first"], gaps["year-first"]
    # The firsts of months also read as twelve days of each January, which is no even series.
    uneven = {name: gap.max() / gap.min() for name, gap in gaps.items() if len(gap)}
    even = [name for name in uneven if uneven[name] < 10 * min(uneven.values())]
    evenest = even[0] if len(even) == 1 and uneven[even[0]] < 5 else None
    header = str(cells.column.name).lower()
    periods = [form for form, words in _PERIODS.items() if re.search(words, header)]
    by_value = {name: times[days] for name, times in readings.items()}
    return choose(cells, by_value, [*periods, evenest, *expected])


def _at_clock(times: Times, midnight: np.ndarray, clocks: np.ndarray) -> Times:
    wall, east = _whole(midnight + clocks[:, 0]), clocks[:, 1]
    if np.isnan(east).all():
        return replace(times, wall=wall)
    wall[np.isnan(east)] = NO_TIME  # Among times with a zone, one without is no definite time.
    east = np.nan_to_num(east).astype(int)
    return Times(wall, times.format, east, _fixed_zone(east[wall.argmax()]))


def _clock(texts: Any) -> np.ndarray:
    """Returns each text's seconds since midnight and east of UTC; NaN where there are none."""
    codes, distinct = pd.factorize(texts)
    found = [re.fullmatch(_CLOCK, text) for text in distinct]
    clocks = np.array([_seconds(clock) if clock else (np.nan, np.nan) for clock in found])
    return np.asarray(clocks.reshape(-1, 2)[codes])


def _seconds(clock: re.Match[str]) -> tuple[float, float]:
    hour, minute, second, east, east_minute = (
        float(clock[name] or 0) for name in ("hour", "minute", "second", "east", "east_minute")
    )
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] == "p") if hour <= 12 else np.nan
    seconds = 3600 * hour + 60 * minute + second
    offset = (3600 * east + 60 * east_minute) * (-1 if clock["sign"] == "-" else 1)
    zoned = (clock["zone"] or clock["sign"]) and east < 24
    return seconds if seconds <= DAY else np.nan, offset if zoned else np.nan


def _whole(seconds: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(seconds), NO_TIME, np.rint(np.nan_to_num(seconds)).astype("int64"))


def _in_utc(seconds: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(seconds.astype("datetime64[s]"), tz="UTC")


def _fixed_zone(east: int) -> datetime.timezone:
    return datetime.timezone(datetime.timedelta(seconds=int(east)))
