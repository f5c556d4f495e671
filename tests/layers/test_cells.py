import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops

from kseq.layers import ClockworkCell, DelayCell, EchoStateCell, LiquidCell
from kseq.networks import ridge_readout
from tests.helpers import assert_close, normal


def run(cell, inputs, state=None):
    layer = keras.layers.RNN(cell, return_sequences=True)
    return ops.convert_to_numpy(layer(inputs, initial_state=state))


@pytest.mark.parametrize(
    "make",
    [lambda: DelayCell(6, [1]), lambda: ClockworkCell(6, 1), lambda: EchoStateCell(6, leak=1)],
)
def test_the_simplest_form_is_the_basic_rnn(make):
    cell, inputs = make(), normal(2, 5, 3)
    ours, theirs = run(cell, inputs), keras.layers.SimpleRNNCell(6)
    theirs.build((None, 3))
    theirs.set_weights([*cell.get_weights()[:2], np.zeros(6)])
    assert_close(ours, run(theirs, inputs))


def test_delays_follow_their_equation():
    cell, inputs = DelayCell(4, (1, 3)), normal(1, 7, 2)
    ours, (kernel, recurrent, _) = run(cell, inputs)[0], cell.get_weights()
    states = [np.zeros(4)] * 3
    for step in inputs[0]:
        states.append(
            np.tanh(step @ kernel + states[-1] @ recurrent[:4] + states[-3] @ recurrent[4:])
        )
    assert_close(ours, np.stack(states[3:]))


def test_a_clockwork_block_keeps_its_period_and_ignores_faster_ones():
    cell, inputs = ClockworkCell(3, blocks=3), normal(1, 10, 2)
    before = run(cell, inputs)[0]
    changes = np.diff(before, axis=0, prepend=0) != 0
    np.testing.assert_array_equal(changes, np.arange(10)[:, None] % [1, 2, 4] == 0)
    cell.kernel.assign(cell.get_weights()[0] + [0, 1, 0])
    assert (run(cell, inputs)[0] != before).any(axis=0).tolist() == [True, True, False]


def test_an_echo_state_has_its_radius_and_forgets_its_start():
    cell, inputs = EchoStateCell(50, radius=0.8), normal(1, 100, 2)
    ends = [run(cell, inputs, [ops.array(normal(1, 50, seed=seed))])[0, -1] for seed in (1, 2)]
    assert abs(np.linalg.eigvals(cell.get_weights()[1])).max() == pytest.approx(0.8, 1e-4)
    assert_close(*ends, atol=1e-4)
    assert not cell.trainable_weights


def test_a_lone_spiking_unit_fires_at_step_14_and_rests_for_two():
    cell = LiquidCell(1)
    cell.build((None, 1))
    cell.set_weights([np.full((1, 1), 0.05), np.zeros((1, 1))])
    trace = run(cell, np.ones((1, 32, 1), "float32"))[0, :, 0]
    assert (1 + np.flatnonzero(np.diff(trace, prepend=0) > 0)).tolist() == [14, 30]


def test_a_liquid_is_neither_silent_nor_saturated():
    trace = run(LiquidCell(200), normal(1, 100, 3))[0]
    assert 0.01 < (np.diff(trace, axis=0) > 0).mean() < 0.2


def test_the_ridge_readout_solves_its_least_squares_problem():
    states, targets = normal(30, 4) + 5, normal(30, 2, seed=1) + 9
    design = np.block([[states, np.ones((30, 1))], [3 * np.eye(4), np.zeros((4, 1))]])
    solution = np.linalg.lstsq(design, np.pad(targets, ((0, 4), (0, 0))))[0]
    assert_close(np.vstack(ridge_readout(states, targets, ridge=9)), solution)


def test_the_clock_keeps_time_in_an_optimised_graph():
    layer, inputs = keras.layers.RNN(ClockworkCell(8, 3), return_sequences=True), normal(2, 9, 3)
    expected, options = layer(inputs), tf.config.optimizer.get_experimental_options()
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})
    try:
        assert_close(tf.function(layer)(inputs), expected)
    finally:
        tf.config.optimizer.set_experimental_options(options)
