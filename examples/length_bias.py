"""Plot a trained model's length bias and calibration, before and after `calibrate`."""

import argparse
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import kseq
from kseq.metrics import Reliability

BEAM_TITLES = {"bleu": "BLEU", "length_ratio": "Length / true length", "empty": "Empty outputs, %"}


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

    beams, calibration = (Figure(figsize=(8, high), layout="constrained") for high in (2.8, 3.6))
    by_width = dict(zip(BEAM_TITLES, beams.subplots(1, 3), strict=True))
    by_token = dict(zip(["all tokens", "end token"], calibration.subplots(1, 2), strict=True))
    for name, found, colour in [("before", before, "#d95f02"), ("after", after, "#1f6fb4")]:
        print(f"{name} calibration\n{found}\n")
        for column, axes in by_width.items():
            axes.plot(found.beams[column], marker="o", color=colour, label=f"{name} calibration")
        for tokens, axes in by_token.items():
            draw_reliability(axes, found.reliability[tokens], name, colour)
            axes.set_title(tokens.capitalize())
    for column, axes in by_width.items():
        axes.set(title=BEAM_TITLES[column], xlabel="beam width", xscale="log")
        axes.set_xticks(widths, map(str, widths))
        axes.minorticks_off()
    beams.legend(handles=beams.axes[0].lines, loc="outside lower center", ncols=2, frameon=False)
    out.mkdir(parents=True, exist_ok=True)
    with rc_context({"svg.fonttype": "none"}):  # Text stays text, so the files are small.
        beams.savefig(out / "beam-width.svg")
        calibration.savefig(out / "calibration.svg")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="A .keras file of `kseq train seq2seq`.")
    parser.add_argument("--valid", type=Path, nargs="+", required=True, help="To calibrate on.")
    parser.add_argument("--test", type=Path, nargs="+", required=True)
    parser.add_argument("--out", type=Path, default=Path("runs"), help="The folder for the plots.")
    parser.add_argument("--widths", type=int, nargs="+", default=[1, 4, 16, 64])
    options = parser.parse_args()
    main(options.model, options.valid, options.test, options.out, options.widths)
