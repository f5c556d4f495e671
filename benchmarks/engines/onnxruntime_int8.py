"""A sentence encoder in onnxruntime's int8, with `tokenizers` and one text a call."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tokenizers
from huggingface_hub import hf_hub_download

from benchmarks.engines import Work, serve


def start(threads: int, name: str) -> tuple[Work, dict[str, Any]]:
    path = hf_hub_download(name, "onnx/model_quantized.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    session = onnxruntime.InferenceSession(path, options)
    tokenizer = tokenizers.Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.no_padding()

    def embed(text: str) -> np.ndarray:
        ids = np.array([tokenizer.encode(text).ids])
        extras = {"attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = session.run(None, {"input_ids": ids, **extras})[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)

    facts = {"name": f"onnxruntime {onnxruntime.__version__}", "bytes": Path(path).stat().st_size}
    return lambda texts: [embed(text).tobytes().hex() for text in texts], facts


serve(start)
