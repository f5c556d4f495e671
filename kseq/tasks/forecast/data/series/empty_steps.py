"""Says why most of a table's steps have no target, and what would mend that."""

import numpy as np

from kseq.tasks.forecast.data.ragged import ragged_indices
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.aggregation import ADVICE
from kseq.tasks.forecast.data.series.off_season import is_off_season
from kseq.tasks.forecast.data.series.panel import Panel
from kseq.tasks.forecast.data.series.rows import Rows
from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.timetable import first_day, month_of

MOSTLY_EMPTY = 0.5
"""The share of steps without a target above which a table needs a warning."""


def empty_share(panel: Panel, count: int) -> float:
    """Returns the share of the steps without a target, given the `count` of those with one.

    Yearly closures are left out, if that could take it under `MOSTLY_EMPTY`.
    """
    steps = panel.history.sum()
    if count < (1 - MOSTLY_EMPTY) * steps:
        series, step = ragged_indices(panel.history)
        steps -= is_off_season(panel, series, step).sum() * (not _look_swapped(panel.times.wall))
    return float(1 - count / steps)


def cause_of_empty_steps(rows: Rows, schema: Schema, panel: Panel) -> str:
    """Returns a sentence with the likeliest cause, given the `rows` before any were aggregated."""
    series, step, row = panel.positions
    in_history = step < panel.history[series]
    blank = np.isnan(panel.values[panel.start[series] + step, 0])[in_history].sum()
    if blank > panel.history.sum() - in_history.sum():
        cause = f"Many cells of {', '.join(schema.columns.target)} are empty"
        cause += ", and a sum is missing if over a tenth of its cells are" * (
            schema.aggregate == "sum"
        )
        return f"{cause}. Where an empty cell means zero, write 0."
    if schema.frequency.dated and _look_swapped(rows.times.wall[rows.is_usable()]):
        return "No date is after the 12th, so check the times for swapped days and months."
    gaps = np.diff(step) * (np.diff(series) == 0) * in_history[1:]
    if 2 * gaps.max(initial=0) > gaps.sum():
        return (
            f"Most lie in one gap, before {panel.location(row[gaps.argmax() + 1])}. Check the "
            "times on its two sides, or leave out the older rows."
        )
    cause = f"The rows are about {np.mean(gaps[gaps > 0] if gaps.any() else 1):.0f} steps apart, "
    cause += "so give a longer --frequency"
    if schema.aggregate in (None, "sum"):
        cause += " or, if a step with no row means zero, --absent zero"
    return f"{cause}." if schema.aggregate else f"{cause}; {ADVICE}."


def _look_swapped(wall: np.ndarray) -> bool:
    """Returns whether several days follow one another, but none is after the 12th of its month."""
    days = np.unique(wall // DAY)
    is_daily = len(days) > 2 and (np.diff(days) <= 3).mean() > 0.5
    return bool(is_daily and (days - first_day(month_of(days)) < 12).all())
