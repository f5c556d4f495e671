"""`Seq2Seq.fit`, with its callbacks, on batches that are given."""

import itertools
import os
from collections.abc import Iterator
from typing import Any

os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # As the `kseq` command does.

import keras
import numpy as np

import kseq
from benchmarks.engines import Work, serve, trimmed
from kseq.data.batching.feeds import Arrays
from kseq.tasks.seq2seq.model import presets
from kseq.training.schedule import default_optimizer


class GivenBatches:
    def __init__(self, batches: list[Arrays]) -> None:
        self.batches = batches

    def __len__(self) -> int:
        return len(self.batches)

    def repeat(self, first_step: int = 0) -> Iterator[Arrays]:
        return itertools.cycle(self.batches)


class Model(kseq.Seq2Seq):
    def feed(self, x: Any, *_: Any) -> Any:
        return GivenBatches(x)


def start(
    threads: int,
    size: dict[str, int],
    vocabulary_size: int,
    dropout: float,
    optimizer: str,
    bfloat16: bool,
    device: str,
    batches: list[list[Any]],
) -> tuple[Work, dict[str, Any]]:
    keras.utils.set_random_seed(0)
    if bfloat16:  # Or each round's `fit` would trace its step anew.
        keras.config.set_dtype_policy("mixed_bfloat16")
    model = Model(
        *presets.build_networks("transformer", presets.Size(**size), vocabulary_size, dropout, None)
    )
    chosen = (
        default_optimizer() if optimizer == "muon" else keras.optimizers.Adam(global_clipnorm=1)
    )
    model.compile(chosen, schedule=kseq.training.Schedule(1e-3, warmup_steps=0, decay=0))

    shaped = np.asarray if model.jit_compile else trimmed
    arrays = [[shaped(np.array(ids, "int32")) for ids in batch] for batch in batches]

    def train(places: list[int]) -> float:
        chosen = [(tuple(arrays[place][:2]), arrays[place][2]) for place in places]
        return model.fit(chosen, epochs=1, bfloat16=False, verbose=0).history["loss"][-1]

    name = f"kseq on {keras.backend.backend()}, {device}"
    return train, {"name": name, "parameters": model.count_params()}


serve(start)
