"""Rotary positions, shared keys, and the ways in which a decoder-only Transformer reads a text."""

from dataclasses import replace

import numpy as np
import pytest
from keras import ops

from kseq.layers import SelfAttention, TransformerStyle
from kseq.layers.positions import Rotation
from kseq.networks import DecoderOnlyTransformer, TransformerDecoder
from kseq.networks.decoder_only import LLAMA_STYLE
from tests.helpers import assert_close, normal, randomise

STYLES = {
    "llama": replace(LLAMA_STYLE, key_value_heads=2),
    "gpt2": TransformerStyle(positions="learned", max_positions=32),
}


def test_a_rotation_multiplies_each_plane_by_a_complex_number():
    heads, positions = normal(1, 2, 3, 6), np.array([[0, 5, 700]])
    turns = np.exp(1j * positions[0, :, None] * 100.0 ** (-np.arange(3) / 3))
    expected = (heads[..., :3] + 1j * heads[..., 3:]) * turns
    turned = Rotation.at(ops.array(positions), 6, 100.0)(ops.array(heads))
    assert_close(turned, np.concatenate([expected.real, expected.imag], -1), 1e-4)


def test_shared_keys_are_attention_with_copies_of_them():
    inputs, shared, plain = normal(2, 5, 8), SelfAttention(4, True, 2), SelfAttention(4, True)
    shared.build(inputs.shape), plain.build(inputs.shape), randomise(shared)
    columns = [*range(8), *(8 + np.arange(8).reshape(4, 2).repeat(2, axis=0).ravel())]
    plain.output_projection.set_weights(shared.output_projection.get_weights())
    plain.input_projection.set_weights(
        [x[..., columns] for x in shared.input_projection.get_weights()]
    )
    assert_close(shared(inputs)[0], plain(inputs)[0])


@pytest.mark.parametrize("beams", [1, 3, 9])
@pytest.mark.parametrize("style", STYLES)
def test_steps_after_padded_prompts_equal_one_pass_over_each_whole_text(style, beams):
    decoder = DecoderOnlyTransformer(20, 16, 2, 4, style=STYLES[style])
    decoder.build((None, None)), randomise(decoder)
    random, lengths = np.random.default_rng(0), [4, 1]
    prompts, written = random.integers(20, size=(2, 4)), random.integers(20, size=(2 * beams, 4))
    memory, mask = decoder.embed(prompts), ops.array(np.arange(4) < np.array(lengths)[:, None])
    shared, state = decoder.initial_state(memory, mask, beams, 4)
    stepped = []
    for position in range(4):
        if position % 2 == 0:
            state = decoder.grow(state, ops.array(position), 2)
        step = decoder.step(ops.array(written[:, position]), ops.array(position), shared, state)
        state = step.state
        stepped.append(step.logits)
    forced = decoder(written[::beams], memory, memory_mask=mask)
    for row in (0, beams - 1, beams, 2 * beams - 1):
        length = lengths[row // beams]
        text = np.concatenate([prompts[row // beams, :length], written[row, 1:]])
        expected = decoder(text[None])[0, length - 1 :]
        assert_close(ops.stack(stepped, 1)[row], expected, 1e-4)
        if row % beams == 0:
            assert_close(forced[row // beams], expected, 1e-4)


@pytest.mark.parametrize("positions", ["rotary", "relative"])
def test_a_translators_decoder_steps_with_shared_keys_too(positions):
    style = TransformerStyle(positions=positions, key_value_heads=2)
    decoder, memory = TransformerDecoder(20, 16, 1, 4, style=style), ops.array(normal(1, 3, 16))
    decoder.build((None, None), memory.shape), randomise(decoder)
    tokens, mask = np.array([[1, 7, 9], [1, 4, 4]]), ops.ones((1, 3), "bool")
    expected = decoder(tokens, ops.repeat(memory, 2, axis=0))
    shared, state = decoder.initial_state(memory, mask, 2, 3)
    state = decoder.grow(state, 0, 3)
    for position in range(3):
        step = decoder.step(ops.array(tokens[:, position]), ops.array(position), shared, state)
        state = step.state
        assert_close(step.logits, expected[:, position], 1e-4)
