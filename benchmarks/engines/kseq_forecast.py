"""A forecaster's `.tflite` file, from raw values to calibrated quantiles."""

from pathlib import Path
from typing import Any

import numpy as np

import kseq
from benchmarks.engines import Work, serve


def start(threads: int, path: str) -> tuple[Work, dict[str, Any]]:
    model = kseq.runtime.load(path, threads)
    hours = np.arange(model.schema.context + model.schema.horizon, dtype="int32")[None]
    values = np.random.default_rng(0).random((*hours.shape, model.schema.width), "float32")
    inputs = {"values": 100 * values, "observed": np.ones(values.shape, "int32")}
    inputs |= {"day": 15_000 + hours // 24, "second": hours % 24 * 3600}

    def forecast(calls: int) -> None:
        for _ in range(calls):
            model.file.run("forecast", **inputs)

    return forecast, {"bytes": Path(path).stat().st_size}


serve(start)
