import gc
import os
import signal

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# The models are tiny, so threads would only wait for each other, and compiling outlasts running.
os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1", OMP_NUM_THREADS="1")
os.environ.update(OPENBLAS_NUM_THREADS="1", JAX_DISABLE_MOST_OPTIMIZATIONS="1")

import keras
import pytest

import kseq
from kseq.testing.contract import ModelContract
from kseq.testing.seq2seq import number_words
from tests.helpers import small_model

LONG_TESTS = (
    "in_mixed_precision",
    "trains_on_jax",
    "reloads_in_a_fresh_process",
    "int8_file_stays",
)
LONGEST_TESTS = ("mixed_float16", "two_devices_score")

# Tracing makes millions of objects, and the collector would walk through them again and again.
gc.set_threshold(100_000)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The contract's long tests are exhaustive but for one model, and its longest for all."""
    for item in items:
        if not isinstance(getattr(item, "instance", None), ModelContract):
            continue
        item.add_marker(pytest.mark.contract)
        left_out = LONGEST_TESTS + (() if "::TestTransformer::" in item.nodeid else LONG_TESTS)
        if any(part in item.name for part in left_out):
            item.add_marker(pytest.mark.exhaustive)


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_is_heard():
    """A shell's background job ignores Ctrl-C, and so would the processes that it starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def numbers_model():
    """A Transformer that has learnt to translate number words. Tests must not change it."""
    keras.utils.set_random_seed(0)
    model = small_model(units=32, copy_wordless=True)
    model.fit(*number_words(640), steps=400, batch_size=32, bfloat16=False, verbose=0)
    return model


@pytest.fixture(scope="session")
def keras_file(numbers_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("numbers") / "numbers.keras"
    numbers_model.save(path)
    return path


@pytest.fixture(scope="session")
def tflite_file(numbers_model, keras_file):
    path = keras_file.with_suffix(".tflite")
    kseq.export.to_tflite(numbers_model, path, "int8")
    return path
