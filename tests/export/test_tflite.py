import dataclasses
import functools
import threading

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops

import kseq
from kseq.data.incomplete import allow_incomplete
from kseq.export import ExportError, convert, rewrites, tflite, to_tflite
from kseq.export.flatbuffer import Flatbuffer, Op
from kseq.export.generation import expected_outputs
from kseq.export.tflite import plan_for
from kseq.networks import RecurrentDecoder, RecurrentEncoder, TransformerDecoder
from kseq.search import Beam, Greedy
from kseq.testing.number_words import number_words
from tests.helpers import small_model

SOURCES = number_words(30, seed=4)[0]


@pytest.fixture(scope="module")
def float_file(numbers_model):
    return convert.convert(numbers_model, plan_for(numbers_model).signatures)


@pytest.fixture
def old(tmp_path):
    """A file at the destination, which must still be all that is there afterwards."""
    path = tmp_path / "model.tflite"
    path.write_bytes(b"old")
    yield path
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])


def assert_same_hypotheses(file, model, sources, **options):
    found = allow_incomplete(file.generate, sources)
    answers = zip(found, allow_incomplete(model.generate, sources, **options), strict=True)
    for ours, theirs in (pair for both in answers for pair in zip(*both, strict=True)):
        assert (ours.output, ours.truncated) == (theirs.output, theirs.truncated)
        assert (ours.score, ours.raw_score) == pytest.approx(
            (theirs.score, theirs.raw_score), abs=1e-3
        )
        np.testing.assert_allclose(ours.attention, theirs.attention, atol=1e-4)


def test_the_whole_search_is_in_the_file(numbers_model, tmp_path):
    search = Beam(3, 0.6, coverage_penalty=0.2, num_results=3, min_length=2, max_length=4)
    report = to_tflite(numbers_model, tmp_path / "m.tflite", None, SOURCES, search=search)
    assert_same_hypotheses(kseq.runtime.load(report.path), numbers_model, SOURCES, search=search)
    assert "on 30 of 30 check inputs" in str(report)


@pytest.mark.exhaustive
@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_a_recurrent_file_of_ids_runs_every_length_and_reports_the_cut(cell, tmp_path):
    model = kseq.Seq2Seq(
        RecurrentEncoder(16, cell=cell),
        RecurrentDecoder(20, 16, cell=cell, attention="bahdanau"),
        special_ids=kseq.SpecialIds(pad=19, start=0, end=0),
        max_source_length=12,
        max_target_length=16,
        search=Greedy(min_length=16),
    )
    report = to_tflite(model, tmp_path / "m.tflite", "none")
    file, sources = kseq.runtime.load(report.path), [list(range(n)) for n in (1, 7, 12, 1)]
    assert_same_hypotheses(file, model, sources)
    assert all(
        one.truncated and np.isfinite(one.score)
        for (one,) in allow_incomplete(file.generate, sources)
    )
    assert "random probes" in str(report)


def test_smaller_weights_make_smaller_files(numbers_model, float_file, tmp_path, monkeypatch):
    monkeypatch.setattr(tflite, "convert", lambda *_: float_file)
    export = functools.partial(to_tflite, numbers_model, tmp_path / "m.tflite", check=SOURCES)
    whole, half, quarter = map(export, ("none", "float16", "int8"))
    parameters = numbers_model.count_params()
    assert whole.size - half.size > 1.7 * parameters
    assert whole.size - quarter.size > 2.2 * parameters
    assert half.agreement.identical == 30
    assert SOURCES[0].encode() not in quarter.path.read_bytes()


def one_weight(value):
    def corrupt(file):
        subgraph, operator = list(file.operators(Op.FULLY_CONNECTED))[-4]
        return subgraph.tensors[operator.inputs[1]], lambda values: np.put(values, 5, value)

    return corrupt


def positions(file):
    """Rounded with one scale beside a mask of -1e9, all that tells positions apart becomes zero."""
    tensors = (one for subgraph in file.model.subgraphs for one in subgraph.tensors)
    constants = ((one, file.float_constant(one)) for one in tensors)
    frequencies = next(
        one
        for one, values in constants
        if values is not None and values.ravel()[:2].tolist() == [1, 1] and values.size == 32
    )
    return frequencies, lambda values: values.fill(0)


@pytest.mark.parametrize(
    ("quantize", "fault"),
    [
        ("none", one_weight(1)),
        ("none", one_weight(np.nan)),
        ("int8", one_weight(50)),
        ("int8", positions),
    ],
)
@pytest.mark.parametrize("check", [SOURCES, None], ids=["check", "probes"])
def test_a_file_that_disagrees_is_not_written(
    numbers_model, float_file, old, monkeypatch, quantize, fault, check
):
    file = Flatbuffer(float_file)
    tensor, change = fault(file)
    values = file.float_constant(tensor).copy()
    change(values)
    file.model.buffers[tensor.buffer].data = values.ravel().view(np.uint8)
    monkeypatch.setattr(tflite, "convert", lambda *_: file.pack())
    with pytest.raises(ExportError, match="was not written"):
        to_tflite(numbers_model, old, quantize, check)


@pytest.mark.parametrize("check", [SOURCES, None], ids=["check", "probes"])
def test_a_fault_in_the_rounding_itself_is_caught(
    numbers_model, float_file, old, monkeypatch, check
):
    def with_wrong_scales(*arguments, rounded=rewrites._quantize):
        integers, scales, columns = rounded(*arguments)
        return integers, scales[::-1], columns

    monkeypatch.setattr(tflite, "convert", lambda *_: float_file)
    monkeypatch.setattr(rewrites, "_quantize", with_wrong_scales)
    with pytest.raises(ExportError, match="disagrees"):
        to_tflite(numbers_model, old, "int8", check)


def test_an_easy_check_input_does_not_hide_a_fault(numbers_model, float_file, old, monkeypatch):
    """The embedding of a token that only a probe has is wrong."""
    token = plan_for(numbers_model).probes()[6][0]
    row = numbers_model.decoder.embedding.get_weights()[0][token]
    faulty = float_file.replace(row.tobytes(), (-row).tobytes())
    monkeypatch.setattr(tflite, "convert", lambda *_: faulty)
    with pytest.raises(ExportError, match=r"above 0\.00[12], on random probes"):  # As float32.
        to_tflite(numbers_model, old, "int8", ["one"])


def test_the_reference_is_computed_without_tensor_float_32(
    numbers_model, float_file, tmp_path, monkeypatch
):
    """On an Ampere GPU it is on by default, and its error alone is above the float32 limits."""
    is_enabled, token_scores = tf.config.experimental.tensor_float_32_execution_enabled, []
    exact = numbers_model.token_scores

    def as_on_ampere(*arguments):
        token_scores.append(exact(*arguments))
        return [scores + 0.0021 * is_enabled() for scores in token_scores[-1]]

    monkeypatch.setattr(tflite, "convert", lambda *_: float_file)
    monkeypatch.setattr(type(numbers_model), "token_scores", staticmethod(as_on_ampere))
    assert is_enabled()
    report = to_tflite(numbers_model, tmp_path / "m.tflite", "none", ["one two"])
    assert (len(token_scores), report.on_inputs.inputs, report.on_probes.inputs) == (2, 1, 24)
    assert is_enabled()


@pytest.mark.parametrize("ahead", [False, True])
def test_keras_searches_each_set_once(numbers_model, float_file, tmp_path, monkeypatch, ahead):
    """With `expect`, the probes are searched before the converter has finished."""
    searched, generate, done = [], numbers_model.generate, threading.Event()

    def counted(sources, **options):
        searched.append(len(sources))
        done.set()
        return generate(sources, **options)

    def slow_converter(model, signatures, on_traced):
        on_traced()
        assert done.wait(60 if ahead else 0) == ahead
        return float_file

    expect = functools.partial(expected_outputs, numbers_model, {}, False) if ahead else None
    plan = dataclasses.replace(plan_for(numbers_model), expect=expect)
    monkeypatch.setattr(tflite, "plan_for", lambda _: plan)
    monkeypatch.setattr(tflite, "convert", slow_converter)
    monkeypatch.setattr(type(numbers_model), "generate", staticmethod(counted))
    to_tflite(numbers_model, tmp_path / "m.tflite", "int8", SOURCES)
    assert searched == [24, 30]


def test_the_converter_sees_no_gpu(tmp_path, monkeypatch, converter_apart):
    echo = "import os, sys; open(sys.argv[2], 'w').write(os.environ['CUDA_VISIBLE_DEVICES'])"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(convert, "_CONVERTER", ("-c", echo))
    assert convert._run_converter(tmp_path / "saved_model", []) == b"-1"


def test_an_interrupted_export_leaves_the_old_file(numbers_model, float_file, old, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(tflite, "convert", lambda *_: float_file)
    monkeypatch.setattr(tflite, "to_int8", interrupt)  # After the float32 file has passed.
    with pytest.raises(KeyboardInterrupt):
        to_tflite(numbers_model, old)


@pytest.mark.slow
def test_a_file_with_right_scores_but_a_worse_search_is_not_written(
    numbers_model, old, monkeypatch
):
    cut_short = plan_for(numbers_model).signatures
    cut_short["generate"] = plan_for(numbers_model, search=Greedy(max_length=1)).signatures[
        "generate"
    ]
    monkeypatch.setattr(tflite, "convert", lambda model, *_: convert.convert(model, cut_short))
    with pytest.raises(ExportError, match="share of worse outputs"):
        to_tflite(numbers_model, old, "int8", SOURCES)


@pytest.mark.slow
def test_a_crash_of_the_converter_is_one_line(old, monkeypatch, converter_apart):
    monkeypatch.setattr(convert, "_CONVERTER", ("-c", "import os; os.abort()"))
    with pytest.raises(ExportError, match=r"^The converter failed.*crashed \(status -6\)\.$"):
        to_tflite(small_model(search=Greedy()), old)


class ErfEncoder(kseq.networks.Encoder):
    def call(self, inputs, mask=None, training=False):
        return ops.erf(inputs)


@pytest.mark.slow
def test_an_operator_that_litert_lacks_is_named(old):
    model = kseq.Seq2Seq(ErfEncoder(), TransformerDecoder(9, 8, 1), search=Greedy())
    with pytest.raises(ExportError, match="uses Erf, which LiteRT lacks"):
        to_tflite(model, old)


@pytest.mark.parametrize("options", [{}, {"format": "litert"}])
def test_keras_export_names_to_tflite(old, options):
    with pytest.raises(ValueError, match=r"Use kseq\.export\.to_tflite\(model"):
        small_model().export(old, **options)


def test_bad_arguments_are_refused_before_any_work(numbers_model, old, monkeypatch):
    monkeypatch.delattr(tflite, "convert")
    for options, message in [
        ({"quantize": "int2"}, "none, float16, int8, int4"),
        ({"check": ["", " "]}, "blank"),
        ({"check": ["one", "one " * 99]}, "Line 2"),
        ({"search": Beam(max_length=99)}, "limit of 16"),
        ({"model": keras.layers.Dense(1)}, "kseq model"),
    ]:
        with pytest.raises(ValueError, match=message):
            to_tflite(**{"model": numbers_model, "path": old, **options})
