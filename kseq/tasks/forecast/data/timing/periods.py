"""The periods into which `aggregate` gathers rows, and the choice of their length."""

from typing import NamedTuple

import numpy as np

from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.frequency import JITTER, Frequency
from kseq.tasks.forecast.data.timing.frequency_inference import infer_frequency, starts_a_run
from kseq.tasks.forecast.data.timing.opening_hours import weekly_timetable

_MONDAY = 4 * DAY
_DAILY = Frequency("second", DAY)
_LADDER = (
    *(Frequency("second", n * unit) for unit in (1, 60) for n in (1, 2, 5, 10, 15, 20, 30)),
    *(Frequency("second", 3600 * hours) for hours in (1, 2, 3, 4, 6, 8, 12, 24, 168)),
    *(Frequency("month", months) for months in (1, 3, 12)),
)
_EVENT_PERIODS = ("second", "minute", "hour", "day", "week", "month", "year")
_MIN_PERIODS = 8  # A log is summed by days, unless it has fewer than this.
_SAMPLE = 100_000  # More times would not change the choice.


class Periods(NamedTuple):
    """Consecutive periods, numbered from an arbitrary one.

    Attributes:
        frequency: The length of a period.
        due: A time at which a reading is due, if rows go to the nearest such time. With `None`,
            they go to the period of the calendar that they are in, and a week starts on Monday.
    """

    frequency: Frequency
    due: int | None = None

    @classmethod
    def of(cls, frequency: Frequency, due: int | None) -> "Periods":
        """Returns the periods of a model's steps, with periods for its closed times as well."""
        if frequency.is_weekly_timetable or frequency.unit == "business day":
            table = frequency.timetable
            if not table.timed:
                return cls(_DAILY, due)
            if due is None:
                return cls(Frequency("second", table.gap))
        return cls(frequency, due)

    @property
    def _anchor(self) -> np.ndarray:
        start = _MONDAY * (self.frequency.unit == "second")
        return np.array([start if self.due is None else self.due])

    def number(self, wall: np.ndarray) -> np.ndarray:
        """Returns the number of the period that each time belongs to."""
        steps = self.frequency.steps(self._anchor, wall)
        return np.asarray(np.floor(steps) if self.due is None else np.rint(steps), int)

    def time(self, number: np.ndarray) -> np.ndarray:
        """Returns the time that stands for each period: its start, or when its reading is due."""
        return self.frequency.time_after(self._anchor, number)


def infer_periods(
    wall: np.ndarray, series: np.ndarray, dated: bool, how: str, frequency: Frequency | None
) -> Periods | None:
    """Returns the periods for times that are sorted within each series.

    Without a `frequency`, rows that already keep to one get it, other readings get a round step
    with about one reading each, and a log of events is summed by day. Returns `None` if it takes a
    frequency to tell, as no series has two different times.
    """
    distinct = starts_a_run(wall, series)
    repeats = not distinct.all()
    wall, series = wall[distinct][-_SAMPLE:], series[distinct][-_SAMPLE:]
    if frequency:
        return _aligned(frequency, wall, series)
    own = infer_frequency(wall, series, dated)
    if own is None or not dated:
        return Periods(own, int(wall[0]) % own.count or None) if own else None

    times = np.unique(wall)
    steps = np.rint(own.steps(times[:1], times)).astype(int)
    is_filled = len(times) >= (0.8 if own.seconds < DAY else 0.3) * (steps[-1] + 1)
    is_busy_log = how == "sum" and repeats and own.seconds < 300
    if is_filled and not is_busy_log and (own.time_after(times[:1], steps) == times).all():
        periods = Periods.of(own, None)
        is_aligned = not own.slots or own.is_weekly_timetable
        is_aligned = is_aligned and (periods.time(periods.number(times)) == times).all()
        if not is_aligned and periods.frequency != _DAILY:
            return Periods(own, int(times[0]))
        return periods if how == "sum" else Periods(own)  # A time without a sale is a zero.

    gaps = np.diff(wall)[np.diff(series) == 0]
    are_events = (abs(gaps / np.median(gaps) - 1) < 0.3).mean() < 0.7
    if how == "sum" and are_events:
        return _event_periods(times)
    periods = _reading_periods(wall, series)
    if how == "sum" or periods.due is not None:
        return periods
    starts = periods.time(periods.number(wall))
    distinct = starts_a_run(starts, series)
    timetable = weekly_timetable(periods.frequency, starts[distinct], series[distinct])
    if are_events and timetable and timetable.timetable.timed:  # Such as a shop's sales.
        return Periods(_DAILY)
    return Periods(timetable) if timetable and Periods.of(timetable, None) == periods else periods


def _aligned(frequency: Frequency, wall: np.ndarray, series: np.ndarray) -> Periods:
    """Returns the calendar's periods, unless readings straddle the times at which they start.

    A sensor that reports a little before or after each hour would leave many hours empty.
    """
    calendar = Periods(frequency)
    if frequency.unit != "second" or frequency.count >= DAY:
        return calendar
    nearest = Periods(frequency, _MONDAY)
    misses = [(_advances(periods, wall, series) != 1).sum() for periods in (calendar, nearest)]
    early = (nearest.time(nearest.number(wall)) - wall) / frequency.count
    straddles = ((early > 0) & (early <= JITTER)).mean() > 0.1
    return nearest if straddles and 2 * misses[1] < misses[0] else calendar


def _advances(periods: Periods, wall: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Returns the number of periods from each row to the next one of its series."""
    return np.asarray(np.diff(periods.number(wall))[np.diff(series) == 0])


def _reading_periods(wall: np.ndarray, series: np.ndarray) -> Periods:
    """Returns the shortest round periods that mostly have a reading."""
    for frequency in _LADDER:
        periods = _aligned(frequency, wall, series)
        advances = _advances(periods, wall, series)
        # People skip days, but a week would hide much more than their gaps do.
        enough = 0.35 if frequency == _DAILY else 0.7
        moves = advances[advances > 0]
        if not len(moves) or ((moves == 1).mean() >= enough and moves.mean() < 5):
            break
    return periods


def _event_periods(times: np.ndarray) -> Periods:
    """Returns days, or else shorter periods for a short log, or longer ones for rare events."""
    choices = [Periods(Frequency.from_name(name)) for name in _EVENT_PERIODS]
    numbers = [np.unique(periods.number(times)) for periods in choices]
    spans = [number[-1] - number[0] + 1 for number in numbers]
    choice = _EVENT_PERIODS.index("day")
    while choice and spans[choice] < _MIN_PERIODS and (times % DAY).any():
        choice -= 1
    while choice + 1 < len(choices) and spans[choice + 1] >= _MIN_PERIODS:
        if len(numbers[choice]) >= 0.15 * spans[choice]:
            break
        choice += 1
    return choices[choice]
