"""Train a parser on bracketed trees, such as those of GUM (Zeldes 2017), and score its file."""

import argparse
from pathlib import Path

import kseq


def main(train: Path, test: Path, out: Path, steps: int) -> None:
    sentences, trees = kseq.read_trees(train)
    model = kseq.Parser.for_data(sentences, trees)
    model.fit(sentences, trees, steps=steps)
    print(kseq.export.to_tflite(model, out, check=sentences[:50]))

    on_device = kseq.runtime.load(out)
    print(f"bracket F1 {kseq.evaluation.evaluate_trees(on_device, *kseq.read_trees(test)).f1:.1f}")
    print(*on_device.predict(["John has a dog ."]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "test"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--out", type=Path, default=Path("parser.tflite"))
    parser.add_argument("--steps", type=int, default=1000)
    main(**vars(parser.parse_args()))
