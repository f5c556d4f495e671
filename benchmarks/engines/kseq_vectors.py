"""An embedder's `.tflite` file, with one text a call."""

from pathlib import Path
from typing import Any

import numpy as np

import kseq
from benchmarks.engines import Work, serve


def start(threads: int, path: str, tokenizer: str) -> tuple[Work, dict[str, Any]]:
    model = kseq.runtime.load(path, threads)

    def with_tokenizers(text: str) -> np.ndarray:
        return model.embed([text], strict=False)[0]

    def with_the_signature(text: str) -> np.ndarray:
        utf8 = np.frombuffer(text.encode(), "uint8")
        tokens = model.file.run_step("tokenize", {"bytes": utf8, "length": len(utf8)})
        return model.file.run_step("embed", tokens)["vector"]

    embed = with_tokenizers if tokenizer == "tokenizers" else with_the_signature
    facts = {"name": f"kseq, {tokenizer}", "bytes": Path(path).stat().st_size}
    return lambda texts: [embed(text).tobytes().hex() for text in texts], facts


serve(start)
