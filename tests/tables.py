"""Small tables, and a stand-in for a trained forecaster."""

import numpy as np
import pandas as pd

from kseq.tasks.forecast.data.parsing.columns import Columns
from kseq.tasks.forecast.data.parsing.table import as_table
from kseq.tasks.forecast.data.predictor import ForecastPredictor
from kseq.tasks.forecast.data.schema_inference import SchemaOptions, infer_schema
from kseq.tasks.forecast.data.series.grid import checked_panel


def schema_of(table, time="time", target="y", horizon=4, absent=None, aggregate=None, **options):
    roles = ("id", "known", "past", "static", "timezone")
    columns = Columns(
        time, target, **{role: options.pop(role) for role in roles if role in options}
    )
    table = as_table(table, columns.names)
    settings = {"horizon": horizon, "absent": absent, "aggregate": aggregate}
    return infer_schema(table, columns, SchemaOptions(**options), **settings)


def panel_of(table, *args, forecasting=False, **options):
    """The table, read with the schema that is inferred from it."""
    return checked_panel(schema_of(table, *args, **options), table, forecasting=forecasting)


def series(times, **columns):
    return pd.DataFrame({"time": times, "y": np.arange(len(times)) + 0.5, **columns})


class LastValue(ForecastPredictor):
    """Forecasts the context's last step plus the lead, and quantiles at 10 * (level - 0.5)."""

    def __init__(self, schema, trained_until=None):
        self.schema, self.trained_until = schema, trained_until

    def run_windows(self, windows):
        schema = self.schema
        median = windows["values"][:, schema.context - 1, :1] + 1 + np.arange(schema.horizon)
        quantiles = median[..., None] + 10 * (np.array(schema.levels) - 0.5)
        found = {"quantiles": quantiles, "total": quantiles.cumsum(axis=1), "mean": median}
        return {**found, "status": np.zeros(len(median), int)}
