"""The methods that a `Forecaster` and its exported file share."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

import numpy as np
import pandas as pd

from kseq.data.incomplete import require_complete
from kseq.tasks.forecast.data.results.anomalies import Anomalies
from kseq.tasks.forecast.data.results.explanation import Explanation
from kseq.tasks.forecast.data.results.forecast import Forecast
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.datasets import in_memory
from kseq.tasks.forecast.data.series.grid import read_panel
from kseq.tasks.forecast.data.series.panel import Cutoff
from kseq.tasks.forecast.data.traced.intervals import ANOMALY_COVERAGE


class ForecastPredictor:
    """Provides `predict` and its relatives to a model that has `schema` and `run_windows`."""

    task: ClassVar[str] = "forecast"

    schema: Schema
    trained_until: Cutoff

    def run_windows(self, windows: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Returns the outputs of the `forecast` graph for a batch of windows."""
        raise NotImplementedError

    def run_steps(self, windows: Mapping[str, np.ndarray], steps: int) -> dict[str, np.ndarray]:
        """Runs `run_windows`, of whose outputs only the first `steps` steps will be read."""
        return self.run_windows(windows)

    def forecast(
        self, table: object, *, horizon: int | None = None, strict: bool = True
    ) -> Forecast:
        """Forecasts each series from the step after its last target.

        Args:
            table: The history, as a DataFrame, a path, a list of either, arrays or a dataset. Rows
                after a series' last target give the future values of the known columns.
            horizon: The number of steps to forecast, fewer or more than in training. By default,
                a series' future rows or, if it has none, the horizon of training.
            strict: Whether a series or a row that cannot be used is an error, or only a warning.

        Returns:
            A `Forecast`, which holds the quantiles and can plot them.

        Raises:
            IncompleteError: If `strict`, and a series or a row cannot be used. Its `result` is
                the forecast of the rest.
        """
        forecast = Forecast.from_data(self.schema, in_memory(table)[0], self.run_steps, horizon)
        return forecast.checked(strict)

    def predict(
        self,
        x: object,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        *,
        horizon: int | None = None,
        quantiles: Iterable[float] | None = None,
        mean: bool = False,
        total: bool = False,
        strict: bool = True,
    ) -> pd.DataFrame:
        """Forecasts each series and returns a table, as `forecast(x).table(...)` does.

        Args:
            x: The history and any future rows, as `forecast` takes them.
            batch_size: Ignored. It is accepted because Keras's `predict` has it.
            verbose: Ignored, for the same reason.
            horizon: The number of steps to forecast, fewer or more than in training. By default,
                a series' future rows or, if it has none, the horizon of training.
            quantiles: The levels to include. By default, those chosen in training.
            mean: Whether to add the column `mean`.
            total: Whether to add `total_q10` and so on: the quantiles of the sum up to and
                including each row.
            strict: Whether a series or a row that cannot be used is an error, or only a warning.

        Returns:
            A DataFrame with the id and time columns, `forecast` (the median), and a column such as
                `q10` for each quantile.

        Raises:
            IncompleteError: If `strict`, and a series or a row cannot be used. Its `result` is
                the table of the rest.
        """
        forecast = Forecast.from_data(self.schema, in_memory(x)[0], self.run_steps, horizon)
        table = forecast.table(quantiles, mean=mean, total=total)
        return require_complete(table, forecast.faults, strict)

    def explain(
        self, table: object, *, horizon: int | None = None, mean: bool = False, strict: bool = True
    ) -> Explanation:
        """Splits each forecast into a baseline, the seasons, the holidays and the known columns.

        The effect of a known column is how far the forecast moves from what it would be with that
        column at its usual value. That of a season is the distance from the mean over its cycle.

        Args:
            table: The history and any future rows, as `forecast` takes them.
            horizon: The number of steps to forecast, as for `forecast`.
            mean: Whether to explain the mean and not the median, which for rare sales is always 0.
            strict: Whether a series or a row that cannot be used is an error, or only a warning.

        Returns:
            An `Explanation`, whose `table` and `plot` show the parts.

        Raises:
            IncompleteError: If `strict`, and a series or a row cannot be used. Its `result` is
                the explanation of the rest.
        """
        forecast = Forecast.from_data(self.schema, in_memory(table)[0], self.run_steps, horizon)
        explanation = Explanation.of(forecast, self.run_steps, mean)
        return require_complete(explanation, forecast.faults, strict)

    def anomalies(
        self,
        table: object,
        *,
        coverage: float = ANOMALY_COVERAGE,
        last: int | None = None,
        strict: bool = True,
    ) -> Anomalies:
        """Finds the readings that lie outside their interval, as forecast from just before them.

        It runs the model once for each reading. A series' first few readings are only history.

        Args:
            table: The readings, in any form that `forecast` takes. It needs no future rows.
            coverage: The share of ordinary readings that an interval should hold. A higher one
                flags fewer.
            last: The number of steps to check at the end of each series. By default, all.
            strict: Whether a series that is faulty or too short is an error, or only a warning.

        Returns:
            An `Anomalies`, whose `table` and `plot` show them.

        Raises:
            IncompleteError: If `strict`, and a series is faulty or too short. Its `result` has the
                anomalies of the rest.
        """
        panel = read_panel(self.schema, in_memory(table)[0])
        found = Anomalies.among_last(self.schema, panel, self.run_steps, coverage, last)
        return require_complete(found, found.faults, strict)

    def facts(self) -> dict[str, str]:
        return self.schema.facts()
