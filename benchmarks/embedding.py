"""From text to vector: kseq's int8 file against onnxruntime's int8, one text at a time."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks.race import (
    PEER_PYTHON,
    ROOT,
    Engine,
    fresh_folder,
    hardware,
    race,
    run_kseq,
    speedup,
)
from kseq.cli.file_options import FileOptions
from kseq.tasks.seq2seq.commands import read_sources

ROUNDS = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", help="Lines of text, or a table with the column text.")
    parser.add_argument("--lines", type=int, default=1000, help="How many, evenly spread.")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--onnx", default="Xenova/all-MiniLM-L6-v2")
    parser.add_argument("--peer-python", type=Path, default=PEER_PYTHON)
    options = parser.parse_args()

    texts = read_sources(options.texts, FileOptions(), "text")
    texts = texts[:: max(1, len(texts) // options.lines)][: options.lines]
    rounds = [texts[start::ROUNDS] for start in range(min(ROUNDS, len(texts)))]
    path, threads = str(_kseq_file(options.model)), options.threads
    truth = Engine(options.peer_python, "transformers_vectors", threads, name=options.model)
    expected = _vectors(truth.ask(work)[1] for work in rounds)
    truth.finish()

    ours = [
        Engine(sys.executable, "kseq_vectors", threads, path=path, tokenizer=tokenizer)
        for tokenizer in ("tokenizers", "the file's tokenizer")
    ]
    peer = Engine(options.peer_python, "onnxruntime_int8", threads, name=options.onnx)
    race([*ours, peer], texts[:20], rounds)
    print(f"{hardware()}; {len(texts)} texts, {threads} thread(s)")
    for engine in (*ours, peer):
        cosines = (_vectors(engine.results) * expected).sum(axis=1)
        print(
            f"{engine.facts['name']}: {engine.facts['bytes'] / 1e6:.1f} MB, "
            f"{1000 * sum(engine.seconds) / len(texts):.2f} ms a text, "
            f"peak {engine.peak_megabytes:.0f} MB; cosine with transformers "
            f"{cosines.mean():.4f}, at least {cosines.min():.4f}"
        )
        if engine is not peer:
            print(f"  speed over onnxruntime: {speedup(engine, peer)}")


def _kseq_file(name: str) -> Path:
    path = fresh_folder(ROOT / "runs/embedding", name) / "model.tflite"
    if not path.exists():
        run_kseq("import", name, "--out", path.with_suffix(".keras"))
        run_kseq("export", path.with_suffix(".keras"), path)
    return path


def _vectors(results: Iterable[list[str]]) -> np.ndarray:
    """The engines send the bytes of each vector in hexadecimal, which costs them little time."""
    return np.stack([np.frombuffer(bytes.fromhex(x), "float32") for part in results for x in part])


if __name__ == "__main__":
    main()
