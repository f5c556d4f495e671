"""A sentence encoder in `transformers`, in float32: the truth for the others' vectors."""

from typing import Any

import torch
import transformers

from benchmarks.engines import Work, serve


def start(threads: int, name: str) -> tuple[Work, dict[str, Any]]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name)

    @torch.inference_mode()
    def embed(text: str) -> str:
        mean = model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(dim=0)
        return (mean / mean.norm()).numpy().tobytes().hex()

    return lambda texts: list(map(embed, texts)), {}


serve(start)
