"""Why a model that is right at every step can be wrong about the whole, in two toys.

The first is a table of probabilities, searched by kseq. The second trains a locally and a
globally normalised model on the same data, and plots what each makes of a long answer.
"""

import argparse
import itertools
from pathlib import Path

import keras
import numpy as np
from keras import ops
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kseq.objectives import GlobalLoss
from kseq.search import Beam, Greedy, Scorer

PAD, START, END, ZERO, ONE = range(5)
# P(end, 0, 1) at the start, after one to five ones, and after anything else.
TABLE = np.log(np.float32([[0.05, 0.25, 0.7], *[[0.1, 0.15, 0.75]] * 5, [0.99, 0.005, 0.005]]))
LONG_COLOUR, SHORT_COLOUR = "#1f6fb4", "#d95f02"


def table_scorer() -> Scorer:
    """Its state is the row of the table."""
    scores = np.pad(TABLE, ((0, 0), (2, 0)))

    def step(tokens: np.ndarray, position: int, rows: np.ndarray) -> tuple:
        rows = ops.where(tokens == ZERO, 6, ops.minimum(rows + ops.cast(tokens == ONE, "int32"), 6))
        return ops.take(scores, rows, axis=0), rows, None

    return Scorer(
        initial_state=lambda beams, length: ops.zeros(beams, "int32"),
        step=step,
        source_mask=ops.ones((1, 1), "bool"),
        start_id=START,
        end_id=END,
        pad_id=PAD,
        max_length=8,
        attends=False,
    )


def show_margins(axes: Axes) -> None:
    """Prints and draws how the long output wins each of its steps, and loses as a whole."""
    long = np.cumsum([0, *TABLE[:6, 2], TABLE[6, 0]])
    short = np.cumsum([0, TABLE[0, 1], TABLE[6, 0]])
    print(f"111111 over 0, at the fork: {long[1] - short[1]:+.4f}")
    print(f"111111 over 0, as wholes:   {long[-1] - short[-1]:+.4f}")
    axes.plot(long, marker="o", color=LONG_COLOUR, label="long: 111111")
    axes.plot(short, marker="o", color=SHORT_COLOUR, label="short: 0")
    axes.axhline(short[-1], color=SHORT_COLOUR, linestyle=":")
    axes.set(title="Right at every step", xlabel="step", ylabel="log-probability so far")
    axes.legend(frameon=False)
    for name, search in [
        ("greedy", Greedy()),
        ("beam 2", Beam(2, length_penalty=0.0)),
        ("beam 2, length penalty 0.6", Beam(2, length_penalty=0.6)),
    ]:
        found = search(table_scorer())
        tokens = ops.convert_to_numpy(found.tokens)[0, 0, : int(found.length[0, 0])]
        print(f"{name} finds {''.join(map(str, tokens - ZERO))}")


class Toy(keras.Model):
    """Three free logits for each binary prefix. It scores every output of up to `length` digits."""

    def __init__(self, length: int, decay: float, is_global: bool) -> None:
        super().__init__()
        self.is_global = is_global
        outputs = [one for n in range(length + 1) for one in itertools.product((0, 1), repeat=n)]
        self.long, self.short = outputs.index((1,) * length), outputs.index((0,))
        self.uses = np.zeros((len(outputs), len(outputs), 3), "float32")
        for row, output in zip(self.uses, outputs, strict=True):
            for place, choice in enumerate([*output, 2]):
                row[outputs.index(output[:place]), choice] = 1
        penalty = keras.regularizers.L2(decay / 2)
        self.logits = self.add_weight((len(outputs), 3), "zeros", regularizer=penalty)

    def call(self, inputs: np.ndarray) -> np.ndarray:
        steps = self.logits if self.is_global else ops.log_softmax(self.logits)
        return inputs + ops.sum(steps * self.uses, axis=(1, 2))


def learn(length: int, decay: float, is_global: bool) -> np.ndarray:
    """P(long) and P(short), where 60% of the data is `length` ones and the rest one zero."""
    toy = Toy(length, decay, is_global)
    loss = (
        GlobalLoss() if is_global else lambda y, scores: -ops.take(scores[0], ops.cast(y, "int32"))
    )
    toy.compile(keras.optimizers.SGD(0.2, momentum=0.9), loss)
    labels, nothing = np.array([toy.long] * 3 + [toy.short] * 2), np.zeros((5, 1), "float32")
    toy.fit(np.tile(nothing, (500, 1)), np.tile(labels, 500), 5, shuffle=False, verbose=0)
    scores = toy(nothing)[0]
    chances = ops.convert_to_numpy(ops.softmax(scores) if is_global else ops.exp(scores))
    return chances[[toy.long, toy.short]]


def main(out: Path, lengths: list[int]) -> None:
    figure = Figure(figsize=(9, 3), layout="constrained")
    margins, *learnt = figure.subplots(1, 3)
    show_margins(margins)
    for axes, name in zip(learnt, ("local", "global"), strict=True):
        chances = [learn(length, 0.05, name == "global") for length in lengths]
        for length, (long, short) in zip(lengths, chances, strict=True):
            print(f"{name}, {length} ones: P(long) {long:.3f}, P(short) {short:.3f}")
        axes.set_prop_cycle(color=[LONG_COLOUR, SHORT_COLOUR])
        axes.plot(lengths, chances, marker="o", label=["long, 60% of the data", "short, 40%"])
        axes.set(title=f"Normalised {name}ly", xlabel="length of the long answer", xticks=lengths)
        axes.set(ylabel="learnt probability", ylim=(0, 0.65))
    axes.legend(frameon=False, loc="lower left")
    out.parent.mkdir(parents=True, exist_ok=True)
    with rc_context({"svg.fonttype": "none"}):  # Text stays text, so the file is small.
        figure.savefig(out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/margins.svg"))
    parser.add_argument("--lengths", type=int, nargs="+", default=[2, 3, 4, 5, 6, 7])
    main(**vars(parser.parse_args()))
