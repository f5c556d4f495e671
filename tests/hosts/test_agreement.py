"""One corpus of hard texts gives the same answers in Keras and in every host."""

import runpy
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import kseq
from kseq.data.incomplete import allow_incomplete
from tests.hosts import browser
from tests.hosts.hard_texts import hard_texts
from tests.hosts.jvm import driver
from tests.stored.files import NEWEST, load_keras_file

pytestmark = pytest.mark.hosts


def bare_answers(path, texts):
    """The bare host's answers and faults. Its command takes only lines, so this calls its job."""
    bare = runpy.run_path(str(Path(__file__).parents[2] / "export" / "bare.py"))
    steps = bare["read_manifest"](Path(path).read_bytes())["protocol"]["steps"]
    runners = [*map(Interpreter(str(path)).get_signature_runner, steps)]
    inputs = (np.frombuffer(unicodedata.normalize("NFC", text).encode(), "uint8") for text in texts)
    jobs = (bare["run_job"](runners, {}, values) for values in inputs)
    return [(answer.decode(errors="replace"), faults) for answer, faults in jobs]


@pytest.mark.parametrize(("kind", "count"), [("float", 500), ("int8", 100)])
def test_every_host_gives_the_same_answers(kind, count):
    path, texts = NEWEST / f"seq2seq.{kind}.tflite", hard_texts(count)
    expected = bare_answers(path, texts)
    outputs = [text for text, _ in expected]
    assert len(set(outputs)) > 0.8 * count and any(faults for _, faults in expected)
    assert allow_incomplete(kseq.runtime.load(path).predict, texts) == outputs
    assert driver.answers(path, texts) == expected
    if kind == "float":  # WebAssembly's int8 kernels round in another way, and Keras not at all.
        assert browser.answers(path, texts) == expected
        assert allow_incomplete(load_keras_file("seq2seq", NEWEST).predict, texts) == outputs
