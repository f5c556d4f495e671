"""Every stored file on LiteRT's aarch64 build, under qemu, against this machine's build.

`tests/hosts/arm/install.sh` sets it up. `pytest -rP` shows the largest differences.
"""

import pickle
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import kseq
from tests.hosts.hard_texts import hard_texts
from tests.stored import chat
from tests.stored.exercise import exercise
from tests.stored.files import FOLDER, LITERT_FILES, NEWEST, task_of

pytestmark = pytest.mark.hosts

SYSROOT = Path(__file__).parents[2] / ".arm"
SERVER = Path(__file__).parent / "arm" / "serve.py"
# XNNPACK's int8 kernels differ for plain NEON, for dot products and for matrix instructions (i8mm).
# With SME, int8 files give nonsense under Debian's qemu 7.2, and right answers under qemu 10.2.
CPUS = ["cortex-a53", "cortex-a76", "max,sme=off"]
# Int8 products are exact, but a last bit of difference before them can round an activation to the
# next of its 255 steps. The outputs may then differ by about such a step.
TOLERANCES = {"none": 1e-4, "int8": 2 / 255}


@pytest.fixture(scope="module", params=CPUS)
def run_on_arm(request):
    python = SYSROOT / "usr/bin/python3"
    if not (shutil.which("qemu-aarch64") and python.exists()):
        pytest.fail("There is no qemu or no aarch64 Python. Run tests/hosts/arm/install.sh.")
    command = ["qemu-aarch64", "-cpu", request.param, "-L", SYSROOT, python, "-I", SERVER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

        def run(path, signature, inputs):
            server.stdin.write(pickle.dumps((str(path), signature, inputs)))
            server.stdin.flush()
            return pickle.load(server.stdout)

        assert pickle.load(server.stdout) == "aarch64"
        yield run


def relative_difference(actual, expected):
    """A share of the array's largest value, or of 1, as a sure token's score is near 0."""
    return np.abs(actual - expected).max() / max(np.abs(expected).max(), 1)


@pytest.mark.parametrize("name", LITERT_FILES)
def test_a_file_gives_the_same_text_and_close_numbers(run_on_arm, name):
    model = kseq.runtime.load(FOLDER / name)
    expected_texts, run_here = exercise(task_of(name), model), model.file.run
    called, differences = set(), defaultdict(list)

    def run_on_both(signature, **inputs):
        expected, actual = (
            run_here(signature, **inputs),
            run_on_arm(FOLDER / name, signature, inputs),
        )
        called.add(signature)
        assert actual.keys() == expected.keys()
        for output, array in expected.items():
            label = f"{output} of {signature}"
            assert (actual[output].dtype, actual[output].shape) == (array.dtype, array.shape), label
            if array.dtype == np.int32:
                np.testing.assert_array_equal(actual[output], array, label)
            else:
                differences[label].append(relative_difference(actual[output], array))
        return actual  # So states and the final text are ARM's own.

    model.file.run = run_on_both
    assert exercise(task_of(name), model) == expected_texts
    if "match" in model.file.signatures:  # It is for hosts alone, so `exercise` does not call it.
        size = model.tokenizer.vocabulary_size
        frames = np.log(np.random.default_rng(0).dirichlet([1] * size, (1, 9))).astype("float32")
        phrases = np.full((1, 32, 1), size - 1, "int32")
        padded = np.pad(phrases, ((0, 0), (0, 0), (0, 63)))
        model.run("match", log_probabilities=frames, length=np.int32([9]), phrases=padded)
    assert called == set(model.file.signatures)
    largest = {label: np.max(each) for label, each in differences.items()}
    print(name, *(f"{label}: {one:.1e}" for label, one in largest.items()), sep="\n  ")
    assert np.max([*largest.values()]) <= TOLERANCES[model.file.manifest["quantize"]], largest


def test_the_protocol_gives_the_same_text(run_on_arm):
    path, texts = NEWEST / "seq2seq.float.tflite", hard_texts(40)[::4]
    file = kseq.runtime.load(path).file
    expected = [list(file.answer(text)) for text in texts]
    file.run = lambda signature, **inputs: run_on_arm(path, signature, inputs)
    assert [list(file.answer(text)) for text in texts] == expected


def test_a_conversation_gives_the_same_text(run_on_arm):
    model = kseq.runtime.load(chat.INT8)
    model.file.run = lambda signature, **inputs: run_on_arm(chat.INT8, signature, inputs)
    assert [*map(model.conversation().send, chat.MESSAGES)] == chat.ANSWERS
