"""The time step between consecutive rows of a series."""

import re
from dataclasses import dataclass

import numpy as np

from kseq.tasks.forecast.data.dates import DAY

JITTER = 0.2
"""The fraction of a step by which a time may miss the grid, as sensor readings often do."""

_YEAR = 365.2425 * DAY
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
_ROUND_SECONDS = 60 * np.array(
    [1, 2, 5, 10, 15, 20, 30, *(60 * np.array([1, 2, 3, 4, 6, 8, 12, 24, 168]))]
)


@dataclass(frozen=True)
class Frequency:
    """A time step of `count` units.

    The `unit` is "second", "business day", "month", or "step" for a series without dates.

    >>> Frequency.from_name("30 minutes")
    Frequency(unit='second', count=1800)
    """

    unit: str
    count: int = 1

    @classmethod
    def from_name(cls, name: str) -> "Frequency":
        """Parses a name such as "hour" or "15 minutes"."""
        match = re.fullmatch(r"([1-9]\d*)? ?([a-z ]+?)s?", name.strip().lower())
        if not match or match[2] not in _UNITS:
            raise ValueError(
                f"A frequency is a count and one of {', '.join(_UNITS)}, such as '15 minutes'; "
                f"got {name!r}."
            )
        unit, size = _UNITS[match[2]]
        return cls(unit, size * int(match[1] or 1))

    @classmethod
    def infer(cls, wall: np.ndarray, series: np.ndarray, dated: bool) -> "Frequency | None":
        """Infers the frequency from times that are sorted within each series.

        Returns `None` if no series has two different times.
        """
        gaps = np.diff(wall)[np.diff(series) == 0]
        gaps = gaps[gaps > 0]
        if not len(gaps):
            return None
        if not dated:
            return cls("step", _common_step(gaps))
        months = np.rint(gaps / (_YEAR / 12))
        monthly = (months > 0) & (abs(gaps - months * _YEAR / 12) < 5 * DAY)
        in_days = len(gaps) > 1 and np.gcd.reduce(gaps) in (28 * DAY, 30 * DAY)
        if monthly.mean() > 0.9 and not in_days:
            return cls("month", _common_step(months[monthly].astype(int)))
        uneven = len(np.unique(gaps)) > min(len(gaps) / 2, 100) and np.gcd.reduce(gaps) <= 60
        step = int(np.median(gaps)) if uneven else _common_step(gaps)
        nearest = int(_ROUND_SECONDS[abs(_ROUND_SECONDS / step - 1).argmin()])
        step = nearest if abs(nearest / step - 1) < 0.08 else step
        if step == DAY and np.ptp(wall) >= 7 * DAY and np.is_busday(_days(wall)).all():
            return cls("business day")
        return cls("second", step)

    def __str__(self) -> str:
        names = {size: name for name, (unit, size) in _UNITS.items() if unit == self.unit}
        size = max(size for size in names if self.count % size == 0)
        name = names[size]
        return name if self.count == size else f"{self.count // size} {name}s"

    @property
    def dated(self) -> bool:
        """Whether the times are dates rather than step numbers."""
        return self.unit != "step"

    @property
    def seconds(self) -> float:
        """The typical length of a step in seconds. It is meaningful only for dates."""
        return self.count * {"business day": DAY, "month": _YEAR / 12}.get(self.unit, 1)

    def seasonal_periods(self) -> list[int]:
        """Returns the lengths in steps of the calendar cycles (day, week...) that suit the step."""
        if self.unit == "business day":
            return [5]
        spans: list[float] = [_YEAR] if self.seconds > DAY else [DAY, 7 * DAY]
        if self.seconds < 300:
            spans = [3600, DAY] if self.seconds >= 60 else [60, 3600]
        steps = [span / self.seconds for span in spans]
        return [round(n) for n in steps if n >= 2 and abs(round(n) / n - 1) < 0.005]

    def steps(self, anchor: np.ndarray, wall: np.ndarray) -> np.ndarray:
        """Returns the number of steps from `anchor` to `wall`, with a fraction if off the grid."""
        if self.unit == "month":
            return np.asarray((_months(wall) - _months(anchor)).astype(int) / self.count)
        if self.unit == "business day":
            steps = np.busday_count(_days(anchor), _days(wall))
            return np.asarray(steps / self.count + 0.5 * ~np.is_busday(_days(wall)))
        return np.asarray((wall - anchor) / self.count)

    def time_after(self, anchor: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Returns the time `steps` steps after `anchor`. A month's end leads to months' ends."""
        if self.unit in ("second", "step"):
            return np.asarray(anchor + steps * self.count)
        day = _days(anchor)
        if self.unit == "business day":
            days = np.busday_offset(day, steps * self.count, roll="backward")
        else:
            month = _months(anchor)
            later = month + steps * self.count
            last = (later + 1).astype(day.dtype) - 1
            at_end = (day + 1).astype(month.dtype) != month
            days = np.where(at_end, last, np.minimum(later + (day - month), last))
        return np.asarray(days.astype(int) * DAY + anchor % DAY)


def _days(wall: np.ndarray) -> np.ndarray:
    return np.asarray(wall // DAY).astype("datetime64[D]")


def _months(wall: np.ndarray) -> np.ndarray:
    return _days(wall).astype("datetime64[M]")


def _common_step(gaps: np.ndarray) -> int:
    """Returns the most common gap, or the greatest common divisor if many gaps are no multiple.

    The second case arises in sparse series, such as sales.
    """
    sizes, counts = np.unique(gaps, return_counts=True)
    commonest, divisor = int(sizes[counts.argmax()]), int(np.gcd.reduce(sizes))
    steps = gaps / commonest
    off_grid = (abs(steps - np.maximum(1, np.rint(steps))) > JITTER).mean()
    return divisor if off_grid > 0.1 and 30 * divisor >= commonest else commonest
