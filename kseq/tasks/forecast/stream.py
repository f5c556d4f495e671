"""Runs an exported `Forecaster` on readings as they arrive."""

import numpy as np

from kseq.data.incomplete import require_complete
from kseq.runtime.file import ModelFile
from kseq.tasks.forecast.data.forecast import Forecast
from kseq.tasks.forecast.data.grid import read_panel
from kseq.tasks.forecast.data.panel import Panel, sentence_listing
from kseq.tasks.forecast.data.schema import Schema


class Stream:
    """A running forecast that remembers each series' readings, so that it needs only new ones.

    Its memory for each series is constant.

    Args:
        schema: The schema of the exported forecaster.
        file: Its file, which has the `step` signature.
    """

    def __init__(self, schema: Schema, file: ModelFile) -> None:
        if "step" not in file.signatures:
            raise ValueError("This file has no step signature. Export it with step=True (--step).")
        self._schema = schema
        self._file = file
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
        schema = self._schema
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
        return range(max(first, end - self._schema.context), end)

    def _advance(self, panel: Panel, series: int, steps: range) -> dict[str, np.ndarray]:
        """Runs the `step` signature on each of `steps`, and returns the last outputs."""
        schema, name, index = self._schema, panel.names[series], np.array([series])
        state = self._states[name][1] if name in self._states else empty_state(schema)
        for step in steps:
            rows = panel.windows(index, np.array([step + 1]), 1, schema.horizon)
            if step < 0 and schema.absent == "zero":  # A step between two updates.
                rows["observed"][0, 0, 0] = 1
            outputs = self._file.run("step", **rows, state=state)
            state = outputs["next_state"]
        return outputs


def empty_state(schema: Schema) -> np.ndarray:
    """Returns the `state` input of the `step` signature before any reading."""
    return np.zeros((1, schema.context, 2 * schema.width + 1), "float32")
