import numpy as np
import pytest

from kseq.calibration.class_logits import fit_scale_and_shift


def test_it_recovers_a_known_temperature_and_undoes_class_weights():
    random, weights = np.random.default_rng(0), np.array([1.0, 5.0, 0.5])
    true = 2 * random.normal(size=(20_000, 3))
    labels = (true + random.gumbel(size=true.shape)).argmax(axis=1)
    scale, shift = fit_scale_and_shift(4 * (true + np.log(weights)), labels, weights)
    assert scale == pytest.approx(0.25, abs=0.01)
    assert shift - shift[0] == pytest.approx(-np.log(weights), abs=0.07)


def test_faultless_answers_give_a_finite_scale_and_no_shift():
    scale, shift = fit_scale_and_shift(np.eye(2)[[0, 1] * 10], np.array([0, 1] * 10), np.ones(2))
    assert 1 < scale < 5 and not shift.any()
