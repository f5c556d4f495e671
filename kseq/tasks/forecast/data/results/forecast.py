"""The result of a forecaster, whether that is a Keras model or an exported file."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from kseq.data.incomplete import require_complete
from kseq.tasks.forecast.data.parsing.date_parts import time_cells
from kseq.tasks.forecast.data.ragged import ragged_indices
from kseq.tasks.forecast.data.results.glitch_report import (
    describe_readings,
    input_rows,
    marked_readings,
)
from kseq.tasks.forecast.data.results.horizons import RunSteps, read_future, run_ahead
from kseq.tasks.forecast.data.schema import Schema, as_levels
from kseq.tasks.forecast.data.series.closed_steps import closed_steps, describe_closed_series
from kseq.tasks.forecast.data.series.off_season import without_closures
from kseq.tasks.forecast.data.series.panel import Panel, sentence_listing
from kseq.tasks.forecast.data.timing.dates import DAY

if TYPE_CHECKING:
    from matplotlib.axes import Axes

OUTSIDE_HOLIDAYS, NO_HISTORY, BAD_INPUT = 1, 2, 4
"""The bits of a forecast's `status`."""

_BATCH_CELLS = 500_000


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """A batch of probabilistic forecasts, each from one origin in one series.

    `table` returns them as rows, and `plot` draws one of them.

    Attributes:
        schema: The schema of the model that made the forecasts.
        panel: The series that were forecast.
        series: The index in `panel` of each forecast's series, shape `(forecasts,)`.
        origins: The first step of each forecast within its series, shape `(forecasts,)`.
        reach: The number of steps that `table` shows of each forecast, shape `(forecasts,)`.
        quantiles: The quantiles at `schema.levels`, shape `(forecasts, horizon, levels)`.
        total: The quantiles of the sum from the first step to each step, in the same shape.
        mean: The mean of each step, shape `(forecasts, horizon)`.
        status: The status bits of each forecast, shape `(forecasts,)`.
        set_aside: The series, step and mark of each of the `glitches`, shape `(3, readings)`.
        faults: One sentence for each kind of problem, such as a series that could not be used.
    """

    schema: Schema
    panel: Panel
    series: np.ndarray
    origins: np.ndarray
    reach: np.ndarray
    quantiles: np.ndarray
    total: np.ndarray
    mean: np.ndarray
    status: np.ndarray
    set_aside: np.ndarray
    faults: tuple[str, ...] = ()

    @classmethod
    def from_origins(
        cls,
        schema: Schema,
        panel: Panel,
        series: np.ndarray,
        origins: np.ndarray,
        run: RunSteps,
        reach: np.ndarray | int,
    ) -> "Forecast":
        """Forecasts `reach` steps of each of `series` from its step in `origins`, in batches."""
        reach = np.broadcast_to(reach, series.shape)

        def cut(batch: slice, later: int) -> dict[str, np.ndarray]:
            starts = origins[batch] + later
            return panel.windows(series[batch], starts, schema.context, schema.horizon)

        outputs = [
            run_ahead(schema, partial(cut, batch), run, int(reach.max()))
            for batch in batches_of(schema, len(series))
        ]
        return cls.from_outputs(schema, panel, series, origins, reach, outputs)

    @classmethod
    def from_outputs(
        cls,
        schema: Schema,
        panel: Panel,
        series: np.ndarray,
        origins: np.ndarray,
        reach: np.ndarray,
        batches: Sequence[Mapping[str, np.ndarray]],
    ) -> "Forecast":
        """Builds a forecast from batches of model outputs, reporting status bits as faults."""
        keys = ("quantiles", "total", "mean", "status")
        arrays = {key: np.concatenate([batch[key] for batch in batches]) for key in keys}
        arrays = without_closures(panel, series, origins, arrays)
        if schema.holidays:  # One call's status covers the model's horizon, not the one asked for.
            first, last = (panel.wall_times(series, origins + n) // DAY for n in (0, reach - 1))
            beyond = (first < schema.holidays.span.start) | (last >= schema.holidays.span.stop)
            arrays["status"] = arrays["status"] & ~OUTSIDE_HOLIDAYS | beyond * OUTSIDE_HOLIDAYS

        def describe(bit: int, what: str) -> tuple[str, ...]:
            names = [panel.names[n] for n in np.unique(series[arrays["status"] & bit > 0])]
            lead = f"Forecasts of {len(names):,} of {len(panel):,} series {what}"
            return (sentence_listing(lead, names),) if names else ()

        outside = "lie outside the years whose holidays the model has, and ignore them"
        faults = panel.faults + describe(OUTSIDE_HOLIDAYS, outside)
        # Only a model that was trained on several series has learnt to forecast new ones.
        if schema.columns.id and not schema.general:
            notes = describe(NO_HISTORY, "have no target in their context, and are of new items")
            for note in notes:
                warnings.warn(note, stacklevel=5)
        else:
            faults += describe(NO_HISTORY, "have no target in their context to go by")
        arrays["set_aside"] = marked_readings(panel, series, origins, batches)
        for note in describe_readings(panel, arrays["set_aside"]):
            warnings.warn(note, stacklevel=5)
        return cls(schema, panel, series, origins, reach, **arrays, faults=faults)

    @classmethod
    def from_data(
        cls, schema: Schema, data: object, run: RunSteps, horizon: int | None = None
    ) -> "Forecast":
        """Forecasts from the end of each series' history. The caller must report the `faults`."""
        panel, reach = read_future(schema, data, horizon, schema.max_horizon)
        at_once = min(int(reach.max()), schema.max_horizon)
        schema = replace(schema, horizon=max(schema.horizon, at_once))
        panel = replace(panel, faults=panel.faults + describe_closed_series(schema, panel, reach))
        return cls.from_origins(schema, panel, np.arange(len(panel)), panel.history, run, reach)

    def checked(self, strict: bool) -> "Forecast":
        """Returns the forecast. Any `faults` raise `IncompleteError` if `strict`, or else warn."""
        return require_complete(self, self.faults, strict)

    def __repr__(self) -> str:
        return f"<Forecast: {len(self.series):,} of {self.horizon} steps>"

    @property
    def horizon(self) -> int:
        """The number of steps in the arrays."""
        return int(self.mean.shape[1])

    @property
    def median(self) -> np.ndarray:
        """The median of each step, shape `(forecasts, horizon)`."""
        return self.quantile(0.5)

    @property
    def steps(self) -> np.ndarray:
        """The index of each forecast step within its series, shape `(forecasts, horizon)`."""
        return np.asarray(self.origins[:, None] + np.arange(self.horizon))

    @cached_property
    def actual(self) -> np.ndarray:
        """The targets that the table holds, shape `(forecasts, horizon)`, with NaN if missing."""
        return self.panel.cut(self.series, self.steps, 0)

    @property
    def glitches(self) -> pd.DataFrame:
        """The id, time and `value` of each glitch or odd last reading that was set aside."""
        panel, (series, steps, _) = self.panel, self.set_aside
        values = pd.DataFrame({"value": panel.values[panel.start[series] + steps, 0]})
        return pd.concat([step_keys(self.schema, panel, series, steps), values], axis=1)

    def quantile(self, level: float, *, total: bool = False) -> np.ndarray:
        """Returns one quantile of each step, interpolating between the model's own levels.

        Args:
            level: The quantile's level, such as 0.9.
            total: Whether to return the quantile of the sum from the first step to each step.

        Returns:
            An array of shape `(forecasts, horizon)`.

        Raises:
            ValueError: If `level` is outside the range of levels that the model learnt.
        """
        levels, values = self.schema.levels, self.total if total else self.quantiles
        if not levels[0] <= level <= levels[-1]:
            raise ValueError(
                f"The model has quantiles from {levels[0]} to {levels[-1]}, not {level}. "
                "A level is a share, such as 0.9; for one further out, train a model with it."
            )
        below, weight = divmod(float(np.interp(level, levels, range(len(levels)))), 1)
        low, high = values[..., int(below)], values[..., int(below) + (weight > 0)]
        return np.asarray(np.minimum(low + weight * (high - low), high))

    def table(
        self, quantiles: Iterable[float] | None = None, *, mean: bool = False, total: bool = False
    ) -> pd.DataFrame:
        """Returns the forecasts as a table.

        A series with future rows gets a forecast for those rows, and a series without any gets the
        whole horizon. A `horizon` that was asked for cuts those rows short, or goes on after them.

        Args:
            quantiles: The levels to include. By default, those chosen in training.
            mean: Whether to add the column `mean`.
            total: Whether to add `total_q10` and so on: the quantiles of the sum up to and
                including each row.

        Returns:
            A DataFrame with the id and time columns, `forecast` (the median), and a column such as
                `q10` for each quantile.
        """
        return self.rows(self.columns(quantiles, mean, total))

    def columns(
        self, quantiles: Iterable[float] | None = None, mean: bool = False, total: bool = False
    ) -> dict[str, np.ndarray]:
        """Returns the value columns of `table` by name, each of shape `(forecasts, horizon)`."""
        levels = self.schema.quantiles if quantiles is None else as_levels(quantiles)
        arrays = {"forecast": self.median, **({"mean": self.mean} if mean else {})}
        arrays |= {f"q{100 * level:g}": self.quantile(level) for level in levels}
        if total:
            arrays |= {f"total_q{100 * q:g}": self.quantile(q, total=True) for q in levels}
        return arrays

    def rows(self, arrays: Mapping[str, np.ndarray], every_step: bool = False) -> pd.DataFrame:
        """Returns a table of the id and time columns, and `arrays` of shape `(forecasts, horizon)`.

        With `every_step`, it covers the whole horizon even for a series that has future rows.
        """
        forecast, lead, row = self._output_rows(every_step)
        series = self.series[forecast]
        wall = self.panel.wall_times(series, self.origins[forecast] + lead)
        wall = np.where(row >= 0, self.panel.times.wall[row], wall)
        timestamps = self.panel.times.to_timestamps(wall, row)
        times = time_columns(self.schema, timestamps)
        keys = self.panel.keys.iloc[series].reset_index(drop=True)
        values = pd.DataFrame({name: array[forecast, lead] for name, array in arrays.items()})
        table = pd.concat([keys, times, values], axis=1)
        kept, added = np.array(pd.notna(timestamps)), row < 0  # Drop hours that DST skips.
        if not every_step:
            steps = (self.origins[forecast] + lead)[added]
            kept[added] &= ~closed_steps(self.schema, self.panel, series[added], steps)
        return table[kept].reset_index(drop=True)

    def _output_rows(self, every_step: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns each output row's forecast index, its lead time, and its input row or -1."""
        panel, positions = self.panel, self.panel.positions
        cells = panel.start[positions.series] + positions.step
        first = panel.start[self.series] + self.origins
        ahead = np.clip(panel.length[self.series] - self.origins, 0, self.reach) * (not every_step)
        low, high = np.searchsorted(cells, [first, first + ahead])
        counts = high - low + self.reach - ahead  # The table's rows, and then the steps after them.
        forecast, offset = ragged_indices(counts)
        after = offset - (high - low)[forecast]
        in_table = after < 0
        position = (low[forecast] + offset) * in_table
        lead = np.where(in_table, cells[position] - first[forecast], ahead[forecast] + after)
        return forecast, lead, np.where(in_table, positions.row[position], -1)

    def plot(self, series: object = None, axes: "Axes | None" = None) -> "Axes":
        """Draws the last forecast of one series after its history.

        Args:
            series: The series' id, or a tuple with a value for each id column. By default, the
                first series is drawn.
            axes: The matplotlib axes to draw on. By default, a new figure is made.

        Returns:
            The axes that were drawn on.

        Raises:
            ValueError: If there is no such series.
        """
        matches = np.flatnonzero(self.series == find_series(self.panel, series, self.series))
        return self.plot_windows(matches[-1:], axes)

    def plot_windows(self, indices: np.ndarray, axes: "Axes | None" = None) -> "Axes":
        """Draws the forecasts at `indices`, which must be of one series and in time order."""
        from kseq.tasks.forecast.data.results.plot import plot_forecasts  # It imports matplotlib.

        shown = (indices, slice(self.reach[indices].max()))
        series, steps = self.series[indices[:1]], self.steps[shown]
        return plot_forecasts(
            self.schema, self.panel, series, steps, lambda q: self.quantile(q)[shown], axes
        )


def find_series(panel: Panel, wanted: object, among: np.ndarray) -> int:
    """Returns the index of the series with the `wanted` ids, or else the first of `among`."""
    if wanted is None:
        return int(among[0])
    name = " / ".join(map(str, wanted if isinstance(wanted, tuple) else [wanted]))
    if name not in panel.names or panel.names.index(name) not in among:
        raise ValueError(f"There is no series {name!r}; the first is {panel.names[among[0]]!r}.")
    return panel.names.index(name)


def step_keys(schema: Schema, panel: Panel, series: np.ndarray, steps: np.ndarray) -> pd.DataFrame:
    """Returns the id and time columns of single steps, with a row's own time where it has one."""
    row = np.where(steps >= 0, input_rows(panel, series, steps), -1)
    wall = np.where(row >= 0, panel.times.wall[row], panel.wall_times(series, steps))
    times = time_columns(schema, panel.times.to_timestamps(wall, row))
    return pd.concat([panel.keys.iloc[series].reset_index(drop=True), times], axis=1)


def batches_of(schema: Schema, windows: int) -> list[slice]:
    """Splits a number of windows into batches of a size that suits the model's memory."""
    size = max(1, _BATCH_CELLS // (schema.context * schema.width + 64 * schema.horizon))
    return [slice(start, start + size) for start in range(0, windows, size)]


def time_columns(schema: Schema, times: pd.Index | np.ndarray) -> pd.DataFrame:
    """Returns `times` as the schema's one time column, or as the columns of its parts."""
    cells = time_cells(times, schema.spelling.time_parts, len(schema.columns.time))
    return pd.DataFrame(dict(zip(schema.columns.time, cells, strict=True)))
