import json
import zipfile

import keras
import numpy as np
import pytest

import kseq
from kseq.search import Beam
from kseq.testing.fresh import in_fresh_process
from kseq.training import Schedule
from tests.helpers import small_model


def rewritten(path, folder, change):
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(folder / "new.keras", "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == "config.json":
                saved = json.loads(content)
                change(saved["config"])
                content = json.dumps(saved)
            new.writestr(name, "{}" if name == "metadata.json" else content)  # No checksums.
    return folder / "new.keras"


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("loss", [None, "categorical_crossentropy", keras.losses.KLDivergence()])
def test_settings_come_back(tmp_path, loss):
    model = small_model(search=Beam(3, 0.5, min_length=1), copy_wordless=True)
    model.compile("adam", loss, schedule=Schedule(0.1, 5), metrics=["accuracy"])
    model.save(tmp_path / "model.keras")
    loaded = kseq.load_model(tmp_path / "model.keras")
    assert (loaded.search, loaded.codec) == (model.search, model.codec)
    assert (loaded.schedule, type(loaded.optimizer)) == (model.schedule, keras.optimizers.Adam)
    assert loaded.objective.get_config() == model.objective.get_config()


def test_a_foreign_model_is_refused(tmp_path):
    keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]).save(tmp_path / "other.keras")
    with pytest.raises(ValueError, match="not kseq's"):
        kseq.load_model(tmp_path / "other.keras")


def test_a_newer_format_asks_for_an_upgrade(keras_file, tmp_path):
    with pytest.raises(ValueError, match=r"format 3.*Upgrade"):
        kseq.load_model(rewritten(keras_file, tmp_path, lambda config: config.update(format=3)))


def test_a_function_that_is_not_registered_is_named_and_needed_only_to_train(tmp_path):
    def my_loss(targets, logits):
        return logits[..., 0]

    model = small_model()
    model.compile(loss=my_loss)
    model.save(tmp_path / "model.keras")
    with pytest.raises(ValueError, match=r"^Cannot load .*function 'my_loss'[^{]*$"):
        kseq.load_model(tmp_path / "model.keras")
    assert kseq.load_model(tmp_path / "model.keras", compile=False).codec == model.codec


def test_a_class_that_is_not_registered_is_named_and_not_imported(
    keras_file, tmp_path, monkeypatch
):
    (tmp_path / "theirs.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    foreign = {"module": "theirs", "class_name": "Encoder", "registered_name": "theirs>Encoder"}
    with pytest.raises(ValueError, match=r"needs theirs>Encoder.*--import"):
        kseq.load_model(rewritten(keras_file, tmp_path, lambda c: c["encoder"].update(foreign)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "imports",
    [
        "import kseq, keras",
        "import keras, kseq",
        pytest.param("import kseq.runtime, tensorflow, keras", marks=pytest.mark.exhaustive),
        pytest.param("import kseq.layers, keras", marks=pytest.mark.exhaustive),
    ],
)
def test_keras_loads_a_model_after_any_import_of_kseq(tmp_path, imports):
    model, path = small_model(), tmp_path / "model.keras"
    model.compile()
    model.save(path)
    code = f"{imports}; result = keras.saving.load_model(path).get_weights()"
    np.testing.assert_equal(in_fresh_process(code, path=path), model.get_weights())


def test_the_runtime_imports_neither_keras_nor_tensorflow():
    code = "import kseq.runtime; result = {'keras', 'tensorflow'} & set(sys.modules)"
    assert not in_fresh_process(code)
