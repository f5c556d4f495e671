"""Every recurrent cell on one task: name the first of many numbers, from the last state alone.

The first step is one of four patterns, and all later ones are noise. Chance is 25%.
The LSTM and the GRU need no option for it: `fit` starts their gates for the length of the inputs.
"""

import argparse

import keras
import numpy as np

import kseq

CELLS = ["rnn", "delay", "clockwork", "gru", "lstm", "echo", "liquid"]
PATTERNS = np.array([[2, 2], [2, -2], [-2, 2], [-2, -2]])
UNITS = 64


def examples(count: int, length: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(seed)
    x, labels = random.normal(0, 0.3, (count, length, 2)), random.integers(4, size=count)
    x[:, 0] = PATTERNS[labels]
    return x, labels


def accuracy(cell: str, length: int, steps: int) -> float:
    keras.utils.set_random_seed(0)
    x, labels = examples(4000, length, seed=0)
    if cell in ("rnn", "gru", "lstm"):  # In one direction, or the answer would be one step away.
        encoder = kseq.networks.RecurrentEncoder(UNITS, 1, cell, bidirectional=False, dropout=0.0)
        reader = kseq.data.NumberReader.learn(x).with_room_for(x)
        model = kseq.Classifier(encoder, reader, range(4), units=UNITS, dropout=0.0, pooling="last")
    else:
        model = kseq.Classifier.for_data(x, labels, cell, dropout=0.0, pooling="last")
    if cell in ("echo", "liquid"):
        model.fit_readout(x, labels)
    else:
        model.fit(x, labels, steps=steps, batch_size=32, verbose=0)
    return kseq.evaluation.evaluate_labels(model, *examples(1000, length, seed=1)).accuracy


def main(lengths: list[int], steps: int, cells: list[str] = CELLS) -> None:
    print(f"{'steps in an input':<18}", *(f"{length:>5}" for length in lengths))
    for cell in cells:
        row = (f"{accuracy(cell, length, steps):5.1f}" for length in lengths)
        print(f"{cell:<18}", *row, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lengths", type=int, nargs="+", default=[10, 100])
    parser.add_argument("--cells", nargs="+", choices=CELLS, default=CELLS)
    parser.add_argument("--steps", type=int, default=300, help="Of training.")
    main(**vars(parser.parse_args()))
