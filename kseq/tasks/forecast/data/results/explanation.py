"""Splits a forecast into a baseline and the effects of seasons, payments and other causes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from kseq.tasks.forecast.data.results.forecast import Forecast, batches_of, find_series
from kseq.tasks.forecast.data.results.horizons import Arrays, RunSteps, run_ahead
from kseq.tasks.forecast.data.results.payments import expected_payments
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.timetable import ERA
from kseq.tasks.forecast.data.traced.intervals import median_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HOLIDAYS = 0  # Any other cause is the place of a known column in a model's `values`.
_SEASONS = {"hourly": 3600, "daily": DAY, "weekly": 7 * DAY, "yearly": 365 * DAY}


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """A batch of forecasts, each split into parts that add up to it.

    The parts say what moves the model's forecast, which need not be what moves the series.

    Attributes:
        forecasts: The `Forecast` that is explained.
        explained: Its median, or its mean if that was asked for, shape `(forecasts, horizon)`.
        parts: Arrays of that shape, by name: the `baseline`, each season, any `monthly` payments,
            the `holidays`, and each known column.
    """

    forecasts: Forecast
    explained: np.ndarray
    parts: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, forecasts: Forecast, run: RunSteps, mean: bool = False) -> "Explanation":
        """Explains the median or the `mean` of `forecasts`, by more calls of the model's `run`."""
        schema, horizon = forecasts.schema, forecasts.horizon
        explained = forecasts.mean if mean else forecasts.median
        causes = _causes(schema)
        longest = max(schema.seasons, default=0)
        forecast_without = partial(_counterfactual, forecasts, run, mean, _usual_values(forecasts))
        plain = forecast_without(causes, max(horizon, longest) + longest // 2)
        # Causes are removed one by one, in both orders, so that two share their interaction evenly.
        runs = {frozenset[int](): explained, frozenset(causes): plain[:, :horizon]}
        effects = {cause: np.zeros_like(explained) for cause in causes}
        for order in (list(causes), list(causes)[::-1]):
            for n, cause in enumerate(order):
                before, after = frozenset(order[:n]), frozenset(order[: n + 1])
                if after not in runs:
                    runs[after] = forecast_without(after, horizon)
                effects[cause] += (runs[before] - runs[after]) / 2
        due = expected_payments(
            schema, forecasts.panel, forecasts.series, forecasts.origins, plain.shape[1]
        )
        cycles = _seasons(schema, plain - due) | ({"monthly": due} if due.any() else {})
        seasons = {name: part[:, :horizon] for name, part in cycles.items()}
        parts = {"baseline": plain[:, :horizon] - sum(seasons.values()), **seasons}
        for cause, name in causes.items():
            while name in (*parts, "forecast"):
                name += "_column"
            parts[name] = effects[cause]
        return cls(forecasts, explained, parts)

    def __repr__(self) -> str:
        count, horizon = self.explained.shape
        return f"<Explanation: {count:,} of {horizon} steps, by {', '.join(self.parts)}>"

    def table(self) -> pd.DataFrame:
        """Returns the parts as a table, with the rows of `Forecast.table`.

        Returns:
            A DataFrame with the id and time columns, `forecast`, and a column for each part.
        """
        return self.forecasts.rows({"forecast": self.explained, **self.parts})

    def plot(self, series: object = None, axes: "Axes | None" = None) -> "Axes":
        """Draws one series' forecast, with its parts stacked above and below the baseline.

        Args:
            series: The series' id, or a tuple with a value for each id column. By default, the
                first series is drawn.
            axes: The matplotlib axes to draw on. By default, a new figure is made.

        Returns:
            The axes that were drawn on.

        Raises:
            ValueError: If there is no such series.
        """
        from kseq.tasks.forecast.data.results.plot import plot_parts  # It imports matplotlib.

        found = self.forecasts
        last = np.flatnonzero(found.series == find_series(found.panel, series, found.series))[-1]
        shown = (last, slice(found.reach[last]))
        parts = {name: part[shown] for name, part in self.parts.items()}
        return plot_parts(
            found.schema, found.panel, found.series[[last]], found.steps[shown], parts, axes
        )


def _causes(schema: Schema) -> dict[int, str]:
    """Returns the name of each thing that a counterfactual run can remove."""
    known = {n: c.name for n, c in enumerate(schema.covariates, 1) if c.role == "known"}
    return {_HOLIDAYS: "holidays", **known} if schema.holidays else known


def _usual_values(forecasts: Forecast) -> np.ndarray:
    """Returns each known column's usual value before each origin, shape `(forecasts, columns)`.

    For a category that is the blank, or else the commonest. For a number it is one that the series
    had most of the time, such as no promotion, or else the median of the context.
    """
    schema, panel = forecasts.schema, forecasts.panel
    usual = np.zeros((len(forecasts.series), schema.width), "float32")
    for place in _causes(schema).keys() - {_HOLIDAYS}:
        column = schema.covariates[place - 1]
        if column.categories and column.may_be_blank:
            usual[:, place] = column.categories.index("") + 1
            continue
        usual[:, place] = column.mean  # For a category this is 0, the unknown one.
        for n, start in enumerate(panel.start[forecasts.series]):
            past = panel.values[start : start + forecasts.origins[n], place]
            if len(past := past[~np.isnan(past)]):
                values, counts = np.unique(past, return_counts=True)
                is_regular = not column.is_numeric or 2 * counts.max() >= len(past)
                recent = np.quantile(past[-schema.context :], 0.5, method="lower")
                usual[n, place] = values[counts.argmax()] if is_regular else recent
    return usual


def _counterfactual(
    forecasts: Forecast,
    run: RunSteps,
    mean: bool,
    usual: np.ndarray,
    removed: Collection[int],
    horizon: int,
) -> np.ndarray:
    """Returns the forecasts for a future without the `removed` causes. The past stays as it was."""
    schema, panel = forecasts.schema, forecasts.panel

    def cut(batch: slice, later: int) -> Arrays:
        origins = forecasts.origins[batch] + later
        window = panel.windows(forecasts.series[batch], origins, schema.context, schema.horizon)
        future = slice(max(schema.context - later, 0), None)
        for cause in removed:
            if cause == _HOLIDAYS:
                window["day"][:, future] += ERA  # No model has the holidays of that time.
            else:
                window["values"][:, future, cause] = usual[batch, cause, None]
                window["observed"][:, future, cause] = 1
        return window

    batches = batches_of(schema, len(usual))
    outputs = (run_ahead(schema, partial(cut, batch), run, horizon) for batch in batches)
    return np.concatenate([o["mean"] if mean else median_of(o["quantiles"]) for o in outputs])


def _seasons(schema: Schema, path: np.ndarray) -> dict[str, np.ndarray]:
    """Returns each season's part of `path`, which ends half a cycle after the steps to explain.

    As in a classical decomposition, the trend is the mean over the longest cycle. A shorter season
    is the mean profile of the rest over that cycle, and the longest takes what remains.
    """
    if not schema.seasons:
        return {}
    *shorter, longest = sorted(schema.seasons)
    rest = path[:, : path.shape[1] - longest // 2]
    rest = rest - _trend(path, longest)[:, : rest.shape[1]]
    parts = {}
    for season in shorter:
        cycles = rest[:, : rest.shape[1] // season * season].reshape(len(rest), -1, season)
        profile = cycles[:, : cycles.shape[1] // (longest // season) * (longest // season)].mean(1)
        parts[season] = profile[:, np.arange(rest.shape[1]) % season]
        rest = rest - parts[season]
    parts[longest] = rest
    return {_season_name(schema, n): part.astype("float32") for n, part in parts.items()}


def _trend(path: np.ndarray, season: int) -> np.ndarray:
    """Returns the centred moving average of `path`, continued in a straight line at its start."""
    half = season // 2
    sums = np.pad(path.astype("float64"), ((0, 0), (1, 0))).cumsum(axis=1)
    means = (sums[:, season:] - sums[:, :-season]) / season
    slope = (means[:, half, None] - means[:, :1]) / half
    start = means[:, :1] + slope * (np.arange(half) - (season - 1) / 2)
    centred = means if season % 2 else (means[:, 1:] + means[:, :-1]) / 2
    return np.concatenate([start, centred], axis=1)


def _season_name(schema: Schema, season: int) -> str:
    """Returns a name such as "weekly", or else one such as "season_28"."""
    if schema.frequency.dated:
        span = np.ptp(schema.frequency.time_after(np.zeros(2, int), np.array([0, season])))
        for name, seconds in _SEASONS.items():
            if abs(span / seconds - 1) < 0.004:
                return name
    return f"season_{season}"
