import json

import numpy as np
import pytest

import kseq
from tests.helpers import assert_close, run_command, small_embedder
from tests.stored.files import NEWEST

TEXTS = ["one two three", "five", "four four one five two", "one " * 14]


@pytest.fixture(scope="module")
def model():
    return small_embedder()


def test_a_vector_is_the_unit_mean_of_the_memory_whatever_else_is_in_the_batch(model):
    for text, vector in zip(TEXTS, model.embed(TEXTS), strict=True):
        ids = [*model.tokenizer.encode(text.strip()), model.tokenizer.special_ids.end]
        mean = np.mean(model.encoder(np.int32([ids]))[0], axis=0)
        assert_close(vector, mean / np.linalg.norm(mean))
    assert model.predict([]).shape == (0, 16)


def test_a_blank_text_gets_zeros_and_a_long_one_is_named(model):
    assert not model.embed([" "]).any()
    with pytest.raises(kseq.IncompleteError, match="Line 2 is over the model's limit") as raised:
        model.embed(["five", "one " * 15])
    assert raised.value.result.any(axis=1).tolist() == [True, False]
    with pytest.raises(ValueError, match="must be a list"):
        model.embed("five")


def test_what_an_embedder_cannot_do_is_refused(model):
    with pytest.raises(ValueError, match="at most 15 tokens"):
        model.max_source_length = 16
    with pytest.raises(ValueError, match="no training of its own"):
        model.fit(TEXTS, TEXTS)


@pytest.mark.slow
def test_the_commands_export_a_file_that_gives_the_same_vectors(
    model, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    model.save("m.keras")
    (tmp_path / "texts.csv").write_text("id,text\n" + "".join(f"1,{text}\n" for text in TEXTS))

    def kseq_(line):
        status, out, errors = run_command(line, monkeypatch, capsys)
        assert status == 0, errors
        return out.splitlines()

    kseq_("export m.keras m.tflite --quantize none --check texts.csv")
    expected = model.embed(TEXTS)
    assert_close(np.loadtxt(kseq_("predict m.keras texts.csv")), expected)
    lines = kseq_("predict m.tflite texts.csv --json")
    assert_close(np.array([*map(json.loads, lines)]), expected)


def test_inspect_describes_the_vectors(monkeypatch, capsys):
    status, out, _ = run_command(f"inspect {NEWEST}/embed.int8.tflite", monkeypatch, capsys)
    assert status == 0 and "32 numbers" in out
