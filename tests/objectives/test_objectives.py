import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops

from kseq.objectives import Likelihood, TokenLoss
from kseq.training.metrics import adapt_metric
from tests.helpers import assert_close, normal

LOGITS = 3 * normal(2, 3, 7)
TARGETS = np.array([[3, 4, 2], [5, 2, 0]], "int32")
WEIGHTS = (TARGETS > 0).astype("float32")
PROBABILITIES = np.exp(LOGITS) / np.exp(LOGITS).sum(-1, keepdims=True)
RIGHT = np.take_along_axis(PROBABILITIES, TARGETS[..., None], -1)[TARGETS > 0]


def value_and_gradient(objective, logits=LOGITS):
    logits = tf.constant(logits)
    with tf.GradientTape() as tape:
        tape.watch(logits)
        loss = objective.compute(None, None, ops.array(TARGETS), logits, ops.array(WEIGHTS))
    return loss, tape.gradient(loss, logits)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize("scale", [1, 100])
def test_likelihood_and_its_gradient_are_keras_smoothed_cross_entropy(smoothing, scale):
    peer = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=smoothing)
    ours = value_and_gradient(Likelihood(smoothing), scale * LOGITS)
    theirs = value_and_gradient(TokenLoss(peer), scale * LOGITS)
    assert_close(ours[0], theirs[0])
    assert_close(ours[1], theirs[1])


def own_loss(targets, logits):
    return ops.sparse_categorical_crossentropy(targets, logits, from_logits=True)


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("sparse_categorical_crossentropy", -np.log(RIGHT)),
        ("categorical_crossentropy", -np.log(RIGHT)),
        (keras.losses.SparseCategoricalCrossentropy(), -np.log(RIGHT)),
        (keras.losses.SparseCategoricalCrossentropy(from_logits=True), -np.log(RIGHT)),
        (keras.losses.CategoricalFocalCrossentropy(1.0, 2.0), -np.log(RIGHT) * (1 - RIGHT) ** 2),
        (keras.losses.MeanAbsoluteError(), 2 * (1 - RIGHT) / 7),
        (own_loss, -np.log(RIGHT)),
    ],
)
def test_any_keras_loss_is_averaged_over_real_tokens(loss, expected):
    assert_close(value_and_gradient(TokenLoss(loss))[0], expected.mean(), atol=1e-4)


def test_a_loss_that_would_count_padding_is_refused():
    with pytest.raises(ValueError, match="a value for each token"):
        value_and_gradient(TokenLoss(lambda targets, logits: ops.mean(own_loss(targets, logits))))


@pytest.mark.parametrize(
    "loss", ["binary_crossentropy", keras.losses.BinaryCrossentropy(from_logits=True), "mse"]
)
def test_a_loss_on_one_output_for_each_target_has_its_closed_form(loss):
    targets, outputs = np.array([[1, 0]], "float32"), np.array([[2.0, -0.5]], "float32")
    entropies = np.log1p(np.exp(outputs * (1 - 2 * targets)))
    expected = np.mean((outputs - targets) ** 2 if loss == "mse" else entropies)
    tensors = map(keras.ops.array, (targets, outputs[..., None], np.ones((1, 2), "float32")))
    assert float(TokenLoss(loss).compute(None, None, *tensors)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("name", "expected"), [("binary_accuracy", 0.75), ("auc", 0.75)])
def test_a_binary_metric_reads_one_logit_as_that_of_yes(name, expected):
    metric = adapt_metric(name)
    metric.update_state(np.array([1, 1, 0, 0]), np.array([[3.0], [1.0], [2.0], [-1.0]]))
    assert float(metric.result()) == pytest.approx(expected)
