import json
import subprocess
import sys
import time

import pytest

import kseq
from kseq.testing.number_words import number_words
from tests.helpers import run_command


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs `kseq` in a folder with some data. Returns the status, the output and the messages."""
    monkeypatch.chdir(tmp_path)
    sources, targets = number_words(400)
    (tmp_path / "en").write_text("\n".join(sources), "utf-8")
    (tmp_path / "de").write_text("\n".join(targets), "utf-8")
    (tmp_path / "pairs.tsv").write_text("\n".join(map("{}\t{}".format, sources, targets)), "utf-8")
    (tmp_path / "long").write_text("one\n\n" + "one " * 99)

    def command(line, *paths, stdin=""):
        return run_command(line.format(*paths), monkeypatch, capsys, stdin.encode())

    return command


def process(*arguments, **options):
    """`kseq` in a process of its own, in which importing any of `without` fails."""
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({options.pop('without', [])}));"
        "from kseq.__main__ import main; main()"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", code, *arguments], **pipes, **options)


def test_train_export_and_predict(command, tmp_path, converter_apart):
    status, out, err = command(
        "train seq2seq en de --valid en de --out m.keras --architecture gru"
        " --batch-tokens 256 --steps 150"
    )
    assert (status, out) == (0, "")
    assert "validating on 400" in err
    assert not (tmp_path / "m.keras.checkpoint").exists()
    assert "Same output as Keras" in command("export m.keras m.tflite --beam 1 --check en")[1]
    assert command("predict m.tflite --beam 1", stdin="three one\n") == (0, "drei eins\n", "")


@pytest.mark.slow
def test_training_goes_on_from_a_model_and_reports_skipped_lines(command, keras_file, tmp_path):
    table = tmp_path / "pairs.tsv"
    table.write_text("source\ttarget\n\none\t\n" + table.read_text("utf-8"), "utf-8")
    with pytest.warns(UserWarning, match=r"Skipped 1 of 401 training examples.*\(line 3\)"):
        _, _, err = command("train seq2seq pairs.tsv --from {} --steps 2 --out m.keras", keras_file)
    assert "val_loss" in err
    assert kseq.load_model("m.keras").optimizer.iterations.numpy() == 402


@pytest.mark.slow
def test_a_killed_run_resumes_quietly(command, keras_file, tmp_path):
    arguments = f"train seq2seq en de --from {keras_file} --out m.keras".split()
    killed, deadline = (
        process(*arguments, "--steps", "1000000", "--valid", "en", "de"),
        time.time() + 200,
    )
    while not any(tmp_path.glob("m.keras.from-*.checkpoint")) and time.time() < deadline:
        time.sleep(0.1)
    killed.kill()
    killed.communicate()
    _, err = process(*arguments, "--steps", "1", "--valid", "en", "de").communicate()
    assert [line.split()[0] for line in err.decode().splitlines()] == [
        "Training",
        "Resuming",
        "Wrote",
    ]


@pytest.mark.parametrize("file", ["keras_file", "tflite_file"])
def test_predict_writes_one_line_for_each_line(command, request, file):
    text = "one two\r\n\r\n \r\n-\r\n*\u2028*\r\nfive"
    status, out, _ = command("predict {}", request.getfixturevalue(file), stdin=text)
    assert (status, out) == (0, "eins zwei\n\n\n-\n* *\nfünf\n")


@pytest.mark.slow
def test_the_source_limit_of_a_trained_model_can_be_raised(command, keras_file):
    status, out, _ = command("predict {} long --max-source-length 100 --json", keras_file)
    assert (status, out.count("\n")) == (0, 3)


def test_predict_lists_results_as_json(command, keras_file):
    _, out, _ = command("predict {} --beam 3 --num-results 2 --json", keras_file, stdin="one\n")
    first, second = json.loads(out)
    assert (first["text"], first["truncated"]) == ("eins", False)
    assert second["score"] < first["score"] < 0


def test_a_file_predicts_without_keras_and_without_noise(tflite_file):
    device = process(
        "predict", tflite_file, without=["keras", "tensorflow"], env={"PYTHONIOENCODING": "ascii"}
    )
    assert device.communicate(b"five\n") == ("fünf\n".encode(), b"")


def test_evaluate_prints_scores(command, tflite_file, tmp_path):
    (tmp_path / "test.tsv").write_text("one\teins\n\ntwo\tdrei\ntwo\tzwei\nfour\teins\n")
    scores = json.loads(command("evaluate {} test.tsv --json", tflite_file)[1])
    assert (scores["outputs"], scores["sequence_error_rate"]) == (4, 50)
    _, out, _ = command("evaluate {} test.tsv --merge-references", tflite_file)
    assert "sequence error rate   33.33" in out
    assert "case:mixed" in out


def test_evaluate_names_a_title_that_is_no_pair(command, tflite_file, tmp_path):
    (tmp_path / "test.tsv").write_text("four\t\none\teins\n")
    status, out, err = command("evaluate {} test.tsv --json", tflite_file)
    assert (status, json.loads(out)["outputs"]) == (2, 1)
    assert "one empty side: line 1" in err


def test_inspect_describes_both_kinds_of_file(command, keras_file, tflite_file):
    assert (
        "TransformerDecoder(vocabulary_size=270, units=32" in command("inspect {}", keras_file)[1]
    )
    out = command("inspect {}", tflite_file)[1]
    for fact in ("int8", "TensorFlow Lite 2.17.0", "Beam(", "tokens int32[1, 16]"):
        assert fact in out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train seq2seq en long --out m.keras", "en has 400 lines but long has 3"),
        ("train seq2seq en --out m.keras", "en, line 1: expected 2 columns"),
        ("train seq2seq en de --out no/m.keras", "make the folder no"),
        ("train seq2seq en de --out m.h5", "end in .keras"),
        ("train seq2seq en de --out m.keras --size huge", "'huge' is not one of"),
        ("train seq2seq en de --out m.keras --minutes 0", "above 0"),
        ("train seq2seq en de --out m.keras --from {0} --size big", "--size describes a new"),
        ("train seq2seq en de", "--out"),
        ("export {1} m.tflite", "not a .keras file"),
        ("export {0} no/m.tflite", "make the folder no"),
        ("export {0} m.tflite --check long", "Line 3 is over"),
        ("predict none.tflite", "none.tflite: No such file"),
        ("predict none.keras", "none.keras: No such file"),
        ("predict en", "not a model"),
        ("predict {1} --beam 8", "Run `kseq export` with --beam 8"),
        ("predict {0} --beam 1 --length-penalty 1", "greedy"),
        ("predict {0} --num-results 2", "--json"),
        ("predict {0} --import nowhere", "Cannot import nowhere"),
        ("predict {0} --import nowhere/token.py", "No such file"),
        ("predict {1} --max-source-length 99", "exported with --max-source-length 16"),
        ("predict {1} en --encoding klingon", "klingon"),
        ("evaluate {1} en long", "en has 400 lines"),
        ("predict {1} --month-first", "--month-first is not an option"),
        ("train seq2seq --valid pairs.tsv en long --out m.keras", "en has 400 lines but long"),
        ("dance", "No such command"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(command, keras_file, tflite_file, line, message):
    status, out, err = command(line, keras_file, tflite_file)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_a_file_to_import_is_not_taken_for_a_module_of_its_name(
    command, keras_file, tmp_path, monkeypatch
):
    monkeypatch.setattr("sys.path", [*sys.path])  # Or later tests' processes would find this file.
    (tmp_path / "random.py").touch()
    assert (
        "another module is called random" in command("inspect {} --import random.py", keras_file)[2]
    )


def test_the_version_is_the_packages(command):
    assert command("--version") == (0, f"kseq {kseq.__version__}\n", "")
