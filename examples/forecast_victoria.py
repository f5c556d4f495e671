"""Victoria's electricity demand, from a meter that gives one reading each half hour.

    python examples/forecast_victoria.py vic_elec.csv

The table is `vic_elec` of the R package tsibbledata, with the columns time_utc, demand and
temperature. Its times are in UTC, but people use power by Melbourne's clocks and holidays.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import kseq

DAY = 48


def main(path: Path, folder: Path, steps: int | None) -> None:
    table = pd.read_csv(path, parse_dates=["time_utc"])
    training = table[: -28 * DAY]
    model = kseq.Forecaster.for_data(
        training,
        "time_utc",
        "demand",
        horizon=DAY,
        known="temperature",
        timezone="Australia/Melbourne",
        country="AU-VIC",
        architecture="gru",
        members=1,
    )
    model.fit(training, steps=steps)
    print(kseq.export.to_tflite(model, folder / "victoria.tflite", check=training))
    on_device = kseq.runtime.load(folder / "victoria.tflite")
    print(kseq.evaluation.backtest(on_device, table))

    def rows(first: int, now: int) -> pd.DataFrame:
        """The readings from `first` to before `now`, then a day of expected temperatures."""
        return pd.concat([table[first:now], table[now : now + DAY].assign(demand=np.nan)])

    stream, start = on_device.stream(), len(training)
    stream.update(rows(0, start))
    for now in range(start + 1, start + 5):
        day = stream.update(rows(now - 1, now)).table([0.1, 0.9], total=True).iloc[-1]
        print(f"Day up to {day.time_utc}: {day.total_q10:,.0f} to {day.total_q90:,.0f} MWh")


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    options.add_argument("path", type=Path)
    options.add_argument("--steps", type=int, help="to train for")
    options.add_argument("--folder", type=Path, default=Path(), help="for the exported file")
    main(**vars(options.parse_args()))
