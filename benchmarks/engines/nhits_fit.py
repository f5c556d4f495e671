"""Train neuralforecast's NHITS with its defaults, a robust scaler and a loss on the deciles."""

import contextlib
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import MQLoss
from neuralforecast.models import NHITS

from benchmarks.engines import Work, serve


def start(
    threads: int,
    folder: str,
    horizon: int,
    context: int,
    known: list[str],
    windows: int,
    stride: int,
    validation: int,
) -> tuple[Work, dict[str, Any]]:
    torch.set_num_threads(threads)
    loss = MQLoss(quantiles=[level / 10 for level in range(1, 10)])
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    network = NHITS(horizon, context, known, loss=loss, scaler_type="robust", **quiet)
    table, started = pd.read_pickle(Path(folder, "table.pickle")), time.monotonic()
    with contextlib.redirect_stdout(sys.stderr):
        found = NeuralForecast([network], freq=1).cross_validation(
            table, n_windows=windows, step_size=stride, val_size=validation
        )
    found = found.sort_values(["unique_id", "cutoff", "ds"])
    np.save(Path(folder, "deciles.npy"), found[[f"NHITS{name}" for name in loss.output_names]])
    return print, {"seconds": time.monotonic() - started}


serve(start)
