"""The coverage of forecasts past the trained horizon, and the share of readings that are flagged.

    python -m benchmarks.far_horizons FOLDER

FOLDER holds the public data sets, at the paths that `forecast_tasks.py` names. Only the windows
before their test parts are read.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import kseq
from benchmarks.forecast_tasks import TASKS
from benchmarks.forecasting import train

# The trained horizon, the one that is asked for, the windows in a series, and their stride.
_SETTINGS = {
    "bikes": (24, 504, 18, 48),
    "m4": (6, 48, 1, 48),
    "etth1": (24, 504, 12, 200),
    "car_parts": (3, 12, 1, 12),
}


def measure(name: str, folder: Path, file: Path, steps: int) -> None:
    task, (trained, horizon, windows, stride) = TASKS[name](folder, True), _SETTINGS[name]
    train(task._replace(columns=task.columns | {"horizon": trained}), file, 0, steps, members=1)
    model = kseq.runtime.load(file)
    options = {"horizon": horizon, "windows": windows, "stride": stride}
    result = kseq.evaluation.backtest(model, task.whole, **options)
    print(f"{name}: MASE {result.scores.mase:.3f}, seasonal naive {result.naive_scores.mase:.3f}")
    found, actual = result.forecasts, result.forecasts.actual
    sums = np.where(np.isnan(actual), found.mean, actual).cumsum(axis=1)
    for label, total, values in [("steps", False, actual), ("totals", True, sums)]:
        low, high = (found.quantile(level, total=total) for level in (0.1, 0.9))
        inside = np.ma.masked_array((low <= values) & (values <= high), np.isnan(actual))
        within, past = inside[:, :trained].mean(), inside[:, trained:].mean()
        print(f"  {label} in q10 to q90: {within:.1%} within the horizon, {past:.1%} past it")
    print(f"  {model.anomalies(task.whole, last=horizon + (windows - 1) * stride).extent}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=600)
    options = parser.parse_args()
    for name in _SETTINGS:
        with tempfile.TemporaryDirectory() as scratch:
            measure(name, options.folder, Path(scratch, "model.tflite"), options.steps)


if __name__ == "__main__":
    main()
