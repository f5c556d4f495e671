"""Runs an exported `Forecaster` on readings as they arrive."""

import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from kseq.data.incomplete import require_complete
from kseq.runtime.file import ModelFile
from kseq.tasks.forecast.data.recent_rows import RecentRows
from kseq.tasks.forecast.data.results.forecast import Forecast, step_keys
from kseq.tasks.forecast.data.results.horizons import Arrays, RunSteps, read_future, run_ahead
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.aggregation import UNFINISHED
from kseq.tasks.forecast.data.series.panel import Panel, sentence_listing
from kseq.tasks.forecast.data.traced import tracking
from kseq.tasks.forecast.data.traced.intervals import FLAGS, median_of


class _Memory(NamedTuple):
    """What a stream keeps of one series."""

    time: int  # The time of the last reading.
    history: Arrays  # The `values` and `observed` of the context that ends with it.
    state: np.ndarray  # The state of the signature `update`.


class _Verdict(NamedTuple):
    """How one reading compared with its forecast."""

    series: int
    step: int
    expected: float
    outside: int
    anomaly: int


class Stream:
    """A running forecast that remembers each series' readings, so that it needs only new ones.

    It judges each reading by the forecast from just before it, and widens or narrows the intervals
    so that q10 to q90 go on holding 80% of the readings. Its memory for each series is constant.

    Args:
        schema: The schema of the exported forecaster.
        file: Its file, or `None` to judge readings in NumPy.
        run: The function that runs it.
        adapt: Whether the intervals follow the errors. By default they do, unless the file is too
            old to have the signature `update`.

    Attributes:
        flags: A row for each reading of the last `update` that had a forecast: its id, time,
            `value` and `expected` value. `outside` is "low" or "high" if it lay outside q10 to
            q90, and `anomaly` if it lay outside the 99.9% interval. Otherwise they are empty.
    """

    def __init__(
        self, schema: Schema, file: ModelFile | None, run: RunSteps, adapt: bool | None = None
    ) -> None:
        in_file = bool(file and "update" in file.signatures)
        self._update = partial(tracking.update, schema)
        if file and in_file:
            self._update = partial(file.run, "update")
        self._schema = schema
        self._run = run
        self._adapt = in_file if adapt is None else adapt
        self._memories: dict[str, _Memory] = {}
        self._recent = RecentRows(schema)
        self.flags = pd.DataFrame()

    def update(self, table: object, *, horizon: int | None = None, strict: bool = True) -> Forecast:
        """Adds new readings, and forecasts from the last reading of each series.

        A reading cannot be changed: rows up to a series' last stored reading are ignored. The first
        rows of a series are its history, and are not judged. With `aggregate`, a period takes more
        rows until a later one has a row, and only then is it stored and judged.

        Args:
            table: The new readings, followed by any future rows.
            horizon: The number of steps to forecast, as for `predict`.
            strict: Whether a series that is faulty or has no new reading is an error. Otherwise the
                stream warns, and takes the other series.

        Returns:
            The `Forecast` of the series that have new readings.

        Raises:
            IncompleteError: If `strict`, and a series is faulty or has no new reading. The stream
                is then unchanged.
            ValueError: If no series has a new reading.
        """
        schema, recent = self._schema, self._recent
        faults: tuple[str, ...] = ()
        if schema.aggregate:
            table, recent, faults = recent.joined(table)
        with warnings.catch_warnings():  # A stream's last period is nearly always unfinished.
            warnings.filterwarnings("ignore", UNFINISHED)
            panel, reach = read_future(schema, table, horizon)
        is_new = [self._first_new_step(panel, n) < panel.history[n] for n in range(len(panel))]
        series = np.flatnonzero(np.array(is_new) | bool(schema.aggregate))
        stale = np.delete(panel.names, series).tolist()
        if not len(series):
            raise ValueError(f"The table has no new reading{f' of {stale[0]}' * bool(stale[0])}.")
        verdicts: list[_Verdict] = []
        memories, parts, reach = {}, [], reach[series]
        for n in series.tolist():
            memory, end = self._memories.get(panel.names[n]), recent.settled_steps(panel, n)
            if end > self._first_new_step(panel, n):
                memories[panel.names[n]] = memory = self._advance(panel, n, end, verdicts)
            cut = partial(self._window, panel, n, panel.history[n])
            state = memory.state if memory else tracking.empty_tracker(schema)
            run = partial(self._forecast, state=state)
            parts.append(run_ahead(schema, cut, run, int(reach.max())))
        forecast = Forecast.from_outputs(schema, panel, series, panel.history[series], reach, parts)
        faults += forecast.faults
        if stale:
            faults += (sentence_listing("The table has no new reading of these series", stale),)
        # The error has no result, as a forecast from readings that were not kept would mislead.
        require_complete(None, faults, strict)
        self._memories |= memories
        self._recent = recent
        self.flags = _flags(schema, panel, verdicts)
        return forecast

    def forget(self, series: str | None = None) -> None:
        """Drops the stored readings of one series, or of all, and what was learnt from them.

        Args:
            series: The id of the series, as text. By default, every series is dropped.
        """
        if series is None:
            self._memories.clear()
            self._recent = RecentRows(self._schema)
        else:
            self._memories.pop(series, None)
            self._recent = self._recent.without(series)

    def _first_new_step(self, panel: Panel, series: int) -> int:
        """Returns the step after the last stored reading, which may be before the table."""
        if (memory := self._memories.get(panel.names[series])) is None:
            return 0
        last = panel.frequency.steps(panel.anchor[[series]], np.array([memory.time]))
        return round(float(last[0])) + 1

    def _window(self, panel: Panel, series: int, origin: int, later: int = 0) -> Arrays:
        """Returns the inputs at step `origin + later`, with the stored rows before the new ones."""
        context, origin = self._schema.context, origin + later
        index, origins = np.array([series]), np.array([origin])
        window = panel.windows(index, origins, context, self._schema.horizon)
        if memory := self._memories.get(panel.names[series]):
            new = origin - self._first_new_step(panel, series)
            stored = max(context - new, 0)
            for name, rows in memory.history.items():
                window[name][:, :stored] = rows[:, context - stored :]
            if self._schema.absent == "zero":  # The steps between two updates.
                window["observed"][:, stored : max(context - max(origin, 0), 0), 0] = 1
        return window

    def _advance(self, panel: Panel, series: int, end: int, verdicts: list[_Verdict]) -> _Memory:
        """Judges a series' new readings before step `end` into `verdicts`, and keeps them."""
        context = self._schema.context
        first, memory = self._first_new_step(panel, series), self._memories.get(panel.names[series])
        state = memory.state if memory else tracking.empty_tracker(self._schema)
        start = max(first, end - context - 1) if memory else end - 1
        for step in range(start, end):
            window = self._window(panel, series, step + 1)
            values, observed = (window[name][0, context - 1] for name in ("values", "observed"))
            # After steps were skipped, the last forecast is of another step.
            usable = observed[0] and (memory is None or step > start or start == first)
            outputs = self._forecast(window, 1, state, values[0] if usable else np.nan)
            state = outputs["next_state"]
            if memory and usable:
                sides = (outputs[name].item() for name in ("outside", "anomaly"))
                verdicts.append(_Verdict(series, step, median_of(outputs["expected"])[0], *sides))
        history = {name: window[name][:, :context] for name in ("values", "observed")}
        time = panel.wall_times(np.array([series]), np.array([end - 1])).item()
        return _Memory(time, history, state)

    def _forecast(
        self, window: Arrays, steps: int, state: np.ndarray, reading: float = np.nan
    ) -> Arrays:
        """Runs the model and then `update`, which takes a `reading` of NaN as missing."""
        outputs = self._run(window, steps)
        own = {name: outputs[name] for name in ("quantiles", "total")}
        inputs = {"reading": np.array([reading], "float32"), "observed": np.ones(1, "int32")}
        updated = self._update(**own, **inputs, state=state)
        if self._adapt:
            return {**outputs, **updated}
        next_state = tracking.unadapted(updated["next_state"], own["quantiles"])
        return {**updated, **outputs, "next_state": next_state}


def _flags(schema: Schema, panel: Panel, verdicts: list[_Verdict]) -> pd.DataFrame:
    """Returns the table of `Stream.flags`."""
    series, steps, expected, *sides = np.reshape(verdicts, (-1, len(_Verdict._fields))).T
    series, steps, outside, anomaly = (array.astype(int) for array in (series, steps, *sides))
    values = panel.cut(series, steps[:, None], 0)[:, 0]
    columns = {
        "value": np.nan_to_num(values),  # An absent row that was judged is a zero.
        "expected": expected.astype("float32"),
        "outside": FLAGS[outside],
        "anomaly": FLAGS[anomaly],
    }
    return pd.concat([step_keys(schema, panel, series, steps), pd.DataFrame(columns)], axis=1)
