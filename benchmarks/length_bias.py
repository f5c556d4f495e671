"""Calibration error, and BLEU at narrow and wide beams, of a model before and after calibration."""

import argparse
from pathlib import Path

import kseq
from kseq.data.pairs.reading import read_pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="A .keras file.")
    parser.add_argument("--valid", nargs=2, type=Path, help="Pairs to calibrate on.")
    parser.add_argument("--test", nargs=2, type=Path, required=True)
    parser.add_argument("--methods", nargs="+", default=["none", "temperature", "coverage"])
    parser.add_argument("--widths", type=int, nargs="+", default=[4, 100])
    options = parser.parse_args()

    model, test = kseq.load_model(options.model, compile=False), read_pairs(*options.test)
    for method in options.methods:
        model.calibrator = None
        if method != "none":
            model.calibrate(*read_pairs(*options.valid), method)
        print(f"\n{model.calibrator or 'Not calibrated'}")
        print(kseq.evaluation.diagnose(model, *test, options.widths, strict=False), flush=True)


if __name__ == "__main__":
    main()
