"""Finds the weekdays and the times of day that never have a row, and tells them from chance."""

import math
from calendar import day_name

import numpy as np
import pandas as pd

from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.frequency import JITTER, Frequency
from kseq.tasks.forecast.data.timing.timetable import weekday_of

MAX_SLOTS = 7 * 24 * 60
HOURS_IN_WEEK = 7 * 24

_CHANCE = 0.01  # A pattern that random gaps would make more often than this is no timetable.
_MIN_FILL = 0.6  # With fewer rows in the open times, the table is a log of events.
_WEEKDAYS = weekday_of(np.arange(7))  # The weekday of each day of a cycle, which starts with 1970.


def weekly_timetable(plain: Frequency, wall: np.ndarray, series: np.ndarray) -> Frequency | None:
    """Returns the timetable of a day or a week that the rows keep to, or `None` if there is none.

    A time is open if any series has a row at it. `plain` is the step that fits the rows best.
    """
    gaps = np.diff(wall)[np.diff(series) == 0]
    step = int(plain.seconds)
    if step >= 7 * DAY or (gaps == step).all():
        return None
    times = np.unique(wall)
    if DAY % step or (gaps % step).any():  # The times of day may be uneven.
        clocks, counts = np.unique(times % DAY, return_counts=True)
        if counts.min() >= 2 and len(clocks) > 1 and (uneven := _timetable(times, clocks, None)):
            advances = np.diff(np.rint(uneven.steps(wall[:1], wall)))[np.diff(series) == 0]
            if (advances == 1).mean() > max(_MIN_FILL, (gaps == step).mean()) and advances.all():
                return uneven
    if step == DAY:
        days = _timetable(np.unique(times // DAY) * DAY, np.zeros(1, int), plain)
        is_punctual = np.ptp(times % DAY) < DAY / 2  # Rows around midnight fall on either day.
        return days if is_punctual else None
    if DAY % step:
        return None
    late = (times - times[0] + step // 2) % step - step // 2
    phase = int(times[0] + np.median(late)) % step
    if late.any() and step % 60 == 0:  # Timetables are in whole minutes.
        phase = round(phase / 60) * 60 % step
    snapped = (times - phase + step // 2) // step * step + phase
    if abs(times - snapped).max() > JITTER * step:
        return None
    return _timetable(np.unique(snapped), np.arange(phase, DAY, step), plain)


def _timetable(times: np.ndarray, clocks: np.ndarray, plain: Frequency | None) -> Frequency | None:
    """Returns the timetable of distinct `times`, each at one of the `clocks` of its day.

    Whole weekdays are closed first, then times on all days, and then times on single weekdays, so
    that each choice has all the evidence for it. If the clocks are those of a `plain` step and
    nothing is closed, it returns `None`.
    """
    days, day_index = np.unique(times // DAY, return_inverse=True)
    if len(times) < len(days) * len(clocks) / 100:
        return None
    seen = np.zeros((len(days), len(clocks)), bool)
    seen[day_index, np.searchsorted(clocks, times % DAY)] = True
    # A holiday or an outage says nothing of the hours, so only days with a row count.
    possible = days[:, None] * DAY + clocks
    chances = (possible >= times[0]) & (possible <= times[-1])
    seen, chances = (
        np.stack([counts[days % 7 == day].sum(axis=0) for day in range(7)])
        for counts in (seen, chances)
    )
    closed_days = closed_weekdays(days)
    if days[-1] - days[0] >= 7 and (weekday_of(days) < 5).all():
        closed_days |= _WEEKDAYS >= 5  # Business days are so common that one weekend is enough.
    is_open = ~closed_days[:, None] & ~never_open(seen.sum(axis=0), chances.sum(axis=0))
    is_open[is_open] = ~never_open(seen[is_open], chances[is_open])
    is_sparse = seen.sum() < _MIN_FILL * chances[is_open].sum()
    if is_sparse or is_open.sum() > MAX_SLOTS or (plain and is_open.all()):
        return None

    if (is_open == is_open[0]).all():
        is_open = is_open[:1]
    slots = tuple((np.arange(len(is_open))[:, None] * DAY + clocks)[is_open])
    if len(clocks) > 1:
        name = f"time of a timetable ({len(slots)} a {'week' if len(is_open) > 1 else 'day'})"
        return Frequency("timetable", len(is_open), slots, name=name)
    weekdays = sorted(_WEEKDAYS[is_open[:, 0]])
    if weekdays == list(range(5)):
        return Frequency("business day")
    closed = [day_name[day] for day in range(7) if day not in weekdays]
    name = ", ".join(day_name[day] for day in weekdays)
    if len(closed) < 3:
        name = f"day but {' and '.join(closed)}"
    return Frequency("timetable", 7, slots, name=name)


def closed_weekdays(days: np.ndarray) -> np.ndarray:
    """Returns a mask of the days of a week's cycle that are closed, given the days with a row."""
    possible = (np.unique(days // 7)[:, None] * 7 + np.arange(7)).ravel()
    possible = possible[(possible >= days[0]) & (possible <= days[-1])]
    seen, chances = (np.bincount(some % 7, minlength=7) for some in (days, possible))
    return never_open(seen, chances)


def always_blank(wall: np.ndarray, series: np.ndarray, filled: np.ndarray) -> np.ndarray:
    """Returns a mask of the rows at an hour of the week at which their series is closed.

    No row at such an hour is `filled`, in at least two weeks of the series' readings.
    """
    if filled.all():
        return ~filled
    days = pd.Series(wall // DAY)
    hours = series * HOURS_IN_WEEK + wall // 3600 % HOURS_IN_WEEK
    own, readings = days.groupby(hours), days.where(filled).groupby(series)
    first = np.maximum(own.transform("min"), readings.transform("min"))
    last = np.minimum(own.transform("max"), readings.transform("max"))
    return np.asarray(~np.isin(hours, hours[filled]) & (last - first >= 7))


def never_open(seen: np.ndarray, chances: np.ndarray, trials: int = 1) -> np.ndarray:
    """Returns a mask of the slots of a cycle that have no row, and not by chance.

    Args:
        seen: The number of rows in each slot.
        chances: The number of times that each slot came round.
        trials: The number of series that are asked about, any of which could be unlucky.
    """
    filled = seen > 0
    missed = 1 - seen.sum() / chances[filled].sum()
    closed = ~filled & (chances >= 2) & (filled.sum() * missed**chances < _CHANCE)
    # This is the chance that rows put down at random would leave as many slots empty.
    rows, everywhere, outside = seen.sum(), chances.sum(), chances[~closed].sum()
    patterns = _log_choose(len(seen), closed.sum())
    log_chance = patterns + _log_choose(outside, rows) - _log_choose(everywhere, rows)
    return np.asarray(closed & (log_chance < math.log(_CHANCE / trials)))


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
