"""The commands that make a file from others destroy none of them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import kseq
from kseq.testing.fresh import in_fresh_process
from kseq.testing.number_words import number_words
from tests.helpers import run_command


@pytest.fixture(autouse=True)
def folder(keras_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.keras", "b.keras"):
        shutil.copy(keras_file, name)
    Path("pairs.tsv").write_text("\n".join(map("\t".join, zip(*number_words(400), strict=True))))


@pytest.mark.parametrize(
    ("line", "link", "victim"),
    [
        ("ensemble a.keras b.keras --out ./b.keras", None, "b.keras"),
        ("export a.keras out.tflite", "out.tflite", "a.keras"),
        ("export a.keras out.tflite --check pairs.tsv", "out.tflite", "pairs.tsv"),
        ("calibrate a.keras pairs.tsv --out out.keras", "out.keras", "pairs.tsv"),
    ],
)
def test_an_output_that_is_an_input_is_refused(monkeypatch, capsys, line, link, victim):
    before = Path(victim).read_bytes()
    if link:
        Path(link).symlink_to(victim)
    status, _, message = run_command(line, monkeypatch, capsys)
    assert (status, Path(victim).read_bytes()) == (2, before)
    assert f"would destroy the input {victim}" in message


@pytest.mark.slow
def test_calibrating_in_place_keeps_the_optimizers_state(numbers_model, monkeypatch, capsys):
    line = "calibrate a.keras pairs.tsv --out a.keras --method temperature"
    assert run_command(line, monkeypatch, capsys)[0] == 0
    loaded = kseq.load_model("a.keras")
    assert loaded.calibrator is not None
    states = (
        [one.numpy() for one in model.optimizer.variables] for model in (loaded, numbers_model)
    )
    np.testing.assert_equal(*states)


@pytest.mark.slow
@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_save_that_fails_at_its_end_leaves_the_old_model(monkeypatch, capsys, failure):
    def fail(*_):
        raise failure

    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr(shutil, "copyfileobj", fail)
    line = "calibrate a.keras pairs.tsv --out a.keras --method temperature"
    assert run_command(line, monkeypatch, capsys)[0] in (2, 130)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_export_hides_the_gpus_before_tensorflow_starts(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    code = """
        import os
        from kseq.cli.main import run
        result = run(["export", "a.keras", "a.tflite"]), os.environ["CUDA_VISIBLE_DEVICES"]
    """
    assert in_fresh_process(code, without=["keras"]) == (2, "-1")
