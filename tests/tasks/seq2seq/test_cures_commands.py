import json
import shutil

import pytest

from kseq.testing.number_words import number_words
from tests.helpers import run_command


@pytest.fixture
def command(keras_file, tflite_file, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(keras_file, "m.keras")
    shutil.copy(tflite_file, "m.tflite")
    pairs = zip(*number_words(250, seed=3), strict=True)
    (tmp_path / "pairs.tsv").write_text("".join(f"{one}\t{other}\n" for one, other in pairs))
    (tmp_path / "few.tsv").write_text("one\teins\n")
    (tmp_path / "list.txt").write_text("zwei eins\nfünf\n")
    (tmp_path / "empty.txt").write_text("\n")
    return lambda line: run_command(line, monkeypatch, capsys, b"two one one\n")


@pytest.mark.exhaustive
def test_calibrate_join_diagnose_and_refine(command, tmp_path):
    assert command("calibrate m.keras pairs.tsv --method temperature --out c.keras")[0] == 0
    assert command("ensemble c.keras c.keras --out e.keras")[0] == 0
    (found,) = json.loads(command("predict e.keras --json --allow list.txt")[1])
    assert (found["text"], 0 < found["confidence"] < 0.5) == ("zwei eins", True)
    assert "calibrated" in command("inspect e.keras")[1]
    status, out, said = command("evaluate m.keras few.tsv --report r.html --widths 1,2")
    assert (status, "BLEU" in out, "At beam 2" in said) == (0, True, True)
    assert (tmp_path / "r.html").read_text().count("<img") == 4
    refine = "train seq2seq pairs.tsv --from m.keras --objective global --steps 1 --out g.keras"
    assert command(refine)[0] == 0
    assert "invalid for a globally normalised" in command("predict g.keras --beam 1")[2]


def test_a_prefix_with_another_search(command):
    out = command("predict m.keras --search sample --top-k 1 --prefix vier --ban list.txt")[1]
    assert out.startswith("vier ")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("calibrate m.keras few.tsv --out c.keras", "too few to calibrate"),
        ("predict m.keras --allow empty.txt", "allowed outputs is empty"),
        ("predict m.keras --top-k 3", "--top-k needs --search"),
        ("predict m.keras --search exact --beam 3", "--beam is not an option"),
        ("predict m.tflite --search mbr", "needs the .keras file"),
        ("predict m.tflite --no-repeats 2", "kseq export"),
        ("predict m.tflite --prefix eins", "takes no prefixes"),
        ("evaluate m.tflite pairs.tsv --report r.html", "needs the .keras file"),
        ("train seq2seq pairs.tsv --objective risk --out x.keras", "Give one with --from"),
        ("train reply pairs.tsv --out x.keras", "columns context and response"),
    ],
)
def test_mistakes_are_one_line(command, line, cause):
    status, out, said = command(line)
    assert (status, out, said.count("\n")) == (2, "", 1)
    assert cause in said
