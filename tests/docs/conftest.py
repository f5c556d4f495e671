import shutil

import keras
import pytest
import tensorflow as tf

from kseq.calibration import fitting
from kseq.data import results
from kseq.export import tflite
from kseq.models import presets
from kseq.tasks.caption import model as captioner
from kseq.tasks.forecast.model import presets as forecast_presets
from kseq.tasks.language.model import presets as language_presets
from kseq.tasks.seq2seq.model import presets as seq2seq_presets
from kseq.tasks.speech.model import recognizer as speech_presets
from kseq.training.run import Run
from tests.docs import made_up

UNITS, CHECK_INPUTS = 16, 4


@pytest.fixture(scope="session")
def made_up_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made_up")
    made_up.write_files(folder)
    return folder


@pytest.fixture
def among_made_up_files(made_up_files, tmp_path, monkeypatch):
    shutil.copytree(made_up_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def at_a_small_size(among_made_up_files, with_little_tracing, monkeypatch):
    """Presets are 16 units wide, a backbone is one convolution, and `fit` takes one step."""
    for sizes in [
        *seq2seq_presets.ARCHITECTURES.values(),
        *language_presets.ARCHITECTURES.values(),
    ]:
        layers = 2 if sizes is seq2seq_presets.GNMT_SIZES else 1
        for name in sizes:
            monkeypatch.setitem(sizes, name, presets.Size(UNITS, layers, layers, 2, UNITS))
    for name in forecast_presets.FORECAST_UNITS:
        monkeypatch.setitem(forecast_presets.FORECAST_UNITS, name, UNITS)
    for name in speech_presets.SIZES:
        monkeypatch.setitem(speech_presets.SIZES, name, speech_presets.Size(UNITS, 4, 1))
    monkeypatch.setattr(captioner, "_load_backbone", lambda *_: keras.layers.Conv2D(UNITS, 8, 64))
    monkeypatch.setattr("kseq.export.checking.MAX_CHECK_INPUTS", CHECK_INPUTS)
    monkeypatch.setattr(fitting, "_STEPS", 1)
    # After one step a model writes on to its limit, which the trained model of a page does not.
    monkeypatch.setattr(results, "describe_faults", lambda hypotheses: [])
    start, briefly = Run.__init__, {"steps": 1, "average_best": 0}
    monkeypatch.setattr(Run, "__init__", lambda *given, **run: start(*given, **run | briefly))


@pytest.fixture
def with_little_tracing(monkeypatch):
    """Run eagerly, but for export, and for the search of an untrained model, which is long."""
    fit, convert = keras.Model.fit, tflite.convert

    def fit_eagerly(model, *arguments, **options):
        tf.config.run_functions_eagerly(True)
        history = fit(model, *arguments, **options)
        tf.config.run_functions_eagerly(not hasattr(model, "search"))
        return history

    def trace_and_convert(*arguments):
        was_eager = tf.config.functions_run_eagerly()
        tf.config.run_functions_eagerly(False)
        flatbuffer = convert(*arguments)
        tf.config.run_functions_eagerly(was_eager)
        return flatbuffer

    monkeypatch.setattr(keras.Model, "fit", fit_eagerly)
    monkeypatch.setattr(tflite, "convert", trace_and_convert)
    tf.config.run_functions_eagerly(True)
    yield
    tf.config.run_functions_eagerly(False)
