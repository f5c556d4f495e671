"""Finds the weeks or months of each year in which a series is closed, such as a lido's winter.

They stay on the grid, because the days of the week must keep their places across them.
"""

import warnings
from dataclasses import replace

import numpy as np

from kseq.tasks.forecast.data.series.panel import Panel, sentence_listing
from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.timetable import first_day, month_of

_MIN_DAYS = 28  # Shorter closures are holidays.
_MIN_SPACINGS = 10  # A closure is so many times as long as the usual wait for a reading.
_LEAP_YEAR = first_day(np.arange(24, 37)) - first_day(np.array(24))  # Where its months start.
_DATES = _LEAP_YEAR[-1]


def closed_dates(panel: Panel, series: int, times_round: int = 2) -> np.ndarray:
    """Returns a mask of the 366 dates on which a series is closed.

    They lie in a long stretch without a reading or a future row, which has come round at least
    `times_round` times.
    """
    closed, frequency = np.zeros(_DATES, bool), panel.frequency
    if not frequency.dated or frequency.seconds >= _MIN_DAYS * DAY:
        return closed
    index, steps = np.array([series]), np.flatnonzero(~np.isnan(panel.target(series)))
    if len(steps) < 2 or (gaps := np.diff(steps)).max() < _MIN_SPACINGS:
        return closed
    if np.ptp(panel.wall_times(index, steps[gaps.argmax() :][:2])) < _MIN_DAYS * DAY:
        return closed
    days = np.unique(panel.wall_times(index, steps) // DAY)
    rows = panel.positions.step[
        slice(*np.searchsorted(panel.positions.series, [series, series + 1]))
    ]
    future = panel.wall_times(index, rows[rows >= panel.history[series]]) // DAY
    passed = np.arange(days[0], days[-1])
    # An outage of several years is one event, and no sign of a yearly one.
    passed = passed[passed - days[np.searchsorted(days, passed, "right") - 1] < _DATES - 1]
    chances = np.bincount(_date(passed), minlength=_DATES)
    waits = np.sort(np.diff(days))
    usual = waits[: max(1, len(waits) - chances.max())].mean()  # Without one closure a year.
    seen = np.unique(_date(days))
    lengths = np.diff(seen, append=seen[0] + _DATES) - 1
    for last, length in zip(seen, lengths, strict=True):
        if length >= max(_MIN_DAYS, _MIN_SPACINGS * usual):
            dates = (last + 1 + np.arange(length)) % _DATES
            closed[dates] = np.median(chances[dates]) >= times_round
    closed[_date(future)] = False
    return closed


def is_off_season(
    panel: Panel, series: np.ndarray, steps: np.ndarray, times_round: int = 2
) -> np.ndarray:
    """Returns a mask of the `steps` that fall on the `closed_dates` of their `series`."""
    distinct, index = np.unique(series, return_inverse=True)
    calendars = np.zeros((len(distinct), _DATES), bool)
    for n in np.flatnonzero(_has_gaps(panel)[distinct]):
        calendars[n] = closed_dates(panel, distinct[n], times_round)
    if not calendars.any():
        return np.zeros(steps.shape, bool)
    dates = _date(panel.wall_times(series, steps) // DAY)
    return np.asarray(calendars[index.reshape(series.shape), dates])


def reach_past_closures(
    panel: Panel, wanted: np.ndarray, may_grow: np.ndarray, limit: int
) -> tuple[Panel, np.ndarray]:
    """Returns the panel, and how many future steps each series takes to have `wanted` open ones.

    A forecast that is fed back through a whole closure drifts far off. So a series that would take
    more steps than the `limit` of one run keeps its `wanted` ones, and adds to the `faults`.
    """
    reach, doubtful, cut_short = wanted.copy(), [], []
    for n in np.flatnonzero(_has_gaps(panel) & may_grow).tolist():
        if not (unseen := closed_dates(panel, n, times_round=1)).any():
            continue
        steps = panel.history[n] + np.arange(max(limit, wanted[n]))
        dates = _date(panel.wall_times(np.array([n]), steps) // DAY)
        leads = np.flatnonzero(~closed_dates(panel, n)[dates])[: wanted[n]]
        if len(leads) == wanted[n]:
            reach[n] = leads[-1] + 1
        else:
            cut_short.append(panel.names[n])
        if unseen[dates[leads]].any():
            doubtful.append(panel.names[n])
    if doubtful:
        lead = (
            "The forecast covers a time of the year that has no reading. It came round only once, "
            "so it counts as an outage and not as a yearly closure"
        )
        warnings.warn(sentence_listing(lead, doubtful), stacklevel=5)
    if cut_short:
        lead = (
            "Some steps fall in a time of the year that never has a reading, and get no forecast. "
            f"This model forecasts {limit:,} steps at once, too few to make up for them after it"
        )
        panel = replace(panel, faults=(*panel.faults, sentence_listing(lead, cut_short)))
    return panel, reach


def without_closures(
    panel: Panel, series: np.ndarray, origins: np.ndarray, outputs: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Returns a model's outputs with zero for closed steps, which also add nothing to a total.

    After a closure, each step adds its own quantiles to the total. That takes their errors to be
    alike, as so far ahead they mostly are.
    """
    steps = origins[:, None] + np.arange(outputs["mean"].shape[1])
    closed = is_off_season(panel, series[:, None], steps)
    if not closed.any():
        return outputs
    quantiles = np.where(closed[..., None], 0, outputs["quantiles"])
    is_later = np.logical_or.accumulate(closed, axis=1)[..., None]
    rises = np.where(is_later, quantiles, np.diff(outputs["total"], axis=1, prepend=0))
    total = np.where(is_later, rises.cumsum(axis=1), outputs["total"]).astype(quantiles.dtype)
    mean = np.where(closed, 0, outputs["mean"])
    return outputs | {"quantiles": quantiles, "total": total, "mean": mean}


def _has_gaps(panel: Panel) -> np.ndarray:
    """Returns a mask of the series that lack enough targets to have a closure."""
    missing = np.add.reduceat(np.isnan(panel.values[:, 0]), panel.start, dtype=int)
    return np.asarray(missing - (panel.length - panel.history) >= _MIN_SPACINGS - 1)


def _date(days: np.ndarray) -> np.ndarray:
    """Returns the place of each day's date in a leap year."""
    month = month_of(days)
    return np.asarray(_LEAP_YEAR[month % 12] + days - first_day(month))
