"""Scores a forecaster by the forecasts that it would have made in the past."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist

import numpy as np
import pandas as pd

from kseq.data.files import PathLike
from kseq.data.incomplete import require_complete
from kseq.metrics import ForecastScores, forecast_scores
from kseq.tasks.forecast.data.general import GeneralPredictor
from kseq.tasks.forecast.data.predictor import ForecastPredictor
from kseq.tasks.forecast.data.results.forecast import Forecast
from kseq.tasks.forecast.data.results.horizons import MAX_FORECAST_STEPS, RunSteps, check_horizon
from kseq.tasks.forecast.data.schema import DECILES
from kseq.tasks.forecast.data.series.grid import read_panel
from kseq.tasks.forecast.data.series.panel import Panel, sentence_listing

_FALLBACK_WINDOWS = 5


@dataclass(frozen=True, eq=False)
class Backtest:
    """The result of `backtest`: forecasts from past origins, beside the seasonal naive ones.

    Printing it shows the scores of both.

    Attributes:
        forecasts: The model's forecasts, one for each window.
        season: The number of steps that the naive forecast looks back.
        naive: The naive forecast's deciles by level, each of shape `(windows, horizon)`.
        naive_errors: The divisor of MASE for each window.
        caution: A warning if the model may have been trained on some windows, or else empty.
        run: The model, which the report runs again for explanations and anomalies.
    """

    forecasts: Forecast
    season: int
    naive: dict[float, np.ndarray] = field(repr=False)
    naive_errors: np.ndarray = field(repr=False)
    caution: str
    run: RunSteps = field(repr=False)

    @cached_property
    def deciles(self) -> dict[float, np.ndarray]:
        """The model's deciles by level, each of shape `(windows, horizon)`."""
        return {level: self.forecasts.quantile(level) for level in DECILES}

    @cached_property
    def scores(self) -> ForecastScores:
        """The scores of the model's forecasts."""
        return forecast_scores(self.deciles, self.forecasts.actual, self.naive_errors)

    @cached_property
    def naive_scores(self) -> ForecastScores:
        """The scores of the seasonal naive forecasts."""
        return forecast_scores(self.naive, self.forecasts.actual, self.naive_errors)

    def summary(self) -> pd.DataFrame:
        """Returns a row for each score, with columns for the model and the naive forecast."""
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
        columns = {name: [getattr(scores, key) for key in labels] for name, scores in both.items()}
        return pd.DataFrame(columns, index=list(labels.values()))

    def table(self) -> pd.DataFrame:
        """Returns the forecasts as a table, with a row for each step of each window.

        Returns:
            A DataFrame with the columns of `Forecast.table`, and also `lead` (the steps ahead,
                from 1), `actual` and `naive`.
        """
        forecasts = self.forecasts
        arrays = {"lead": forecasts.steps - forecasts.origins[:, None] + 1}
        arrays |= {"actual": forecasts.actual, "naive": self.naive[0.5]}
        return forecasts.rows(arrays | forecasts.columns(), every_step=True)

    def write_report(self, path: PathLike) -> None:
        """Writes one HTML page with the scores, plots, the forecasts' causes and any anomalies.

        Args:
            path: The file to write.
        """
        from kseq.tasks.forecast.evaluation.report import write_report  # It imports matplotlib.

        scores = self.summary().to_html(border=0, classes="scores", float_format=_format_score)
        texts = (self.extent, self.caution, scores)
        write_report(path, self.forecasts, self.run, self.naive, self.naive_errors, *texts)

    @property
    def extent(self) -> str:
        """A phrase that counts the windows, series and true values that were scored."""
        series = len(np.unique(self.forecasts.series))
        return (
            f"{len(self.naive_errors):,} windows of {self.forecasts.horizon} steps in "
            f"{series:,} series, with {self.scores.values:,} true values"
        )

    def __str__(self) -> str:
        return f"{self.extent}\n{self.summary().to_string(float_format=_format_score)}"


def _format_score(value: float) -> str:
    """Returns a score as text: four significant digits, or a whole number if it is large."""
    return f"{value:,.0f}" if 1e4 <= value < 1e12 else f"{value:#.4g}".rstrip(".")


def backtest(
    model: ForecastPredictor,
    table: object,
    *,
    horizon: int | None = None,
    windows: int | None = None,
    stride: int | None = None,
    season: int | None = None,
    strict: bool = True,
) -> Backtest:
    """Forecasts from rolling origins near the end of each series, and scores the forecasts.

    The model is not retrained. A window's known columns are taken from the table, as if they had
    been foreseen exactly.

    Args:
        model: A `kseq.Forecaster`, or an exported one that `kseq.runtime.load` returns.
        table: The history and the steps to score.
        horizon: The number of steps in a window. By default, the horizon of training.
        windows: The number of windows in each series, of which the last ends with the series. By
            default, all that come after the training data.
        stride: The number of steps between origins. By default, the horizon.
        season: The season of the naive forecast and of MASE, in steps. By default, MASE takes the
            model's shortest season, and the naive forecast takes the model's season that erred
            least in the history of the most windows.
        strict: Whether a series that is faulty or gets no window is an error, or only a warning.

    Returns:
        A `Backtest` with the forecasts and their scores.

    Raises:
        IncompleteError: If `strict`, and a series is faulty or gets no window. Its `result` is the
            backtest of the other series.
    """
    check_horizon(horizon)
    if isinstance(model, GeneralPredictor):
        raise ValueError("Name the columns first: backtest(model.for_table(table, ...), table).")
    schema, horizon = model.schema, horizon or model.schema.horizon
    for name, value in {"windows": windows, "stride": stride, "season": season}.items():
        if value is not None and (not isinstance(value, int | np.integer) or value < 1):
            raise ValueError(f"{name} is a whole number from 1, not {value!r}.")
    panel = read_panel(schema, table)
    trained = panel.steps_until(model.trained_until)
    # A series that starts after the training data must give its own first steps as history.
    first = np.where(trained > 0, trained, np.clip(panel.history // 2, 1, schema.context))
    series, origins = _windows(panel, first, horizon, windows, stride or horizon)
    if model.trained_until is not None and not trained.any():
        warnings.warn(
            "The table starts after the training data, so its first steps serve as history. "
            "To score them all, with a full history, give the training table too.",
            stacklevel=2,
        )
    caution = ""
    if model.trained_until is None and not schema.general:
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
    forecasts = Forecast.from_origins(schema, panel, series, origins, model.run_steps, horizon)
    seasons = [season] if season else schema.seasons or [1]
    deciles, errors = zip(*(_seasonal_naive(forecasts, lag) for lag in seasons), strict=True)
    best = np.bincount(np.nan_to_num(errors, nan=np.inf).argmin(axis=0)).argmax()
    faults = list(forecasts.faults)
    if unscored := np.delete(panel.names, series).tolist():
        what = f"{len(unscored):,} series are too short or too old to have a window"
        faults.append(sentence_listing(what, unscored))
    result = Backtest(forecasts, seasons[best], deciles[best], errors[0], caution, model.run_steps)
    return require_complete(result, faults, strict)


def _windows(
    panel: Panel, first: np.ndarray, horizon: int, windows: int | None, stride: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the series and the origin of each window, sorted by series and time.

    Without `windows`, they cover each series from its step in `first`. If no series goes on that
    far, each gets a few windows at its end.
    """
    last = panel.history - horizon
    if windows is None and (new := panel.history > first).any():
        last = np.maximum(last, first)  # With too few new steps, one window is cut short.
        counts = new * ((last - first) // stride + 1)
    else:
        counts = np.clip((last - 1) // stride + 1, 0, windows or _FALLBACK_WINDOWS)
    if not counts.any():
        raise ValueError(f"A backtest needs a series of more steps than the horizon, {horizon}.")
    if counts.sum() * horizon > MAX_FORECAST_STEPS:
        raise ValueError(
            f"{counts.sum():,} windows of {horizon} steps are over the limit of "
            f"{MAX_FORECAST_STEPS:,} steps. Ask for fewer windows, or a longer stride."
        )
    series = np.repeat(np.arange(len(panel)), counts)
    later_windows = counts.cumsum()[series] - 1 - np.arange(len(series))
    return series, last[series] - stride * later_windows


def _seasonal_naive(forecasts: Forecast, season: int) -> tuple[dict[float, np.ndarray], np.ndarray]:
    """Returns the seasonal naive forecast's deciles, and its mean error before each window.

    Its median is the last value seen at the same point of a season, and its errors are the normal
    ones of a random walk. See Hyndman and Athanasopoulos, "Forecasting: Principles and Practice".
    """
    leads = np.arange(forecasts.horizon)
    median, lowest = np.zeros(forecasts.steps.shape), np.zeros((len(forecasts.series), 1))
    mae, mse = np.zeros((2, len(forecasts.series)))
    present, firsts = np.unique(forecasts.series, return_index=True)
    for series, rows in zip(present, np.split(np.arange(len(median)), firsts[1:]), strict=True):
        values = pd.Series(forecasts.panel.target(series), dtype="float64")
        before = forecasts.origins[rows] - 1
        changes = values.diff(season).abs()
        mae[rows] = changes.expanding().mean().to_numpy()[before]
        mse[rows] = (changes**2).expanding().mean().to_numpy()[before]
        lowest[rows, 0] = np.where(values.expanding().min().to_numpy()[before] >= 0, 0, -np.inf)
        lagged = before[:, None] + 1 - season + leads % season
        filled = values.groupby(values.index % season).ffill().to_numpy()[np.maximum(lagged, 0)]
        latest = values.ffill().fillna(0).to_numpy()[before, None]
        median[rows] = np.where((lagged < 0) | np.isnan(filled), latest, filled)
    deviation = np.sqrt(np.nan_to_num(mse)[:, None] * (leads // season + 1))
    z_scores = {level: NormalDist().inv_cdf(level) for level in DECILES}
    return {level: np.maximum(median + z * deviation, lowest) for level, z in z_scores.items()}, mae
