"""Finds the times of the week that one series never has, although its table's timetable does."""

import warnings

import numpy as np

from kseq.tasks.forecast.data.ragged import ragged_indices
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.off_season import is_off_season
from kseq.tasks.forecast.data.series.panel import Panel, sentence_listing
from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.opening_hours import never_open


def closed_steps(schema: Schema, panel: Panel, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Returns a mask of the `steps` at which their `series` is closed.

    It warns of closed times of the week, which unlike a yearly closure count towards the horizon.
    """
    closed = _is_closed(schema, panel, series, steps)
    if closed.any():
        lead = (
            "These series never have a row at some times of the week, so those get no forecast, "
            "although a total counts them"
        )
        names = (panel.names[n] for n in np.unique(series[closed]))
        warnings.warn(sentence_listing(lead, names), stacklevel=4)
    return np.asarray(closed | is_off_season(panel, series, steps))


def describe_closed_series(schema: Schema, panel: Panel, reach: np.ndarray) -> tuple[str, ...]:
    """Returns a sentence on the series that are closed for all of their `reach`, if any are."""
    ahead = np.minimum(reach, _steps_in_week(panel)) * (panel.length == panel.history)
    series, leads = ragged_indices(ahead)
    steps = panel.history[series] + leads
    closed = np.setdiff1d(series, series[~_is_closed(schema, panel, series, steps)])
    lead = (
        "These series never have a row at the times within the horizon, so they get no forecast. "
        "Give a longer horizon, or a table for each frequency"
    )
    return (sentence_listing(lead, (panel.names[n] for n in closed)),) if len(closed) else ()


def _is_closed(schema: Schema, panel: Panel, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
    closed, size = np.zeros(len(steps), bool), _steps_in_week(panel)
    if not (size and len(steps) and schema.columns.id) or schema.absent == "zero":
        return closed
    positions = panel.positions
    bounds = np.searchsorted(positions.series, np.arange(len(panel) + 1))
    gappy = np.flatnonzero((np.diff(bounds) < panel.length) & (panel.length >= 2 * size))
    timetables = np.zeros((len(gappy) + 1, size), bool)  # The last is for all other series.
    for timetable, n in zip(timetables, gappy, strict=False):
        own = np.unique(positions.step[bounds[n] : bounds[n + 1]])
        seen, chances = (np.bincount(s % size, None, size) for s in (own, np.arange(own[-1] + 1)))
        timetable[:] = never_open(seen, chances, trials=len(gappy))
    index = np.full(len(panel), -1)
    index[gappy] = np.arange(len(gappy))
    closed = timetables[index[series], steps % size]
    return np.asarray(closed)


def _steps_in_week(panel: Panel) -> int:
    """Returns the number of steps in a week, or 0 if it is no whole number."""
    frequency = panel.frequency
    if frequency.is_weekly_timetable:
        return len(frequency.slots) * 7 // frequency.count
    if frequency.unit == "business day":
        return 5 * (frequency.count == 1)
    return 7 * DAY // frequency.count * (frequency.unit == "second" and not DAY % frequency.count)
