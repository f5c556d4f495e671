"""Tomorrow's bike rentals, hour by hour, from their own past, the calendar and the weather.

    python examples/forecast_bikes.py hour.csv

The table is `hour.csv` of the UCI Bike Sharing data (Fanaee-T and Gama 2013).
"""

import argparse
from pathlib import Path

import pandas as pd

import kseq

WEATHER = ["weathersit", "temp", "atemp", "hum", "windspeed"]


def main(path: Path, folder: Path, steps: int | None) -> None:
    table = pd.read_csv(path, parse_dates=["dteday"])
    last_day = table["dteday"].max()
    training = table[table["dteday"] <= last_day - pd.Timedelta(days=56)]

    model = kseq.Forecaster.for_data(
        training, ["dteday", "hr"], "cnt", horizon=24, known=["holiday", "workingday", *WEATHER]
    )
    model.fit(training, steps=steps)
    print(kseq.export.to_tflite(model, folder / "bikes.tflite", check=training))

    on_device = kseq.runtime.load(folder / "bikes.tflite")
    backtest = kseq.evaluation.backtest(on_device, table)  # From each of the last 56 midnights.
    print(backtest)
    backtest.write_report(folder / "bikes.html")

    # The rows to forecast have their weather, and no target.
    today = table.assign(cnt=table["cnt"].where(table["dteday"] < last_day))
    print(on_device.predict(today, quantiles=[0.1, 0.9], total=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("path", type=Path)
    parser.add_argument("--folder", type=Path, default=Path(), help="for what is written")
    parser.add_argument("--steps", type=int, help="to train for")
    main(**vars(parser.parse_args()))
