"""A task of your own, through fit, reload, export and the runtime.

The package `rating`, beside this script, predicts how many stars a review gives. From this folder
the commands can use its files too: `kseq inspect runs/rating.tflite --import rating`.
"""

import argparse
import random
from pathlib import Path

import keras
import numpy as np
from rating.data import ReviewReader
from rating.model import Rater

import kseq

TOPICS = ["food", "service", "room", "view", "price"]
OPINIONS = {"awful": 1.5, "poor": 2.0, "fine": 3.5, "good": 4.0, "superb": 4.5, "not good": 2.5}
NOISE = 0.5


def toy_reviews(count: int, seed: int) -> tuple[list[str], np.ndarray]:
    """Returns reviews of one to four opinions, and their true stars: the mean of the opinions'."""
    draw, reviews, stars = random.Random(seed), [], []
    for _ in range(count):
        opinions = draw.choices(list(OPINIONS), k=draw.randint(1, 4))
        clauses = [f"the {draw.choice(TOPICS)} was {opinion}" for opinion in opinions]
        reviews.append(" and ".join(clauses))
        stars.append(np.mean([OPINIONS[opinion] for opinion in opinions]))
    return reviews, np.array(stars)


def main(steps: int, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    keras.utils.set_random_seed(0)
    reviews, stars = toy_reviews(4000, seed=0)
    noisy_stars = stars + np.random.default_rng(0).uniform(-NOISE, NOISE, len(stars))
    reader = ReviewReader(kseq.Tokenizer.learn(reviews, kind="word"))
    model = Rater(kseq.networks.ConvEncoder(32, num_layers=1, dropout=0.0), reader)
    model.fit(reviews, noisy_stars, steps=steps, batch_size=64, validation_split=0.1)
    model.save(folder / "rating.keras")

    model = kseq.load_model(folder / "rating.keras")
    new_reviews, true_stars = toy_reviews(200, seed=1)
    print(kseq.export.to_tflite(model, folder / "rating.tflite", check=new_reviews))
    on_device = kseq.runtime.load(folder / "rating.tflite")
    error = np.abs(on_device.predict(new_reviews) - true_stars).mean()
    baseline = np.abs(stars.mean() - true_stars).mean()
    print(f"The file is off by {error:.2f} stars on average, and a constant by {baseline:.2f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300, help="how long to train")
    parser.add_argument("--folder", type=Path, default=Path("runs"), help="where to write")
    main(**vars(parser.parse_args()))
