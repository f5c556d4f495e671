"""Judges the readings of whole series, a window at a time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kseq.tasks.forecast.data.ragged import ragged_indices
from kseq.tasks.forecast.data.series.panel import Panel

_BATCH_CELLS = 500_000


def marked_in_stretches(
    panel: Panel, stretch: int, mark: Callable[[np.ndarray, np.ndarray], np.ndarray], least: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the series and the step of each reading that `mark` marks in its windows.

    A series is judged in stretches, each in the middle of a window of twice its length, or of at
    `least` some steps. So a level that changes over the years does not hide a glitch.
    """
    width = min(2 * stretch, int(panel.history.max(initial=least)))
    series, numbers = ragged_indices(-(-panel.history // stretch))
    firsts = numbers * stretch
    starts = np.minimum(np.maximum(firsts - stretch // 2, 0), panel.history[series] - width)
    found = [np.zeros((2, 0), int)]
    for batch in np.array_split(np.arange(len(series)), 1 + len(series) * width // _BATCH_CELLS):
        if not len(batch):
            continue
        steps = starts[batch, None] + np.arange(width)
        judged = (steps - firsts[batch, None]) // stretch == 0
        rows, columns = np.nonzero(judged & mark(series[batch], steps))
        found.append(np.stack([series[batch][rows], steps[rows, columns]]))
    series, steps = np.concatenate(found, axis=1)
    return series, steps


def history_at(
    panel: Panel, series: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the history at `steps` and its mask, each of shape `(windows, time, columns)`."""
    values = panel.cut(series, steps)
    seen = (~np.isnan(values) & (steps < panel.history[series, None])[..., None]).astype("float32")
    return np.nan_to_num(values) * seen, seen


def without_targets(panel: Panel, series: np.ndarray, steps: np.ndarray) -> Panel:
    """Returns a copy of `panel` in which the targets at `steps` of `series` are missing."""
    values = panel.values.copy()
    values[panel.start[series] + steps, 0] = np.nan
    return replace(panel, values=values)
