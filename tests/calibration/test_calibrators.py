import keras
import numpy as np
import pytest
from keras import ops

from kseq.calibration import CoverageEntropy, MmceLoss, Temperature, mmce
from kseq.calibration.calibrators import AttentionSummary
from kseq.calibration.fitting import TeacherForcedPair, fit_calibrator
from kseq.metrics import Reliability
from kseq.objectives import Likelihood
from tests.helpers import assert_close, normal
from tests.search.table_model import log_softmax

ROWS = np.float32([[0.9, 0.06, 0.04], [0.7, 0.2, 0.1], [0.6, 0.3, 0.1], [0.45, 0.35, 0.2]])
GOLD = np.array([0, 1, 0, 2])


def drawn(scores):
    return np.argmax(scores + np.random.default_rng(0).gumbel(size=scores.shape), axis=1)


def test_ece_of_a_worked_example_is_the_same_in_parts():
    halves = [Reliability.weighted(ROWS[part], GOLD[part], 4) for part in (slice(1), slice(1, 4))]
    assert (halves[0] + halves[1]).error == pytest.approx(0.26245)
    assert Reliability.of(ROWS.max(1), GOLD == 0, bins=4).error == pytest.approx(0.2125)
    assert Reliability.of([0.5, 0.51], [1, 0], bins=2).weight.tolist() == [1, 1]


def test_mmce_of_a_worked_example_and_of_all_pairs():
    assert_close(mmce(GOLD, np.log(ROWS)), 0.16580)
    assert_close(mmce(GOLD, np.log(ROWS), balanced=True), 0.33159)
    assert_close(mmce(0 * GOLD, np.log(ROWS), balanced=True), 0, atol=1e-4)

    logits, weights = 2 * normal(200, 5), np.float32(np.arange(200) < 150)
    labels, confidence = drawn(logits / 3), np.exp(log_softmax(logits)).max(1)
    gaps = ((logits.argmax(1) == labels) - confidence) * weights / 150
    kernel = np.exp(-abs(confidence - confidence[:, None]) / 0.4)
    assert_close(mmce(labels, logits, weights), np.sqrt(gaps @ kernel @ gaps))
    batch = None, None, ops.array(labels[None]), ops.array(logits[None]), weights[None]
    extra = Likelihood(mmce_weight=3).compute(*batch) - Likelihood().compute(*batch)
    assert_close(extra, 3 * np.sqrt(gaps @ kernel @ gaps))


def test_mmce_trains_a_plain_classifier_that_reloads(tmp_path):
    inputs = normal(512, 3)
    labels = drawn(inputs)
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3, use_bias=False)])
    model.set_weights([5 * np.eye(3)])  # Far too sure.
    before = float(mmce(labels, model(inputs)))
    model.compile(keras.optimizers.Adam(0.1), MmceLoss(weight=5.0, from_logits=True))
    model.fit(inputs, labels, batch_size=256, epochs=40, verbose=0)
    assert float(mmce(labels, model(inputs))) < before / 4
    model.save(tmp_path / "m.keras")
    assert keras.saving.load_model(tmp_path / "m.keras").loss.weight == 5.0


def test_temperature_is_recovered_from_a_large_vocabulary():
    scores = log_softmax(5 * normal(4000, 500))
    pair = TeacherForcedPair(drawn(scores / 2), scores, None, None)
    assert fit_calibrator(Temperature, [pair], 2).temperature == pytest.approx(2, abs=0.06)


def test_coverage_and_entropy_follow_their_formulas():
    attention = ops.array([[[0.5, 0.25, 0.25, 0], [0.5, 0.5, 0, 0]]])
    focus = AttentionSummary.of_outputs(attention, ops.array([[True, True, True, False]]))
    assert_close(focus.coverage[0, :, 0], [1 / 3, 2 / 3])
    assert_close(focus.entropy[0, :, 0], np.log(2) * np.array([1.5, 1]))
    calibrator = CoverageEntropy(
        (1, 1, 1, 2, 1, 1, 1), (0.693147, 0), 0, steepness=10, threshold=0.8
    )
    logits = calibrator.logits(
        np.float32([0, -0.5, -2, -4]), np.float32([1, 0, 0, 0]), AttentionSummary(0.3, 1.0)
    )
    assert_close(logits, [-5.007, -1, -6, -12], atol=1e-3)


def test_the_fit_finds_a_temperature_that_depends_on_entropy_and_an_early_end():
    scores = log_softmax(3 * normal(6000, 30))
    focus = AttentionSummary(
        *np.random.default_rng(1).uniform(0, [[[1]], [[3]]], (2, 6000, 1)).astype("float32")
    )
    truth = CoverageEntropy((1.5,) * 7, (-0.3, 0), 2.0, steepness=8, threshold=0.6)
    wanted = ops.convert_to_numpy(truth.calibrate(scores, 2, focus))
    fitted = fit_calibrator(
        CoverageEntropy, [TeacherForcedPair(drawn(wanted), scores, None, focus)], 2
    )

    def divergence(log_probabilities):
        return (np.exp(wanted) * (wanted - ops.convert_to_numpy(log_probabilities))).sum(1).mean()

    assert divergence(fitted.calibrate(scores, 2, focus)) < 0.005 < 0.05 < divergence(scores)
