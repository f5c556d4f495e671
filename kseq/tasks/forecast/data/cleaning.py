"""Removes the glitches from whole series, so that a model does not learn from them."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kseq.tasks.forecast.data.results.glitch_report import describe_glitches, recur_yearly
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.panel import Panel
from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.holidays import step_days
from kseq.tasks.forecast.data.traced.glitches import (
    GLITCH,
    LEEWAY,
    find_glitches,
    known_leeway,
)

_MIN_STRETCH = 64
_BATCH_CELLS = 500_000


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
    values = panel.values.copy()
    values[panel.start[series] + steps, 0] = np.nan
    return replace(panel, values=values)


def cleaned_targets(schema: Schema, panel: Panel) -> Sequence[np.ndarray]:
    """Returns the history of each series that has one, with NaN in place of its glitches."""
    panel = without_glitches(schema, panel, warn=False)
    return [panel.target(series) for series in np.flatnonzero(panel.history).tolist()]


def panel_glitches(schema: Schema, panel: Panel) -> tuple[np.ndarray, np.ndarray]:
    """Returns the series and the step of each glitch in a panel's histories.

    A series is judged in stretches, each in the middle of a window of twice its length. So a level
    that changes over the years does not hide a glitch.
    """
    longest = int(panel.history.max(initial=1))
    stretch = max(schema.context, 2 * max(schema.seasons, default=1), _MIN_STRETCH)
    width = min(2 * stretch, longest)
    counts = -(-panel.history // stretch)
    series = np.repeat(np.arange(len(panel)), counts)
    firsts = (np.arange(len(series)) - np.repeat(counts.cumsum() - counts, counts)) * stretch
    starts = np.minimum(np.maximum(firsts - stretch // 2, 0), panel.history[series] - width)
    found = [np.zeros((2, 0), int)]
    for batch in np.array_split(np.arange(len(series)), 1 + len(series) * width // _BATCH_CELLS):
        if not len(batch):
            continue
        steps = starts[batch, None] + np.arange(width)
        judged = (steps - firsts[batch, None]) // stretch == 0
        rows, columns = np.nonzero(judged & _is_glitch(schema, panel, series[batch], steps))
        found.append(np.stack([series[batch][rows], steps[rows, columns]]))
    series, steps = np.concatenate(found, axis=1)
    kept = ~recur_yearly(panel, series, steps)
    return series[kept], steps[kept]


def _is_glitch(schema: Schema, panel: Panel, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Returns a mask of the glitches in the windows at `steps`, shape `(windows, time)`."""
    values = panel.cut(series, steps)
    seen = (~np.isnan(values) & (steps < panel.history[series, None])[..., None]).astype("float32")
    values = np.nan_to_num(values) * seen
    leeway = np.ones(steps.shape, "float32")
    if known := schema.known_columns:
        leeway = known_leeway(values[..., known], seen[..., known])
    if schema.holidays:
        days = panel.wall_times(series[:, None], steps) // DAY
        kinds = schema.holidays.kinds_at(days, step_days(schema.frequency))
        leeway = np.maximum(leeway, np.float32(LEEWAY) * (kinds > 0))
    found = find_glitches(values[..., 0], seen[..., 0], schema.season_pair, leeway)
    return np.asarray(found.marks == GLITCH)
