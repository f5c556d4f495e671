"""The peak memory of training a forecaster, as the table and its windows grow.

    .venv/bin/python -m benchmarks.forecast_memory

Each run is `kseq train forecast` on a Parquet file of hourly series of 5,000 rows.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.race import hardware

LENGTH = 5000
RUNS = [(50_000, 336, 300), (500_000, 336, 300), (5_000_000, 336, 300)]
RUNS += [(5_000_000, 336, 3000), (5_000_000, 1344, 300)]

# In a process of its own, as a child starts with its parent's peak.
_WRITE = """
import sys, numpy as np, pandas as pd
path, rows, length = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
series, step = np.divmod(np.arange(rows), length)
sales = np.random.default_rng(0).poisson(20 + 10 * np.sin(2 * np.pi * step / 24))
times = np.datetime64("2024-01-01T00:00:00") + 3600 * step
pd.DataFrame({"id": series, "time": times, "sales": sales}).to_parquet(path)
"""


def main() -> None:
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "table.parquet")
        for rows, context, steps in RUNS:
            subprocess.run(
                [sys.executable, "-c", _WRITE, table, str(rows), str(LENGTH)], check=True
            )
            flags = f"--id id --time time --target sales --horizon 24 --context {context}"
            command = [
                sys.executable,
                "-m",
                "kseq",
                "train",
                "forecast",
                str(table),
                *flags.split(),
            ]
            command += ["--steps", str(steps), "--out", f"{folder}/model.keras"]
            started = time.monotonic()
            _, status, usage = os.wait4(subprocess.Popen(command, stderr=subprocess.DEVNULL).pid, 0)
            if status:
                raise SystemExit(f"{' '.join(command)} failed.")
            print(
                f"{rows:,} rows, context {context}, {steps:,} steps: "
                f"{usage.ru_maxrss * 1024 / 1e6:,.0f} MB, {time.monotonic() - started:.0f} s; "
                f"its windows, if stored, {rows * (context + 24) * 4 / 1e6:,.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
