"""Says which monthly payments a model expects, for its explanations and its anomalies."""

import numpy as np

from kseq.tasks.forecast.data.payments import without_payments
from kseq.tasks.forecast.data.results.forecast import batches_of
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.panel import Panel
from kseq.tasks.forecast.data.traced.month_days import payments_in


def expected_payments(
    schema: Schema, panel: Panel, series: np.ndarray, origins: np.ndarray, horizon: int
) -> np.ndarray:
    """Returns the amounts that forecasts from `origins` include, shape `(origins, horizon)`."""
    due, now = np.zeros((len(origins), horizon), "float32"), schema.context
    for batch in batches_of(schema, len(origins)) if schema.monthly else ():
        window = panel.windows(series[batch], origins[batch], now, horizon)
        values, seen = window["values"][:, :now], window["observed"][:, :now].astype("float32")
        due[batch] = payments_in(schema, values, seen, window["day"]).ahead[..., 0]
    return due


def are_first_payments(
    schema: Schema, panel: Panel, series: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """Returns a mask of the readings at `steps` that only later months show to be payments."""
    first = np.isnan(without_payments(schema, panel).values[panel.start[series] + steps, 0])
    first[first] = expected_payments(schema, panel, series[first], steps[first], 1)[:, 0] == 0
    return np.asarray(first)
