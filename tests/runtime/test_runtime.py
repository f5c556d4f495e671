import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import kseq
from kseq.evaluation.inspection.delegation import delegated_operators
from kseq.evaluation.inspection.graph import FileGraph
from kseq.export.flatbuffer import Flatbuffer
from kseq.runtime import file as runtime_file
from kseq.testing.number_words import number_words
from tests.stored.files import FOLDER


@pytest.fixture(scope="module")
def model(tflite_file):
    return kseq.runtime.load(tflite_file, threads=2)


def run(model, tokens, length):
    tokens = np.array([tokens + [-7] * (16 - len(tokens))], "int32")
    return model.file.run("generate", tokens=tokens, length=np.array([length], "int32"))


def test_the_signature_is_as_documented(model):
    runner = model.file.signatures["generate"]
    assert sorted(model.file.signatures) == ["detokenize", "generate", "read", "tokenize", "write"]
    shapes = [
        {name: (one["dtype"].__name__, *one["shape_signature"]) for name, one in details.items()}
        for details in (runner.get_input_details(), runner.get_output_details())
    ]
    assert shapes[0] == {"tokens": ("int32", 1, 16), "length": ("int32", 1)}
    assert shapes[1] == {
        "status": ("int32", 1),
        "count": ("int32", 1),
        "source_length": ("int32", 1),
        "tokens": ("int32", 1, 1, 17),
        "length": ("int32", 1, 1),
        "truncated": ("int32", 1, 1),
        "score": ("float32", 1, 1),
        "raw_score": ("float32", 1, 1),
        "token_scores": ("float32", 1, 1, 17),
        "attention": ("float32", 1, 1, 17, 16),
    }


def test_a_host_needs_only_the_signature_and_may_leave_anything_past_the_length(model):
    tokenizer = model.codec.source_tokenizer
    found = run(model, [*tokenizer.encode("two five"), 2, 10**6], 3)
    assert (found["status"], found["count"], found["length"]) == (0, 1, 2)
    assert found["tokens"][0, 0].tolist() == [*tokenizer.encode("zwei fünf"), 2] + [0] * 14


@pytest.mark.parametrize(
    ("tokens", "length", "status"),
    [([], 0, 1), ([], -1, 1), ([5] * 16, 17, 1), ([5, 10**6], 2, 2), ([-1], 1, 2), ([0, 5], 2, 2)],
)
def test_a_hosts_mistake_sets_the_status(model, tokens, length, status):
    found = run(model, tokens, length)
    assert (found["status"], found["count"], found["length"]) == (status, 0, 0)


def test_it_runs_on_xnnpack(tflite_file):
    graph = FileGraph(tflite_file.read_bytes())
    assert delegated_operators(graph)[graph.entries["generate"]]


def test_threads_can_share_a_model(model):
    sources = number_words(60, seed=3)[0]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda one: model.predict([one])[0], sources)) == model.predict(
            sources
        )


def test_a_file_cut_anywhere_is_refused(tflite_file, tmp_path):
    content = tflite_file.read_bytes()
    for keep in [0, 3, 9, 40, *range(100, len(content) - 4, len(content) // 40)]:
        (tmp_path / "cut.tflite").write_bytes(content[:keep])
        with pytest.raises(ValueError, match=r"cut short|not a \.tflite"):
            kseq.runtime.load(tmp_path / "cut.tflite")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3}, "format 3.*Upgrade"),
        ({"task": "dance"}, "Upgrade"),
        (None, "no kseq manifest"),
    ],
)
def test_a_newer_or_foreign_file_is_refused(model, tflite_file, tmp_path, change, message):
    file = Flatbuffer(tflite_file.read_bytes())
    if change:
        file.set_metadata(b"kseq", json.dumps(model.file.manifest | change).encode())
    else:
        file.model.metadata = []
    (tmp_path / "other.tflite").write_bytes(file.pack())
    with pytest.raises(ValueError, match=message):
        kseq.runtime.load(tmp_path / "other.tflite")


def test_a_runtime_that_is_too_old_is_told_which_is_needed(tflite_file, tmp_path):
    file = Flatbuffer(tflite_file.read_bytes())
    file.model.operatorCodes[0].version = 99
    (tmp_path / "new.tflite").write_bytes(file.pack())
    with pytest.raises(ValueError, match=r"TensorFlow Lite 2\.17\.0"):
        kseq.runtime.load(tmp_path / "new.tflite")


def test_on_windows_litert_never_gets_a_path_with_accents(tmp_path, monkeypatch):
    def narrow_open(model_path=None, **options):
        assert model_path is None or model_path.isascii()
        return interpreter(model_path, **options)

    interpreter, path = runtime_file.Interpreter, tmp_path / "Übersetzer.tflite"
    path.write_bytes((FOLDER / "classify.int8.tflite").read_bytes())
    monkeypatch.setattr(runtime_file, "Interpreter", narrow_open)
    monkeypatch.setattr(runtime_file, "sys", SimpleNamespace(platform="win32"))
    assert kseq.runtime.load(path).predict(["one"]) == ["has one"]
