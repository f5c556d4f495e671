"""`Seq2Seq.generate` on an untrained Transformer, with outputs of one length."""

import os
from typing import Any

os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # As the `kseq` command does.

import keras

import kseq
from benchmarks.engines import Work, serve
from kseq.tasks.seq2seq.model import presets


def start(
    threads: int, size: dict[str, int], vocabulary_size: int, device: str, width: int, length: int
) -> tuple[Work, dict[str, Any]]:
    model = kseq.Seq2Seq(
        *presets.build_networks("transformer", presets.Size(**size), vocabulary_size, 0.0, None),
        search=kseq.search.Beam(width, min_length=length - 1, max_length=length - 1),
    )
    model.ensure_built()

    def decode(sources: list[list[int]]) -> float:
        found = model.generate(sources, batch_size=len(sources))
        return sum(len(best.tokens) + 1 for best, *_ in found) / len(found)

    name = f"kseq on {keras.backend.backend()}, {device}"
    return decode, {"name": name, "parameters": model.count_params()}


serve(start)
