"""Weights in four bits: their rounding, the activations that guide it, and the files."""

import itertools

import keras
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from keras import layers, ops

import kseq
from kseq.evaluation.inspection.graph import FileGraph
from kseq.export import ExportError, int4, mixing, tflite, to_tflite
from kseq.export.convert import convert
from kseq.export.flatbuffer import Flatbuffer
from kseq.export.plan import Signature
from kseq.export.rounding import round_to_int4
from kseq.testing.number_words import number_words
from tests.helpers import LIMITS

WIDTH = 64


def random(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, "float32")


def correlated(seed, count):
    """Rows near a space of eight dimensions, as activations are."""
    return random(seed, count, 8) @ random(0, 8, WIDTH) + 0.2 * random(seed + 1, count, WIDTH)


def moments_of(rows):
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return rows.T @ rows


def restored(rounded):
    return rounded.integers * rounded.scales[:, None] * rounded.columns


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def int4_shapes(path):
    subgraphs = Flatbuffer(path.read_bytes()).model.subgraphs
    tensors = [tensor for subgraph in subgraphs for tensor in subgraph.tensors]
    return sorted(tuple(x.shape) for x in tensors if x.type == schema.TensorType.INT4)


def test_plain_rounding_is_near_the_best_uniform_one_whatever_the_rows_and_columns_sizes():
    """With 15 even levels, the least error of a normal variable is 0.113 of its size."""
    sizes = np.outer(np.geomspace(1e-3, 1e3, 300), np.geomspace(0.01, 100, 256)).astype("float32")
    matrix = random(1, 300, 256)
    rounded = round_to_int4(matrix * sizes)
    assert error(restored(rounded) / sizes, matrix) < 0.118
    assert (rounded.integers.min(), rounded.integers.max()) == (-7, 7)  # LiteRT 1.4 misreads -8.


def test_activations_halve_the_error_of_products_with_other_inputs():
    matrix, unseen = random(1, 2100, WIDTH), correlated(2, 500)
    plain, calibrated, table = (
        restored(round_to_int4(matrix, *arguments))
        for arguments in ([], [moments_of(correlated(4, 2000))], [moments_of(unseen), True])
    )
    products = unseen @ matrix.T
    assert error(unseen @ calibrated.T, products) < 0.5 * error(unseen @ plain.T, products)
    assert error(plain, matrix) < error(table, matrix) < error(calibrated, matrix)


def test_empty_rows_columns_and_inputs_round_to_finite_numbers():
    matrix, rows = random(1, 70, WIDTH), correlated(2, 3)
    matrix[3] = matrix[:, :40] = rows[:, 50] = 0
    for moments in (None, moments_of(rows)):
        rounded = round_to_int4(matrix, moments)
        assert rounded.scales.min() >= np.finfo("float32").tiny  # XNNPACK refuses any other.
        assert error(restored(rounded), matrix) < 0.2
        assert not restored(rounded)[3].any()


class Tied(keras.Model):
    def __init__(self):
        super().__init__()
        self.embedding = kseq.layers.TokenEmbedding(1025, WIDTH)

    def call(self, ids):
        vectors = self.embedding(ids)
        return {"vectors": vectors, "logits": self.embedding.logits(ops.tanh(vectors))}


@pytest.mark.parametrize("cut", [0, 1, 2], ids=["static", "one dynamic axis", "two"])
def test_a_tied_table_is_stored_once_and_every_kernel_reads_its_exact_values(cut):
    model, ids = Tied(), np.int32([[0, 63, 1024], [5, 5, 64]])
    model(ids)

    def run(ids, sizes):
        outputs = model(ids[: sizes[0] if cut > 1 else 2, : sizes[1] if cut else 3])
        return {name: ops.reshape(array, (6, -1)) for name, array in outputs.items()}

    specs = {"ids": keras.InputSpec("int32", (2, 3)), "sizes": keras.InputSpec("int32", (2,))}
    file, (table,) = Flatbuffer(convert(model, {"run": Signature(run, specs)})), model.get_weights()
    moments = moments_of(table)
    assert int4.to_int4(file, [table], dict.fromkeys(int4.int4_products(file, ()), moments)) == 1
    content, expected = file.pack(), restored(round_to_int4(table, moments, is_table=True))
    assert table.size / 2 < len(content) < table.size / 2 * 17 / 16 + 17 * len(table) + 8000
    for kernels in (OpResolverType.AUTO, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
        interpreter = Interpreter(model_content=content, experimental_op_resolver_type=kernels)
        outputs = interpreter.get_signature_runner()(ids=ids, sizes=np.int32([2, 3]))
        vectors, is_late = outputs["vectors"] / WIDTH**0.5, ids.ravel() >= 64
        np.testing.assert_allclose(vectors[is_late], expected[ids.ravel()[is_late]], atol=1e-6)
        features = np.tanh(outputs["vectors"])
        assert error(outputs["logits"][:, 64:], features @ expected[64:].T) < 0.01
        # The first sixteenth of the rows has eight bits. With four, its error would be 0.11.
        assert error(vectors[~is_late], table[ids.ravel()[~is_late]]) < 0.02
        assert error(outputs["logits"][:, :64], features @ table[:64].T) < 0.02


@pytest.fixture(scope="module")
def recurrent():
    """A model with a product before a loop, one inside it, and a narrow one."""
    keras.utils.set_random_seed(0)
    inputs = keras.Input((5, WIDTH))
    states = layers.SimpleRNN(96, return_sequences=True, name="loop")(layers.Dense(80)(inputs))
    return keras.Model(inputs, layers.Dense(20)(states))


@pytest.fixture
def converted_once(monkeypatch, files={}):  # noqa: B006 (it keeps the files between tests)
    def once(model, *arguments):
        return files.get(model) or files.setdefault(model, convert(model, *arguments))

    monkeypatch.setattr(tflite, "convert", once)


def test_the_rounding_sees_the_activations_of_the_unchecked_inputs_also_in_a_loop(
    recurrent, converted_once, tmp_path, monkeypatch
):
    seen, rows = {}, correlated(2, 300).reshape(60, 5, WIDTH)

    def spied(matrix, moments, *others):
        seen[matrix.shape] = moments
        return round_to_int4(matrix, moments, *others)

    monkeypatch.setattr(int4, "round_to_int4", spied)
    report = to_tflite(recurrent, tmp_path / "m.tflite", "int4", rows)
    assert error(seen[80, WIDTH], moments_of(rows[1::2].reshape(-1, WIDTH))) < 1e-4
    states = keras.Model(recurrent.input, recurrent.get_layer("loop").output)(rows[1::2])
    assert error(seen[96, 96], moments_of(np.array(states)[:, :-1].reshape(-1, 96))) < 0.02
    assert (report.calibration_inputs, report.on_inputs.inputs) == (30, 30)
    assert int4_shapes(report.path) == [(80, WIDTH), (96, 80), (96, 96)]
    file = kseq.runtime.load(report.path).file
    assert (list(file.signatures), file.manifest["min_runtime"]) == (["predict"], "2.17.0")
    assert list(tmp_path.iterdir()) == [report.path]
    sizes = FileGraph(report.path.read_bytes()).size_by_part()
    assert sizes["int4 weights"] == (80 * WIDTH + 96 * 80 + 96 * 96) // 2


def test_a_few_inputs_leave_no_trace_in_the_file(recurrent, converted_once, tmp_path):
    checks = [None, correlated(2, 195).reshape(39, 5, WIDTH)]
    without, few = (
        to_tflite(recurrent, tmp_path / f"{number}.tflite", "int4", check)
        for number, check in enumerate(checks)
    )
    assert few.path.read_bytes() == without.path.read_bytes()
    assert (few.on_inputs.inputs, "Calibrated on random probes" in str(few)) == (39, True)


def test_a_few_inputs_do_not_stand_in_for_probes(tmp_path):
    inputs = keras.Input((64,))
    model = keras.Model(inputs, layers.Dense(64)(keras.ops.log(inputs)))
    with pytest.raises(ExportError, match="40 or more check inputs"):
        to_tflite(model, tmp_path / "m.tflite", "int4", 1 + abs(random(0, 5, 64)))


def test_a_fault_in_the_rounding_is_caught(recurrent, converted_once, tmp_path, monkeypatch):
    def swapped(*arguments):
        rounded = round_to_int4(*arguments)
        rounded.integers[:4] = rounded.integers[3::-1].copy()
        return rounded

    monkeypatch.setattr(int4, "round_to_int4", swapped)
    with pytest.raises(ExportError, match="Four bits may be too few"):
        to_tflite(recurrent, tmp_path / "m.tflite", "int4")
    assert not list(tmp_path.iterdir())


def test_a_model_without_a_large_matrix_gets_an_int8_file(tmp_path):
    model = keras.Sequential([keras.Input((65,)), layers.Dense(64), layers.Dense(20)])
    report = to_tflite(model, tmp_path / "m.tflite", "int4")
    assert (report.quantize, int4_shapes(report.path)) == ("int8", [])


def test_a_search_in_int4_answers_as_keras_does(numbers_model, tmp_path, monkeypatch):
    monkeypatch.setattr(int4, "_MIN_SIDE", 32)
    sources, unseen = number_words(80, seed=4)[0], number_words(50, seed=5)[0]
    report = to_tflite(numbers_model, tmp_path / "m.tflite", "int4", sources)
    answers = (model.predict(unseen) for model in (kseq.runtime.load(report.path), numbers_model))
    assert sum(itertools.starmap(str.__eq__, zip(*answers, strict=True))) >= 47
    assert len(int4_shapes(report.path)) >= 10
    content = report.path.read_bytes()
    assert not any(source.encode() in content for source in sources if source.count(" ") > 1)


def test_mixing_lowers_the_error_where_a_few_weights_are_large():
    matrix, rows = random(1, 300, 2 * WIDTH), random(2, 2000, 2 * WIDTH)
    matrix[random(3, *matrix.shape) > 2.3] *= 10
    plain, rotated = (round_to_int4(matrix, moments_of(rows), mixes=x) for x in (False, True))
    unrotated = mixing.mixed(rotated.integers * rotated.scales[:, None]) * rotated.columns
    assert error(unrotated, matrix) < 0.7 * error(restored(plain), matrix)


@pytest.mark.slow
@pytest.mark.parametrize(("quantize", "limit"), [("int8", 0.03), ("int4", 0.3)])
def test_a_language_models_huge_features_do_not_spoil_its_rounding(tmp_path, quantize, limit):
    """Its table is large enough for int4's remainder, and has GPT-2's id for padding."""
    style = kseq.layers.TransformerStyle(positions="learned", max_positions=32)
    tokenizer = kseq.Tokenizer.learn(map(str, range(800)), "word", min_rows=1)
    size = tokenizer.vocabulary_size
    decoder = kseq.networks.DecoderOnlyTransformer(size, WIDTH, 1, style=style, unused_id=0)
    model = kseq.TransformerLanguageModel(decoder, tokenizer, window=32, **LIMITS)
    model.ensure_built()
    table = decoder.embedding.embeddings.numpy()
    table[:, 5] = 0.1 + 0.01 * table[:, 5]
    decoder.embedding.embeddings.assign(table)
    decoder.stack.norm.beta.assign(200 * np.eye(WIDTH)[5])
    report = to_tflite(model, tmp_path / "model.tflite", quantize)
    assert report.quantize == quantize and report.on_probes.errors["token score error"][0] < limit
