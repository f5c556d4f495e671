"""The methods that a `Forecaster` and its exported file share."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from kseq.data.incomplete import require_complete
from kseq.tasks.forecast.data.datasets import in_memory
from kseq.tasks.forecast.data.forecast import Forecast
from kseq.tasks.forecast.data.schema import Schema


class ForecastPredictor:
    """Provides `forecast` and `predict` to a model that has `schema` and `run_windows`."""

    task: ClassVar[str] = "forecast"

    schema: Schema

    def run_windows(self, windows: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Returns the outputs of the `forecast` graph for a batch of windows."""
        raise NotImplementedError

    def forecast(self, table: Any, *, strict: bool = True) -> Forecast:
        """Forecast each series from its last target on. Later rows give the known columns.

        Raises:
            IncompleteError: If `strict`, and a series or a row cannot be used. Its `result` is
                the forecast of the rest.
        """
        return Forecast.from_data(self.schema, in_memory(table)[0], self.run_windows).checked(
            strict
        )

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        *,
        quantiles: Iterable[float] | None = None,
        mean: bool = False,
        total: bool = False,
        strict: bool = True,
    ) -> pd.DataFrame:
        """`forecast(x).table(...)`: the id and time columns, `forecast`, `q10` ... `q90`."""
        forecast = Forecast.from_data(self.schema, in_memory(x)[0], self.run_windows)
        table = forecast.table(quantiles, mean=mean, total=total)
        return require_complete(table, forecast.faults, strict)

    def facts(self) -> dict[str, str]:
        return self.schema.facts()
