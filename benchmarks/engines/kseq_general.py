"""A general forecaster's `.tflite` file, from raw values to quantiles, one history at a time."""

from pathlib import Path
from typing import Any

import numpy as np

import kseq
from benchmarks.engines import Work, serve
from kseq.tasks.forecast.data.schema import DECILES


def start(threads: int, path: str) -> tuple[Work, dict[str, Any]]:
    model = kseq.runtime.load(path, threads)
    context, horizon = model.schema.context, model.schema.horizon
    columns = [model.schema.levels.index(level) for level in DECILES]
    unused = dict.fromkeys(("day", "second"), np.zeros((1, context + horizon), "int32"))
    unused["seasons"] = np.ones((1, 2), "int32")

    def run(history: np.ndarray, steps: int) -> np.ndarray:
        values = np.full((1, context + horizon, 1), np.nan, "float32")
        values[0, context - len(history) : context, 0] = history
        inputs = {"values": values, "observed": np.isfinite(values).astype("int32")}
        outputs = model.file.run("forecast", **inputs, **unused, steps=np.array([steps], "int32"))
        return outputs["quantiles"][0, :steps]

    def forecast(task: dict[str, Any]) -> Any:
        deciles = []
        for history in map(np.array, task["histories"]):
            for _ in range(task.get("calls", 1)):
                quantiles = run(history, task["horizon"])
            deciles.append(quantiles[:, columns].tolist())
        return deciles

    return forecast, {"bytes": Path(path).stat().st_size}


serve(start)
