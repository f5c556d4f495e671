"""A mixture of experts against the dense formula, in which every expert is computed."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops

import kseq
from kseq.export.flatbuffer import Flatbuffer, Op
from kseq.layers import MixtureOfExperts
from tests.helpers import assert_close, normal, randomise

WAYS = pytest.mark.parametrize(
    ("rows", "has_static_shapes"),
    [(3, False), (45, False), (45, True)],
    ids=["together", "groups", "blocks"],
)


def mixture(has_static_shapes=False, experts=4, units=6, **options):
    layer = MixtureOfExperts(experts, 5, **options)
    layer.build((None, None, units))
    randomise(layer)
    layer.supports_jit = has_static_shapes
    return layer


def dense_gates(layer, inputs):
    scores = ops.matmul(inputs, layer.gate)
    gates = ops.exp(scores) * (scores.numpy() >= np.sort(scores)[..., -layer.chosen, None])
    return gates / ops.sum(gates, axis=-1, keepdims=True)


def dense(layer, inputs):
    each = ops.stack([expert(inputs) for expert in layer.experts], axis=-1)
    return ops.sum(each * dense_gates(layer, inputs)[..., None, :], axis=-1)


def favour_the_last_two(layer):
    """For positive inputs, no other expert is then chosen."""
    gate = np.abs(layer.gate.numpy()) / len(layer.gate.numpy())
    gate[:, :-2] *= -1
    layer.gate.assign(gate)


@WAYS
def test_outputs_and_gradients_are_those_of_the_dense_formula(rows, has_static_shapes):
    layer, inputs = mixture(has_static_shapes, gated=True), ops.array(normal(1, rows, 6))
    sources, results = [inputs, *(weight.value for weight in layer.weights)], []
    for function in (lambda: layer(inputs, training=True), lambda: dense(layer, inputs)):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = function()
            loss = ops.sum(outputs * normal(1, rows, 6, seed=1))
        results.append([outputs, *tape.gradient(loss, sources, unconnected_gradients="zero")])
    for ours, expected in zip(*results, strict=True):
        assert_close(tf.convert_to_tensor(ours), expected, atol=1e-4)
    assert_close(layer(inputs), results[1][0])


@WAYS
@pytest.mark.parametrize("training", [False, True])
def test_crowded_experts_drop_nothing_and_idle_ones_do_not_run(rows, has_static_shapes, training):
    layer, inputs = mixture(has_static_shapes), np.abs(normal(1, rows, 6))
    favour_the_last_two(layer)
    expected = dense(layer, inputs)
    for expert in layer.experts[:2]:
        expert.set_weights([np.nan * weights for weights in expert.get_weights()])
    assert_close(layer(inputs, training=training), expected)


def test_padding_does_not_weigh_on_the_balance():
    layer, inputs = mixture(balance_weight=1.0), normal(1, 4, 6)
    layer(inputs, mask=ops.array([[True, True, True, False]]), training=True)
    gates = dense_gates(layer, inputs).numpy()
    assert_close(layer.gates(inputs), gates)
    assert_close(layer.losses[0], gates[0, :3].sum(0).var() / 0.75**2)


@pytest.mark.slow
def test_an_int8_file_keeps_its_gate_exact_and_each_expert_behind_a_branch(tmp_path):
    layer, path = mixture(experts=4, units=256), tmp_path / "model.tflite"
    layer.gate.assign(layer.gate / 8)
    model = keras.Sequential([keras.Input((None, 256)), layer])
    kseq.export.to_tflite(model, path, max_source_length=20)
    for length in (1, 20):  # One vector leaves two experts idle.
        inputs = normal(1, length, 256)
        expected = dense(layer, inputs).numpy()
        assert_close(kseq.runtime.load(path).predict(inputs), expected, 0.03 * abs(expected).max())

    file = Flatbuffer(path.read_bytes())
    branches = {op.builtinOptions.thenSubgraphIndex for _, op in file.operators(Op.IF)}
    kernels = {True: [], False: []}
    for subgraph, product in file.operators(Op.FULLY_CONNECTED):
        kernel = file.float_constant(subgraph.tensors[product.inputs[1]])
        kernels[file.model.subgraphs.index(subgraph) in branches].append(kernel)
    assert kernels[True] == [None] * 8
    np.testing.assert_array_equal(kernels[False], [layer.gate.numpy().T])
