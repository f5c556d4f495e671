"""Read a time column, and write one.

Times are those on the wall clock. People's days follow it, so with it the value of a day ago is
the same number of steps back on both sides of a daylight-saving change.
"""

import datetime
import re
import zoneinfo
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kseq.data.series.cells import as_text
from kseq.data.series.dates import parse_dates

DAY = 86_400
NO_TIME = np.iinfo("int64").min  # Which is NumPy's NaT.

_CLOCK = (
    r"(?P<hour>[0-9]{1,2})(?::(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:\.[0-9]+)?))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<zone>z|utc|gmt)?(?:(?P<sign>[+-])(?P<east>[0-9]{2}):?(?P<east_minute>[0-9]{2})?)?"
)
_DATE_AND_CLOCK = r"^(?P<date>.*?)(?:[t_, ]+(?P<clock>[0-9]{1,2}(?::| ?[ap]\.?m).*))?$"
_DIGITS = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_UNIX = (6e8, 4.1e9)  # Seconds, from 1989 to 2099.
SERIAL_DAYS = (20_000, 60_000)
"""A spreadsheet's numbers for the days from 1954 to 2064."""

_SERIAL_OF_1970 = 25_569
_NAMES_A_DATE = re.compile(
    r"(?<!up)date|datum|fecha|day|week|month|quarter|日|^(ds|data|jour|tag)$"
)


@dataclass(frozen=True)
class Times:
    """A column of times.

    Attributes:
        wall: Seconds since 1970 on the wall clock, or step numbers; `NO_TIME` if unreadable.
        dated: False for step numbers.
        east: If the times had a zone, each one's seconds east of UTC.
        zone: The zone in which to write such times.
    """

    wall: np.ndarray
    dated: bool = True
    east: np.ndarray | None = None
    zone: Any = None

    @classmethod
    def joined(cls, parts: Sequence["Times"]) -> "Times":
        if len({part.dated for part in parts}) > 1:
            raise ValueError("One table has dates where another has step numbers.")
        wall = np.concatenate([part.wall for part in parts])
        offsets = [part.east for part in parts if part.east is not None]
        east = np.concatenate(offsets) if len(offsets) == len(parts) else None
        return cls(wall, parts[0].dated, east, parts[-1].zone)

    def take(self, rows: np.ndarray) -> "Times":
        east = None if self.east is None else self.east[rows]
        return Times(self.wall[rows], self.dated, east, self.zone)

    def spell(self, wall: np.ndarray, rows: np.ndarray) -> Any:
        """`wall` in this column's form. `rows` has each one's place in it, or -1 for a new time."""
        if not self.dated:
            return wall
        naive = pd.DatetimeIndex(wall.astype("datetime64[s]"))
        if self.east is None:
            return naive
        own = pd.DatetimeIndex((wall - self.east[rows]).astype("datetime64[s]"), tz="UTC")
        new = naive.tz_localize(self.zone, np.ones(len(wall), bool), nonexistent="NaT")
        return own.tz_convert(self.zone).where(rows >= 0, new)


def parse_times(
    column: pd.Series, hours: pd.Series | None, day_first: bool | None, timezone: str | None
) -> Times:
    """Times with a zone are moved to `timezone`, if one is given."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if pd.api.types.is_datetime64_any_dtype(column):
        times = _of_stamps(pd.DatetimeIndex(column))
    else:
        times = _of_serials(column) or _of_numbers(column) or _of_text(column, day_first)
    if hours is not None:
        if not times.dated:
            raise ValueError(f"The hours in {hours.name} need dates in {column.name}, not numbers.")
        seconds, _ = _clock(
            as_text(hours).str.lower().str.replace(r"^0 days |[.,]0$", "", regex=True)
        )
        midnight = np.where(times.wall == NO_TIME, np.nan, times.wall // DAY * DAY)
        times = Times(_whole(midnight + seconds), True, times.east, times.zone)
    if timezone and times.east is not None:
        utc = np.where(times.wall == NO_TIME, NO_TIME, times.wall - times.east)
        stamps = pd.DatetimeIndex(utc.astype("datetime64[s]"), tz="UTC")
        return _of_stamps(stamps.tz_convert(timezone))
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
    return Times(wall, True, wall - stamps.tz_convert(None).round("s").as_unit("s").asi8, stamps.tz)


def _of_serials(column: pd.Series) -> Times | None:
    """Dates that a spreadsheet saved as numbers. Only the name tells them from step numbers."""
    if not _NAMES_A_DATE.search(str(column.name).lower()):
        return None
    codes, texts = pd.factorize(as_text(column))
    numbers = texts.where(texts.str.fullmatch(r"[0-9]{1,15}([.,][0-9]+)?")).str.replace(",", ".")
    days = numbers.astype("float64").to_numpy()[codes]
    is_serial = (SERIAL_DAYS[0] <= days) & (days < SERIAL_DAYS[1])
    if is_serial.sum() <= max(0.5 * len(days), 0.95 * np.isfinite(days).sum()):
        return None
    return Times(_whole(np.where(is_serial, (days - _SERIAL_OF_1970) * DAY, np.nan)))


def _of_numbers(column: pd.Series) -> Times | None:
    """Whole numbers: dates such as 20240131, Unix times, or else step numbers."""
    if not pd.api.types.is_numeric_dtype(column):
        text = as_text(column)
        whole = text.str.fullmatch(r"-?[0-9]{1,15}(\.0+)?|[0-9]{10}\.[0-9]+")
        if not whole.mean() > 0.5:
            return None
        column = text.where(whole)
    numbers = column.astype("float64").to_numpy()
    numbers = np.where(numbers > _UNIX[0], np.rint(numbers), numbers)
    numbers = np.where((numbers == np.floor(numbers)) & (abs(numbers) < 1e15), numbers, np.nan)
    real = numbers[~np.isnan(numbers)]
    low, high = (real.min(), real.max()) if len(real) else (0, 0)
    digits = str(int(low))
    if len(digits) in _DIGITS and re.match("19|20", digits):
        text = as_text(pd.Series(numbers))
        stamps = pd.to_datetime(text, format=_DIGITS[len(digits)], errors="coerce")
        if stamps.count() > 0.9 * len(real):
            return _of_stamps(pd.DatetimeIndex(stamps))
        if len(digits) == 6 and low // 100 < high // 100 and set(real % 100) <= set(range(1, 54)):
            return _of_text(text.str.replace(r"(..)$", r"-W\1", regex=True), None)  # Weeks.
    for unit in (1, 1000):
        if unit * _UNIX[0] < low and high < unit * _UNIX[1]:
            return Times(_whole(numbers / unit), True, np.zeros(len(numbers), int), datetime.UTC)
    return Times(_whole(numbers), dated=False)


def _of_text(column: pd.Series, day_first: bool | None) -> Times:
    codes, texts = pd.factorize(as_text(column))
    if texts.str.fullmatch(r"([0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9:]{5,8})?)?").all():
        stamps = pd.to_datetime(texts, format="ISO8601", errors="coerce")  # Ten times as fast.
        if (stamps.notna() | (texts == "")).all():
            return Times(_of_stamps(stamps).wall[codes])
    texts = texts.str.replace(r"^(\d{8})T(\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4", regex=True)
    parts = (
        texts.str.lower().str.replace(r"\s+(at )?", " ", regex=True).str.extract(_DATE_AND_CLOCK)
    )
    days, distinct = pd.factorize(parts["date"].fillna(""))
    dates = parse_dates(list(distinct), str(column.name), day_first)[days]
    seconds, east = _clock(parts["clock"].fillna("").replace("", "0"))
    wall = _whole(np.where(np.isnat(dates), np.nan, dates.astype(int) * float(DAY)) + seconds)
    if np.isnan(east).all():
        return Times(wall[codes])
    wall[np.isnan(east)] = NO_TIME  # Among times with a zone, one without is no definite time.
    east = np.nan_to_num(east).astype(int)
    zone = datetime.timezone(datetime.timedelta(seconds=int(east[wall.argmax()])))
    return Times(wall[codes], True, east[codes], zone)


def _clock(texts: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Seconds since midnight, and seconds east of UTC; NaN where there are none."""
    codes, distinct = pd.factorize(texts)
    found = [re.fullmatch(_CLOCK, text) for text in distinct]
    clocks = np.array([_seconds(one) if one else (np.nan, np.nan) for one in found]).reshape(-1, 2)
    return clocks[codes, 0], clocks[codes, 1]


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
