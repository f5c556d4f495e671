"""Time the int8 files of Transformers with more and more experts.

The models are untrained, and all write the same number of tokens.
"""

import argparse
from pathlib import Path

import keras

import kseq
from benchmarks.architectures import timed_outputs
from benchmarks.race import ROOT
from kseq.data.pairs.reading import read_pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs=2, type=Path, help="for the vocabulary and the lines")
    parser.add_argument("--experts", nargs="+", type=int, default=[1, 4, 16])
    parser.add_argument("--size", default="tiny")
    parser.add_argument("--beam", type=int, default=4)
    parser.add_argument("--tokens", type=int, default=16)
    parser.add_argument("--folder", type=Path, default=ROOT / "runs/experts")
    options = parser.parse_args()

    options.folder.mkdir(parents=True, exist_ok=True)
    sources, targets = read_pairs(*options.pairs)
    search = kseq.search.Beam(options.beam, min_length=options.tokens, max_length=options.tokens)
    print("| experts | file | a line |")
    for experts in options.experts:
        name = f"{options.size}-{experts}-{options.beam}-{options.tokens}.tflite"
        if not (path := options.folder / name).exists():
            keras.utils.set_random_seed(0)
            model = kseq.Seq2Seq.for_data(sources, targets, size=options.size, experts=experts)
            kseq.export.to_tflite(model, path, search=search)
        _, milliseconds = timed_outputs(path, sources[:200])
        print(f"| {experts} | {path.stat().st_size / 1e6:.1f} MB | {milliseconds:.1f} ms |")


if __name__ == "__main__":
    main()
