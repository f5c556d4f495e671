"""The beam search of `transformers`, with its cache, on an untrained Marian of the same shape."""

from typing import Any

import torch
import transformers

from benchmarks.engines import Work, serve


def start(
    threads: int, size: dict[str, int], vocabulary_size: int, device: str, width: int, length: int
) -> tuple[Work, dict[str, Any]]:
    torch.set_num_threads(threads)
    shape = {"vocab_size": vocabulary_size, "d_model": size["units"], "activation_function": "relu"}
    for side in ("encoder", "decoder"):
        shape[f"{side}_layers"] = size[f"{side}_layers"]
        shape[f"{side}_attention_heads"] = size["num_heads"]
        shape[f"{side}_ffn_dim"] = size["hidden_units"]
    ids = {"pad_token_id": 0, "decoder_start_token_id": 1, "eos_token_id": 2}
    config = transformers.MarianConfig(**shape, **ids)
    model = transformers.MarianMTModel(config).to(device).eval()

    def decode(sources: list[list[int]]) -> float:
        padded = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, sources)), True).to(device)
        lengths = {"min_new_tokens": length, "max_new_tokens": length}
        found = model.generate(padded, attention_mask=padded != 0, num_beams=width, **lengths)
        return len(found.tolist()[0]) - 1

    name = f"transformers {transformers.__version__}, {device}"
    return decode, {"name": name, "parameters": model.num_parameters(only_trainable=True)}


serve(start)
