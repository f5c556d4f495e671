"""Chronos-Bolt-tiny before and after a short fine-tuning, on rows that no other test set holds.

python -m benchmarks.chronos_tuning FOLDER
"""

import argparse
import warnings
from pathlib import Path

import keras
import pandas as pd

import kseq
from benchmarks.forecast_tasks import Task, car_parts


def victoria(folder: Path) -> Task:
    """The full hours of 2012, of which the last 60 days are not trained on."""
    table = pd.read_csv(folder / "vic-elec/vic_elec.csv.gz")[["time_utc", "demand"]][:17520:2]
    columns = {"time": "time_utc", "target": "demand", "horizon": 24, "context": 192}
    return Task(table, table[: -24 * 60], columns, windows=120, stride=11)


def parts(folder: Path) -> Task:
    """Every fifth car part, without the year on which `forecasting.py` tests."""
    task = car_parts(folder, tuning=True)
    ids = task.whole["part"].unique()[::5]
    whole, training = (table[table["part"].isin(ids)] for table in (task.whole, task.training))
    return task._replace(whole=whole, training=training)


def scores(model: kseq.Forecaster, task: Task) -> str:
    with warnings.catch_warnings(action="ignore"):  # Before `fit`, it knows of no training data.
        found = kseq.evaluation.backtest(
            model, task.whole, windows=task.windows, stride=task.stride
        ).scores
    return (
        f"MASE {found.mase:.3f}, pinball loss {found.pinball:.4g}, coverage {found.coverage:.1f}%"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=60)
    options = parser.parse_args()
    original = kseq.import_model("amazon/chronos-bolt-tiny")
    for read in (victoria, parts):
        task = read(options.folder)
        keras.utils.set_random_seed(0)
        model = kseq.Forecaster.for_data(task.training, **task.columns, pretrained=original)
        print(f"{read.__name__}, before: {scores(model, task)}", flush=True)
        model.fit(
            task.training, steps=options.steps, batch_size=32, validation_split=0.03, verbose=0
        )
        print(f"{read.__name__}, after: {scores(model, task)}", flush=True)


if __name__ == "__main__":
    main()
