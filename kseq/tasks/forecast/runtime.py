"""Runs an exported `Forecaster` on whole tables, or on readings as they arrive."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from kseq.runtime.file import ModelFile
from kseq.runtime.model import ExportedModel
from kseq.tasks.forecast.data.general import PACKAGED, GeneralPredictor
from kseq.tasks.forecast.data.parsing.columns import Names
from kseq.tasks.forecast.data.predictor import ForecastPredictor
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.stream import Stream


class Forecaster(ForecastPredictor, ExportedModel):
    """An exported `kseq.Forecaster`, which has the same `predict` and `forecast`.

    Args:
        file: The opened `.tflite` file. `kseq.runtime.load` opens one and builds this class.
    """

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.schema = Schema.from_config(file.manifest["schema"])
        self.trained_until = file.manifest["trained_until"]

    def run_windows(self, windows: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Runs the `forecast` signature on each window of a batch, and joins the outputs."""
        return _run_each(self.file, windows)

    def stream(self, *, adapt: bool | None = None) -> Stream:
        """Starts a stream, for readings that arrive one at a time.

        Args:
            adapt: Whether the intervals follow the stream's own errors. By default they do, unless
                the file is too old to have the signature `update`.

        Returns:
            A `Stream` that has no readings yet.
        """
        return Stream(self.schema, self.file, self.run_steps, adapt)


class GeneralForecaster(GeneralPredictor, ExportedModel):
    """An exported `kseq.GeneralForecaster`, which forecasts any series with no training.

    Args:
        file: The opened `.tflite` file. By default it is the one that comes with kseq.
    """

    def __init__(self, file: ModelFile | None = None) -> None:
        super().__init__(file or ModelFile(PACKAGED / "general.tflite"))
        self.schema = Schema.from_config(self.file.manifest["schema"])

    def run_windows(self, windows: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Runs the `forecast` signature on each window of a batch, and joins the outputs."""
        return _run_each(self.file, windows)

    def stream(self, table: object, *columns: Any, adapt: bool = True, **options: Any) -> Stream:
        """Starts a stream, for readings that arrive one at a time.

        Args:
            table: Some rows, from which to infer the frequency. The stream does not keep them.
            *columns: The time and the target, as for `for_table`.
            adapt: Whether the intervals follow the stream's own errors.
            **options: `horizon`, and the other arguments of `for_table`.

        Returns:
            A `Stream` that has no readings yet.
        """
        model = self.for_table(table, *columns, **options)
        # The file's own `update` works on its whole horizon, which is far longer.
        return Stream(model.schema, None, model.run_steps, adapt)


def forecast(
    table: object,
    time: Names | None = None,
    target: Names | None = None,
    *,
    horizon: int,
    **options: Any,
) -> pd.DataFrame:
    """Forecasts a table's series with kseq's pretrained model. It needs no training or TensorFlow.

    Args:
        table: The history, as a DataFrame, a path or arrays.
        time: The column of dates or step numbers. By default, the one column or index of dates.
        target: The column to forecast, if there is more than one beside the time.
        horizon: The number of steps to forecast.
        **options: The other arguments of `kseq.runtime.GeneralForecaster`'s `predict` and
            `for_table`, such as `id`, `aggregate` and `quantiles`.

    Returns:
        A DataFrame with the id and time columns, `forecast` (the median), and `q10` to `q90`.

    >>> forecast([5, 9, 14, 9] * 10, horizon=3)["forecast"].tolist()
    [5.0, 9.0, 14.0]
    """
    return GeneralForecaster().predict(table, time, target, horizon=horizon, **options)


def load(file: ModelFile) -> Forecaster | GeneralForecaster:
    """Returns the forecaster in a file."""
    return GeneralForecaster(file) if file.manifest["schema"].get("general") else Forecaster(file)


def _run_each(file: ModelFile, windows: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    parts = [file.run("forecast", **window) for window in split_batch(windows)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def split_batch(windows: Mapping[str, np.ndarray]) -> list[dict[str, np.ndarray]]:
    """Splits a batch of windows into batches of one, as a file's signatures take them."""
    return [{name: windows[name][[row]] for name in windows} for row in range(len(windows["day"]))]
