"""NHITS's bare network in PyTorch, with no scaling and no table around it."""

from typing import Any

import torch
from neuralforecast.models import NHITS

from benchmarks.engines import Work, serve


def start(
    threads: int, horizon: int, context: int, known: list[str]
) -> tuple[Work, dict[str, Any]]:
    torch.set_num_threads(threads)
    network = NHITS(horizon, context, futr_exog_list=known).eval()
    window = {
        "insample_y": torch.rand(1, context, 1),
        "insample_mask": torch.ones(1, context, 1),
        "futr_exog": torch.rand(1, context + horizon, len(known)),
        "hist_exog": None,
        "stat_exog": None,
    }

    @torch.inference_mode()
    def forecast(calls: int) -> None:
        for _ in range(calls):
            network(window)

    return forecast, {"parameters": sum(one.numel() for one in network.parameters())}


serve(start)
