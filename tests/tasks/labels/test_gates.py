"""How `fit` starts the gates of an LSTM or a GRU, and keeps them."""

import keras
import numpy as np
import pytest
from keras import ops

import kseq
from examples import long_memory
from kseq.networks import CellEncoder, RecurrentEncoder, gates

UNITS = 4


def sequences(*lengths):
    random = np.random.default_rng(0)
    return [random.normal(size=(n, 1)) for n in lengths], [i % 2 for i in range(len(lengths))]


def classifier(encoder=None, **options):
    encoder = encoder or RecurrentEncoder(UNITS, 1, "gru", bidirectional=False)
    reader = kseq.data.NumberReader((0.0,), (1.0,), max_length=1000)
    model = kseq.Classifier(encoder, reader, [0, 1], units=UNITS, **options)
    model.ensure_built()
    return model


class StartedError(Exception):
    pass


def begin_fit(model, *lengths):
    """Runs `fit` up to its first step, and returns the highest bias of each of its cells."""

    def stop(logs):
        raise StartedError

    with pytest.raises(StartedError):
        stopper = keras.callbacks.LambdaCallback(on_train_begin=stop)
        model.fit(*sequences(*lengths), verbose=0, callbacks=[stopper])
    biases = [weight for weight in model.encoder.weights if weight.name == "bias"]
    return [float(bias.numpy().max()) for bias in biases]


@pytest.mark.parametrize(
    "new_cell",
    [keras.layers.LSTMCell, keras.layers.GRUCell, lambda n: keras.layers.GRUCell(n, reset_after=0)],
)
def test_a_unit_trades_a_share_of_its_state_that_is_one_over_its_time_scale(new_cell):
    cell = new_cell(3)
    cell.build((None, 1))
    gates.spread_time_scales(cell, 100)
    cell.recurrent_kernel.assign(np.zeros(cell.recurrent_kernel.shape))
    kernel = np.zeros(cell.kernel.shape)
    kernel[:, 6:9] = 20  # An input of 1 makes the candidate 1.
    cell.kernel.assign(kernel)
    states = [ops.array([[0.0] * 3, [1.0] * 3])] * len(keras.tree.flatten(cell.state_size))
    written, kept = ops.convert_to_numpy(cell(ops.array([[1.0], [0.0]]), states)[1][-1])
    assert 1 / written == pytest.approx([100, 51, 2], rel=1e-3)
    assert 1 / (1 - kept) == pytest.approx([100, 51, 2], rel=1e-3)


def test_every_layer_and_direction_starts_for_the_span():
    model = kseq.Regressor.for_data(*sequences(50, 50), "lstm", "small")
    assert begin_fit(model, 50, 50) == pytest.approx([np.log(49)] * 4)


def test_the_span_is_that_of_most_steps():
    model = classifier(CellEncoder(keras.layers.GRUCell(UNITS)))
    assert begin_fit(model, 10, 90) == pytest.approx([np.log(0.1 * 10 + 0.9 * 90 - 1)])


@pytest.mark.parametrize(("pooling", "bias"), [("mean_max", 0), ("last", np.log(19))])
def test_short_inputs_get_slow_gates_only_if_the_last_state_decides(pooling, bias):
    assert begin_fit(classifier(pooling=pooling), 20, 20) == pytest.approx([bias])


@pytest.mark.parametrize(
    ("options", "bias"),
    [
        ({"bias_initializer": "ones"}, 1),
        ({"trainable": False}, 0),
        ({"recurrent_activation": "hard_sigmoid"}, 0),
    ],
)
def test_a_cell_that_the_user_set_up_is_left_alone(options, bias):
    model = classifier(CellEncoder(keras.layers.GRUCell(UNITS, **options)))
    assert begin_fit(model, 50, 50) == [bias]


def test_the_encoder_under_a_trained_head_is_left_alone():
    model = classifier()
    model.fit_readout(*sequences(50, 50, 50))
    assert begin_fit(model, 50, 50) == [0]


def test_gates_start_once_even_if_the_model_is_stored(tmp_path):
    classifier().save(tmp_path / "new.keras")
    model = kseq.load_model(tmp_path / "new.keras")
    assert begin_fit(model, 50, 50) == pytest.approx([np.log(49)])
    model.save(tmp_path / "started.keras")
    model = kseq.load_model(tmp_path / "started.keras")
    assert begin_fit(model, 200, 200) == pytest.approx([np.log(49)])


def test_the_optimizer_can_hold_a_slow_gate_against_weight_decay():
    model = classifier()
    begin_fit(model, 500, 500)
    (cell,) = gates.gated_cells(model.encoder)
    start = cell.bias.numpy()[0, :UNITS].copy()
    optimizer = type(model.optimizer).from_config(model.optimizer.get_config())
    optimizer.apply([-ops.ones(cell.bias.shape)], [cell.bias])
    assert (cell.bias.numpy()[0, :UNITS] > start).all()


@pytest.mark.slow
def test_slow_gates_learn_in_a_run_in_bfloat16():
    model = classifier(pooling="last", dropout=0.0)
    model.compile(keras.optimizers.SGD(1.0))  # It has no decay, so only a gradient moves a weight.
    (cell,) = gates.gated_cells(model.encoder)
    start = cell.kernel.numpy().copy()
    model.fit(*sequences(1000, 1000), steps=1, bfloat16=True, verbose=0)
    assert (cell.kernel.numpy() != start).any(axis=0).all()
    assert model.encoder.compute_dtype == "float32"


@pytest.mark.slow
def test_a_hand_built_lstm_recalls_the_first_of_many_steps():
    assert long_memory.accuracy("lstm", 50, steps=200) > 90
