"""Amazon's Chronos-Bolt in PyTorch, from raw values to deciles, one history at a time."""

from typing import Any

import torch
from chronos import ChronosBoltPipeline

from benchmarks.engines import Work, serve


def start(threads: int, name: str = "amazon/chronos-bolt-tiny") -> tuple[Work, dict[str, Any]]:
    torch.set_num_threads(threads)
    pipeline = ChronosBoltPipeline.from_pretrained(name, dtype=torch.float32)

    @torch.inference_mode()
    def forecast(task: dict[str, Any]) -> Any:
        deciles = []
        for history in map(torch.tensor, task["histories"]):
            for _ in range(task.get("calls", 1)):
                quantiles = pipeline.predict(history, task["horizon"])
            deciles.append(quantiles[0].T.tolist())
        return deciles

    return forecast, {"parameters": pipeline.model.num_parameters()}


serve(start)
