"""Stored forecasters with a pretrained network: `python -m tests.stored.pretrained_forecasters`.

As with the other stored files, never write those of a released format again.
"""

import keras
import numpy as np

import kseq
from tests.stored.files import FOLDER, FOLDERS

FOLDER_OF_SAMPLES = FOLDERS[1] / "pretrained"
NAMES = ["general.keras", "general.tflite", "corrected.keras"]


def deciles(name):
    path = FOLDER_OF_SAMPLES / name
    model = kseq.load_model(path) if path.suffix == ".keras" else kseq.runtime.load(path)
    table = kseq.read_table(FOLDER / "forecast.csv")
    columns = {"time": "date", "target": "sales", "id": "shop"} if model.schema.general else {}
    return model.predict(table, horizon=3, **columns).filter(regex=r"^q\d+$").to_numpy()


def main():
    keras.utils.set_random_seed(0)
    FOLDER_OF_SAMPLES.mkdir(exist_ok=True)
    general = kseq.GeneralForecaster(kseq.networks.SmoothingNetwork(8, 8))
    general.ensure_built()
    general.set_weights([w + np.random.normal(0, 0.1, w.shape) for w in general.get_weights()])
    general.save(FOLDER_OF_SAMPLES / "general.keras")
    kseq.export.to_tflite(general, FOLDER_OF_SAMPLES / "general.tflite", "none")
    table = kseq.read_table(FOLDER / "forecast.csv")
    model = kseq.Forecaster.for_data(
        table, "date", "sales", horizon=3, id="shop", known="offer", members=1, pretrained=general
    )
    model.fit(table, steps=30, refit=False, verbose=0)
    model.save(FOLDER_OF_SAMPLES / "corrected.keras")
    kseq.load_model(FOLDER_OF_SAMPLES / "corrected.keras", compile=False).save(
        FOLDER_OF_SAMPLES / "corrected.keras"
    )
    np.savez(FOLDER_OF_SAMPLES / "deciles.npz", **{name: deciles(name) for name in NAMES})


if __name__ == "__main__":
    main()
