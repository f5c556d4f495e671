"""The windows on which the packaged forecaster is pretrained."""

import numpy as np
import pandas as pd

from pretraining.corpus import Pool, m3
from pretraining.synthetic import Synthesizer
from pretraining.train import TRAINING_NINTHS, VALIDATION_NINTHS


def test_a_window_stays_within_its_series_and_hides_its_future():
    lengths = [20, 300, 45]
    pool = Pool([(1000 * n + np.arange(size), (n + 1, 1)) for n, size in enumerate(lengths)])
    past, seasons, leads, future = pool.windows(np.random.default_rng(0), 500, 64, 8, resized=0)
    origins = future[:, :1]
    assert (origins[:, 0] // 1000 == seasons[:, 0] - 1).all()
    assert np.nanmax(abs(past - (origins - np.arange(64, 0, -1)))) == 0
    assert np.nanmax(abs(future - (origins + leads))) == 0


def test_a_resized_window_shows_its_new_size_before_its_future():
    pool = Pool([(np.ones(300), (1, 1))])
    past, _, _, future = pool.windows(np.random.default_rng(0), 500, 64, 8, resized=1)
    assert np.nanmax(abs(past[:, -3:] - future[:, :1])) == 0 and future[:, 0].std() > 0.5
    assert np.nanmax(abs(past[:, :32] - 1)) == 0


def test_the_test_series_of_m3_are_never_read(tmp_path):
    (tmp_path / "m3").mkdir()
    table = pd.DataFrame({"id": [f"N{n:04}" for n in range(40)], "value": range(40)})
    table[::-1].to_csv(tmp_path / "m3/yearly.csv.gz")
    read = np.concatenate(m3(tmp_path, "yearly", TRAINING_NINTHS + VALIDATION_NINTHS))
    assert read.tolist() == [n for n in range(40) if n % 3]


def test_synthetic_series_are_finite():
    random = np.random.default_rng(0)
    for seasons in [(1, 1), (4, 1), (7, 365), (24, 168)] * 50:
        assert np.isfinite(np.float32(Synthesizer(random, 70, seasons).series())).all()
