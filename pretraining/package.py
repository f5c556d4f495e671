"""Put pretrained weights into the package, for Keras and as a file that needs no TensorFlow.

    python -m pretraining.package [general.weights.h5]

Without weights, it exports the packaged ones anew, as is needed after a change to the graph.
"""

import argparse
from pathlib import Path

import numpy as np

import kseq
from kseq.tasks.forecast.data.general import PACKAGED
from pretraining.train import Pretrainer


def main(weights: Path | None) -> None:
    if weights:
        trainer = Pretrainer()
        trainer.built = True
        trainer.load_weights(weights)
        halves = (array.astype("float16") for array in trainer.network.get_weights())
        np.savez_compressed(PACKAGED / "general.npz", *halves)
    print(kseq.export.to_tflite(kseq.GeneralForecaster(), PACKAGED / "general.tflite", "float16"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("weights", type=Path, nargs="?", help="from pretraining.train")
    main(**vars(parser.parse_args()))
