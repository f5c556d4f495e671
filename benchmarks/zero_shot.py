"""Forecasts without training: a general kseq file beside Theta and Chronos-Bolt-tiny.

    make benchmark-zero-shot ARGS="FOLDER --cache build/zero-shot"

FOLDER holds the public data sets, at the paths that `zero_shot_sets.py` names. Every forecaster
gets the same histories, of at most 2,048 steps.
"""

import argparse
import hashlib
import json
import os
import tempfile
from functools import cache
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd

import kseq
from benchmarks.race import PEER_PYTHON, Engine
from benchmarks.zero_shot_sets import TEST_SETS, TestSet
from kseq.tasks.forecast.data.schema import DECILES

_PACKAGED = Path(kseq.__file__).parent / "tasks/forecast/weights/general.tflite"
_ROW = "{:<20}{:>7}{:>8}{:>10}{:>7}{:>7}"


def kseq_deciles(file: Path, data: TestSet) -> np.ndarray:
    """Each history is a series of its own in one table. All settings are the defaults."""
    series = {f"s{number:04}": history for number, history in enumerate(data.histories)}
    table = pd.concat(series, names=["id", "time"]).rename("value").reset_index()
    forecast = kseq.runtime.load(file).forecast(
        table, time="time", target="value", id="id", horizon=data.actual.shape[1]
    )
    rows = forecast.table(DECILES).sort_values(["id", "time"])
    columns = [f"q{100 * level:.0f}" for level in DECILES]
    return rows[columns].to_numpy(float).reshape(*data.actual.shape, len(DECILES))


def naive_deciles(data: TestSet) -> np.ndarray:
    """The latest value at each phase of the season, with the normal intervals of a random walk."""
    cycles, phases = np.divmod(np.arange(data.actual.shape[1]), data.season)
    spread = np.sqrt(cycles + 1)[:, None] * [NormalDist().inv_cdf(level) for level in DECILES]
    deciles = []
    for history in data.histories:
        filled = history.groupby(np.arange(len(history)) % data.season).ffill().to_numpy()
        deviation = np.sqrt(np.square(history.diff(data.season)).mean())
        deciles.append(filled[phases - data.season, None] + deviation * spread)
    return np.array(deciles)


@cache
def _engine(module: str) -> Engine:
    return Engine(PEER_PYTHON, module, len(os.sched_getaffinity(0)))


def peer_deciles(module: str, data: TestSet, folder: Path) -> np.ndarray:
    """The forecasts of an engine, which runs only if `folder` lacks those for these histories."""
    histories = [history.tolist() for history in data.histories]
    task = {"histories": histories, "horizon": data.actual.shape[1], "season": data.season}
    file = folder / f"{module}-{hashlib.sha256(json.dumps(task).encode()).hexdigest()[:12]}.npy"
    if not file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.save(file, _engine(module).ask(task)[1])
    return np.asarray(np.load(file))


def score_line(name: str, deciles: np.ndarray, data: TestSet) -> str:
    naive_errors = np.array([history.diff(data.season).abs().mean() for history in data.histories])
    whole, first, last = (
        kseq.metrics.forecast_scores(
            dict(zip(DECILES, np.moveaxis(deciles[:, steps], 2, 0), strict=True)),
            data.actual[:, steps],
            naive_errors,
        )
        for steps in (slice(None), slice(1), slice(-1, None))
    )
    coverages = (f"{scores.coverage:.1f}" for scores in (whole, first, last))
    return _ROW.format(name, f"{whole.mase:.3f}", f"{whole.weighted_quantile_loss:.4f}", *coverages)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", choices=list(TEST_SETS), default=list(TEST_SETS))
    parser.add_argument(
        "--models",
        nargs="*",
        type=Path,
        default=[_PACKAGED],
        help="general .tflite files; by default, the one in the package",
    )
    parser.add_argument("--density", type=int, default=1, help="multiplies the number of origins")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' forecasts")
    options = parser.parse_args()
    print("WQL is the weighted quantile loss. The last three columns are the percentages of values")
    print("from q10 to q90: over all steps, at the first step, and at the last.")
    with tempfile.TemporaryDirectory() as scratch:
        kept = options.cache or Path(scratch)
        for name in options.sets:
            data = TEST_SETS[name](options.folder, options.density)
            print(f"\n{name}: {len(data.actual)} forecasts of {data.actual.shape[1]} steps")
            print(_ROW.format("", "MASE", "WQL", "coverage", "first", "last"))
            deciles = {"seasonal naive": naive_deciles(data)}
            if name.startswith("m3"):
                deciles["Theta"] = peer_deciles("statsforecast_theta", data, kept)
            deciles["Chronos-Bolt-tiny"] = peer_deciles("chronos_pytorch", data, kept)
            deciles |= {file.name: kseq_deciles(file, data) for file in options.models}
            for forecaster, values in deciles.items():
                print(score_line(forecaster, values, data), flush=True)


if __name__ == "__main__":
    main()
