"""kseq's default forecaster, as an int8 file, beside neuralforecast's NHITS.

    make benchmark-forecasting ARGS="FOLDER"

FOLDER holds the public data sets, at the paths that `forecast_tasks.py` names.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import kseq
from benchmarks.forecast_tasks import TASKS, Task, with_glitches
from benchmarks.race import PEER_PYTHON, Engine, hardware, race, speedup
from kseq.tasks.forecast.data.schema import DECILES

_ROUNDS, _CALLS = 20, 200


def train(task: Task, file: Path, seed: int, steps: int | None, **design: Any) -> None:
    import keras

    keras.utils.set_random_seed(seed)
    started = time.monotonic()
    model = kseq.Forecaster.for_data(task.training, **task.columns, **design)
    model.fit(
        task.training, validation_data=task.validation, steps=steps, shuffle_seed=seed, verbose=0
    )
    print(f"kseq trained for {time.monotonic() - started:.0f} s")
    print(kseq.export.to_tflite(model, file, "int8", check=task.training))


def backtest_of(model: Any, task: Task, seen: Task) -> Any:
    """The forecasts from the history of `seen`, with the truth and MASE divisors of `task`."""
    windows = {"windows": task.windows, "stride": task.stride}
    backtest = kseq.evaluation.backtest(model, task.whole, **windows)
    if seen is task:
        return backtest
    forecasts = kseq.evaluation.backtest(model, seen.whole, **windows).forecasts
    return replace(backtest, forecasts=replace(forecasts, panel=backtest.forecasts.panel))


def peer_scores(task: Task, backtest: Any, scratch: Path) -> Any:
    """NHITS on the same series, context, known columns and windows."""
    panel, schema = backtest.forecasts.panel, backtest.forecasts.schema
    series = np.repeat(np.arange(len(panel)), panel.length)
    table = pd.DataFrame(panel.values, columns=["y", *schema.columns.known])
    table["available_mask"] = table["y"].notna().astype(float)
    table = table.interpolate()
    steps = np.arange(len(series)) - panel.start[series]
    table.assign(unique_id=series, ds=steps).to_pickle(scratch / "table.pickle")
    peer = Engine(
        PEER_PYTHON,
        "nhits_fit",
        len(os.sched_getaffinity(0)),
        folder=str(scratch),
        horizon=schema.horizon,
        context=schema.context,
        known=schema.columns.known,
        windows=task.windows,
        stride=task.stride,
        validation=0 if task.validation is None else len(task.validation),
    )
    peer.finish()
    print(f"NHITS trained for {peer.facts['seconds']:.0f} s")
    deciles = np.load(scratch / "deciles.npy").reshape(-1, schema.horizon, len(DECILES))
    quantiles = dict(zip(DECILES, np.moveaxis(deciles, 2, 0), strict=True))
    return kseq.metrics.forecast_scores(quantiles, backtest.forecasts.actual, backtest.naive_errors)


def latency(file: Path) -> None:
    schema = kseq.runtime.load(file).schema
    shape = {"horizon": schema.horizon, "context": schema.context, "known": schema.columns.known}
    ours = Engine(sys.executable, "kseq_forecast", 1, path=str(file))
    theirs = Engine(PEER_PYTHON, "nhits_network", 1, **shape)
    race([ours, theirs], _CALLS, [_CALLS] * _ROUNDS)
    for engine in (ours, theirs):
        microseconds = 1e6 * statistics.median(engine.seconds) / _CALLS
        print(f"{engine.name}: {microseconds:.0f} microseconds a forecast, {engine.facts}")
    print(f"speed over NHITS, one thread: {speedup(ours, theirs)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=list(TASKS), default=list(TASKS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--architecture", default="mlp")
    parser.add_argument("--head", default="direct")
    parser.add_argument("--members", type=int)
    parser.add_argument("--steps", type=int)
    parser.add_argument(
        "--tuning", action="store_true", help="score earlier windows, without NHITS"
    )
    parser.add_argument("--no-peer", action="store_true", help="do not train NHITS")
    parser.add_argument(
        "--glitches",
        action="store_true",
        help="multiply one reading in a hundred by 100, but score on clean ones, without NHITS",
    )
    options = parser.parse_args()
    design = {name: getattr(options, name) for name in ("architecture", "head", "members")}
    print(hardware())
    for name in options.tasks:
        print(f"\n{name}", flush=True)
        task = TASKS[name](options.folder, options.tuning)
        seen = with_glitches(task, options.seed) if options.glitches else task
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "model.tflite")
            train(seen, file, options.seed, options.steps, **design)
            backtest = backtest_of(kseq.runtime.load(file), task, seen)
            print(backtest, flush=True)
            if options.tuning or options.glitches:
                continue
            if name == "bikes":
                latency(file)
            if not options.no_peer:
                print(f"NHITS: {peer_scores(task, backtest, Path(scratch))}", flush=True)


if __name__ == "__main__":
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # As the command line does.
    main()
