"""Finds the monthly payments in whole series."""

from functools import partial

import numpy as np

from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.panel import Panel
from kseq.tasks.forecast.data.series.stretches import (
    history_at,
    marked_in_stretches,
    without_targets,
)
from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.traced.month_days import (
    AMPLE_CONTEXT,
    SHORTEST_CONTEXT,
    has_month_days,
    payments_in,
)

_MIN_PAYING_SHARE = 0.01  # Chance alone shows a payment in a few series of a thousand.


def without_payments(schema: Schema, panel: Panel) -> Panel:
    """Returns `panel` with its targets missing where a monthly payment was due."""
    return without_targets(panel, *_panel_payments(schema, panel)) if schema.monthly else panel


def has_payments(schema: Schema, panel: Panel) -> bool:
    """Returns whether more of a panel's series have monthly payments than chance would give."""
    if not has_month_days(schema.frequency):
        return False
    paying = np.unique(_panel_payments(schema, panel)[0])
    return len(paying) > _MIN_PAYING_SHARE * len(panel)


def _panel_payments(schema: Schema, panel: Panel) -> tuple[np.ndarray, np.ndarray]:
    """Returns the series and the step of each day on which a payment was due."""
    return marked_in_stretches(
        panel, AMPLE_CONTEXT, partial(_is_paid, schema, panel), SHORTEST_CONTEXT
    )


def _is_paid(schema: Schema, panel: Panel, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Returns a mask of the days in the windows at `steps` on which a payment was due."""
    day = (panel.wall_times(series[:, None], steps) // DAY).astype("int32")
    return np.asarray(payments_in(schema, *history_at(panel, series, steps), day).paid > 0)
