"""Chooses the frequency that a table's rows follow: a plain step, a calendar or a timetable."""

import numpy as np

from kseq.tasks.forecast.data.calendars import calendars
from kseq.tasks.forecast.data.dates import DAY
from kseq.tasks.forecast.data.frequency import JITTER, Frequency
from kseq.tasks.forecast.data.opening_hours import weekly_timetable

_MIN_EXACT = 0.7  # Holidays move the other rows of a calendar by a few days.


def infer_frequency(
    wall: np.ndarray, series: np.ndarray, dated: bool, sparse: bool = False
) -> Frequency | None:
    """Infers the frequency from times that are sorted within each series.

    With `sparse`, a step without a row is a zero, so it is no sign of a closed time. Returns `None`
    if no series has two different times.
    """
    plain = Frequency.infer(wall, series, dated)
    if plain is None or not dated:
        return plain
    gaps = np.diff(wall)[np.diff(series) == 0]
    if np.median(gaps[gaps > 0]) >= 9 * DAY:
        return best_calendar(plain, wall, series, sparse)
    return plain if sparse else weekly_timetable(plain, wall, series) or plain


def best_calendar(
    plain: Frequency, wall: np.ndarray, series: np.ndarray, sparse: bool = False
) -> Frequency:
    """Returns the calendar that has the rows' days best, or `plain` if none does better."""
    exact, score, _ = _fit(plain, wall, series)
    if score == 1 or (sparse and exact == 1):
        return plain
    gaps = np.diff(wall // DAY)[np.diff(series) == 0]
    best = plain
    for calendar in calendars(np.unique(wall // DAY), float(np.median(gaps[gaps > 0]))):
        exact, candidate_score, places_all = _fit(calendar, wall, series)
        if places_all and exact >= _MIN_EXACT and candidate_score > score:
            best, score = calendar, candidate_score
    return best


def _fit(frequency: Frequency, wall: np.ndarray, series: np.ndarray) -> tuple[float, float, bool]:
    """Returns how well a frequency fits some rows.

    Returns:
        The share of the rows that are on the very day of their step, the share of the steps that
            have such a row, and whether every distinct time is near a step of its own.
    """
    distinct = np.append(True, (np.diff(wall) != 0) | (np.diff(series) != 0))
    wall, series = wall[distinct], series[distinct]
    is_first = np.diff(series, prepend=-1) != 0
    anchor = wall[is_first][is_first.cumsum() - 1]
    steps = frequency.steps(anchor, wall)
    step = np.rint(steps).astype(int)
    exact = (frequency.day_and_second(anchor, step)[0] == wall // DAY).sum()
    advances = np.diff(step, prepend=0)[~is_first]
    places_all = abs(steps - step).max() <= JITTER and advances.all()
    return exact / len(wall), exact / max(len(wall), advances.sum() + is_first.sum()), places_all
