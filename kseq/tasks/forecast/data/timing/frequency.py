"""The time step between consecutive rows of a series."""

import math
import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from kseq.tasks.forecast.data.timing import timetable
from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.timetable import Pair, Timetable

JITTER = 0.2
"""The fraction of a step by which a time may miss the grid, as sensor readings often do."""

YEAR = 365.2425 * DAY

_UNITS = {
    "second": ("second", 1),
    "minute": ("second", 60),
    "hour": ("second", 3600),
    "day": ("second", DAY),
    "week": ("second", 7 * DAY),
    "business day": ("business day", 1),
    "month": ("month", 1),
    "quarter": ("month", 3),
    "year": ("month", 12),
    "step": ("step", 1),
}
_ADJECTIVES = {
    "hourly": "hour",
    "daily": "day",
    "weekly": "week",
    "fortnightly": "2 weeks",
    "monthly": "month",
    "quarterly": "quarter",
    "yearly": "year",
    "annual": "year",
    "annually": "year",
}
_BUSINESS_DAYS = tuple(day * DAY for day in (0, 1, 4, 5, 6))  # 1970 began on a Thursday.
ROUND_SECONDS = 60 * np.array(
    [1, 2, 5, 10, 15, 20, 30, *(60 * np.array([1, 2, 3, 4, 6, 8, 12, 24, 168]))]
)


@dataclass(frozen=True)
class Frequency:
    """The times that are steps: one for each `count` units, or the slots of a repeating cycle.

    Attributes:
        unit: "second", "business day", "month", or "step" for a series without dates. Or else
            "timetable" for a cycle of `count` days, or "calendar" for a cycle of `count` months.
        count: The number of units in a step, or the length of the cycle.
        slots: The steps of a cycle. A timetable has the second of each within the cycle, and a
            calendar has three numbers for each: its month, date and days, as in a `Timetable`.
        shift: The days by which a calendar's date moves, for each weekday from Monday.
        name: How messages refer to a step of a cycle.

    >>> Frequency.from_name("30 minutes")
    Frequency(unit='second', count=1800)
    """

    unit: str
    count: int = 1
    slots: tuple[int, ...] = field(default=(), repr=False)
    shift: tuple[int, ...] = field(default=(), repr=False)
    name: str = field(default="", repr=False, compare=False)

    def __post_init__(self) -> None:
        for name in ("slots", "shift"):  # JSON has lists, and inference has arrays.
            object.__setattr__(self, name, tuple(map(int, np.ravel(getattr(self, name)))))

    @classmethod
    def from_name(cls, name: str) -> "Frequency":
        """Parses a name such as "hour", "hourly" or "15 minutes"."""
        text = name.strip().lower()
        match = re.fullmatch(r"([1-9]\d*)? ?([a-z ]+?)s?", _ADJECTIVES.get(text, text))
        if not match or match[2] not in _UNITS:
            raise ValueError(
                f"A frequency is a count and one of {', '.join(_UNITS)}, such as '15 minutes'; "
                f"got {name!r}."
            )
        unit, size = _UNITS[match[2]]
        return cls(unit, size * int(match[1] or 1))

    @classmethod
    def infer(cls, wall: np.ndarray, series: np.ndarray, dated: bool) -> "Frequency | None":
        """Infers the plain step of times that are sorted within each series.

        Returns `None` if no series has two different times. `infer_frequency` also finds cycles.
        """
        gaps = np.diff(wall)[np.diff(series) == 0]
        gaps = gaps[gaps > 0]
        if not len(gaps):
            return None
        if not dated:
            return cls("step", _common_step(gaps))
        months = np.rint(gaps / (YEAR / 12))
        monthly = (months > 0) & (abs(gaps - months * YEAR / 12) < 5 * DAY)
        in_days = len(gaps) > 1 and np.gcd.reduce(gaps) in (28 * DAY, 30 * DAY)
        if monthly.mean() > 0.9 and not in_days:
            return cls("month", _common_step(months[monthly].astype(int)))
        uneven = len(np.unique(gaps)) > min(len(gaps) / 2, 100) and np.gcd.reduce(gaps) <= 60
        step = int(np.median(gaps)) if uneven else _common_step(gaps)
        nearest = int(ROUND_SECONDS[abs(ROUND_SECONDS / step - 1).argmin()])
        step = nearest if abs(nearest / step - 1) < 0.08 else step
        if (
            step == DAY
            and np.ptp(wall) >= 7 * DAY
            and (timetable.weekday_of(wall // DAY) < 5).all()
        ):
            return cls("business day")
        return cls("second", step)

    def __str__(self) -> str:
        if self.slots:
            return self.name or f"step of a {self.unit}"
        names = {size: name for name, (unit, size) in _UNITS.items() if unit == self.unit}
        size = max(size for size in names if self.count % size == 0)
        name = names[size]
        return name if self.count == size else f"{self.count // size} {name}s"

    @property
    def dated(self) -> bool:
        """Whether the times are dates rather than step numbers."""
        return self.unit != "step"

    @cached_property
    def timetable(self) -> Timetable:
        """The frequency as the plain numbers that the functions of `timetable` take."""
        slots, shift = np.zeros((1, 4), "int32"), np.array(self.shift or [0] * 7, "int32")
        count = int(self.count)
        if self.unit == "month":
            return Timetable(count, 1, 1, count * timetable.MONTH, 0, 0, 1, slots, shift)
        if self.unit in ("second", "step"):
            common = math.gcd(count, DAY)
            return Timetable(0, count // common, DAY // common, count, 0, 0, 1, slots, shift)
        if self.unit == "calendar":
            slots = np.pad(np.reshape(self.slots, (-1, 3)), ((0, 0), (0, 1))).astype("int32")
            months, days, stride = count, 1, 1
        else:
            times = np.stack(np.divmod(self.slots or _BUSINESS_DAYS, DAY), axis=1)
            slots = np.pad(times, ((0, 0), (2, 0))).astype("int32")
            months, days, stride = (0, count, 1) if self.slots else (0, 7, count)
        timed = int(slots[:, 3].any())
        table = Timetable(months, days, len(slots), 0, 1, timed, stride, slots, shift)
        day, second = timetable.slot_time(table, np.arange(len(slots) * (24 if months else 2)))
        return table._replace(gap=int(np.diff(day * DAY + second).min()))

    @property
    def is_weekly_timetable(self) -> bool:
        """Whether the steps are chosen days of a week, or chosen times of a day or a week."""
        return self.unit == "timetable" and self.count <= 7

    @property
    def seconds(self) -> float:
        """The typical length of a step in seconds, without closed times. It is only for dates."""
        if self.is_weekly_timetable:
            gaps = np.diff(self.slots, append=self.slots[0] + self.count * DAY)
            return float(min(np.quantile(gaps, 0.5, method="lower"), DAY))
        if self.unit == "calendar" and self.count == 12 and len(set(self.slots[::3])) > 1:
            return YEAR / 12  # Some months of each year.
        unit = {"second": 1, "step": 1, "month": YEAR / 12, "calendar": YEAR / 12}.get(self.unit)
        return self.count * (unit or DAY) / (self.timetable.size if self.slots else 1)

    def seasonal_periods(self) -> list[int]:
        """Returns the lengths in steps of the calendar cycles (day, week...) that suit the step."""
        if self.unit == "business day":
            return [5]
        if self.is_weekly_timetable:
            a_day = set(np.unique(np.array(self.slots) // DAY, return_counts=True)[1].tolist())
            periods = {*(a_day if len(a_day) == 1 else ()), len(self.slots) * 7 // self.count}
            return sorted(periods - {1})
        if self.unit == "calendar" and self.count == 12:
            return [self.timetable.size] * (self.timetable.size > 1)
        spans: list[float] = [YEAR] if self.seconds > DAY else [DAY, 7 * DAY]
        if self.seconds < 300:
            spans = [3600, DAY] if self.seconds >= 60 else [60, 3600]
        steps = [span / self.seconds for span in spans]
        return [round(n) for n in steps if n >= 2 and abs(round(n) / n - 1) < 0.005]

    def steps(self, anchor: np.ndarray, wall: np.ndarray) -> np.ndarray:
        """Returns the number of steps from `anchor` to `wall`, with a fraction if off the grid."""
        table = self.timetable
        steps, late = timetable.steps_between(table, _split(anchor), _split(wall), _nearest_slots)
        # A time in a long closure is off the grid, but must still round to its nearest step.
        return np.asarray(steps + np.clip(late / table.gap, -0.499, 0.499))

    def day_and_second(self, anchor: np.ndarray, steps: np.ndarray) -> Pair:
        """Returns the day since 1970 and the second of the day, `steps` steps after `anchor`."""
        return timetable.time_after(self.timetable, _split(anchor), steps)

    def time_after(self, anchor: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Returns the time `steps` steps after `anchor`. A month's end leads to months' ends."""
        day, second = self.day_and_second(anchor, steps)
        return np.asarray(day * DAY + second)


def _split(wall: np.ndarray) -> Pair:
    day = wall // DAY
    return day, wall - day * DAY


def _nearest_slots(table: Timetable, time: Pair) -> Pair:
    """Returns what `nearest_slot` does, but searches only once for each distinct time."""
    wall = time[0] * DAY + time[1]
    codes, distinct = pd.factorize(np.ravel(wall))
    slot, late = timetable.nearest_slot(table, _split(distinct))
    return slot[codes].reshape(np.shape(wall)), late[codes].reshape(np.shape(wall))


def _common_step(gaps: np.ndarray) -> int:
    """Returns the most common gap, or the greatest common divisor if many gaps are no multiple.

    The second case arises in sparse series, such as sales.
    """
    sizes, counts = np.unique(gaps, return_counts=True)
    commonest, divisor = int(sizes[counts.argmax()]), int(np.gcd.reduce(sizes))
    steps = gaps / commonest
    off_grid = (abs(steps - np.maximum(1, np.rint(steps))) > JITTER).mean()
    return divisor if off_grid > 0.1 and 30 * divisor >= commonest else commonest
