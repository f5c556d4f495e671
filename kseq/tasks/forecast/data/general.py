"""Forecasts without training: what a general forecaster and its exported file share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from kseq.tasks.forecast.data.parsing.columns import Columns, Names
from kseq.tasks.forecast.data.parsing.table import ARRAY_COLUMNS
from kseq.tasks.forecast.data.predictor import ForecastPredictor
from kseq.tasks.forecast.data.results.forecast import Forecast
from kseq.tasks.forecast.data.results.horizons import BY_STEP, Arrays, check_horizon
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.schema_inference import SchemaOptions, schema_for_data
from kseq.tasks.forecast.data.timing.frequency import Frequency
from kseq.tasks.forecast.data.timing.seasons import calendar_pair, season_pair, seasons_in
from kseq.tasks.forecast.data.traced.month_days import find_payments, has_month_days

PACKAGED = Path(__file__).parents[1] / "weights"
"""The folder of kseq's own pretrained forecaster, as `general.tflite` and as Keras weights."""


def general_schema(
    context: int, horizon: int, floor: bool, glitches: bool, monthly: bool
) -> Schema:
    """Returns the schema of a general forecaster, which belongs to no table."""
    columns = Columns.from_table(pd.DataFrame(), ARRAY_COLUMNS, None)
    rules: dict[str, Any] = {"counts": floor, "floor": "all" if floor else "none"}
    schema = Schema(columns, Frequency("step"), horizon, context, **rules)
    return replace(schema, general=True, glitches=glitches, monthly=monthly, typical=1000.0)


def _without_training(options: dict[str, Any]) -> dict[str, Any]:
    """Returns `options`, or raises `ValueError` if one of them takes a trained model."""
    for name in sorted(options.keys() & {"country", "known", "past", "static", "categorical"}):
        raise ValueError(
            f"Without training, a forecast reads no other columns and no holidays. To use {name}=, "
            "train a model: give it to kseq.Forecaster.for_data, and call fit."
        )
    return options


class GeneralPredictor:
    """Provides `predict` to a model that needs no training, and so is told of each table."""

    task: ClassVar[str] = "forecast"

    schema: Schema

    def run_windows(self, windows: Mapping[str, np.ndarray]) -> Arrays:
        """Returns the outputs of the `forecast` graph for a batch of windows."""
        raise NotImplementedError

    def for_table(
        self,
        table: object,
        time: Names | None = None,
        target: Names | None = None,
        *,
        horizon: int,
        id: Names = (),
        aggregate: str | None = None,
        frequency: str | None = None,
        absent: str | None = None,
        glitches: bool = True,
        seasons: Sequence[int] | None = None,
        timezone: str | None = None,
        decimal: str | None = None,
        day_first: bool | None = None,
        time_format: str | None = None,
    ) -> ForecastPredictor:
        """Returns this model as a forecaster of tables like `table`. Nothing is trained.

        The result has a trained forecaster's `predict`, `forecast`, `explain` and `anomalies`, and
        `backtest` takes it. `Forecaster.for_data` describes the arguments.

        Args:
            table: A table from which to infer the frequency and the formats.
            time: The column of dates or step numbers, or several, such as a year and a month.
            target: The column to forecast, or several.
            horizon: The number of steps to forecast by default.
            id: The columns that tell series apart.
            aggregate: "sum", "mean" or "last", for a log or uneven readings.
            frequency: The time step, such as "15 minutes". By default it is inferred.
            absent: Whether a step with no row is "missing" or "zero".
            glitches: Whether a reading far outside the rest of its series counts as missing, if
                the model looks for those.
            seasons: One or two seasons in steps. By default they follow from the dates or, without
                dates, are measured in each series.
            timezone: The series' local time zone, if times come in UTC.
            decimal: The decimal mark, if the cells fit both.
            day_first: Whether 01/02/2024 is in February, if the cells fit both.
            time_format: The format of the times, if the cells fit several.

        Returns:
            A forecaster that runs this model.
        """
        if horizon is None:
            raise ValueError("Give a horizon: the number of steps to forecast.")
        check_horizon(horizon)
        own = self.schema
        schema = schema_for_data(
            table,
            {"time": time, "target": target, "id": id},
            {"decimal": decimal, "day_first": day_first, "time_format": time_format},
            timezone,
            SchemaOptions(
                frequency=frequency,
                seasons=seasons,
                context=own.context,
                strict=False,
                min_values=1,
            ),
            horizon=min(horizon, own.horizon),
            aggregate=aggregate,
            absent=absent,
            glitches=own.glitches and glitches,
            max_horizon=own.horizon,
        )
        schema = replace(schema, general=True, counts=own.counts, floor=own.floor, calendar=())
        schema = replace(schema, monthly=own.monthly and has_month_days(schema.frequency))
        if seasons is not None and len(schema.seasons) > 2:
            raise ValueError(f"Without training, give one or two seasons, not {schema.seasons}.")
        return TableForecaster(self, schema, has_seasons=seasons is not None)

    def forecast(
        self, table: object, *columns: Any, horizon: int, strict: bool = True, **options: Any
    ) -> Forecast:
        """Forecasts each series from the step after its last target.

        Args:
            table: The history, as a DataFrame, a path or arrays.
            *columns: The time and the target, as for `for_table`.
            horizon: The number of steps to forecast.
            strict: Whether a series that cannot be used is an error, or only a warning.
            **options: The other arguments of `for_table`.

        Returns:
            A `Forecast`, which holds the quantiles and can plot them.
        """
        model = self.for_table(table, *columns, horizon=horizon, **_without_training(options))
        return model.forecast(table, horizon=horizon, strict=strict)

    def predict(
        self,
        x: object,
        *columns: Any,
        horizon: int,
        quantiles: Iterable[float] | None = None,
        mean: bool = False,
        total: bool = False,
        strict: bool = True,
        **options: Any,
    ) -> pd.DataFrame:
        """Forecasts each series and returns a table, as a trained forecaster's `predict` does.

        Args:
            x: The history, as a DataFrame, a path or arrays.
            *columns: The time and the target, as for `for_table`.
            horizon: The number of steps to forecast.
            quantiles: The levels to include, from 0.01 to 0.99. By default, the deciles.
            mean: Whether to add the column `mean`.
            total: Whether to add the quantiles of the sum up to and including each row.
            strict: Whether a series that cannot be used is an error, or only a warning.
            **options: The other arguments of `for_table`.

        Returns:
            A DataFrame with the id and time columns, `forecast` (the median), and a column such as
                `q10` for each quantile.
        """
        model = self.for_table(x, *columns, horizon=horizon, **_without_training(options))
        shown: dict[str, Any] = {"quantiles": quantiles, "mean": mean, "total": total}
        return model.predict(x, horizon=horizon, strict=strict, **shown)

    def facts(self) -> dict[str, str]:
        return {"target": "any series, with no training", "context": f"{self.schema.context} steps"}


class TableForecaster(ForecastPredictor):
    """A general forecaster with the schema of one table.

    Unless the schema `has_seasons` that were given, it finds those of each window.
    """

    trained_until = None

    def __init__(self, model: GeneralPredictor, schema: Schema, has_seasons: bool) -> None:
        self.schema = schema
        self._model = model
        self._has_seasons = has_seasons

    def run_windows(self, windows: Mapping[str, np.ndarray]) -> Arrays:
        return self.run_steps(windows, self.schema.horizon)

    def run_steps(self, windows: Mapping[str, np.ndarray], steps: int) -> Arrays:
        context, rows = self.schema.context, len(windows["day"])
        horizon = windows["day"].shape[1] - context
        surplus = self._model.schema.horizon - horizon
        inputs = {
            name: np.pad(array, [(0, 0), (0, surplus), (0, 0)][: array.ndim])
            for name, array in windows.items()
        }
        seasons = [season_pair(self.schema.seasons)] * rows
        if not self._has_seasons:
            frequency = self.schema.frequency
            by_calendar = calendar_pair(frequency) if frequency.dated else None
            values, seen = (inputs[name][:, :context, 0] for name in ("values", "observed"))
            if self.schema.monthly:  # Payments would pass for a cycle of 61 or 91 days.
                day = inputs["day"][:, :context]
                seen = seen * (1 - find_payments(values, seen.astype("float32"), day).paid)
            histories = np.where(seen > 0, values, np.nan)
            seasons = [seasons_in(history, by_calendar)[None] for history in histories]
        inputs |= {"seasons": np.concatenate(seasons), "steps": np.full(rows, steps, "int32")}
        inputs["keep_glitches"] = np.full(rows, not self.schema.glitches, "int32")
        outputs = self._model.run_windows(inputs)
        ahead = {name: outputs[name][:, :horizon] for name in BY_STEP}
        return outputs | ahead
