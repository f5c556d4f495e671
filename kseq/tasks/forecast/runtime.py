"""Runs an exported `Forecaster` on whole tables, or on readings as they arrive."""

from collections.abc import Mapping

import numpy as np

from kseq.runtime.file import ModelFile
from kseq.runtime.model import ExportedModel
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
        parts = [self.file.run("forecast", **window) for window in split_batch(windows)]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def stream(self, *, adapt: bool | None = None) -> Stream:
        """Starts a stream, for readings that arrive one at a time.

        Args:
            adapt: Whether the intervals follow the stream's own errors. By default they do, unless
                the file is too old to have the signature `update`.

        Returns:
            A `Stream` that has no readings yet.
        """
        return Stream(self.schema, self.file, self.run_steps, adapt)


def split_batch(windows: Mapping[str, np.ndarray]) -> list[dict[str, np.ndarray]]:
    """Splits a batch of windows into batches of one, as a file's signatures take them."""
    return [{name: windows[name][[row]] for name in windows} for row in range(len(windows["day"]))]


load = Forecaster
