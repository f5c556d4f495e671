"""A run that does not beat its starting point on validation data returns that starting point."""

import warnings

import keras
import numpy as np
import pandas as pd
import pytest

import kseq
from kseq.calibration import Temperature
from kseq.objectives import GlobalLikelihood
from kseq.search import Beam
from kseq.testing.number_words import number_words
from kseq.training import Schedule
from tests.helpers import run_command, small_model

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
    for options in [{"must_improve": False}, {"validation_data": None, "validation_split": 0.5}]:
        model.set_weights(before)
        model.fit(SOURCES * 2, WRONG[1] + TARGETS, steps=1, **QUIET | options)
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
def test_an_update_of_a_forecaster_reaches_the_refit_that_learns_its_new_rows():
    keras.utils.set_random_seed(0)
    table = pd.DataFrame({"step": range(120), "y": np.random.default_rng(0).normal(size=120)})
    model = kseq.Forecaster.for_data(table, "step", "y", horizon=3, pretrained=False)
    model.fit(table[:100], steps=2, verbose=0)
    before = [weight.numpy() for weight in model.trainable_weights]
    model.compile(keras.optimizers.Adam(0.2))
    with pytest.warns(UserWarning, match="did not improve"):  # The first stage only does harm.
        model.fit(table, steps=20, must_improve=True, verbose=0)
    model.fit(table, steps=20, verbose=0)
    assert not all(map(np.array_equal, before, model.trainable_weights))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "is_kept"),
    [("--valid right.tsv", True), ("--valid right.tsv --no-must-improve", False), ("", False)],
)
def test_the_command_trusts_only_validation_data_that_it_is_given(
    options, is_kept, keras_file, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    for name, sides in [("right.tsv", RIGHT), ("learnt.tsv", number_words(400))]:
        (tmp_path / name).write_text("".join(map("{}\t{}\n".format, *sides)), "utf-8")
    command = f"train seq2seq learnt.tsv --from {keras_file} --out new.keras --learning-rate 1"
    run_command(f"{command} --steps 2 {options}", monkeypatch, capsys)
    before = kseq.load_model(keras_file).get_weights()
    assert has_weights(kseq.load_model("new.keras"), before) == is_kept


@pytest.mark.slow
def test_a_global_model_that_gains_nothing_is_the_local_one_again(keras_file, tmp_path):
    model = kseq.load_model(keras_file, compile=False)
    model.search = Beam(2, 0.6)
    model.compile(keras.optimizers.Adam(), schedule=Schedule(1e-5))
    scores, optimizer = model.score(*RIGHT), model.optimizer
    model.compile(keras.optimizers.SGD(1.0), objective=GlobalLikelihood())
    with pytest.warns(UserWarning, match="locally normalised again"):
        model.fit(*WRONG, steps=2, **QUIET)
    assert model.optimizer is optimizer
    model.save(tmp_path / "m.keras")
    for one in (model, kseq.load_model(tmp_path / "m.keras")):
        assert (one.is_global, one.search, one.schedule) == (False, Beam(2, 0.6), Schedule(1e-5))
        np.testing.assert_allclose(one.score(*RIGHT), scores, atol=1e-5)
