"""Finds the readings that lie far from what was forecast just before them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from kseq.tasks.forecast.data.results.forecast import batches_of, find_series, step_keys
from kseq.tasks.forecast.data.results.horizons import RunSteps
from kseq.tasks.forecast.data.results.payments import are_first_payments
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.panel import Panel, sentence_listing
from kseq.tasks.forecast.data.traced.intervals import (
    ANOMALY_COVERAGE,
    FLAGS,
    are_whole,
    central_interval,
    median_of,
    side_of,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MIN_HISTORY = 8
_MAX_RECHECKS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Anomalies:
    """Readings, each beside the interval that was forecast for it from one step before.

    Attributes:
        schema: The schema of the model that made the forecasts.
        panel: The series that were checked.
        coverage: The share of ordinary readings that an interval should hold.
        series: The index in `panel` of each reading's series, shape `(readings,)`.
        steps: The step of each reading within its series.
        bounds: The lower bound, the median and the upper bound, shape `(readings, 3)`.
        faults: One sentence for each kind of problem, such as a series that could not be used.
    """

    schema: Schema
    panel: Panel
    coverage: float
    series: np.ndarray
    steps: np.ndarray
    bounds: np.ndarray
    faults: tuple[str, ...] = ()

    @classmethod
    def among_last(
        cls, schema: Schema, panel: Panel, run: RunSteps, coverage: float, last: int | None
    ) -> "Anomalies":
        """Checks the `last` steps of each series, or all. The caller must report the `faults`."""
        if not isinstance(coverage, float) or not 0.5 <= coverage < 1:
            raise ValueError(f"coverage is a share from 0.5 to below 1, not {coverage!r}.")
        if last is not None and (not isinstance(last, int | np.integer) or last < 1):
            raise ValueError(f"last is a whole number from 1, not {last!r}.")
        first = np.maximum(panel.history - last, 0) if last else np.zeros_like(panel.history)
        found = cls.from_steps(schema, panel, run, first, panel.history, coverage)
        lead = f"A reading needs {_min_history(schema)} others shortly before it to be checked"
        if not len(found.series):
            raise ValueError(f"{lead}, and the table has none such.")
        if short := np.delete(panel.names, found.series).tolist():
            fault = sentence_listing(f"{lead}, and these series have none such", short)
            return replace(found, faults=(*found.faults, fault))
        return found

    @classmethod
    def from_steps(
        cls,
        schema: Schema,
        panel: Panel,
        run: RunSteps,
        first: np.ndarray,
        end: np.ndarray,
        coverage: float = ANOMALY_COVERAGE,
    ) -> "Anomalies":
        """Checks each series' readings from step `first` to before `end`, given some history."""
        is_seen = ~np.isnan(panel.values[:, 0])
        cells, seen = np.flatnonzero(is_seen), np.pad(is_seen.cumsum(), (1, 0))
        series = np.searchsorted(panel.start, cells, "right") - 1
        steps = cells - panel.start[series]
        history = seen[cells] - seen[cells - np.minimum(steps, schema.context)]
        checked = (
            (steps >= first[series]) & (steps < end[series]) & (history >= _min_history(schema))
        )
        series, steps, cells = series[checked], steps[checked], cells[checked]
        predict = partial(_bounds, schema, run, coverage)
        found = cls(schema, panel, coverage, series, steps, predict(panel, series, steps))
        odd = np.flatnonzero(found.sides)  # No forecast could know of a payment's first months.
        unknown = odd[are_first_payments(schema, panel, series[odd], steps[odd])]
        series, steps, cells, bounds = (
            np.delete(x, unknown, axis=0) for x in (series, steps, cells, found.bounds)
        )
        found = replace(found, series=series, steps=steps, bounds=bounds)
        # An anomaly misleads the forecasts after it, so that their readings look odd too.
        for _ in range(_MAX_RECHECKS):
            odd = np.flatnonzero(found.sides)
            later = odd[1:][(np.diff(series[odd]) == 0) & (np.diff(steps[odd]) <= schema.context)]
            mended = replace(panel, values=panel.values.copy())
            mended.values[cells[odd], 0] = found.bounds[odd, 1]
            found.bounds[later] = predict(mended, series[later], steps[later])
            if found.sides[later].all():
                break
        return replace(found, faults=panel.faults)

    @property
    def values(self) -> np.ndarray:
        """The readings, shape `(readings,)`."""
        return np.asarray(self.panel.values[self.panel.start[self.series] + self.steps, 0])

    @property
    def sides(self) -> np.ndarray:
        """For each reading, -1 if it is too low, 1 if it is too high, and otherwise 0."""
        return np.asarray(side_of(self.values, self.bounds[:, 0], self.bounds[:, 2]))

    @property
    def extent(self) -> str:
        """A phrase that counts the anomalies and the readings."""
        counts = f"{np.count_nonzero(self.sides):,} of {len(self.steps):,} readings"
        return f"{counts} lie outside their {100 * self.coverage:.10g}% interval"

    def __repr__(self) -> str:
        return f"<Anomalies: {self.extent}>"

    def table(self, *, every_reading: bool = False) -> pd.DataFrame:
        """Returns the anomalies as a table.

        Args:
            every_reading: Whether to include the ordinary readings too, with an empty `flag`.

        Returns:
            A DataFrame with the id and time columns, `value`, `expected` (the median), `lower`,
                `upper`, and `flag`, which is "low" or "high".
        """
        rows = np.flatnonzero((self.sides != 0) | every_reading)
        lower, expected, upper = self.bounds[rows].T
        columns = {"value": self.values[rows], "expected": expected, "lower": lower, "upper": upper}
        values = pd.DataFrame(columns | {"flag": FLAGS[self.sides[rows]]})
        keys = step_keys(self.schema, self.panel, self.series[rows], self.steps[rows])
        return pd.concat([keys, values], axis=1)

    def plot(self, series: object = None, axes: "Axes | None" = None) -> "Axes":
        """Draws one series' readings within their intervals, and marks the anomalies.

        Args:
            series: The series' id, or a tuple with a value for each id column. By default, the
                series with the most anomalies is drawn.
            axes: The matplotlib axes to draw on. By default, a new figure is made.

        Returns:
            The axes that were drawn on.

        Raises:
            ValueError: If there is no such series.
        """
        from kseq.tasks.forecast.data.results.plot import plot_anomalies  # It imports matplotlib.

        counts = np.bincount(self.series, abs(self.sides))[self.series]
        index = find_series(self.panel, series, self.series[np.argsort(-counts, kind="stable")])
        rows = self.series == index
        arrays = (self.steps[rows], self.bounds[rows], self.sides[rows] != 0)
        return plot_anomalies(
            self.schema, self.panel, np.array([index]), *arrays, self.coverage, axes
        )


def _min_history(schema: Schema) -> int:
    """Returns the number of readings that a context must have for a forecast to judge by."""
    return max(1, min(schema.context // 2, max(2 * schema.season, _MIN_HISTORY)))


def _bounds(
    schema: Schema,
    run: RunSteps,
    coverage: float,
    panel: Panel,
    series: np.ndarray,
    steps: np.ndarray,
) -> np.ndarray:
    """Forecasts each of `steps` from just before it, and returns `Anomalies.bounds`."""
    bounds = np.zeros((len(steps), 3), "float32")
    for batch in batches_of(schema, len(steps)):
        window = panel.windows(series[batch], steps[batch], schema.context, schema.horizon)
        quantiles, context = (
            run(window, 1)["quantiles"][:, 0],
            window["values"][:, : schema.context, 0],
        )
        whole = (are_whole(quantiles) & are_whole(context))[:, 0] & schema.counts
        lower, upper = central_interval(quantiles, schema.levels, coverage, whole)
        floored = (np.minimum(context.min(axis=1), quantiles[:, 0]) >= 0) & (schema.floor != "none")
        lower = np.where(floored & (lower <= 0), 0, lower)
        bounds[batch] = np.stack([lower, median_of(quantiles), upper], axis=1)
    return bounds
