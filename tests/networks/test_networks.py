import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops

from kseq.layers import GatedConvolution, LocationAwareAttention, TransformerStyle
from kseq.networks import (
    ConvDecoder,
    ConvEncoder,
    GnmtDecoder,
    GnmtEncoder,
    RecurrentDecoder,
    RecurrentEncoder,
    TransformerDecoder,
    TransformerEncoder,
)
from tests.helpers import assert_close, normal, randomise

POST_NORM = TransformerStyle(norm_first=False)
LIKE_T5 = TransformerStyle(normalization="rms", positions="relative", gated=True, head_units=3)
EXPERTS = TransformerStyle(experts=3)
ENCODERS = {
    "gnmt": lambda: GnmtEncoder(7, 3),
    "convs2s": lambda: ConvEncoder(6, 2, kernel_size=4),
    "dilated": lambda: ConvEncoder(8, 3, dilated=True),
    "experts": lambda: TransformerEncoder(8, 1, 2, style=EXPERTS),
    "like t5": lambda: TransformerEncoder(8, 2, 2, style=LIKE_T5),
    "transformer": lambda: TransformerEncoder(8, 2, 2),
    "post-norm": lambda: TransformerEncoder(6, 1, 2, style=POST_NORM),
    "bilstm": lambda: RecurrentEncoder(8, 2),
    "gru": lambda: RecurrentEncoder(6, 2, "gru", bidirectional=False),
}
DECODERS = {
    "gnmt": lambda: GnmtDecoder(11, 8, 3),
    "published gnmt": lambda: GnmtDecoder(11, 8, 3, as_published=True),
    "convs2s": lambda: ConvDecoder(11, 3, 2),
    "dilated": lambda: ConvDecoder(11, 8, 3, dilated=True),
    "experts": lambda: TransformerDecoder(11, 8, 1, 2, style=EXPERTS),
    "like t5": lambda: TransformerDecoder(11, 8, 2, 2, style=LIKE_T5, tie_output=False),
    "transformer": lambda: TransformerDecoder(11, 8, 2, 2),
    "post-norm": lambda: TransformerDecoder(11, 8, 1, 2, style=POST_NORM),
    "lstm luong": lambda: RecurrentDecoder(11, 8, 2),
    "lstm bahdanau": lambda: RecurrentDecoder(11, 8, 1, attention="bahdanau"),
    "gru luong": lambda: RecurrentDecoder(11, 8, 1, "gru"),
    "gru bahdanau": lambda: RecurrentDecoder(11, 8, 2, "gru", "bahdanau"),
    "gru alone": lambda: RecurrentDecoder(11, 8, 2, "gru", None),
}


@pytest.mark.parametrize("name", ENCODERS)
def test_an_encoder_ignores_padding_and_batch_mates(name):
    encoder, random = ENCODERS[name](), np.random.default_rng(0)
    lengths = random.integers(1, 8, size=5)
    inputs = normal(5, 9, 8)
    together = encoder(inputs, mask=np.arange(9) < lengths[:, None])
    for row, length in enumerate(lengths):
        assert_close(together[row, :length], encoder(inputs[row : row + 1, :length])[0])


@pytest.mark.parametrize("name", DECODERS)
def test_beams_that_step_on_one_padded_memory_equal_full_passes_alone(name):
    decoder, beams, lengths = DECODERS[name](), 2, np.array([2, 5, 1])
    memory, mask = normal(3, 5, 6), np.arange(5) < lengths[:, None]
    tokens = np.random.default_rng(0).integers(11, size=(3 * beams, 6), dtype="int32")
    decoder.build(tokens.shape, memory.shape)
    randomise(decoder)

    shared, state = decoder.initial_state(ops.array(memory), ops.array(mask), beams, length=6)
    stepped = []
    for position in range(6):
        if position % 3 == 0:
            state = decoder.grow(state, position, 3)
        parents = np.array([1, 1, 2, 3, 5, 4], "int32")  # Beams die, stay and swap.
        state, stepped = (
            decoder.reorder(state, parents),
            [np.array(one)[parents] for one in stepped],
        )
        tokens[:, :position] = tokens[parents, :position]
        logits, state, attention, _ = decoder.step(
            ops.array(tokens[:, position]), ops.array(position, "int32"), shared, state
        )
        stepped.append(logits)
        assert (attention is not None) == decoder.attends
        if decoder.attends:
            assert_close(ops.sum(attention * mask.repeat(beams, 0), axis=1), np.ones(3 * beams))
    for row, logits in enumerate(ops.stack(stepped, axis=1)):
        source = row // beams
        alone = decoder(tokens[row : row + 1], memory[source : source + 1, : lengths[source]])
        assert_close(logits, alone[0], atol=1e-4)


@pytest.mark.parametrize("attention", ["luong", "bahdanau"])
def test_recurrent_wiring_follows_the_papers(attention):
    decoder = RecurrentDecoder(11, 8, cell="gru", attention=attention)
    memory, tokens = ops.array(normal(1, 5, 6)), np.array([[1, 7, 4]])
    logits = decoder(tokens, memory)

    def attend(query):
        return decoder.attention(query[:, None], memory)[0][:, 0]

    def joined(*parts):
        return ops.concatenate(parts, axis=-1)

    state, fed = decoder.bridge(joined(memory[:, 0], memory[:, -1])), ops.zeros((1, 8))
    for position in range(3):
        vector = decoder.embedding(tokens[:, position])
        if attention == "bahdanau":
            context = attend(state)
            state, _ = decoder.cells[0](joined(vector, context), [state])
            fed = decoder.readout(joined(state, context, vector))
        else:
            state, _ = decoder.cells[0](joined(vector, fed), [state])
            fed = decoder.readout(joined(attend(state), state))
        assert_close(
            logits[:, position], decoder.embedding.logits(decoder.output_norm(fed[None]))[0]
        )


def test_encoder_attention_is_what_a_call_uses(monkeypatch):
    encoder, inputs, mask = (
        TransformerEncoder(8, 2, 2),
        normal(1, 4, 8),
        np.array([[1, 1, 1, 0]]) > 0,
    )
    encoder.build(inputs.shape)
    weights = encoder.attention(inputs, mask)
    last, seen = encoder.stack.blocks[-1].self_attention, []
    attend = last._attend
    monkeypatch.setattr(last, "_attend", lambda *args: seen.append(attend(*args)) or seen[-1])
    encoder(inputs, mask=mask)
    assert tuple(weights.shape) == (1, 2, 2, 4, 4)
    assert_close(weights[:, -1], seen[0][1])
    assert_close(weights[..., 3], np.zeros((1, 2, 2, 4)))


@pytest.mark.parametrize(
    ("encoder", "decoder"), [("transformer", "gru bahdanau"), ("bilstm", "transformer")]
)
def test_networks_pass_masks_on_in_the_functional_api(encoder, decoder, tmp_path):
    source, target = keras.Input((None,), dtype="int32"), keras.Input((None,), dtype="int32")
    memory = ENCODERS[encoder]()(keras.layers.Embedding(11, 8, mask_zero=True)(source))
    pooled = keras.layers.GlobalAveragePooling1D()(memory)
    model = keras.Model([source, target], [DECODERS[decoder]()(target, memory), pooled])
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    given = np.array([[1, 5]])
    padded, plain = loaded([np.array([[4, 6, 0, 0]]), given]), model([np.array([[4, 6]]), given])
    assert_close(padded[0], plain[0])
    assert_close(padded[1], plain[1])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: RecurrentEncoder(8, cell="elman"), "'gru', 'rnn' or a Keras RNN cell"),
        (lambda: RecurrentEncoder(7), "even"),
        (lambda: RecurrentDecoder(9, 8, attention="dot"), "'luong', 'bahdanau'"),
        (lambda: RecurrentDecoder(9, 8, attention=None, attend_first=True), "needs an attention"),
        (lambda: TransformerEncoder(8, 0), "num_layers"),
        (lambda: TransformerStyle(positions="alibi"), "sinusoidal, "),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("dilation", [1, 3])
def test_a_gated_convolution_is_keras_s_with_a_glu(dilation):
    ours, theirs = GatedConvolution(3, dilation), keras.layers.Conv1D(8, 3, dilation_rate=dilation)
    inputs = normal(2, 9, 4)
    for layer in (ours, theirs):
        layer.build(inputs.shape)
    randomise(theirs)
    kernel, bias = theirs.get_weights()
    ours.set_weights([kernel.reshape(12, 8), bias])
    assert_close(ours(inputs), keras.activations.glu(theirs(inputs)))


@pytest.mark.parametrize(("dilated", "reach"), [(False, 3), (True, 7)])
def test_dilation_widens_what_a_step_sees(dilated, reach):
    encoder, inputs = ConvEncoder(4, 3, dilated=dilated), normal(1, 21, 4)
    changed = np.array(encoder(inputs + (np.arange(21) == 10)[:, None]) != encoder(inputs))
    assert np.flatnonzero(changed.any(axis=-1)).tolist() == list(range(10 - reach, 11 + reach))


def test_gnmt_wiring_follows_the_paper():
    decoder = GnmtDecoder(11, 8, 3, as_published=True)
    memory, tokens = ops.array(normal(1, 5, 6)), np.array([[1, 7]])
    logits, states = decoder(tokens, memory), [[ops.zeros((1, 8))] * 2] * 3
    for position in range(2):
        context = decoder.attention(states[0][0][:, None], memory)[0][:, 0]
        outputs = [decoder.embedding(tokens[:, position])]
        for depth, cell in enumerate([decoder.bottom, *(one.cell for one in decoder.stack)]):
            output, states[depth] = cell(ops.concatenate([outputs[-1], context], -1), states[depth])
            outputs.append(output)
        top = decoder.output_norm((outputs[2] + outputs[3])[None])[0]
        assert_close(logits[:, position], decoder.embedding.logits(top))


def test_gnmt_by_default_attends_from_its_new_output_and_reads_out_the_context():
    decoder, memory, tokens = GnmtDecoder(11, 8, 2), ops.array(normal(1, 5, 6)), np.array([[1, 7]])
    logits, context = decoder(tokens, memory), ops.zeros((1, 6))
    lower = upper = [ops.zeros((1, 8))] * 2
    for position in range(2):
        inputs = ops.concatenate([decoder.embedding(tokens[:, position]), context], -1)
        first, lower = decoder.bottom(inputs, lower)
        context = decoder.attention(first[:, None], memory)[0][:, 0]
        second, upper = decoder.stack[0].cell(ops.concatenate([first, context], -1), upper)
        top = decoder.readout(ops.concatenate([first + second, context], -1))
        assert_close(
            logits[:, position], decoder.embedding.logits(decoder.output_norm(top[None]))[0]
        )


def test_a_step_keeps_the_static_shape_of_its_last_attention_weights():
    """Or a loop over one row, with a memory of any length, could not be traced."""
    decoder = RecurrentDecoder(9, 8, attention=LocationAwareAttention())
    decoder(np.ones((1, 2), "int32"), normal(1, 3, 8))

    @tf.function(input_signature=[tf.TensorSpec((1, None, 8))])
    def step(memory):
        source, state = decoder.initial_state(memory, ops.ones_like(memory[..., 0], "bool"), 1, 4)
        return decoder.step(ops.ones((1,), "int32"), 0, source, state).state.weights[0]

    assert step.get_concrete_function().output_shapes.as_list() == [1, None]
