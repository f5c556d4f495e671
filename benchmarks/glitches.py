"""How often the search for glitches marks a reading of clean data, and finds a planted glitch.

    python -m benchmarks.glitches FOLDER

FOLDER is that of `forecasting.py`. Only training parts are read, and no model is needed.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from examples.forecast_m4 import read_series
from kseq.tasks.forecast.data.timing.seasons import season_pair
from kseq.tasks.forecast.data.traced.glitches import GLITCH, ODD_LAST, find_glitches

_CONTEXTS = 3000


def collections(folder: Path) -> Iterator[tuple[str, list[np.ndarray], tuple[int, ...], int]]:
    """Yields each collection's name, series, seasons and length of context."""

    def by(table: pd.DataFrame, id: str, column: str) -> list[np.ndarray]:
        return [values.to_numpy() for _, values in table.groupby(id)[column]]

    def columns(table: pd.DataFrame) -> list[np.ndarray]:
        return list(table.to_numpy(float).T)

    for name, seasons in {"monthly": (12,), "quarterly": (4,), "yearly": ()}.items():
        table = pd.read_csv(folder / f"m3/{name}.csv.gz").query("split == 'train'")
        yield f"M3 {name}", by(table, "id", "value"), seasons, 48
    yield "M4 Hourly", read_series(folder / "m4-hourly/Hourly-train.csv.gz"), (24, 168), 336
    for step, seasons, context in (("hour", (24, 168), 336), ("day", (7, 365), 56)):
        table = pd.read_csv(folder / f"bike-sharing/{step}.csv").query("dteday < '2012-11-06'")
        yield f"bikes by {step}", columns(table[["casual", "registered"]]), seasons, context
    table = pd.read_csv(folder / "etth1/ETTh1.csv.gz", index_col="date")[: 12 * 30 * 24]
    yield "ETTh1", columns(table), (24, 168), 336
    table = pd.read_csv(folder / "vic-elec/vic_elec.csv.gz")[: 2 * 365 * 48]
    yield "vic-elec", columns(table.select_dtypes(float)), (48, 336), 672
    table = pd.read_csv(folder / "car-parts/carparts.csv.gz").query("month < '2001-04'")
    yield "car parts", by(table, "part", "sales"), (12,), 24


def marks_of(contexts: np.ndarray, seasons: tuple[int, ...]) -> np.ndarray:
    seen = np.isfinite(contexts).astype("float32")
    return np.asarray(find_glitches(np.nan_to_num(contexts), seen, season_pair(seasons)).marks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    for name, series, seasons, length in collections(parser.parse_args().folder):
        random = np.random.default_rng(0)
        clean = np.full((_CONTEXTS, length), np.nan, "float32")
        for context, index in zip(clean, random.integers(len(series), size=_CONTEXTS), strict=True):
            values = series[index]
            values = values[: random.integers(min(len(values), length // 2), len(values) + 1)]
            context[-len(values) :] = values[-length:]
        marks = marks_of(clean, seasons)
        planted = (random.random(clean.shape) < 0.01) & (abs(clean) > 0)
        spikes, dropped = (
            (marks_of(np.where(planted, factor * clean, clean), seasons)[planted] > 0).mean()
            for factor in (100, 0.1)
        )
        print(
            f"{name}: a glitch in {(marks == GLITCH).any(axis=1).mean():.2%} of clean contexts, an "
            f"odd last reading in {(marks == ODD_LAST).any(axis=1).mean():.2%}; "
            f"found {spikes:.0%} of planted spikes and {dropped:.0%} of dropped digits"
        )


if __name__ == "__main__":
    main()
