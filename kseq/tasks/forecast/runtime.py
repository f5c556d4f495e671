"""A table in and forecasts out, with an exported `Forecaster`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kseq.data.incomplete import require_complete
from kseq.runtime.file import ModelFile
from kseq.runtime.model import ExportedModel
from kseq.tasks.forecast.data.forecast import Forecast
from kseq.tasks.forecast.data.panel import Cutoff, Panel, sentence_listing
from kseq.tasks.forecast.data.predictor import ForecastPredictor
from kseq.tasks.forecast.data.schema import Schema


class Forecaster(ForecastPredictor, ExportedModel):
    """An exported `kseq.Forecaster`, with its `predict` and `forecast`."""

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.schema = Schema.from_config(file.manifest["schema"])
        self.trained_until: Cutoff = file.manifest["trained_until"]

    def run_windows(self, windows: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The signature `forecast` on each of a batch of windows."""
        parts = [
            self.file.run("forecast", **{name: one[[row]] for name, one in windows.items()})
            for row in range(len(windows["day"]))
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def stream(self) -> "Stream":
        """For readings that come one at a time."""
        if "step" not in self.file.signatures:
            raise ValueError("This file has no step signature. Export it with step=True (--step).")
        return Stream(self)

    def empty_state(self) -> np.ndarray:
        """The `state` of the signature `step` before any reading."""
        return np.zeros((1, self.schema.context, 2 * self.schema.width + 1), "float32")


class Stream:
    """Remembers each series' readings, in constant memory, so that only new ones need be given."""

    def __init__(self, model: Forecaster) -> None:
        self._model = model
        self._states: dict[str, tuple[int, np.ndarray]] = {}  # The last reading's time, and state.

    def update(self, table: Any, *, strict: bool = True) -> Forecast:
        """Take new readings, followed by any future rows, and forecast from them on.

        A reading cannot be changed: rows up to a series' last one are passed over.

        Raises:
            IncompleteError: If a series is faulty or has nothing new. The stream is then as it
                was. With `strict=False`, it warns and takes the other series.
        """
        schema = self._model.schema
        panel = schema.read(table, forecasting=True)
        steps = {n: new for n in range(len(panel)) if (new := self._new_steps(panel, n))}
        stale = [name for n, name in enumerate(panel.names) if n not in steps]
        no_news = (
            [sentence_listing("The table has no new reading of these series", stale)]
            if stale
            else []
        )
        if not steps:
            raise ValueError(f"The table has no new reading{f' of {stale[0]}' * bool(stale[0])}.")
        parts = [self._advance(panel, n, new) for n, new in steps.items()]
        series = np.array(list(steps))
        origins = panel.history[series]
        forecast = Forecast.from_outputs(schema, panel, series, origins, parts).check_horizon()
        # The error has no result, as a forecast from readings that were not kept would mislead.
        require_complete(None, [*forecast.faults, *no_news], strict)
        last_times = panel.wall_times(series, origins - 1).tolist()
        for n, time, outputs in zip(steps, last_times, parts, strict=True):
            self._states[panel.names[n]] = time, outputs["next_state"]
        return forecast

    def forget(self, series: str | None = None) -> None:
        """Drop the readings of one series, by its id as text, or of all."""
        self._states = {
            name: one for name, one in self._states.items() if series not in (None, name)
        }

    def _new_steps(self, panel: Panel, series: int) -> range:
        name, end, first = panel.names[series], int(panel.history[series]), 0
        if name in self._states:
            last = np.array([self._states[name][0]])
            first = round(panel.frequency.steps(panel.anchor[[series]], last).item()) + 1
        return range(max(first, end - self._model.schema.context), end)

    def _advance(self, panel: Panel, series: int, steps: range) -> dict[str, np.ndarray]:
        model, name, own = self._model, panel.names[series], np.array([series])
        state = self._states[name][1] if name in self._states else model.empty_state()
        for step in steps:
            rows = panel.windows(own, np.array([step + 1]), 1, model.schema.horizon)
            if step < 0 and model.schema.absent == "zero":  # Between two updates.
                rows["observed"][0, 0, 0] = 1
            outputs = model.file.run("step", **rows, state=state)
            state = outputs["next_state"]
        return outputs


load = Forecaster
