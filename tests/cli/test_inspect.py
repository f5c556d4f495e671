import json
import re
import time
from collections import Counter

import numpy as np
import pytest
from ai_edge_litert.tools import flatbuffer_utils

import kseq
from kseq.evaluation.inspection import costs
from kseq.evaluation.inspection.delegation import delegated_operators
from kseq.evaluation.inspection.graph import FileGraph
from kseq.evaluation.inspection.samples import make_samples
from kseq.export.flatbuffer import Flatbuffer, Op
from tests.cli.test_cli import process
from tests.helpers import run_command
from tests.stored.files import FOLDER as STORED
from tests.stored.files import NEWEST

TASKS = ["seq2seq", "reply", "classify", "tag", "lm", "parse", "caption", "forecast"]
TASKS += ["speech_ctc", "speech_attention", "whisper"]


@pytest.fixture(scope="module")
def found(tflite_file):
    """As on a device."""
    without = ["keras", "tensorflow", "jax", "sacrebleu", "matplotlib"]
    out, err = process("inspect", tflite_file, "--json", without=without).communicate()
    assert err == b""
    return json.loads(out)


def test_operators_are_counted_as_litert_s_own_reader_counts_them(found, tflite_file):
    model = flatbuffer_utils.read_model(str(tflite_file))
    codes = [one.opcodeIndex for subgraph in model.subgraphs for one in subgraph.operators or ()]
    assert found["operators"] == Counter(flatbuffer_utils.opcode_to_name(model, n) for n in codes)
    assert sum(one["xnnpack"]["operators"]["of"] for one in found["signatures"].values()) >= len(
        codes
    )


def test_the_parts_are_the_file(found, tflite_file, numbers_model):
    parts = found["parts"]
    assert sum(parts.values()) == tflite_file.stat().st_size
    assert parts["manifest"] == len(json.dumps(kseq.runtime.load(tflite_file).file.manifest))
    matrices = [one for one in numbers_model.get_weights() if one.ndim == 2 and one.size >= 1024]
    assert parts["int8 weights"] == sum(one.size for one in matrices)


def test_the_tokenizer_s_tables_are_what_goes_with_its_signatures(found, tflite_file):
    file, graph = Flatbuffer(tflite_file.read_bytes()), FileGraph(tflite_file.read_bytes())
    for index in graph.reached(
        [index for name, index in graph.entries.items() if name != "generate"]
    ):
        for tensor in file.model.subgraphs[index].tensors:
            tensor.buffer = 0
    stored = [
        sum(len(one.data) for one in Flatbuffer(content).model.buffers if one.data is not None)
        for content in (graph.content, file.pack())
    ]
    assert found["parts"]["tokenizer tables"] == stored[0] - stored[1] > 1000


def test_xnnpack_takes_the_products_inside_the_loops_and_no_search_operator(tflite_file):
    graph = FileGraph(tflite_file.read_bytes())
    kinds = [
        Counter(kinds[place] for place in taken)
        for kinds, taken in zip(graph.kinds, delegated_operators(graph), strict=True)
    ]
    loops = graph.reached([graph.entries["generate"]]) - {graph.entries["generate"]}
    assert sum(kinds[index]["FULLY_CONNECTED"] for index in loops) > 0
    whole = sum(kinds, Counter())
    assert whole["FULLY_CONNECTED"] == graph.count_operators()["FULLY_CONNECTED"]
    assert not {"WHILE", "TOPK_V2", "GATHER"} & set(whole)


def test_a_forecaster_is_timed_without_the_steps_of_its_protocol():
    file = kseq.runtime.load(NEWEST / "forecast.int8.tflite").file
    assert set(make_samples(file)) == {"forecast", "step", "update"}


def test_the_share_is_measured_and_not_told_by_the_operator_s_kind(tflite_file):
    file = Flatbuffer(tflite_file.read_bytes())
    before = delegated_operators(FileGraph(file.pack()))
    subgraph, operator = list(file.operators(Op.SOFTMAX))[-1]
    operator.builtinOptions.beta = 2.0  # XNNPACK has a softmax for 1 alone.
    before[file.model.subgraphs.index(subgraph)].remove(subgraph.operators.index(operator))
    assert delegated_operators(FileGraph(file.pack())) == before


def test_time_and_memory_are_those_of_the_file_s_calls(tmp_path, tflite_file):
    """A file is made to fill 80 MB, in a test process that is far larger than that."""
    file = Flatbuffer(tflite_file.read_bytes())
    inputs = {"generate": make_samples(kseq.runtime.load(tflite_file).file)["generate"].inputs}
    subgraph = file.model.subgraphs[FileGraph(file.pack()).entries["generate"]]
    shape, one = np.array([20_000_000], "int32"), np.ones((), "float32")
    constants = [file.add_constant(subgraph, values) for values in (shape, one)]
    filled = file.add_tensor(subgraph, shape, "float32")
    subgraph.operators.append(file.operator(Op.FILL, 1, constants, filled))
    (tmp_path / "large.tflite").write_bytes(file.pack())
    small, large = (
        costs.measure_costs(path, inputs, 1) for path in (tflite_file, tmp_path / "large.tflite")
    )
    assert small["memory"] < 30e6
    assert 75e6 < large["memory"] - small["memory"] < 170e6  # LiteRT may hold a constant twice.
    model, started = kseq.runtime.load(tflite_file).file, time.process_time()
    for _ in range(10):
        model.run("generate", **inputs["generate"])
    assert 0.1 < small["milliseconds"]["generate"] / (100 * (time.process_time() - started)) < 50


@pytest.mark.parametrize("task", TASKS)
def test_every_signature_accepts_its_made_up_input(task):
    file = kseq.runtime.load(STORED / f"{task}.int8.tflite").file
    made_up = make_samples(file)
    assert set(made_up) == set(file.signatures)
    for name, sample in made_up.items():
        assert not file.run(name, **sample.inputs).get("status", 0), name
        assert name == "detokenize" or all(sample.inputs.get("length", [1]))


@pytest.mark.parametrize(
    "task",
    [pytest.param(one, marks=[pytest.mark.exhaustive] * (one != "seq2seq")) for one in TASKS],
)
def test_the_page_fits_a_terminal(task, monkeypatch, capsys):
    monkeypatch.chdir(STORED)
    monkeypatch.setenv("COLUMNS", "80")
    status, out, _ = run_command(f"inspect {task}.int8.tflite", monkeypatch, capsys)
    assert status == 0
    assert max(map(len, out.splitlines())) <= 80
    for pattern in ("TensorFlow Lite 2", r"\d+%  [\d,]+ of", r"\d ms", r"peak  \d+ MB", "manifest"):
        assert re.search(pattern, out)
