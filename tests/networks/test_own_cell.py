"""Recurrent networks of a Keras RNN cell that the user gives."""

import keras
import numpy as np
import pytest
from keras import ops

import kseq
from kseq.data.incomplete import allow_incomplete
from kseq.layers import ClockworkCell, DelayCell, EchoStateCell
from kseq.networks import RecurrentDecoder, RecurrentEncoder, StreamingRecurrentEncoder
from kseq.search import Beam
from kseq.testing.number_words import number_words
from tests.helpers import LIMITS, assert_close, normal, numbers_tokenizer, randomise


@keras.saving.register_keras_serializable("tests")
class MinimalGatedCell(keras.layers.Layer):
    """As users write one: no `build` and no `get_config`, and a state that is not in a list."""

    def __init__(self, units, **kwargs):
        super().__init__(**kwargs)
        self.state_size = units
        self.gate = keras.layers.Dense(units, "sigmoid")
        self.candidate = keras.layers.Dense(units, "tanh")

    def call(self, inputs, states):
        gate = self.gate(ops.concatenate([inputs, states[0]], -1))
        candidate = self.candidate(ops.concatenate([inputs, gate * states[0]], -1))
        hidden = (1 - gate) * states[0] + gate * candidate
        return hidden, hidden


CELLS = {
    "own": MinimalGatedCell,
    "dropout": lambda units: keras.layers.LSTMCell(units, dropout=0.3, recurrent_dropout=0.3),
    "stacked": lambda units: keras.layers.StackedRNNCells(
        [keras.layers.LSTMCell(5), keras.layers.GRUCell(units)]
    ),
    "wide state": DelayCell,
    "clock": lambda units: ClockworkCell(units, 3),
    "frozen": EchoStateCell,
}


def model_of(cell, units=8, **options):
    tokenizer = numbers_tokenizer()
    decoder = RecurrentDecoder(tokenizer.vocabulary_size, units, cell=cell(units), **options)
    encoder = RecurrentEncoder(units, cell=cell(units))
    model = kseq.Seq2Seq(encoder, decoder, tokenizer, tokenizer, **LIMITS)
    model.ensure_built()
    return model


def test_a_given_gru_cell_computes_what_the_named_one_does():
    named, given = (RecurrentDecoder(9, 8, 2, cell) for cell in ("gru", keras.layers.GRUCell(8)))
    tokens, memory = np.array([[1, 4, 5], [1, 7, 2]]), normal(2, 4, 6)
    named(tokens, memory), given(tokens, memory)
    randomise(named)
    given.set_weights(named.get_weights())
    assert_close(given(tokens, memory), named(tokens, memory))


@pytest.mark.slow
@pytest.mark.parametrize(
    "cell", ["own", *(pytest.param(name, marks=pytest.mark.exhaustive) for name in [*CELLS][1:])]
)
def test_a_cell_trains_searches_reloads_and_exports(cell, tmp_path):
    attention = "bahdanau" if cell in ("stacked", "wide state") else "luong"
    model = model_of(CELLS[cell], num_layers=2, attention=attention)
    sources, targets = number_words(32)
    weights = [weight for one in model.decoder.cells for weight in one.trainable_weights]
    before = [weight.numpy() for weight in weights]
    model.fit(sources, targets, steps=5, batch_size=32, bfloat16=False, verbose=0)
    assert not any(map(np.array_equal, before, (weight.numpy() for weight in weights)))

    model.search, sources = Beam(2, max_length=5), sources[:4]
    model.save(tmp_path / "m.keras")
    loaded = kseq.load_model(tmp_path / "m.keras")
    assert_close(loaded.score(sources, targets[:4]), model.score(sources, targets[:4]))

    file = kseq.runtime.load(kseq.export.to_tflite(loaded, tmp_path / "m.tflite", "none").path)
    found = [hypotheses[0] for hypotheses in allow_incomplete(file.generate, sources)]
    full_pass = model.token_scores(sources, [hypothesis.tokens for hypothesis in found])
    for hypothesis, scores in zip(found, full_pass, strict=True):
        assert_close(hypothesis.token_scores, scores, 1e-3)


def test_a_cells_dropout_is_drawn_anew_for_each_training_call_and_only_then():
    decoder = RecurrentDecoder(9, 8, cell=CELLS["dropout"](8), dropout=0)
    tokens, memory = np.array([[1, 4, 5]]), normal(1, 4, 6)
    assert not np.allclose(*(decoder(tokens, memory, training=True) for _ in range(2)))
    assert_close(*(decoder(tokens, memory) for _ in range(2)))


@pytest.mark.parametrize("cell", ["own", "clock", "stacked"])
def test_a_cell_streams_as_it_reads_at_once(cell):
    encoder, inputs = StreamingRecurrentEncoder(8, 2, CELLS[cell](8)), normal(2, 5, 3)
    whole = encoder(inputs)
    state = [ops.zeros((2, *shape)) for shape in encoder.state_shapes()]
    first, state = encoder.stream(ops.array(inputs[:, :1]), state)
    rest, _ = encoder.stream(ops.array(inputs[:, 1:]), state)
    assert_close(ops.concatenate([first, rest], axis=1), whole)


def test_a_cell_that_cannot_serve_is_refused():
    trained = keras.layers.GRUCell(8)
    trained.build((None, 8))
    for cell, message in [
        (keras.layers.GRUCell(6), "6 wide, but units is 8"),
        (trained, "already has weights"),
        (keras.layers.GRU(8), r"such as keras.layers.GRUCell\(8\)"),
        (keras.layers.GRUCell, r"such as keras.layers.GRUCell\(8\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            RecurrentDecoder(9, 8, cell=cell)
