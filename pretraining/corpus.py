"""The series that the forecaster is pretrained on, and batches of windows from them.

The public ones are two thirds of M3, the training part of M4 Hourly, and the car parts without
their last year. ETTh1, Victoria's electricity and Bike Sharing are never read.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from examples.forecast_m4 import read_series
from pretraining.synthetic import Synthesizer

M3_SEASONS = {"monthly": 12, "quarterly": 4, "yearly": 1}
Seasons = tuple[int, int]

_PEAKS = 4


class Pool:
    """Series in one array, with their seasons."""

    def __init__(self, series: Sequence[tuple[np.ndarray, Seasons]]) -> None:
        self.length = np.array([len(values) for values, _ in series])
        self.start = self.length.cumsum() - self.length
        self.values = np.concatenate([values for values, _ in series], dtype="float32")
        self.seasons = np.array([seasons for _, seasons in series], "int32")

    def windows(
        self,
        random: np.random.Generator,
        rows: int,
        context: int,
        steps: int,
        resized: float = 0.03,
    ) -> tuple[np.ndarray, ...]:
        """Returns the past, seasons, leads and targets of random windows, with NaN if missing.

        The share `resized` of them is multiplied by a factor, from some recent step on.
        """
        series = random.integers(len(self.length), size=rows)
        length = self.length[series, None]

        def uniform(columns: int = 1) -> np.ndarray:
            return random.random((rows, columns), "float32")

        # Most windows forecast the next steps. The others sample a horizon of up to a third.
        stride = np.maximum(length / (3 * steps), 1) ** (uniform() ** 1.5 * (uniform() < 0.6))
        leads = (np.arange(steps) * stride + uniform(steps) * (stride - 1)).astype("int32")
        leads[:, 0] = 0
        room = np.maximum(length - leads[:, -1:] // 2 - 1, 1)
        origin = 1 + (room * uniform() ** 0.45).astype(int)
        kept = np.where(uniform() < 0.2, context ** (uniform() ** 0.5), context)
        ages = np.arange(context, 0, -1)
        hidden = (ages > origin) | (ages > kept + 0.5)
        gappy = np.flatnonzero(uniform()[:, 0] < 0.08)
        hidden[gappy] |= random.random((len(gappy), context)) < 0.5 * uniform()[gappy] ** 2
        first, size = (kept * uniform() ** 2)[gappy], (0.3 * kept * uniform() ** 3)[gappy]
        hidden[gappy] |= (ages > first) & (ages < first + size)
        # Some series have only just come back from a long break.
        paused = np.flatnonzero(uniform()[:, 0] < 0.04)
        reach = np.minimum(origin, kept)[paused]
        back, size = (0.2 * reach) ** uniform()[paused], 0.65 * reach * uniform()[paused]
        hidden[paused] |= (ages > back + 1) & (ages < back + size)
        now = self.start[series, None] + origin
        past = np.where(hidden, np.float32("nan"), self.values.take(now - ages, mode="clip"))
        has_a_year = ~hidden[:, :-371].all(axis=1) & (self.seasons[series, 1] == 365)
        for row in np.flatnonzero(has_a_year):
            leads[row, -_PEAKS:] = _last_peaks(past[row])
        future = self.values.take(now + leads, mode="clip")
        future[origin + leads >= length] = np.nan
        factor = np.where(uniform() < resized, 3 ** (2 * uniform() - 1), np.float32(1))
        since = 3 * np.maximum(np.minimum(origin, kept) / 9, 1) ** uniform()
        past *= np.where(ages <= since + 0.5, factor, 1)
        return past, self.seasons[series], leads, future * factor


class Shape(NamedTuple):
    """A size of window, with the share of each pool in its batches, and its turns in a round."""

    context: int
    steps: int
    rows: int
    turns: int
    pools: list[tuple[Pool, float]]


def m3(folder: Path, name: str, ninths: Sequence[int]) -> list[np.ndarray]:
    """Returns the series whose positions modulo 9 are in `ninths`. 0, 3 and 6 are the test set."""
    groups = pd.read_csv(folder / f"m3/{name}.csv.gz").groupby("id")["value"]
    return [values.to_numpy() for n, (_, values) in enumerate(groups) if n % 9 in ninths]


def shapes(folder: Path, ninths: Sequence[int], scale: float, seed: int = 0) -> list[Shape]:
    """Returns the sizes of window with their pools. `scale` multiplies the number of series."""
    random = np.random.default_rng(seed)

    def synthetic(count: int, length: int, choices: dict[Seasons, float]) -> Pool:
        seasons, shares = list(choices), np.array(list(choices.values()))
        picks = random.choice(len(seasons), round(scale * count), p=shares / shares.sum())
        series = []
        for short, long in (seasons[pick] for pick in picks):
            short = short or int(random.integers(2, length // 5))  # 0 stands for any season.
            series.append((Synthesizer(random, length, (short, long)).series(), (short, long)))
        return Pool(series)

    def varied(count: int, groups: list[tuple[list[np.ndarray], Seasons, float]]) -> Pool:
        return Pool(
            [
                (_vary(random, series, seasons[0]), seasons)
                for series, seasons, share in groups
                for _ in range(round(scale * count * share))
            ]
        )

    monthly, quarterly, yearly = (m3(folder, name, ninths) for name in M3_SEASONS)
    hourly = read_series(folder / "m4-hourly/Hourly-train.csv.gz")
    sales = pd.read_csv(folder / "car-parts/carparts.csv.gz").query("month < '2001-04'")
    parts = [rows.to_numpy(float) for _, rows in sales.dropna().groupby("part")["sales"]]
    parts = Pool([(values, (12, 1)) for values in parts if len(values) == 39])
    brief = [
        *((yearly, (1, 1), 0.4), (quarterly, (4, 1), 0.4), (_sums(monthly, 3), (4, 1), 0.12)),
        *((_sums(quarterly, 4), (1, 1), 0.04), (_sums(hourly, 24), (7, 365), 0.04)),
    ]
    medium = [(monthly, (12, 1), 0.9), (monthly, (1, 1), 0.02), (quarterly, (4, 1), 0.04)]
    medium.append((_sums(hourly, 6), (4, 28), 0.04))
    hours = varied(6000, [(hourly, (24, 168), 0.85), (_sums(hourly, 2), (12, 84), 0.15)])
    common = {(1, 1): 1, (0, 1): 0.6, (12, 1): 1, (7, 365): 2, (5, 261): 0.5, (52, 1): 1}
    fine = {(24, 168): 4, (48, 336): 2, (96, 672): 1, (144, 1008): 0.4, (288, 1): 0.4}
    fine |= {(60, 1): 0.3, (8, 40): 0.2, (6, 42): 0.2, (7, 365): 3.5, (5, 261): 0.6}
    fine |= {(1, 1): 0.4, (0, 1): 0.6}
    short = synthetic(40_000, 70, {**common, (1, 1): 3, (4, 1): 2.5, (52, 1): 0.3})
    middle = synthetic(50_000, 180, {**common, (12, 1): 3, (4, 1): 0.7, (24, 168): 0.6})
    longer = synthetic(25_000, 720, {**common, (52, 1): 2, (24, 168): 4, (48, 336): 1})
    return [
        Shape(64, 8, 256, 2, [(varied(60_000, brief), 0.55), (short, 0.42), (parts, 0.03)]),
        Shape(144, 18, 192, 3, [(varied(60_000, medium), 0.4), (middle, 0.58), (parts, 0.02)]),
        Shape(576, 24, 128, 3, [(hours, 0.15), (longer, 0.85)]),
        Shape(2048, 32, 96, 2, [(hours, 0.1), (synthetic(16_000, 2600, fine), 0.9)]),
    ]


def batches(shapes: Sequence[Shape], seed: int = 0) -> Iterator[tuple[dict, np.ndarray]]:
    """Yields the network's inputs and the targets without end, in each of the shapes in turn."""
    random = np.random.default_rng(seed)
    order = [shape for shape in shapes for _ in range(shape.turns)]
    while True:
        for context, steps, rows, _, pools in (order[n] for n in random.permutation(len(order))):
            parts = [p.windows(random, round(share * rows), context, steps) for p, share in pools]
            past, seasons, leads, future = map(np.concatenate, zip(*parts, strict=True))
            yield as_inputs(past, seasons, leads), future


def as_inputs(past: np.ndarray, seasons: np.ndarray, leads: np.ndarray) -> dict[str, np.ndarray]:
    """Returns the arguments of a `PretrainedForecaster`, for a past with NaN where missing."""
    seen = ~np.isnan(past)
    context = np.where(seen, past, 0).astype("float32")
    return {"context": context, "seen": seen.astype("float32"), "seasons": seasons, "leads": leads}


def _last_peaks(past: np.ndarray) -> np.ndarray:
    """Returns the leads of the days that stood out most from their weeks a year earlier.

    Such days are too rare to be learnt from by chance. They are chosen by the past alone, so the
    network still learns how often a peak comes again.
    """
    excess = abs(past[-365:-7] - (past[-372:-14] + past[-358:]) / 2)
    return np.sort(np.argpartition(np.nan_to_num(excess), -_PEAKS)[-_PEAKS:])


def _sums(series: Sequence[np.ndarray], steps: int) -> list[np.ndarray]:
    """Returns the series at a frequency that is `steps` times coarser, if 12 steps remain."""
    long = (values for values in series if len(values) >= 12 * steps)
    return [values[len(values) % steps :].reshape(-1, steps).sum(axis=1) for values in long]


def _vary(random: np.random.Generator, series: Sequence[np.ndarray], season: int) -> np.ndarray:
    """Returns one of `series`, changed so that the few real ones cannot be learnt by heart."""
    values = series[random.integers(len(series))]
    values = np.maximum(values / values.mean(), 1e-3) ** np.exp(random.normal(0, 0.35))
    roughness = np.abs(np.diff(np.log(values))).mean()
    if random.random() < 0.5:  # A blend with another series, as in TSMixup (Ansari et al. 2024).
        other = np.log(np.maximum(series[random.integers(len(series))], 1e-3))
        length = min(len(values), len(other))
        other = other[random.integers(len(other) - length + 1) :][:length]
        weight = random.uniform(0.2, 1) * roughness / (np.abs(np.diff(other)).mean() + 1e-3)
        values = values[-length:] * np.exp(min(weight, 3) * (other - other.mean()))
    maker = Synthesizer(random, len(values), (season, 1))
    if season > 1 and random.random() < 0.25:
        values = values * np.exp(maker.size(0.3, 4) * min(roughness, 0.06) * maker.season(season))
    if random.random() < 0.3:
        values = values * np.exp(maker.size(0.1, 0.8) * min(roughness, 0.2) * maker.shocks(0))
    if random.random() < 0.07:
        values = 1 / values
    return values
