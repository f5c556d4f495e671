"""Judge a forecaster by the forecasts that it would have made in the past."""

import dataclasses
import warnings
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from kseq.data.files import PathLike
from kseq.data.incomplete import require_complete
from kseq.metrics import ForecastScores, forecast_scores
from kseq.tasks.forecast.data.forecast import Forecast
from kseq.tasks.forecast.data.panel import Panel, sentence_listing
from kseq.tasks.forecast.data.schema import DECILES

MAX_FORECAST_STEPS = 10_000_000
"""Windows times the horizon: 1.3 GB of quantiles."""

_WINDOWS_IF_NONE_ARE_NEW = 5


@dataclass(frozen=True, eq=False)
class Backtest:
    """Forecasts from past origins, each beside the seasonal naive one.

    Attributes:
        forecasts: The model's.
        season: The steps that the naive forecast looks back.
        naive: That forecast's deciles, by level.
        naive_errors: For each window, the divisor of MASE.
        caution: Says so if the model has seen some of the windows; else it is empty.
    """

    forecasts: Forecast
    season: int
    naive: dict[float, np.ndarray] = dataclasses.field(repr=False)
    naive_errors: np.ndarray = dataclasses.field(repr=False)
    caution: str

    @cached_property
    def deciles(self) -> dict[float, np.ndarray]:
        return {level: self.forecasts.quantile(level) for level in DECILES}

    @cached_property
    def scores(self) -> ForecastScores:
        return forecast_scores(self.deciles, self.forecasts.actual, self.naive_errors)

    @cached_property
    def naive_scores(self) -> ForecastScores:
        return forecast_scores(self.naive, self.forecasts.actual, self.naive_errors)

    def summary(self) -> pd.DataFrame:
        """A row for each score, and a column each for the model and the naive forecast."""
        labels = {
            "mae": "MAE",
            "mse": "MSE",
            "smape": "sMAPE, %",
            "mase": "MASE",
            "pinball": "pinball loss",
            "weighted_quantile_loss": "weighted quantile loss",
            "coverage": "coverage of q10 to q90, %",
        }
        both = {"model": self.scores, f"seasonal naive ({self.season})": self.naive_scores}
        return pd.DataFrame(
            {
                name: {label: getattr(scores, field) for field, label in labels.items()}
                for name, scores in both.items()
            }
        )

    def table(self) -> pd.DataFrame:
        """A row for each step of each window, with its `lead` from 1, `actual` and `naive`."""
        forecasts = self.forecasts
        arrays = {"lead": forecasts.steps - forecasts.origins[:, None] + 1}
        arrays |= {"actual": forecasts.actual, "naive": self.naive[0.5]}
        return forecasts.rows(arrays | forecasts.columns(), every_step=True)

    def write_report(self, path: PathLike) -> None:
        """Write one HTML page, with the scores and plots."""
        from kseq.tasks.forecast.evaluation.report import write_report

        write_report(self, path)

    @property
    def extent(self) -> str:
        series = len(np.unique(self.forecasts.series))
        return (
            f"{len(self.naive_errors):,} windows of {self.forecasts.schema.horizon} steps in "
            f"{series:,} series, with {self.scores.values:,} true values"
        )

    def __str__(self) -> str:
        return f"{self.extent}\n{self.summary().to_string(float_format=figure_text)}"


def figure_text(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= value < 1e12 else f"{value:#.4g}".rstrip(".")


def backtest(
    model: Any,
    table: Any,
    *,
    windows: int | None = None,
    stride: int | None = None,
    season: int | None = None,
    strict: bool = True,
) -> Backtest:
    """Forecast from rolling origins near the end of each series. The model is not retrained.

    A window's known columns are taken from the table, as if they had been foreseen exactly.

    Args:
        model: A `kseq.Forecaster`, or what `kseq.runtime.load` returns.
        table: The history and the steps to score.
        windows: How many in each series; the last ends with the series. By default, all that come
            after the training data.
        stride: Steps between origins; by default the horizon.
        season: For the naive forecast and MASE. By default MASE takes the model's shortest, and
            the naive forecast whichever of them erred least in most windows' history.
        strict: Whether a series that is faulty or gets no window is an error, or only a warning.

    Raises:
        IncompleteError: If `strict`. Its `result` is the backtest of the other series.
    """
    schema = model.schema
    for name, value in {"windows": windows, "stride": stride, "season": season}.items():
        if value is not None and (not isinstance(value, int | np.integer) or value < 1):
            raise ValueError(f"{name} is a whole number from 1, not {value!r}.")
    panel = schema.read(table)
    trained = panel.steps_until(model.trained_until)
    # A series that starts after the training data must give its own first steps as history.
    first = np.where(trained > 0, trained, np.clip(panel.history // 2, 1, schema.context))
    series, origins = _origins(panel, first, schema.horizon, windows, stride or schema.horizon)
    if model.trained_until is not None and not trained.any():
        warnings.warn(
            "The table starts after the training data, so its first steps serve as history. "
            "To score them all, with a full history, give the training table too.",
            stacklevel=2,
        )
    caution = ""
    if model.trained_until is None:
        caution = (
            "The model does not know which rows it was trained on, as its weights were not made "
            "by its own fit. Any that it has seen flatter it."
        )
    elif seen := (origins < trained[series]).sum():
        caution = (
            f"{seen:,} of {len(series):,} windows lie in the period that the model was trained "
            "on, which flatters it. For honest scores, give a table that goes on after that."
        )
    if caution:
        warnings.warn(caution, stacklevel=2)
    forecasts = Forecast.from_origins(schema, panel, series, origins, model.run_windows)
    seasons = [season] if season else schema.seasons or [1]
    deciles, errors = zip(*(_seasonal_naive(forecasts, one) for one in seasons), strict=True)
    best = np.bincount(np.nan_to_num(errors, nan=np.inf).argmin(axis=0)).argmax()
    faults = list(forecasts.faults)
    if unscored := np.delete(panel.names, series).tolist():
        what = f"{len(unscored):,} series are too short or too old to have a window"
        faults.append(sentence_listing(what, unscored))
    result = Backtest(forecasts, seasons[best], deciles[best], errors[0], caution)
    return require_complete(result, faults, strict)


def _origins(
    panel: Panel, first: np.ndarray, horizon: int, windows: int | None, stride: int
) -> tuple[np.ndarray, np.ndarray]:
    last = panel.history - horizon
    if windows is None and (new := panel.history > first).any():
        last = np.maximum(last, first)  # If too few steps are new, one window is cut short.
        counts = new * ((last - first) // stride + 1)
    else:
        counts = np.clip((last - 1) // stride + 1, 0, windows or _WINDOWS_IF_NONE_ARE_NEW)
    if not counts.any():
        raise ValueError(f"A backtest needs a series of more steps than the horizon, {horizon}.")
    if counts.sum() * horizon > MAX_FORECAST_STEPS:
        raise ValueError(
            f"{counts.sum():,} windows of {horizon} steps are over the limit of "
            f"{MAX_FORECAST_STEPS:,} steps. Ask for fewer windows, or a longer stride."
        )
    series = np.repeat(np.arange(len(panel)), counts)
    still_to_come = counts.cumsum()[series] - 1 - np.arange(len(series))
    return series, last[series] - stride * still_to_come


def _seasonal_naive(forecasts: Forecast, season: int) -> tuple[dict[float, np.ndarray], np.ndarray]:
    """The last value seen at the same point of a season, with the normal errors of a random walk.

    See Hyndman and Athanasopoulos, "Forecasting: Principles and Practice".
    """
    leads = np.arange(forecasts.schema.horizon)
    median, lowest = np.zeros(forecasts.steps.shape), np.zeros((len(forecasts.series), 1))
    absolute, squared = np.zeros((2, len(forecasts.series)))
    present, firsts = np.unique(forecasts.series, return_index=True)
    for series, own in zip(present, np.split(np.arange(len(median)), firsts[1:]), strict=True):
        values = pd.Series(forecasts.panel.target(series), dtype="float64")
        before = forecasts.origins[own] - 1
        changes = values.diff(season).abs()
        absolute[own] = changes.expanding().mean().to_numpy()[before]
        squared[own] = (changes**2).expanding().mean().to_numpy()[before]
        lowest[own, 0] = np.where(values.expanding().min().to_numpy()[before] >= 0, 0, -np.inf)
        twins = before[:, None] + 1 - season + leads % season
        filled = values.groupby(values.index % season).ffill().to_numpy()[np.maximum(twins, 0)]
        latest = values.ffill().fillna(0).to_numpy()[before, None]
        median[own] = np.where((twins < 0) | np.isnan(filled), latest, filled)
    deviation = np.sqrt(np.nan_to_num(squared)[:, None] * (leads // season + 1))
    deciles = {
        level: np.maximum(median + NormalDist().inv_cdf(level) * deviation, lowest)
        for level in DECILES
    }
    return deciles, absolute
