"""Chooses the frequency that a table's rows follow: a plain step, a calendar or a timetable."""

import numpy as np

from kseq.tasks.forecast.data.timing.calendars import calendars
from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.frequency import JITTER, Frequency
from kseq.tasks.forecast.data.timing.opening_hours import closed_weekdays, weekly_timetable

_MIN_PERIOD = 9 * DAY  # Shorter steps follow a week, and longer ones a month or a year.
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
    if np.median(gaps[gaps > 0]) >= _MIN_PERIOD:
        return _best_calendar(plain, wall, series, sparse)
    if not sparse:
        return weekly_timetable(plain, wall, series) or plain
    if plain.unit == "business day" and not closed_weekdays(np.unique(wall // DAY)).any():
        return Frequency("second", DAY)  # A few sales miss the weekends by chance.
    return plain


def refitted(frequency: Frequency, wall: np.ndarray, series: np.ndarray) -> Frequency:
    """Returns `frequency`, or the rows' own calendar if its steps are as long and it fits better.

    So a model of months goes on by last business days if a table does, and takes a 53rd week.
    """
    if not frequency.dated or frequency.seconds < _MIN_PERIOD or not len(wall):
        return frequency
    exact, score, places_all = _fit(frequency, wall, series)
    own = infer_frequency(wall, series, True) if exact < 1 else None
    if own is None or own.seasonal_periods() != frequency.seasonal_periods():
        return frequency
    _, own_score, own_places_all = _fit(own, wall, series)
    is_better = own_places_all and (own_score > score or not places_all)
    return own if is_better and abs(own.seconds / frequency.seconds - 1) < 0.02 else frequency


def starts_a_run(times: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Returns a mask of the sorted rows whose time or series differs from the row before."""
    return np.append(True, (np.diff(times) != 0) | (np.diff(series) != 0))


def _best_calendar(
    plain: Frequency, wall: np.ndarray, series: np.ndarray, sparse: bool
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
    distinct = starts_a_run(wall, series)
    wall, series = wall[distinct], series[distinct]
    is_first = np.diff(series, prepend=-1) != 0
    anchor = wall[is_first][is_first.cumsum() - 1]
    steps = frequency.steps(anchor, wall)
    step = np.rint(steps).astype(int)
    exact = (frequency.day_and_second(anchor, step)[0] == wall // DAY).sum()
    advances = np.diff(step, prepend=0)[~is_first]
    places_all = abs(steps - step).max() <= JITTER and advances.all()
    return exact / len(wall), exact / max(len(wall), advances.sum() + is_first.sum()), places_all
