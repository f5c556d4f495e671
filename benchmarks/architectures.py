"""Train each architecture for the same time, and compare the int8 files on a test set."""

import argparse
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np

import kseq
from benchmarks.race import ROOT
from benchmarks.significance import bleu_gain
from kseq.data.pairs.reading import read_pairs

DESIGNS: dict[str, dict[str, Any]] = {
    "transformer": {},
    "convs2s": {"architecture": "convs2s"},
    "gnmt": {"architecture": "gnmt"},
    "experts": {"experts": 4},
    "dilated": {"architecture": "convs2s", "dilated": True},
    "lstm": {"architecture": "lstm"},
}
ENSEMBLE = ["transformer", "convs2s", "gnmt"]
PEERS = {"gnmt": "lstm", "experts": "transformer"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for split in ("train", "valid", "test"):
        parser.add_argument(f"--{split}", nargs=2, type=Path, required=True)
    parser.add_argument("--designs", nargs="+", default=[*DESIGNS, "ensemble"])
    parser.add_argument("--minutes", type=float, default=6)
    parser.add_argument("--folder", type=Path, default=ROOT / "runs/architectures")
    options = parser.parse_args()

    options.folder.mkdir(parents=True, exist_ok=True)
    sources, references = read_pairs(*options.test)
    print("| | parameters | steps | BLEU | file | a line |")
    outputs = {}
    for name in options.designs:
        model, path = _trained(options, name), options.folder / f"{name}.tflite"
        if not path.exists():
            kseq.export.to_tflite(model, path, check=read_pairs(*options.valid)[0][:50])
        outputs[name], milliseconds = timed_outputs(path, sources)
        bleu = kseq.metrics.text_scores(outputs[name], references).bleu
        steps = f"{int(model.optimizer.iterations.numpy()):,}" if model.compiled else ""
        print(
            f"| {name} | {model.count_params() / 1e6:.2f} M | {steps} | {bleu:.1f} | "
            f"{path.stat().st_size / 1e6:.1f} MB | {milliseconds:.1f} ms |",
            flush=True,
        )
    for name, peer in PEERS.items():
        if name in outputs and peer in outputs:
            print(f"{name} against {peer}: {bleu_gain(outputs[name], outputs[peer], references)}")


def timed_outputs(path: Path, sources: list[str]) -> tuple[list[str], float]:
    """Returns a file's outputs, and the median milliseconds of processor time for a line."""
    file, outputs, seconds = kseq.runtime.load(path), [], []
    for source in sources:
        started = time.process_time()
        outputs += file.predict([source], strict=False)
        seconds.append(time.process_time() - started)
    return outputs, 1000 * float(np.median(seconds))


def _trained(options: argparse.Namespace, name: str) -> Any:
    """What is already in the folder is not made again, so a second run only times the files."""
    if name == "ensemble":
        return kseq.Ensemble([_trained(options, member) for member in ENSEMBLE])
    path = options.folder / f"{name}.keras"
    if not path.exists():
        keras.utils.set_random_seed(0)
        pairs, held_out = read_pairs(*options.train), read_pairs(*options.valid)
        model = kseq.Seq2Seq.for_data(*pairs, **DESIGNS[name])
        model.fit(*pairs, validation_data=held_out, minutes=options.minutes, verbose=0)
        model.save(path)
    return kseq.load_model(path)


if __name__ == "__main__":
    main()
