"""The step between a series' rows."""

import re
from dataclasses import dataclass

import numpy as np

from kseq.tasks.forecast.data.dates import DAY

SLACK = 0.2
"""A time may be off its step by this share of a step, as a sensor's often is."""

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
    """`count` of a `unit`: "second", "business day", "month", or "step" where there are no dates.

    >>> Frequency.named("30 minutes")
    Frequency(unit='second', count=1800)
    """

    unit: str
    count: int = 1

    @classmethod
    def named(cls, name: str) -> "Frequency":
        found = re.fullmatch(r"([1-9]\d*)? ?([a-z ]+?)s?", name.strip().lower())
        if not found or found[2] not in _UNITS:
            raise ValueError(
                f"A frequency is a count and one of {', '.join(_UNITS)}, such as '15 minutes'; "
                f"got {name!r}."
            )
        unit, size = _UNITS[found[2]]
        return cls(unit, size * int(found[1] or 1))

    @classmethod
    def of(cls, wall: np.ndarray, series: np.ndarray, dated: bool) -> "Frequency | None":
        """That of times which are sorted within each series, if any series has two."""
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
        name, size = max(
            (
                (name, size)
                for name, (unit, size) in _UNITS.items()
                if unit == self.unit and self.count % size == 0
            ),
            key=lambda pair: pair[1],
        )
        return name if self.count == size else f"{self.count // size} {name}s"

    @property
    def dated(self) -> bool:
        return self.unit != "step"

    @property
    def seconds(self) -> float:
        """The usual length of a step that has dates."""
        return self.count * {"business day": DAY, "month": _YEAR / 12}.get(self.unit, 1)

    def cycles(self) -> list[int]:
        """The steps in those of a day, a week and a year that people's series follow."""
        if self.unit == "business day":
            return [5]
        spans: list[float] = [_YEAR] if self.seconds > DAY else [DAY, 7 * DAY]
        if self.seconds < 300:
            spans = [3600, DAY] if self.seconds >= 60 else [60, 3600]
        steps = [span / self.seconds for span in spans]
        return [round(one) for one in steps if one >= 2 and abs(round(one) / one - 1) < 0.005]

    def steps(self, anchor: np.ndarray, wall: np.ndarray) -> np.ndarray:
        """How many steps `wall` is after `anchor`; not whole if it lies between two."""
        if self.unit == "month":
            return np.asarray((_months(wall) - _months(anchor)).astype(int) / self.count)
        if self.unit == "business day":
            steps = np.busday_count(_days(anchor), _days(wall))
            return np.asarray(steps / self.count + 0.5 * ~np.is_busday(_days(wall)))
        return np.asarray((wall - anchor) / self.count)

    def after(self, anchor: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The time `steps` after `anchor`. The end of a month leads to the ends of months."""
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
    """The commonest gap, or a part of it if many gaps are no multiple, as in sparse sales."""
    sizes, counts = np.unique(gaps, return_counts=True)
    commonest, divisor = int(sizes[counts.argmax()]), int(np.gcd.reduce(sizes))
    steps = gaps / commonest
    misfits = (abs(steps - np.maximum(1, np.rint(steps))) > SLACK).mean()
    return divisor if misfits > 0.1 and 30 * divisor >= commonest else commonest
