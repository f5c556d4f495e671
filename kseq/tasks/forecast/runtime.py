"""Runs an exported `Forecaster` on whole tables, or on readings as they arrive."""

from collections.abc import Mapping

import numpy as np

from kseq.data.incomplete import require_complete
from kseq.runtime.file import ModelFile
from kseq.runtime.model import ExportedModel
from kseq.tasks.forecast.data.forecast import Forecast
from kseq.tasks.forecast.data.grid import read_panel
from kseq.tasks.forecast.data.panel import Panel, sentence_listing
from kseq.tasks.forecast.data.predictor import ForecastPredictor
from kseq.tasks.forecast.data.schema import Schema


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

    def stream(self) -> "Stream":
        """Starts a stream, for readings that arrive one at a time.

        Returns:
            A `Stream` that has no readings yet.

        Raises:
            ValueError: If the file was exported without the `step` signature.
        """
        if "step" not in self.file.signatures:
            raise ValueError("This file has no step signature. Export it with step=True (--step).")
        return Stream(self)

    def empty_state(self) -> np.ndarray:
        """Returns the `state` input of the `step` signature before any reading."""
        return np.zeros((1, self.schema.context, 2 * self.schema.width + 1), "float32")


class Stream:
    """A running forecast that remembers each series' readings, so that it needs only new ones.

    Its memory for each series is constant.

    Args:
        model: An exported forecaster that has the `step` signature.
    """

    def __init__(self, model: Forecaster) -> None:
        self._model = model
        self._states: dict[str, tuple[int, np.ndarray]] = {}  # The last reading's time, and state.

    def update(self, table: object, *, strict: bool = True) -> Forecast:
        """Adds new readings, and forecasts from the last reading of each series.

        A reading cannot be changed: rows up to a series' last stored reading are ignored.

        Args:
            table: The new readings, followed by any future rows.
            strict: Whether a series that is faulty or has no new reading is an error. Otherwise the
                stream warns, and takes the other series.

        Returns:
            The `Forecast` of the series that have new readings.

        Raises:
            IncompleteError: If `strict`, and a series is faulty or has no new reading. The stream
                is then unchanged.
            ValueError: If no series has a new reading.
        """
        schema = self._model.schema
        panel = read_panel(schema, table, forecasting=True)
        steps = {n: new for n in range(len(panel)) if (new := self._new_steps(panel, n))}
        stale = [name for n, name in enumerate(panel.names) if n not in steps]
        if not steps:
            raise ValueError(f"The table has no new reading{f' of {stale[0]}' * bool(stale[0])}.")
        parts = [self._advance(panel, n, new) for n, new in steps.items()]
        series = np.array(list(steps))
        origins = panel.history[series]
        forecast = Forecast.from_outputs(schema, panel, series, origins, parts).check_horizon()
        faults = forecast.faults
        if stale:
            faults += (sentence_listing("The table has no new reading of these series", stale),)
        # The error has no result, as a forecast from readings that were not kept would mislead.
        require_complete(None, faults, strict)
        last_times = panel.wall_times(series, origins - 1).tolist()
        for n, time, outputs in zip(steps, last_times, parts, strict=True):
            self._states[panel.names[n]] = time, outputs["next_state"]
        return forecast

    def forget(self, series: str | None = None) -> None:
        """Drops the stored readings of one series, or of all.

        Args:
            series: The id of the series, as text. By default, every series is dropped.
        """
        if series is None:
            self._states.clear()
        else:
            self._states.pop(series, None)

    def _new_steps(self, panel: Panel, series: int) -> range:
        """Returns a series' steps after its last stored reading, but at most the last context.

        Negative steps lie between that reading and the start of the table.
        """
        name, end, first = panel.names[series], int(panel.history[series]), 0
        if name in self._states:
            last = np.array([self._states[name][0]])
            first = round(panel.frequency.steps(panel.anchor[[series]], last).item()) + 1
        return range(max(first, end - self._model.schema.context), end)

    def _advance(self, panel: Panel, series: int, steps: range) -> dict[str, np.ndarray]:
        """Runs the `step` signature on each of `steps`, and returns the last outputs."""
        model, name, index = self._model, panel.names[series], np.array([series])
        state = self._states[name][1] if name in self._states else model.empty_state()
        for step in steps:
            rows = panel.windows(index, np.array([step + 1]), 1, model.schema.horizon)
            if step < 0 and model.schema.absent == "zero":  # A step between two updates.
                rows["observed"][0, 0, 0] = 1
            outputs = model.file.run("step", **rows, state=state)
            state = outputs["next_state"]
        return outputs


def split_batch(windows: Mapping[str, np.ndarray]) -> list[dict[str, np.ndarray]]:
    """Splits a batch of windows into batches of one, as a file's signatures take them."""
    return [{name: windows[name][[row]] for name in windows} for row in range(len(windows["day"]))]


load = Forecaster
