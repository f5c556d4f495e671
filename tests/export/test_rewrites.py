"""The flatbuffer's rewrites, on a small file with known numbers."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from kseq.export import ExportError, rewrites
from kseq.export.convert import convert as convert_signatures
from kseq.export.flatbuffer import Flatbuffer, Op
from kseq.export.plan import Signature
from kseq.export.rewrites import separate_outputs
from tests.helpers import normal

# Rows of very different sizes: with one scale for all, the small ones would round to zero.
TABLE = normal(512, 64) * np.geomspace(1e-3, 10, 512, dtype="float32")[:, None]
MASKED = np.where(np.tri(512, 4, dtype=bool), normal(512, 4), np.float32(-1e9))
IDS = np.array([0, 2, 511], "int32")


def convert(function, optimizations=(), operators=None):
    concrete = tf.function(function).get_concrete_function(tf.TensorSpec([3], tf.int32, "ids"))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], tf.Module())
    converter.optimizations = list(optimizations)
    converter.target_spec.supported_ops |= set(operators or ())
    return converter.convert()


def tied(ids):
    vectors = tf.gather(TABLE, ids)
    buffer = tf.concat([tf.zeros((8, 64, 64)), tf.tile(vectors[:, None], (1, 64, 1))], 0)
    logits = tf.matmul(vectors, TABLE, transpose_b=True)
    return {
        "vectors": vectors,
        "logits": logits,
        "masked": tf.gather(MASKED, ids),
        "buffer": buffer,
    }


def rewritten(quantize):
    file = Flatbuffer(convert(tied))
    rewrites.fill_zeros_at_run_time(file)
    if quantize != "none":
        getattr(rewrites, f"to_{quantize}")(file, [TABLE])
    return file


@pytest.mark.parametrize(
    ("quantize", "width", "error"), [("none", 4, 1e-5), ("float16", 2, 1e-3), ("int8", 1, 0.02)]
)
def test_weights_are_stored_once_and_rounded_by_row_and_masks_stay_exact(quantize, width, error):
    content = rewritten(quantize).pack()
    outputs = Interpreter(model_content=content).get_signature_runner()(ids=IDS)
    norms = np.linalg.norm(TABLE, axis=1)
    assert np.all(abs(outputs["vectors"] - TABLE[IDS]) < error * norms[IDS, None])
    assert np.all(
        abs(outputs["logits"] - TABLE[IDS] @ TABLE.T) < error * np.outer(norms[IDS], norms)
    )
    np.testing.assert_array_equal(outputs["masked"], MASKED[IDS])
    assert not outputs["buffer"][:8].any()
    assert width * TABLE.size < len(content) < width * TABLE.size + 24_000


def test_int8_keeps_small_activations_beside_a_huge_one_and_still_stores_a_tied_table_once():
    loud = np.where(np.arange(64) == 7, 300, 1).astype("float32")
    table, hidden = normal(512, 64) / loud, normal(3, 64) * loud

    def scores(ids):
        states = tf.gather(hidden, ids % 3)
        return {"vectors": tf.gather(table, ids), "logits": states @ table.T}

    file = Flatbuffer(convert(scores))
    rewrites.to_int8(file, [table])
    content = file.pack()
    outputs = Interpreter(model_content=content).get_signature_runner()(ids=IDS)
    logits = hidden[IDS % 3] @ table.T
    assert abs(outputs["logits"] - logits).mean() < 0.02 * logits.std()
    np.testing.assert_allclose(outputs["vectors"] * loud, table[IDS] * loud, atol=0.02)
    assert len(content) < table.size + 16_000


def test_int8_names_the_runtime_that_the_converter_would():
    ours, theirs = rewritten("int8"), Flatbuffer(convert(tied, [tf.lite.Optimize.DEFAULT]))

    def product_version(file):
        return file.model.operatorCodes[file.opcode(Op.FULLY_CONNECTED, 0)].version

    assert (ours.min_runtime, product_version(ours)) == (
        theirs.min_runtime,
        product_version(theirs),
    )


def test_stored_data_is_aligned_to_16_bytes():
    content = rewritten("int8").pack()
    model, start = schema.Model.GetRootAs(content), np.frombuffer(content, np.uint8).ctypes.data
    buffers = [model.Buffers(index) for index in range(model.BuffersLength())]
    offsets = [one.DataAsNumpy().ctypes.data - start for one in buffers if one.DataLength()]
    assert {offset % 16 for offset in offsets} == {0}


def test_a_flex_operator_is_refused():
    content = convert(
        lambda ids: tf.math.erf(tf.cast(ids, tf.float32)), operators=[tf.lite.OpsSet.SELECT_TF_OPS]
    )
    with pytest.raises(ExportError, match="FlexErf"):
        Flatbuffer(content).refuse_foreign_operators()


def test_an_output_with_two_names_gets_two_tensors():
    def twice(x):
        return dict.fromkeys(["first", "second"], x + 1)

    signature = Signature(twice, {"x": keras.InputSpec("int32", (1,))})
    graph = Flatbuffer(
        convert_signatures(
            keras.Sequential([keras.Input((1,)), keras.layers.Identity()]), {"twice": signature}
        )
    )
    separate_outputs(graph)
    runner = Interpreter(model_content=graph.pack()).get_signature_runner("twice")
    assert len({output["index"] for output in runner.get_output_details().values()}) == 2
    assert [value.tolist() for value in runner(x=np.int32([1])).values()] == [[2], [2]]
