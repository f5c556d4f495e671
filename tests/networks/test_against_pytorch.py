"""The same weights in PyTorch's networks give the same numbers."""

import numpy as np
import pytest

from kseq.layers import TransformerStyle
from kseq.networks import RecurrentEncoder, TransformerDecoder, TransformerEncoder
from tests.helpers import assert_close, normal, randomise

pytestmark = pytest.mark.slow

MASK = np.array([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]], bool)


@pytest.fixture
def torch():
    import torch

    with torch.no_grad():
        yield torch


def fill(torch, module, *layers, names=("weight", "bias")):
    """Copy Keras layers, side by side, into a PyTorch module."""
    weights = zip(*(layer.get_weights() for layer in layers), strict=True)
    for name, parts in zip(names, weights, strict=True):
        getattr(module, name).copy_(torch.tensor(np.hstack(parts).T))


def run_stack(torch, stack, inputs, norm_first, *memory, **masks):
    kind = torch.nn.TransformerDecoderLayer if memory else torch.nn.TransformerEncoderLayer
    hidden, packed = (
        torch.tensor(np.array(stack.positions(inputs))),
        ("in_proj_weight", "in_proj_bias"),
    )
    for block in stack.blocks:
        peer = kind(8, 2, 32, dropout=0, batch_first=True, norm_first=norm_first)
        fill(torch, peer.self_attn, block.self_attention.input_projection, names=packed)
        fill(torch, peer.self_attn.out_proj, block.self_attention.output_projection)
        fill(torch, peer.linear1, block.feed_forward.widen)
        fill(torch, peer.linear2, block.feed_forward.narrow)
        fill(torch, peer.norm1, block.self_attention_norm)
        fill(torch, peer.norm3 if memory else peer.norm2, block.feed_forward_norm)
        if memory:
            cross = block.cross_attention
            projections = cross.query_projection, cross.memory_projection
            fill(torch, peer.multihead_attn, *projections, names=packed)
            fill(torch, peer.multihead_attn.out_proj, cross.output_projection)
            fill(torch, peer.norm2, block.cross_attention_norm)
        hidden = peer(hidden, *memory, **masks)
    if norm_first:
        norm = torch.nn.LayerNorm(8)
        fill(torch, norm, stack.norm)
        hidden = norm(hidden)
    return hidden


@pytest.mark.parametrize("norm_first", [True, False])
def test_transformer(torch, norm_first):
    style = TransformerStyle(norm_first=norm_first)
    encoder = TransformerEncoder(8, 2, 2, style=style)
    decoder = TransformerDecoder(11, 8, 2, 2, style=style)
    inputs, tokens = normal(2, 5, 8), np.array([[1, 4, 9], [1, 7, 7]])
    encoder.build(inputs.shape)
    decoder.build(tokens.shape, inputs.shape)
    randomise(encoder)
    randomise(decoder)
    logits = decoder(tokens, encoder(inputs, mask=MASK), memory_mask=MASK)

    padding, table = torch.tensor(~MASK), decoder.embedding.get_weights()[0]
    memory = run_stack(torch, encoder.stack, inputs, norm_first, src_key_padding_mask=padding)
    hidden = run_stack(
        torch,
        decoder.stack,
        table[tokens] * np.float32(8**0.5),
        norm_first,
        memory,
        tgt_mask=torch.nn.Transformer.generate_square_subsequent_mask(3),
        memory_key_padding_mask=padding,
    )
    assert_close(logits, hidden.numpy() @ table.T, atol=1e-4)


def test_bidirectional_lstm_on_a_padded_batch(torch):
    encoder, inputs = RecurrentEncoder(8), normal(2, 5, 6)
    outputs = encoder(inputs, mask=MASK)
    peer = torch.nn.LSTM(6, 4, batch_first=True, bidirectional=True)
    (layer,) = encoder.stack
    for end, direction in [("l0", layer.forward_layer), ("l0_reverse", layer.backward_layer)]:
        fill(
            torch, peer, direction, names=[f"weight_ih_{end}", f"weight_hh_{end}", f"bias_ih_{end}"]
        )
        getattr(peer, f"bias_hh_{end}").zero_()
    rnn = torch.nn.utils.rnn
    packed = rnn.pack_padded_sequence(torch.tensor(inputs), MASK.sum(1), batch_first=True)
    assert_close(outputs, rnn.pad_packed_sequence(peer(packed)[0], batch_first=True)[0].numpy())
