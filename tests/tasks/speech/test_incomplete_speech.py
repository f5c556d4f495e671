"""A recording that is read only in part, or a text that is cut, is an error unless allowed."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

import kseq
from kseq.search import Beam, Greedy
from tests.helpers import run_command
from tests.stored.files import FOLDER, load_keras_file

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CTC = FOLDER / "speech_ctc.int8.tflite"


@pytest.fixture(autouse=True)
def recordings(tmp_path, monkeypatch):
    """In `cut.wav`, "low high" is all that is left of a longer recording."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(FOLDER / "middle.wav", "middle.wav")
    sound, rate = soundfile.read(FOLDER / "low-high.wav")
    soundfile.write("cut.wav", np.pad(sound, (0, 4 * rate)), rate)
    Path("cut.wav").write_bytes(Path("cut.wav").read_bytes()[: -7 * rate])


@pytest.mark.parametrize("task", ["speech_ctc", "speech_attention", "whisper"])
def test_a_file_that_cannot_be_read_to_its_end_is_an_error(task):
    model = kseq.runtime.load(FOLDER / f"{task}.int8.tflite")
    clips, names = ["gone.wav", "middle.wav", "cut.wav"], r"gone\.wav.*cut\.wav"
    with pytest.raises(kseq.IncompleteError, match=names) as raised:
        model.predict(clips)
    assert raised.value.result[:2] == ["", "middle"]
    assert raised.value.result[2].startswith("low")
    with pytest.warns(UserWarning, match=r"gone\.wav|cut\.wav"):
        assert model.predict(clips, strict=False) == raised.value.result
    with pytest.raises(kseq.IncompleteError, match=names) as raised:
        model.transcribe(clips)
    assert [bool(heard.error) for heard in raised.value.result] == [True, False, True]


def test_an_unread_file_is_not_taken_for_one_without_a_command():
    with pytest.raises(kseq.IncompleteError, match=r"gone\.wav") as raised:
        kseq.runtime.load(CTC).match(["gone.wav", "middle.wav"], ["middle"])
    assert [match.phrase for match in raised.value.result] == [None, "middle"]


def test_a_text_that_the_models_limit_cuts_is_an_error_but_is_scored(monkeypatch, capsys):
    model, clips = load_keras_file("speech_attention", compile=False), [FOLDER / "low-high.wav"]
    model.search = Greedy(max_length=1)
    assert model.predict(clips) == ["low"]

    model.search, model.max_target_length = Beam(2), 1
    with pytest.raises(kseq.IncompleteError, match=r"cut short.*clip 2\.") as raised:
        model.predict(["middle.wav", *clips])
    assert raised.value.result == ["middle", "low"]
    assert kseq.evaluation.evaluate_speech(model, clips, ["low high"]).word_error_rate == 50
    assert model.make_output_scorer(clips, ["middle"])().word_error_rate == 100

    model.save("short.keras")
    status, out, err = run_command(f"predict short.keras {clips[0]} --json", monkeypatch, capsys)
    assert (status, json.loads(out)["text"]) == (2, "low")
    assert "low-high.wav is cut short" in err


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", {"clips": 1, "word_error_rate": 0}),
        ("--phrases phrases.txt", {"commands": 1, "missed": 0}),
    ],
)
def test_an_unread_file_does_not_count_against_the_model(flags, expected, monkeypatch, capsys):
    Path("test.csv").write_text("path,text\nmiddle.wav,middle\ngone.wav,middle\n")
    Path("phrases.txt").write_text("middle\n")
    status, out, err = run_command(f"evaluate {CTC} test.csv --json {flags}", monkeypatch, capsys)
    assert status == 2 and json.loads(out).items() >= expected.items()
    assert "leave out 1 of 2 clips" in err and "gone.wav" in err


def test_no_readable_file_gives_no_score():
    with pytest.raises(ValueError, match=r"no clip to score.*gone\.wav"):
        kseq.evaluation.evaluate_speech(kseq.runtime.load(CTC), ["gone.wav"], ["a"], strict=False)
