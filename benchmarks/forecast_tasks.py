"""Four public forecasting tasks, each split as its literature splits it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from examples.forecast_bikes import WEATHER
from examples.forecast_m4 import read_series


class Task(NamedTuple):
    whole: Any
    training: Any
    columns: dict[str, Any]  # For `for_data`.
    windows: int
    stride: int
    validation: Any = None


def bikes(folder: Path) -> Task:
    table = pd.read_csv(folder / "bike-sharing/hour.csv")
    known = ["holiday", "workingday", *WEATHER]
    columns = {"time": ["dteday", "hr"], "target": "cnt", "horizon": 24, "known": known}
    return Task(table, table[table["dteday"] < "2012-11-06"], columns, windows=56, stride=24)


def m4(folder: Path) -> Task:
    train, test = (read_series(folder / f"m4-hourly/Hourly-{n}.csv.gz") for n in ("train", "test"))
    whole = [np.concatenate(parts) for parts in zip(train, test, strict=True)]
    return Task(whole, train, {"horizon": 48}, windows=1, stride=48)


def etth1(folder: Path) -> Task:
    """Twelve, four and four months of 30 days, in the training months' standard deviations."""
    month, horizon = 30 * 24, 96
    values = pd.read_csv(folder / "etth1/ETTh1.csv.gz", index_col="date")[: 20 * month]
    known = values[: 12 * month]
    table = ((values - known.mean()) / known.std(ddof=0)).reset_index()
    columns = {"time": "date", "target": list(values), "horizon": horizon}
    validation = table[12 * month : 16 * month]
    return Task(table, table[: 12 * month], columns, 4 * month - horizon + 1, 1, validation)


def car_parts(folder: Path) -> Task:
    table = pd.read_csv(folder / "car-parts/carparts.csv.gz")
    table = table[table.groupby("part")["sales"].transform("count") == 51]
    columns = {"time": "month", "target": "sales", "id": "part", "horizon": 12}
    return Task(table, table[table["month"] < "2001-04"], columns, windows=1, stride=12)


TASKS: dict[str, Callable[[Path], Task]] = {
    task.__name__: task for task in (bikes, m4, etth1, car_parts)
}
