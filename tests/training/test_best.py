from types import SimpleNamespace

import keras
import numpy as np
import pytest

from kseq.training.early_stopping import KeepBest
from kseq.training.starting_point import StartingSettings


def run(values, loss, count=3, patience=None, steps_an_epoch=100):
    """Train a one-weight model through `values`. Returns the weight chosen and the epochs run."""
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False)])
    model.stop_training, budget = False, SimpleNamespace(steps=0)
    best = KeepBest(count, patience, budget)
    best.set_model(model)
    for epoch, value in enumerate(values):
        model.set_weights([np.full((1, 1), value)])
        budget.steps += steps_an_epoch
        best.on_epoch_end(epoch, {"val_loss": loss(value)})
        if model.stop_training:
            break
    best.restore_best(model, lambda: loss(model.get_weights()[0].item()), StartingSettings())
    return model.get_weights()[0].item(), epoch + 1


def test_the_mean_of_the_best_checkpoints_is_kept_when_it_validates_better():
    assert run([9, 2, -3, 1.6, 8], abs)[0] == pytest.approx(0.2)


def test_the_best_checkpoint_is_kept_when_the_mean_is_worse():
    assert run([9, 1, 2, 3], abs)[0] == 1


def test_the_last_weights_are_kept_on_request():
    assert run([9, 1, 2, 3], abs, count=0)[0] == 3


def test_a_run_stops_when_patience_ends_but_not_within_a_few_steps():
    assert run([3, 1, 2, 2, 2, 2, 2], abs, patience=3)[1] == 5
    assert run([3, 1, 2, 2, 2, 2, 2], abs, patience=3, steps_an_epoch=2)[1] == 7
