"""Proposes calendars for rows that are weeks apart: rules for a month, and fiscal years."""

from calendar import day_name
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.frequency import YEAR, Frequency
from kseq.tasks.forecast.data.timing.opening_hours import never_open
from kseq.tasks.forecast.data.timing.timetable import (
    LAST_DATE,
    day_in,
    month_of,
    nearest_slot,
    weekday_of,
)

_MIN_DAYS = 4  # Some rule or other fits any fewer days.
_MONTH_DAYS = YEAR / DAY / 12
_WEEKENDS = ((5, 6), (4, 5), (6,))
_FISCAL_WEEKS = ((4, 4, 5) * 4, (4,) * 13, (13,) * 4, (12, 12, 12, 16), (26, 26), (52,))
_YEAR_ENDS = (0, 3, 1, 4)
"""The most days by which a fiscal year's boundary follows a month's end, in the usual rules: the
last such weekday of the month or the nearest to its end, and the days after those two."""


class _Rule(NamedTuple):
    """A way to move any of `dates` of a month, by `shift` days for each weekday."""

    name: str
    dates: tuple[int, ...]
    shift: tuple[int, ...]


def _move(weekdays: set[int], direction: int, nth: int = 0) -> tuple[int, ...]:
    """Returns the days from each weekday to the `nth` of `weekdays` that is on or beyond it."""
    moves = range(0, 14 * direction, direction)
    return tuple([move for move in moves if (day + move) % 7 in weekdays][nth] for day in range(7))


def _rules() -> list[_Rule]:
    """Returns the rules for a day of a month, the likeliest first."""
    dates = (0, LAST_DATE, 14, *range(1, 14), *range(15, LAST_DATE))
    weeks = [set(range(7)) - set(weekend) for weekend in _WEEKENDS]
    rules = [_Rule("a fixed date", dates, (0,) * 7)]
    rules += [_Rule("a business day", dates[1:], _move(weeks[0], -1))]
    rules += [_Rule("a business day", dates, _move(weeks[0], 1))]
    for day in range(7):
        rules += [_Rule(f"a {day_name[day]}", (0, 7, 14, 21), _move({day}, 1))]
        rules += [_Rule(f"the last {day_name[day]}", (LAST_DATE,), _move({day}, -1))]
    for week, nth in [(weeks[1], 0), (weeks[2], 0), *((weeks[0], nth) for nth in range(1, 10))]:
        rules += [_Rule("a business day", (0,), _move(week, 1, nth))]
        rules += [_Rule("a business day", (LAST_DATE,), _move(week, -1, nth))]
    return rules


def calendars(days: np.ndarray, gap: float) -> Iterator[Frequency]:
    """Yields calendars that the sorted, distinct `days` may follow, the likeliest first.

    `gap` is the median number of days between two rows of a series.
    """
    if len(days) < _MIN_DAYS:
        return
    monthly = _monthly(days, gap)
    yield monthly
    if monthly.count == 1 and len(monthly.slots) == 3:
        yield from _open_months(monthly, days)
    if not (np.diff(days) % 7).any():
        for weeks in _FISCAL_WEEKS:
            if min(weeks) <= gap / 7 <= max(weeks) + 1:
                yield from _fiscal(days, weeks)


def _monthly(days: np.ndarray, gap: float) -> Frequency:
    """Returns the rule that has the most of `days`: for one to three days in every n-th month."""
    count, times = max(1, round(gap / _MONTH_DAYS)), int(np.clip(round(_MONTH_DAYS / gap), 1, 3))
    first, last = month_of(days[[0, -1]]) // count + [-1, 2]
    months = np.arange(first * count, last * count).reshape(-1, count, 1)
    dates = day_in(months, np.arange(LAST_DATE + 1))
    most, best = -1, Frequency("month", count)
    for rule in _rules():
        unmoved = dates[..., rule.dates]
        hits = np.isin(unmoved + np.take(rule.shift, weekday_of(unmoved)), days).sum(axis=0)
        month = int(hits.max(axis=1).argmax())
        chosen: list[int] = []
        hits, total = hits[month], 0
        while len(chosen) < times and hits.max() >= 0:
            chosen.append(rule.dates[hits.argmax()])
            total += hits.max()
            apart = abs(np.array(rule.dates) - chosen[-1])
            hits = np.where(np.minimum(apart, 31 - apart) < 7, -1, hits)
        if total > most and len(chosen) == times:
            period = (str(Frequency("month", count)), "half month", "third of a month")[times - 1]
            ends: dict[tuple[int, ...], str] = {(0,): "the first", (LAST_DATE,): "the last"}
            is_end = rule.name == "a business day" and 0 in rule.shift and tuple(chosen) in ends
            day = f"{ends[tuple(chosen)]} business day" if is_end else rule.name
            slots = tuple(number for date in sorted(chosen) for number in (month, date, 0))
            most, best = (
                total,
                Frequency("calendar", count, slots, rule.shift, f"{period}, on {day}"),
            )
    return best


def _open_months(monthly: Frequency, days: np.ndarray) -> Iterator[Frequency]:
    """Yields a monthly calendar without the months of the year that never have a row, if any."""
    months = np.unique(nearest_slot(monthly.timetable, (days, np.zeros_like(days)))[0])
    span = np.arange(months[0], months[-1] + 1)
    seen, chances = (np.bincount(m % 12, minlength=12) for m in (months, span))
    is_open = ~never_open(seen, chances)
    if 1 < is_open.sum() < 12:
        open_months: list[int] = np.flatnonzero(is_open).tolist()
        slots = tuple(n for month in open_months for n in (month, *monthly.slots[1:]))
        name = f"month of a season ({is_open.sum()} a year)"
        yield Frequency("calendar", 12, slots, monthly.shift, name)


def _fiscal(days: np.ndarray, weeks: tuple[int, ...]) -> Iterator[Frequency]:
    """Yields a fiscal calendar with periods of so many `weeks` that has all `days`, if one does.

    Years have 52 weeks, unless the days show a 53rd. Then a year ends on a weekday near the end of
    a month, and the periods count on from the last such end, or back from the next.
    """
    name = f"fiscal period ({len(weeks)} a year)"
    turns = dict.fromkeys(weeks[n:] + weeks[:n] for n in range(len(weeks)))
    patterns = [7 * np.cumsum((0, *turn[:-1])) for turn in turns]
    for starts in patterns:
        if np.isin((days - days[0]) % 364, starts).all():
            slots = tuple(np.sort((days[0] + starts) % 364) * DAY)
            even = Frequency("second", weeks[0] * 7 * DAY)
            yield even if len(turns) == 1 else Frequency("timetable", 364, slots, name=name)
            return

    first, last = month_of(days[[0, -1]]) // 12 + [-2, 3]
    month_ends = day_in(np.arange(first * 12, last * 12).reshape(-1, 12).T, LAST_DATE)
    unusual = sorted(set(range(-15, 16)) - set(_YEAR_ENDS), key=abs)
    rules = [(late, 0) for late in _YEAR_ENDS]
    rules += [(late, back) for back in range(len(weeks) - 1, 0, -1) for late in _YEAR_ENDS]
    for late, back in rules + [(late, 0) for late in unusual]:
        shift = late - (np.arange(7) + late - weekday_of(days[0])) % 7
        year_ends = month_ends + shift[weekday_of(month_ends)]
        for starts in patterns:
            offsets = starts - starts[back]
            hits = np.isin(year_ends[..., None] + offsets, days).sum(axis=(1, 2))
            if hits.max() == len(days):
                slots = tuple(n for offset in offsets for n in (hits.argmax(), LAST_DATE, offset))
                yield Frequency("calendar", 12, slots, tuple(shift), name)
                return
