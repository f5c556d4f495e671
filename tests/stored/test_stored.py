"""Files that an earlier release wrote still open, and still answer as they did."""

import json

import numpy as np
import pytest

import kseq
from kseq import registry
from kseq.models.base import FORMAT
from tests.stored import chat
from tests.stored.files import FOLDERS, NEWEST, answers, load_keras_file, record_of, task_of
from tests.stored.pretrained_forecasters import FOLDER_OF_SAMPLES, NAMES, deciles


def every(pattern):
    paths = [path for folder in FOLDERS for path in sorted(folder.glob(pattern))]
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.name}")


def assert_answers_as_recorded(path, model, tolerance):
    name = path.name
    record = record_of(task_of(name), path.parent)
    found, expected = answers(task_of(name), model, record["inputs"]), record["outputs"][name]
    assert [one["text"] for one in found] == [one["text"] for one in expected]
    for one, recorded in zip(found, expected, strict=True):
        np.testing.assert_allclose(one["numbers"], recorded["numbers"], tolerance, tolerance)


def test_every_task_and_every_format_has_stored_files():
    own = {task for task, package in registry._PACKAGES.items() if package.startswith("kseq.")}
    assert {path.stem for folder in FOLDERS for path in folder.glob("*.json")} == own - {"speech"}
    assert len(FOLDERS) == max(FORMAT, kseq.runtime.manifest.FORMAT)


@every("*.json")
def test_the_recorded_answers_tell_inputs_apart(path):
    task = path.stem
    outputs = record_of(task, path.parent)["outputs"]
    assert {f"{task}.keras", f"{task}.int8.tflite"} <= set(outputs)
    assert set(outputs) == {
        one.name for one in path.parent.glob(f"{task}.*") if one.suffix in (".keras", ".tflite")
    }
    for recorded in outputs.values():
        texts = [one["text"] for one in recorded]
        assert all(texts) and len(set(texts)) > 1


@every("*.tflite")
def test_a_litert_file_answers_as_recorded(path):
    model = kseq.runtime.load(path)
    assert model.file.manifest["task"] == task_of(path.name)
    # Another CPU may round an int8 product's input the other way.
    assert_answers_as_recorded(path, model, 2e-2 if ".int8." in path.name else 1e-4)


@every("*.keras")
def test_a_keras_file_answers_as_recorded(path):
    assert_answers_as_recorded(path, load_keras_file(path.stem, path.parent), 1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_a_forecaster_with_a_pretrained_network_answers_as_recorded(name):
    np.testing.assert_allclose(
        deciles(name), np.load(FOLDER_OF_SAMPLES / "deciles.npz")[name], 1e-3
    )


@pytest.mark.parametrize("name", ["gnmt", "experts"])
def test_a_network_of_format_1_gives_its_recorded_logits(name):
    folder = NEWEST.parent / "networks"
    model, record = kseq.load_model(folder / f"{name}.keras"), np.load(folder / "logits.npz")
    logits = model((record["sources"], record["targets"]))
    np.testing.assert_allclose(logits, record[name], 1e-4, 1e-4)


@pytest.mark.parametrize("path", [chat.KERAS, chat.FLOAT, chat.INT8], ids=lambda path: path.name)
def test_a_transformer_language_model_answers_as_recorded(path):
    found = chat.answers((kseq.load_model if path == chat.KERAS else kseq.runtime.load)(path))
    recorded = json.loads((chat.FOLDER / "answers.json").read_text("utf-8"))[path.name]
    assert found["chat"] == recorded["chat"] == chat.ANSWERS
    if path != chat.INT8:  # Another CPU's rounding may turn text that was never learnt.
        np.testing.assert_allclose(found["scores"], recorded["scores"], 1e-3, 1e-3)


def test_a_keras_file_keeps_its_columns_and_the_texts_of_its_corrections():
    model = load_keras_file("classify", NEWEST)
    assert model.table_columns == "numbers,kind"
    model.set_weights([-weights for weights in model.get_weights()])
    assert model.predict(["five"]) == ["has one"]


def test_a_keras_file_keeps_its_optimizers_state():
    optimizer = load_keras_file("seq2seq").optimizer
    assert int(optimizer.iterations.numpy()) == 1200
    assert all(np.any(one.numpy()) for one in optimizer.variables if "embedding" in one.path)
