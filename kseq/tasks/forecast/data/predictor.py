"""The methods that a `Forecaster` and its exported file share."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

import numpy as np
import pandas as pd

from kseq.data.incomplete import require_complete
from kseq.tasks.forecast.data.datasets import in_memory
from kseq.tasks.forecast.data.forecast import Forecast
from kseq.tasks.forecast.data.panel import Cutoff
from kseq.tasks.forecast.data.schema import Schema


class ForecastPredictor:
    """Provides `forecast` and `predict` to a model that has `schema` and `run_windows`."""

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

    def facts(self) -> dict[str, str]:
        return self.schema.facts()
