"""The CPU time and memory that a table of 5 million rows takes, from its file to its series.

    .venv/bin/python -m benchmarks.reading_tables [CHECKOUT ...]

Each checkout of kseq, by default this one, reads the same files in a process of its own.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

SPELLINGS = {
    "standard": {},
    "German": {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"},
}

_WRITE = """
import numpy as np, pandas as pd
series, step = np.divmod(np.arange(5_000_000), 5000)
random = np.random.default_rng(0)
table = pd.DataFrame({{
    "shop": pd.Series(series).astype(str).radd("shop "),
    "time": np.datetime64("2024-01-01T00:00:00") + 3600 * step,
    "sales": random.gamma(2, 5000, len(step)).round(2),
    "price": random.integers(100, 999, len(step)) / 100,
}})
table.to_csv({path!r}, index=False, **{spelling!r})
"""
_READ = """
import resource, sys, time
from kseq.tasks.forecast.data.parsing.columns import Columns
from kseq.tasks.forecast.data.timing.frequency import Frequency
from kseq.tasks.forecast.data.series.grid import checked_panel
from kseq.tasks.forecast.data.schema import Covariate, Schema
columns = Columns("time", "sales", id="shop", known="price")
schema = Schema(columns, Frequency.from_name("hour"), 24, covariates=(Covariate("price", "known"),))
started = time.process_time()
panel = checked_panel(schema, sys.argv[1], strict=True)
seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(f"{seconds:.1f} | {peak / 1024:,.0f} | {panel.fingerprint()[:8]}")
"""


def main() -> None:
    print("| spelling | checkout | CPU seconds | peak MB | hash of the values |")
    print("| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "table.csv"))
        for name, spelling in SPELLINGS.items():
            writing = _WRITE.format(path=path, spelling=spelling)
            subprocess.run([sys.executable, "-c", writing], check=True)
            for checkout in sys.argv[1:] or ["."]:
                # Python looks for kseq in its working folder first.
                figures = subprocess.check_output(
                    [sys.executable, "-c", _READ, path], cwd=checkout, text=True
                )
                print(f"| {name} | {checkout} | {figures.strip()} |", flush=True)


if __name__ == "__main__":
    main()
