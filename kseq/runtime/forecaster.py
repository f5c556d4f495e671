"""A table in and forecasts out, with an exported `Forecaster`."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from kseq.data.series import Forecast, Schema
from kseq.data.series.panel import Panel
from kseq.runtime.file import ModelFile


class Forecaster:
    """An exported `kseq.Forecaster`, with its `predict` and `forecast`."""

    def __init__(self, file: ModelFile) -> None:
        self.file = file
        self.schema = Schema.from_config(file.manifest["schema"])
        self.trained_until: int | None = file.manifest["trained_until"]

    def forecast(self, table: Any, *, strict: bool = False) -> Forecast:
        """Forecast each series from its last target on. Later rows give the known columns."""
        return Forecast.of(self.schema, table, self.run_windows, strict)

    def predict(self, x: Any, *, strict: bool = False, **columns: Any) -> pd.DataFrame:
        """`forecast(x).table(...)`, which takes `quantiles`, `mean` and `total`."""
        return self.forecast(x, strict=strict).table(**columns)

    def run_windows(self, windows: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The signature `forecast` on each of a batch of windows."""
        return _joined(
            self.file.run("forecast", **{name: one[[row]] for name, one in windows.items()})
            for row in range(len(windows["day"]))
        )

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

    def update(self, table: Any) -> Forecast:
        """Take new readings, followed by any future rows, and forecast from them on."""
        schema = self._model.schema
        panel = schema.panel(table, forecasting=True, strict=True)
        series = range(len(panel))
        steps = [self._new_steps(panel, one) for one in series]  # A refusal changes no state.
        outputs = _joined(self._advance(panel, one, steps[one]) for one in series)
        return Forecast(schema, panel, np.array(series), panel.history, **outputs)

    def _new_steps(self, panel: Panel, series: int) -> range:
        name, end, first = panel.names[series], int(panel.history[series]), 0
        if name in self._states:
            last = np.array([self._states[name][0]])
            first = round(panel.frequency.steps(panel.anchor[[series]], last).item()) + 1
        if first >= end:
            raise ValueError(f"The table has no new reading{f' of {name}' * bool(name)}.")
        return range(max(first, end - self._model.schema.context), end)

    def _advance(self, panel: Panel, series: int, steps: range) -> dict[str, np.ndarray]:
        model, name, own = self._model, panel.names[series], np.array([series])
        state = self._states[name][1] if name in self._states else model.empty_state()
        for step in steps:
            rows = panel.windows(own, np.array([step + 1]), 1, model.schema.horizon)
            if step < 0 and model.schema.absent == "zero":  # Between two updates.
                rows["observed"][0, 0, 0] = 1
            outputs = model.file.run("step", **rows, state=state)
            state = outputs.pop("state")
        self._states[name] = panel.wall(own, np.array([steps[-1]])).item(), state
        return outputs


def _joined(outputs: Iterable[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    parts = list(outputs)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
