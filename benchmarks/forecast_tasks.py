"""Four public forecasting tasks, each split as its literature splits it.

With `tuning`, each is moved back by the length of its test part, which is then never read.
"""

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


def bikes(folder: Path, tuning: bool) -> Task:
    table = pd.read_csv(folder / "bike-sharing/hour.csv")
    known = ["holiday", "workingday", *WEATHER]
    columns = {"time": ["dteday", "hr"], "target": "cnt", "horizon": 24, "known": known}
    first, end = ("2012-09-11", "2012-11-06") if tuning else ("2012-11-06", "2013")
    whole, training = (table[table["dteday"] < day] for day in (end, first))
    return Task(whole, training, columns, windows=56, stride=24)


def m4(folder: Path, tuning: bool) -> Task:
    train, test = (read_series(folder / f"m4-hourly/Hourly-{n}.csv.gz") for n in ("train", "test"))
    whole = [np.concatenate(parts) for parts in zip(train, test, strict=True)]
    whole = train if tuning else whole
    return Task(whole, [series[:-48] for series in whole], {"horizon": 48}, windows=1, stride=48)


def etth1(folder: Path, tuning: bool) -> Task:
    """Twelve, four and four months of 30 days, in the training months' standard deviations."""
    month, horizon = 30 * 24, 96
    values = pd.read_csv(folder / "etth1/ETTh1.csv.gz", index_col="date")[
        : (16 if tuning else 20) * month
    ]
    known = values[: 12 * month]
    table = ((values - known.mean()) / known.std(ddof=0)).reset_index()
    columns = {"time": "date", "target": list(values), "horizon": horizon}
    validation = table[12 * month : 16 * month]
    return Task(table, table[: 12 * month], columns, 4 * month - horizon + 1, 1, validation)


def car_parts(folder: Path, tuning: bool) -> Task:
    table = pd.read_csv(folder / "car-parts/carparts.csv.gz")
    table = table[table.groupby("part")["sales"].transform("count") == 51]
    columns = {"time": "month", "target": "sales", "id": "part", "horizon": 12}
    first, end = ("2000-04", "2001-04") if tuning else ("2001-04", "2002-04")
    whole, training = (table[table["month"] < month] for month in (end, first))
    return Task(whole, training, columns, windows=1, stride=12)


def with_glitches(task: Task, seed: int) -> Task:
    """Returns the task with one target in a hundred, at random, replaced by 100 times itself."""
    random = np.random.default_rng(seed)

    def corrupted(values: Any) -> Any:
        return values * np.where(random.random(values.shape) < 0.01, 100, 1)

    if isinstance(task.whole, list):
        whole = list(map(corrupted, task.whole))
        training = [series[: len(part)] for series, part in zip(whole, task.training, strict=True)]
        return task._replace(whole=whole, training=training)
    table, target = task.whole.copy(), task.columns["target"]
    table[target] = corrupted(table[target])
    validation = None if task.validation is None else table.loc[task.validation.index]
    return task._replace(
        whole=table, training=table.loc[task.training.index], validation=validation
    )


TASKS: dict[str, Callable[[Path, bool], Task]] = {
    task.__name__: task for task in (bikes, m4, etth1, car_parts)
}
