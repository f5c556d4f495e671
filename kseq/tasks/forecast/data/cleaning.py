"""Removes the glitches from whole series, so that a model does not learn from them."""

import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np

from kseq.tasks.forecast.data.payments import without_payments
from kseq.tasks.forecast.data.results.glitch_report import describe_glitches, recur_yearly
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.panel import Panel
from kseq.tasks.forecast.data.series.stretches import (
    history_at,
    marked_in_stretches,
    without_targets,
)
from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.holidays import step_days
from kseq.tasks.forecast.data.traced.glitches import (
    GLITCH,
    LEEWAY,
    find_glitches,
    known_leeway,
)

_MIN_STRETCH = 64


def without_glitches(schema: Schema, panel: Panel, *, warn: bool = True) -> Panel:
    """Returns `panel` with the glitches among its targets missing, and names them in a warning."""
    if not schema.glitches:
        return panel
    series, steps = panel_glitches(schema, panel)
    if not len(series):
        return panel
    if warn:
        outcome = "so the model does not learn from them"
        warnings.warn(describe_glitches(panel, series, steps, outcome), stacklevel=4)
    return without_targets(panel, series, steps)


def cleaned_targets(schema: Schema, panel: Panel) -> Sequence[np.ndarray]:
    """Returns the history of each series that has one, with NaN in place of its glitches."""
    panel = without_glitches(schema, panel, warn=False)
    return [panel.target(series) for series in np.flatnonzero(panel.history).tolist()]


def panel_glitches(schema: Schema, panel: Panel) -> tuple[np.ndarray, np.ndarray]:
    """Returns the series and the step of each glitch in a panel's histories."""
    panel = without_payments(schema, panel)
    stretch = max(schema.context, 2 * max(schema.seasons, default=1), _MIN_STRETCH)
    series, steps = marked_in_stretches(panel, stretch, partial(_is_glitch, schema, panel))
    kept = ~recur_yearly(panel, series, steps)
    return series[kept], steps[kept]


def _is_glitch(schema: Schema, panel: Panel, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Returns a mask of the glitches in the windows at `steps`, shape `(windows, time)`."""
    values, seen = history_at(panel, series, steps)
    leeway = np.ones(steps.shape, "float32")
    if known := schema.known_columns:
        leeway = known_leeway(values[..., known], seen[..., known])
    if schema.holidays:
        days = panel.wall_times(series[:, None], steps) // DAY
        kinds = schema.holidays.kinds_at(days, step_days(schema.frequency))
        leeway = np.maximum(leeway, np.float32(LEEWAY) * (kinds > 0))
    found = find_glitches(values[..., 0], seen[..., 0], schema.season_pair, leeway)
    return np.asarray(found.marks == GLITCH)
