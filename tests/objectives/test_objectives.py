import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops

from kseq.objectives import Likelihood, TokenLoss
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
