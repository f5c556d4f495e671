"""Files that an earlier release wrote still open, and still answer as they did."""

import numpy as np
import pytest

import kseq
from tests.stored.files import (
    FOLDER,
    KERAS_FILES,
    LITERT_FILES,
    answers,
    load_keras_file,
    record_of,
    task_of,
)


def assert_answers_as_recorded(name, model, tolerance):
    record = record_of(task_of(name))
    found, expected = answers(task_of(name), model, record["inputs"]), record["outputs"][name]
    assert [one["text"] for one in found] == [one["text"] for one in expected]
    for one, recorded in zip(found, expected, strict=True):
        np.testing.assert_allclose(one["numbers"], recorded["numbers"], tolerance, tolerance)


@pytest.mark.parametrize("task", kseq.runtime._TASKS)
def test_every_task_has_stored_files_whose_answers_tell_inputs_apart(task):
    outputs = record_of(task)["outputs"]
    assert {f"{task}.keras", f"{task}.int8.tflite"} <= set(outputs)
    assert set(outputs) == {name for name in KERAS_FILES + LITERT_FILES if task_of(name) == task}
    for recorded in outputs.values():
        texts = [one["text"] for one in recorded]
        assert all(texts) and len(set(texts)) > 1


@pytest.mark.parametrize("name", LITERT_FILES)
def test_a_litert_file_answers_as_recorded(name):
    model = kseq.runtime.load(FOLDER / name)
    assert model.file.manifest["task"] == task_of(name)
    # Another CPU may round an int8 product's input the other way.
    assert_answers_as_recorded(name, model, 2e-2 if ".int8." in name else 1e-4)


@pytest.mark.parametrize("name", KERAS_FILES)
def test_a_keras_file_answers_as_recorded(name):
    assert_answers_as_recorded(name, load_keras_file(task_of(name)), 1e-4)


def test_a_keras_file_keeps_its_optimizers_state():
    optimizer = load_keras_file("seq2seq").optimizer
    assert int(optimizer.iterations.numpy()) == 1200
    assert all(np.any(one.numpy()) for one in optimizer.variables if "embedding" in one.path)
