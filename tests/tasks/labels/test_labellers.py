import numpy as np
import pytest
from keras import ops

import kseq
from kseq.layers import ClockworkCell, DelayCell, EchoStateCell, LiquidCell
from kseq.networks import CellEncoder, TransformerEncoder
from kseq.testing.number_words import number_words
from tests.helpers import assert_close, small_model


@pytest.mark.slow
class TestTextClassifier(kseq.testing.ClassifierContract):
    def make_model(self, reader, labels):
        return kseq.Classifier(TransformerEncoder(16, 1, 2), reader, labels, units=16)


class CellContract(kseq.testing.ClassifierContract):
    numeric = True

    def make_model(self, reader, labels):
        encoder = CellEncoder(self.cell(32))
        return kseq.Classifier(encoder, reader, labels, units=16, pooling="last")


@pytest.mark.exhaustive
class TestClockwork(CellContract):
    cell = ClockworkCell


@pytest.mark.exhaustive
class TestDelays(CellContract):
    cell = DelayCell


@pytest.mark.exhaustive
class TestEchoState(CellContract):
    cell = EchoStateCell


@pytest.mark.exhaustive
class TestLiquidState(CellContract):
    cell = LiquidCell


class WithStartVector(kseq.networks.Encoder):
    """It puts a learnt `[CLS]` before its input, so its memory is a step longer."""

    def build(self, input_shape):
        self.start = self.add_weight((1, 1, input_shape[-1]))
        self.transformer = TransformerEncoder(16, 1, 2)
        self.transformer.build(input_shape)

    def compute_mask(self, inputs, mask=None):
        return ops.pad(mask, ((0, 0), (1, 0)), constant_values=True)

    def call(self, inputs, mask=None, training=False):
        steps = ops.concatenate([ops.tile(self.start, (ops.shape(inputs)[0], 1, 1)), inputs], 1)
        return self.transformer(steps, mask=self.compute_mask(inputs, mask), training=training)


@pytest.mark.slow
def test_an_encoder_that_adds_a_step_exports(tmp_path):
    x = [[1.0, 2.0], [3.0, 1.0, 0.0, 2.0]]
    model = kseq.Classifier(WithStartVector(), kseq.data.NumberReader.learn(x), [0, 1], units=16)
    kseq.export.to_tflite(model, tmp_path / "m.tflite", "none")
    actual, expected = kseq.runtime.load(tmp_path / "m.tflite").classify(x), model.classify(x)
    assert_close([one.probabilities for one in actual], [one.probabilities for one in expected])


def linear_classifier(x, labels):
    reader, encoder = kseq.data.NumberReader.learn(x), TransformerEncoder(4, 1, 1, dropout=0.0)
    return kseq.Classifier(encoder, reader, labels, units=4, dropout=0.0)


def test_class_weights_move_the_decision_but_not_the_calibrated_probability(tmp_path):
    x, labels = np.ones((200, 1)), ["normal"] * 160 + ["attack"] * 40
    model, options = linear_classifier(x, labels), {"batch_size": 200, "steps": 60, "verbose": 0}
    model.fit(x, labels, class_weight={"attack": 12}, bfloat16=False, **options)
    (weighted,) = model.classify(x[:1])
    assert (weighted.label, weighted.confidence) == ("attack", pytest.approx(0.75, abs=0.03))
    # The weights were the run's, so `evaluate` gives the plain mean.
    expected = -np.log(weighted.probabilities) @ [0.8, 0.2]
    assert model.evaluate(x, labels, batch_size=30, verbose=0) == pytest.approx(expected, 1e-4)

    model.calibrate(x, labels)
    model.save(tmp_path / "model.keras")
    (honest,) = kseq.load_model(tmp_path / "model.keras").classify(x[:1])
    assert (honest.label, honest.confidence) == ("attack", pytest.approx(0.2, abs=0.03))


def test_a_reservoirs_readout_learns_and_labels_keep_their_type():
    x = np.random.default_rng(0).normal(size=(1000, 6))
    labels = np.where(x[:, -2] > 0, 7, -1)
    model = kseq.Classifier.for_data(x, labels, "echo", pooling="last")
    model.fit_readout(x[:800], labels[:800])
    assert kseq.evaluation.evaluate_labels(model, x[800:], labels[800:]).accuracy > 85
    assert {type(label) for label in model.predict(x[:9])} == {int}


def test_a_classifier_starts_from_a_translators_encoder():
    source, (texts, targets) = small_model(), number_words(3)
    model = kseq.Classifier.from_seq2seq(source, ["a", "b"])
    memory, _ = model.encode(model.preprocess(texts, ["a", "b", "a"])[0], training=False)
    expected, mask = source.encode(source.preprocess(texts, targets)[0][0])
    assert_close(memory[mask], expected[mask])


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: kseq.Classifier.for_data(["a", "b"], [1, 1]), "every label is 1"),
        (lambda: kseq.Classifier.for_data(["a", "b"], [1, np.nan]), "Line 2 has no label"),
        (lambda: kseq.Classifier.for_data(["a", None], [1, 2]), "line 2 holds None"),
        (lambda: kseq.Classifier.for_data([[1], [2, np.nan]], [1, 2]), "Line 2 .* at step 2"),
        (lambda: kseq.Classifier.for_data([[[1, 2]], [1]], [1, 2]), "Line 2 has 1 features"),
        (
            lambda: linear_classifier([[1]], [1, 2]).fit([[1], [1]], [1, 3]),
            r"not among \[1, 2\] \(3\)",
        ),
        (lambda: linear_classifier([[1]], [1, 2]).fit([[1]], [1], class_weight={0: 2}), "for 0"),
    ],
)
def test_mistakes_are_named(action, message):
    with pytest.raises(ValueError, match=message):
        action()
