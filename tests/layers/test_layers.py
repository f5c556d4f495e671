"""Each layer against Keras's own, or against its formula."""

import keras
import numpy as np
import pytest
from keras import ops

from kseq import layers
from tests.helpers import assert_close, normal, randomise

QUERY, MEMORY = normal(2, 3, 8, seed=1), normal(2, 5, 8, seed=2)
MASK = np.array([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]], bool)


def test_bahdanau_is_keras_additive_attention_on_projections():
    layer = layers.BahdanauAttention(6)
    layer.build(QUERY.shape, MEMORY.shape)
    randomise(layer)
    inputs = [layer.query_projection(QUERY), MEMORY, layer.key_projection(MEMORY)]
    peer = keras.layers.AdditiveAttention()
    peer(inputs)
    peer.scale.assign(layer.vector)
    expected = peer(inputs, mask=[None, MASK], return_attention_scores=True)
    for ours, theirs in zip(layer(QUERY, MEMORY, memory_mask=MASK), expected, strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("mode", ["dot", "general"])
def test_luong_is_keras_attention(mode):
    layer = layers.LuongAttention(mode)
    results = layer(QUERY, MEMORY, memory_mask=MASK)
    keys = MEMORY if mode == "dot" else MEMORY @ layer.get_weights()[0]
    expected = keras.layers.Attention()(
        [QUERY, MEMORY, keys], mask=[None, MASK], return_attention_scores=True
    )
    for ours, theirs in zip(results, expected, strict=True):
        assert_close(ours, theirs)


def keras_multi_head(projections, output):
    """Keras's layer with our weights: `projections` give queries, keys and values in a row."""
    peer = keras.layers.MultiHeadAttention(num_heads=2, key_dim=4)
    peer(QUERY, MEMORY)
    kernels = np.split(np.hstack([dense.kernel.numpy() for dense in projections]), 3, axis=1)
    biases = np.split(np.hstack([dense.bias.numpy() for dense in projections]), 3)
    weights = [
        *(w for pair in zip(kernels, biases, strict=True) for w in pair),
        *output.get_weights(),
    ]
    peer.set_weights([w.reshape(v.shape) for w, v in zip(weights, peer.weights, strict=True)])
    return peer


@pytest.mark.parametrize("causal", [False, True])
def test_self_attention_is_keras_multi_head_attention(causal):
    layer = layers.SelfAttention(2, causal)
    layer.build(MEMORY.shape)
    randomise(layer)
    peer = keras_multi_head([layer.input_projection], layer.output_projection)
    expected = peer(
        MEMORY, MEMORY, value_mask=MASK, use_causal_mask=causal, return_attention_scores=True
    )
    for ours, theirs in zip(layer(MEMORY, mask=MASK), expected, strict=True):
        assert_close(ours, theirs)


def test_cross_attention_is_keras_multi_head_attention():
    layer = layers.CrossAttention(2)
    layer.build(QUERY.shape, MEMORY.shape)
    randomise(layer)
    peer = keras_multi_head(
        [layer.query_projection, layer.memory_projection], layer.output_projection
    )
    expected = peer(QUERY, MEMORY, value_mask=MASK, return_attention_scores=True)
    for ours, theirs in zip(layer(QUERY, MEMORY, memory_mask=MASK), expected, strict=True):
        assert_close(ours, theirs)


def test_positions_follow_the_papers_formula_from_any_start():
    waves = layers.SinusoidalPositions()(np.zeros((1, 4, 6), "float32"), start=40)
    angles = np.arange(40, 44)[:, None] / 10000 ** (np.array([0, 2, 4]) / 6)
    assert_close(waves[0, :, 0::2], np.sin(angles))
    assert_close(waves[0, :, 1::2], np.cos(angles))


def test_embedding_scales_its_rows_and_scores_with_the_same_table():
    layer = layers.TokenEmbedding(10, 4)
    vectors = layer(np.array([[3, 7]]))
    (table,) = layer.get_weights()
    assert_close(vectors[0], 2 * table[[3, 7]])
    assert_close(layer.logits(ops.array(QUERY[..., :4])), QUERY[..., :4] @ table.T)


@pytest.mark.parametrize(
    "apply",
    [
        lambda x: layers.SinusoidalPositions()(x),
        lambda x: layers.FeedForward(4)(x),
        lambda x: layers.SelfAttention(2)(x)[0],
        lambda x: layers.CrossAttention(2)(x, x)[0],
        lambda x: layers.BahdanauAttention()(x, x)[0],
        lambda x: layers.LuongAttention()(x, x)[0],
        lambda x: layers.TransformerBlock(2, 4)(x),
        lambda x: layers.TransformerBlock(2, 4)(x, x),
    ],
)
def test_layers_use_and_pass_on_masks_in_the_functional_api(apply, tmp_path):
    ids = keras.Input((None,), dtype="int32")
    outputs = apply(layers.TokenEmbedding(10, 8, pad_id=9)(ids))
    model = keras.Model(ids, keras.layers.GlobalAveragePooling1D()(outputs))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_close(loaded(np.array([[0, 5, 3, 9, 9]])), model(np.array([[0, 5, 3]])))


def test_impossible_shapes_are_refused():
    with pytest.raises(ValueError, match="8 units cannot be split among 3 heads"):
        layers.SelfAttention(3)(QUERY)
    with pytest.raises(ValueError, match="8 and 4 units"):
        layers.LuongAttention("dot")(QUERY, MEMORY[..., :4])
