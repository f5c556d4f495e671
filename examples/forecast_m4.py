"""One model for the 414 hourly series of the M4 competition, given as plain arrays.

    python examples/forecast_m4.py Hourly-train.csv Hourly-test.csv

Each row of the files is a series (Makridakis, Spiliotis and Assimakopoulos 2018). They have no
dates, so the model has to find the length of a day itself.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import kseq


def read_series(path: Path) -> list[np.ndarray]:
    return [row[~np.isnan(row)] for row in pd.read_csv(path, index_col=0).to_numpy()]


def main(train: Path, test: Path, folder: Path, steps: int | None) -> None:
    histories, futures = read_series(train), read_series(test)
    model = kseq.Forecaster.for_data(histories, horizon=48)
    model.fit(histories, steps=steps)
    model.forecast(histories).plot(series=0).figure.savefig(folder / "m4.png")

    whole = [np.concatenate(parts) for parts in zip(histories, futures, strict=True)]
    print(kseq.evaluation.backtest(model, whole, windows=1))


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name in ("train", "test"):
        arguments.add_argument(name, type=Path)
    arguments.add_argument("--folder", type=Path, default=Path(), help="for the plot")
    arguments.add_argument("--steps", type=int, help="to train for")
    main(**vars(arguments.parse_args()))
