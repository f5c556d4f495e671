"""What a forecaster found, from a Keras model or from an exported file."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from kseq.data.incomplete import require_complete
from kseq.tasks.forecast.data.dates import DAY
from kseq.tasks.forecast.data.panel import Panel, listing
from kseq.tasks.forecast.data.schema import Schema, as_levels

OUTSIDE_HOLIDAYS, NO_HISTORY, BAD_INPUT = 1, 2, 4
"""The bits of a forecast's `status`."""

Run: TypeAlias = Callable[[dict[str, np.ndarray]], Mapping[str, np.ndarray]]
"""A model's outputs for a batch of `Panel.windows`."""

_BATCH_CELLS = 500_000


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """Forecasts from origins in some series. `table` gives them as rows, and `plot` draws one.

    Attributes:
        series, origins: For each forecast its series in `panel`, and its first step.
        quantiles: `(forecasts, horizon, levels)`, at `schema.levels`.
        total: The same for the sum of the first step to each step.
        mean: `(forecasts, horizon)`.
        status: Each forecast's bits.
        faults: A sentence on each kind of thing that it lacks, such as a faulty series.
    """

    schema: Schema
    panel: Panel
    series: np.ndarray
    origins: np.ndarray
    quantiles: np.ndarray
    total: np.ndarray
    mean: np.ndarray
    status: np.ndarray
    faults: tuple[str, ...] = ()

    @classmethod
    def at(
        cls, schema: Schema, panel: Panel, series: np.ndarray, origins: np.ndarray, run: Run
    ) -> "Forecast":
        context, horizon = schema.context, schema.horizon
        rows = max(1, _BATCH_CELLS // (context * schema.width + 64 * horizon))
        parts = []
        for first in range(0, len(series), rows):
            part = slice(first, first + rows)
            parts.append(run(panel.windows(series[part], origins[part], context, horizon)))
        return cls.from_outputs(schema, panel, series, origins, parts)

    @classmethod
    def from_outputs(
        cls,
        schema: Schema,
        panel: Panel,
        series: np.ndarray,
        origins: np.ndarray,
        parts: Sequence[Mapping[str, np.ndarray]],
    ) -> "Forecast":
        names = ("quantiles", "total", "mean", "status")
        arrays = {name: np.concatenate([part[name] for part in parts]) for name in names}

        def marked(bit: int, what: str) -> tuple[str, ...]:
            own = np.unique(series[arrays["status"] & bit > 0])
            count = f"Forecasts of {len(own):,} of {len(panel):,} series"
            return (listing(f"{count} {what}", (panel.names[n] for n in own)),) if len(own) else ()

        faults = panel.faults + marked(
            OUTSIDE_HOLIDAYS, "lie outside the years whose holidays the model has, and ignore them"
        )
        if schema.columns.id:  # Only a model of several series has learnt to forecast new ones.
            for note in marked(NO_HISTORY, "have no target in their context, and are of new items"):
                warnings.warn(note, stacklevel=5)
        else:
            faults += marked(NO_HISTORY, "have no target in their context to go by")
        return cls(schema, panel, series, origins, **arrays, faults=faults)

    @classmethod
    def of(cls, schema: Schema, data: Any, run: Run) -> "Forecast":
        """Forecasts from the end of each series' history. The caller must report the `faults`."""
        panel = schema.read(data, forecasting=True)
        return cls.at(schema, panel, np.arange(len(panel)), panel.history, run).within_horizon()

    def within_horizon(self) -> "Forecast":
        """Returns it with a fault for the future rows that lie too far ahead to get a forecast."""
        panel, horizon = self.panel, self.schema.horizon
        surplus = panel.length - panel.history - horizon
        if not (surplus > 0).any():
            return self
        fault = listing(
            f"The table has future steps past the horizon of {horizon}, which get no forecast",
            (
                f"the last {surplus[n]}" + f" of series {panel.names[n]}" * bool(panel.names[n])
                for n in np.flatnonzero(surplus > 0)
            ),
        )
        if not _requested(panel, horizon).any():
            raise ValueError(fault)
        return replace(self, faults=(*self.faults, fault))

    def checked(self, strict: bool) -> "Forecast":
        """Returns it, after an error for its `faults` if `strict`, or else a warning."""
        return require_complete(self, self.faults, strict)

    def __repr__(self) -> str:
        return f"<Forecast: {len(self.series):,} of {self.schema.horizon} steps>"

    @property
    def median(self) -> np.ndarray:
        return self.quantile(0.5)

    @property
    def steps(self) -> np.ndarray:
        return np.asarray(self.origins[:, None] + np.arange(self.schema.horizon))

    @cached_property
    def actual(self) -> np.ndarray:
        """What the table says came to pass, `(forecasts, horizon)`; NaN where it says nothing."""
        return self.panel.cut(self.series, self.steps, 0)

    def quantile(self, level: float, *, total: bool = False) -> np.ndarray:
        """`(forecasts, horizon)`. Between two levels that the model learnt, it is interpolated."""
        levels, values = self.schema.levels, self.total if total else self.quantiles
        if not levels[0] <= level <= levels[-1]:
            raise ValueError(
                f"The model has quantiles from {levels[0]} to {levels[-1]}, not {level}. "
                "A level is a share, such as 0.9; for one further out, ask in training."
            )
        below, share = divmod(float(np.interp(level, levels, range(len(levels)))), 1)
        low, high = values[..., int(below)], values[..., int(below) + (share > 0)]
        return np.asarray(np.minimum(low + share * (high - low), high))

    def table(
        self, quantiles: Iterable[float] | None = None, *, mean: bool = False, total: bool = False
    ) -> pd.DataFrame:
        """The id and time columns, `forecast` (the median), and quantiles such as `q10`.

        A series with future rows gets those, and one with none gets the whole horizon.

        Args:
            quantiles: By default, those chosen in training.
            mean: Add the column `mean`.
            total: Add `total_q10` and so on: quantiles of the sum up to and with each row.
        """
        return self.rows(self.columns(quantiles, mean, total))

    def columns(
        self, quantiles: Iterable[float] | None = None, mean: bool = False, total: bool = False
    ) -> dict[str, np.ndarray]:
        """Those of `table`, each `(forecasts, horizon)`."""
        levels = self.schema.quantiles if quantiles is None else as_levels(quantiles)
        arrays = {"forecast": self.median, **({"mean": self.mean} if mean else {})}
        arrays |= {f"q{100 * level:g}": self.quantile(level) for level in levels}
        if total:
            arrays |= {f"total_q{100 * one:g}": self.quantile(one, total=True) for one in levels}
        return arrays

    def rows(self, arrays: Mapping[str, np.ndarray], every_step: bool = False) -> pd.DataFrame:
        """Arrays `(forecasts, horizon)` as columns, after the id and time columns."""
        forecast, lead, row = self._wanted(every_step)
        series = self.series[forecast]
        wall = self.panel.wall(series, self.origins[forecast] + lead)
        wall = np.where(row >= 0, self.panel.times.wall[row], wall)
        stamps = self.panel.times.spell(wall, row)
        times = _time_columns(self.schema, stamps)
        keys = self.panel.keys.iloc[series].reset_index(drop=True)
        values = pd.DataFrame({name: array[forecast, lead] for name, array in arrays.items()})
        table = pd.concat([keys, times, values], axis=1)
        return table[pd.notna(stamps)].reset_index(drop=True)  # Clocks skip an hour.

    def _wanted(self, every_step: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each row of output its forecast, its lead, and its row in the table or -1."""
        panel, supplied = self.panel, self.panel.supplied
        cells = panel.start[supplied.series] + supplied.step
        first = panel.start[self.series] + self.origins
        ahead = np.clip(panel.length[self.series] - self.origins, 0, self.schema.horizon)
        ahead *= not every_step
        low, high = np.searchsorted(cells, [first, first + ahead])
        counts = np.where(ahead > 0, high - low, self.schema.horizon)
        forecast = np.repeat(np.arange(len(counts)), counts)
        nth = np.arange(len(forecast)) - (counts.cumsum() - counts)[forecast]
        given = ahead[forecast] > 0
        place = (low[forecast] + nth) * given
        lead = np.where(given, cells[place] - first[forecast], nth)
        return forecast, lead, np.where(given, supplied.row[place], -1)

    def plot(self, series: Any = None, axes: Any = None) -> Any:
        """Draw a series' last forecast after its history, and return matplotlib's axes.

        Args:
            series: Its id, or a tuple with each id column; by default the first series.
            axes: Where to draw; by default in a new figure.
        """
        from kseq.tasks.forecast.data.plot import draw

        parts: Sequence[Any] = series if isinstance(series, tuple) else [series]
        name = self.panel.names[self.series[0]] if series is None else " / ".join(map(str, parts))
        own = np.flatnonzero(np.array(self.panel.names)[self.series] == name)
        if not len(own):
            raise ValueError(f"There is no series {name!r}; the first is {self.panel.names[0]!r}.")
        return draw(self, own[-1:], axes)


def _requested(panel: Panel, horizon: int) -> np.ndarray:
    """Which series have a future row within the horizon, or none at all."""
    lead = panel.supplied.step - panel.history[panel.supplied.series]
    within = panel.supplied.series[(lead >= 0) & (lead < horizon)]
    return np.asarray(np.isin(np.arange(len(panel)), within) | (panel.length == panel.history))


def _time_columns(schema: Schema, times: Any) -> pd.DataFrame:
    time, *hour = schema.columns.time
    if not hour:
        return pd.DataFrame({time: times})
    if not isinstance(times, pd.DatetimeIndex):  # They have several offsets from UTC.
        times = pd.DatetimeIndex([stamp.tz_localize(None) for stamp in times])
    whole = not (times.dropna().tz_localize(None).as_unit("s").asi8 % DAY % 3600).any()
    clock = times.hour if whole else times.strftime("%H:%M:%S")
    return pd.DataFrame({time: times.tz_localize(None).normalize(), hour[0]: clock})
