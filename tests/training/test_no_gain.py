"""A run that does not beat its starting point on validation data returns that starting point."""

import warnings

import keras
import numpy as np
import pytest

import kseq
from kseq.calibration import Temperature
from kseq.objectives import GlobalLikelihood
from kseq.search import Beam
from kseq.testing.number_words import number_words
from tests.helpers import small_model

SOURCES, TARGETS = number_words(32, seed=7)
RIGHT, WRONG = (SOURCES, TARGETS), (SOURCES, TARGETS[::-1])
QUIET = {"validation_data": RIGHT, "bfloat16": False, "verbose": 0}


def has_weights(model, weights):
    return all(map(np.array_equal, model.get_weights(), weights))


def test_a_harmful_run_leaves_the_weights_the_calibrator_and_the_shortlist(keras_file, tmp_path):
    model = kseq.load_model(keras_file, compile=False)
    model.compile(keras.optimizers.SGD(0.1))
    model.calibrator, model.shortlist = Temperature(2.0), [3, 4, 5]
    before = model.get_weights()
    with pytest.warns(UserWarning, match="did not improve val_loss"):
        history = model.fit(*WRONG, steps=3, checkpoint=tmp_path / "run", **QUIET)
    assert has_weights(model, before)
    assert (model.calibrator, model.shortlist) == (Temperature(2.0), [3, 4, 5])
    assert history.params["best_step"] == 0

    # The resumed run has only its checkpoint to tell it where it started.
    with pytest.warns(UserWarning, match="did not improve val_loss"):
        model.fit(*WRONG, steps=5, checkpoint=tmp_path / "run", **QUIET)
    assert has_weights(model, before)

    model.calibrator = model.shortlist = None
    model.fit(*WRONG, steps=1, average_best=0, **QUIET)
    assert not has_weights(model, before)


def test_a_run_that_helps_is_kept_in_silence():
    keras.utils.set_random_seed(0)
    model = small_model()
    model.compile(keras.optimizers.SGD(0.1))
    model.fit(*RIGHT, steps=1, **QUIET)
    before = model.evaluate(*RIGHT, verbose=0)
    with warnings.catch_warnings(action="error", category=UserWarning):
        model.fit(*RIGHT, steps=3, **QUIET)
    assert model.evaluate(*RIGHT, verbose=0) < before


@pytest.mark.slow
def test_a_global_model_that_gains_nothing_is_the_local_one_again(keras_file, tmp_path):
    model = kseq.load_model(keras_file, compile=False)
    model.search = Beam(2, 0.6)
    scores = model.score(*RIGHT)
    model.compile(keras.optimizers.SGD(1.0), objective=GlobalLikelihood())
    with pytest.warns(UserWarning, match="did not improve"):
        model.fit(*WRONG, steps=2, **QUIET)
    model.save(tmp_path / "m.keras")
    for one in (model, kseq.load_model(tmp_path / "m.keras")):
        assert (one.is_global, one.search) == (False, Beam(2, 0.6))
        np.testing.assert_allclose(one.score(*RIGHT), scores, atol=1e-5)
