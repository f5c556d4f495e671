"""Plot a trained model's length bias and calibration, before and after `calibrate`."""

import argparse
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

import kseq
from kseq.metrics import Reliability


def draw_reliability(axes: Axes, curve: Reliability, name: str, colour: str) -> None:
    kept = curve.weight >= 10  # A bin with fewer tokens is mostly chance.
    points = curve.confidence[kept] / curve.weight[kept], curve.accuracy[kept] / curve.weight[kept]
    axes.plot(*points, marker=".", color=colour, label=f"{name}: ECE {curve.error:.1%}")
    axes.axline((0, 0), slope=1, color="grey", linewidth=0.5)
    axes.set(xlabel="confidence", ylabel="accuracy", xlim=(0, 1), ylim=(0, 1))
    axes.legend(frameon=False)


def main(path: Path, valid: list[Path], test: list[Path], out: Path, widths: list[int]) -> None:
    model, pairs = kseq.load_model(path, compile=False), kseq.read_pairs(*test)
    before = kseq.evaluation.diagnose(model, *pairs, widths, strict=False)  # Warns of long pairs.
    model.calibrate(*kseq.read_pairs(*valid))
    after = kseq.evaluation.diagnose(model, *pairs, widths, strict=False)

    figure = Figure(figsize=(8, 6), layout="constrained")
    (quality, length), (tokens, ends) = figure.subplots(2, 2)
    for name, found, colour in [("before", before, "#d95f02"), ("after", after, "#1f6fb4")]:
        print(f"{name} calibration\n{found}\n")
        quality.plot(found.beams.bleu, marker="o", color=colour, label=name)
        length.plot(found.beams.length_ratio, marker="o", color=colour)
        draw_reliability(tokens, found.reliability["all tokens"], name, colour)
        draw_reliability(ends, found.reliability["end token"], name, colour)
    for axes, title in [(quality, "BLEU"), (length, "Length over true length")]:
        axes.set(title=title, xlabel="beam width", xscale="log")
        axes.set_xticks(widths, map(str, widths))
        axes.minorticks_off()
    tokens.set_title("All tokens")
    ends.set_title("End token")
    quality.legend(frameon=False)
    out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(out, dpi=150)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="A .keras file of `kseq train seq2seq`.")
    parser.add_argument("--valid", type=Path, nargs="+", required=True, help="To calibrate on.")
    parser.add_argument("--test", type=Path, nargs="+", required=True)
    parser.add_argument("--out", type=Path, default=Path("runs/length_bias.png"))
    parser.add_argument("--widths", type=int, nargs="+", default=[1, 4, 16, 64])
    options = parser.parse_args()
    main(options.model, options.valid, options.test, options.out, options.widths)
