"""The test sets for forecasts without training. kseq's pretraining reads none of them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

_CONTEXT, _ORIGINS = 2048, 60


class TestSet(NamedTuple):
    histories: list[pd.Series]  # Each is indexed by time, with NaN at a missing step.
    actual: np.ndarray  # The values that follow, shape `(histories, horizon)`.
    season: int  # Of MASE and of the seasonal naive forecast.


def m3(name: str, season: int, folder: Path, density: int) -> TestSet:
    """Every third series among the sorted ids. Each has one origin, whatever the `density`."""
    table = pd.read_csv(folder / f"m3/{name}.csv.gz", index_col="date", parse_dates=True)
    series = [rows for _, rows in table.groupby("id")][::3]
    histories = [rows["value"][rows["split"] == "train"] for rows in series]
    actual = np.array([rows["value"][rows["split"] == "test"] for rows in series])
    return TestSet(histories, actual, season)


def _rolling(table: pd.DataFrame, horizon: int, stride: int, season: int, density: int) -> TestSet:
    """Each column from 60 origins, of which the last is one horizon before the end.

    The strides share no factor with a day or a week, so the origins fall on all hours and weekdays.
    `density` divides the stride, for more origins in the same period.
    """
    origins = (
        len(table) - horizon - np.arange(0, stride * _ORIGINS, max(stride // density, 1))[::-1]
    )
    windows = [
        (column.iloc[:origin].iloc[-_CONTEXT:], column.iloc[origin : origin + horizon])
        for _, column in table.astype(float).items()
        for origin in origins
        if pd.notna(column.iloc[origin - 1])  # A forecast starts after the last reading.
    ]
    return TestSet([past for past, _ in windows], np.array([rest for _, rest in windows]), season)


def etth1(folder: Path, density: int) -> TestSet:
    table = pd.read_csv(folder / "etth1/ETTh1.csv.gz", index_col="date", parse_dates=True)
    return _rolling(table, horizon=48, stride=59, season=24, density=density)


def victoria(folder: Path, density: int) -> TestSet:
    table = pd.read_csv(folder / "vic-elec/vic_elec.csv.gz", index_col="time_utc", parse_dates=True)
    return _rolling(
        table[["demand"]].tz_localize(None), horizon=48, stride=293, season=48, density=density
    )


def bikes_hourly(folder: Path, density: int) -> TestSet:
    table = pd.read_csv(folder / "bike-sharing/hour.csv")
    table.index = pd.to_datetime(table["dteday"]) + pd.to_timedelta(table["hr"], "h")
    return _rolling(table[["cnt"]].asfreq("h"), horizon=24, stride=73, season=24, density=density)


def bikes_daily(folder: Path, density: int) -> TestSet:
    table = pd.read_csv(folder / "bike-sharing/day.csv", index_col="dteday", parse_dates=True)
    return _rolling(table[["cnt"]], horizon=14, stride=5, season=7, density=density)


TEST_SETS: dict[str, Callable[[Path, int], TestSet]] = {
    "m3_monthly": partial(m3, "monthly", 12),
    "m3_quarterly": partial(m3, "quarterly", 4),
    "m3_yearly": partial(m3, "yearly", 1),
    **{read.__name__: read for read in (etth1, victoria, bikes_hourly, bikes_daily)},
}
