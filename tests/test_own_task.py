"""The task in `examples/own_task`, which kseq knows only through its registry."""

import importlib
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import kseq
from kseq.cli.main import run
from kseq.testing.fresh import in_fresh_process

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[1] / "examples" / "own_task"
sys.path.append(str(EXAMPLE))  # The contract runs this file in fresh processes, too.
script = importlib.import_module("train")
REVIEWS = ["the food was good", "the food was not good", "the view was awful and the room was fine"]
TRUE_STARS = [4.0, 2.5, 2.5]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rating")
    script.main(steps=200, folder=folder)
    (folder / "reviews.txt").write_text("\n".join(REVIEWS))
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return kseq.load_model(folder / "rating.keras")


def command(folder, line):
    """Runs `kseq` in a process that has not imported the task. Its files are in `folder`."""
    words = [folder / word if "." in word else word for word in line.split()]
    program = [sys.executable, "-m", "kseq", *words]
    return subprocess.run(program, capture_output=True, text=True, cwd=EXAMPLE)


def test_the_model_learns_the_true_stars_from_noisy_ones(model):
    reviews, stars = script.toy_reviews(200, seed=2)
    assert np.abs(model.predict(reviews) - stars).mean() < 0.1 < 0.5 < stars.std()
    assert model.predict(REVIEWS) == pytest.approx(TRUE_STARS, abs=0.25)


def test_the_loss_is_the_weighted_squared_error_whatever_the_padding(model):
    stars, weights = [1, 5, 3], [1.0, 0.0, 3.0]
    expected = np.average(np.subtract(model.predict(REVIEWS), stars) ** 2, weights=weights)
    loss = model.evaluate(REVIEWS, stars, sample_weight=weights, verbose=0)
    assert loss == pytest.approx(expected, rel=1e-4)
    examples = list(map(model.encode_example, REVIEWS, stars))
    tight, padded = model.collate(examples), model.collate(examples, (5, 16))
    losses = [float(model.compute_loss(x, y, model(x))) for x, y in (tight, padded)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


def test_fit_names_a_bad_example(model):
    with pytest.raises(ValueError, match=r"(?s)(?=.*line 2)(?=.*from 1 to 5, not 9)"):
        model.fit(REVIEWS, [4, 9, 2.5])


def test_a_fresh_process_reloads_and_exports_and_the_file_needs_no_keras(folder, model):
    # One process does all that needs Keras, which is slow to import.
    error, status, reloaded = in_fresh_process(
        """
        import os, kseq
        from kseq.cli.main import run
        os.chdir(folder)
        try:
            kseq.load_model("rating.keras")
        except ValueError as error:
            result = [str(error)]
        result.append(run(line.split()))  # Its --import is the only import of the package.
        result.append(kseq.load_model("rating.keras").predict(reviews))
        """,
        folder=folder,
        line="export rating.keras float.tflite --quantize none --check reviews.txt --import rating",
        reviews=REVIEWS,
    )
    assert "needs rating>Rater" in error and "--import" in error
    assert status == 0
    assert reloaded == pytest.approx(model.predict(REVIEWS), abs=1e-5)

    stars = in_fresh_process(
        "import kseq, rating; result = kseq.runtime.load(path).predict(reviews)",
        without=["tensorflow", "keras"],
        path=folder / "float.tflite",
        reviews=REVIEWS,
    )
    assert stars == pytest.approx(model.predict(REVIEWS), abs=1e-4)


def test_a_wrong_file_is_refused(model, tmp_path, monkeypatch):
    export = importlib.import_module("rating.export")
    plan = export.export_plan(model)
    right = plan.signatures["rate"]
    wrong = replace(
        right, function=lambda tokens: {"stars": right.function(tokens)["stars"] + 0.01}
    )
    monkeypatch.setattr(export, "export_plan", lambda _: replace(plan, signatures={"rate": wrong}))
    with pytest.raises(kseq.export.ExportError, match=r"largest error in stars is 0\.01, above"):
        kseq.export.to_tflite(model, tmp_path / "wrong.tflite")
    assert list(tmp_path.iterdir()) == []


def test_a_manifest_may_have_any_keys_but_kseqs_own(model, tmp_path, monkeypatch, capsys):
    export, path = importlib.import_module("rating.export"), tmp_path / "keys.tflite"
    plan = export.export_plan(model)
    monkeypatch.setattr(export, "export_plan", lambda _: plan)
    plan.manifest.update(scores="sigmoid", search="none", lengths=[1], codec={})
    kseq.export.to_tflite(model, path)
    assert run(["inspect", str(path)]) == 0
    assert "sigmoid" not in capsys.readouterr().out
    plan.manifest["format"] = "stars"
    with pytest.raises(kseq.export.ExportError, match="'format' is kseq's own"):
        kseq.export.to_tflite(model, path)


def test_the_commands_run_the_file_with_import(folder, model):
    lines = command(folder, "predict rating.tflite reviews.txt --import rating").stdout
    assert list(map(float, lines.split())) == pytest.approx(model.predict(REVIEWS), abs=0.02)
    facts = command(folder, "inspect rating.tflite --import rating").stdout
    assert "a review of at most 32 tokens" in facts


def test_the_commands_run_the_keras_model(folder, model, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    assert run(["predict", "rating.keras", "reviews.txt", "--json"]) == 0
    stars = list(map(json.loads, capsys.readouterr().out.split()))
    assert stars == pytest.approx(model.predict(REVIEWS))
    assert run(["inspect", "rating.keras"]) == 0
    assert "a review of at most 32 tokens" in capsys.readouterr().out


def test_predict_answers_the_other_lines_and_names_a_bad_one(folder, model, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    Path("gap.txt").write_text(f"{REVIEWS[0]}\n\n{REVIEWS[1]}\n")
    assert run(["predict", "rating.tflite", "gap.txt", "--import", str(EXAMPLE / "rating")]) == 2
    written, error = capsys.readouterr()
    first, blank, last = written.splitlines()
    assert [float(first), float(last)] == pytest.approx(model.predict(REVIEWS[:2]), abs=0.02)
    assert blank == "" and "line 2. A review must be text" in error


def test_a_name_cannot_be_taken_from_another_task():
    with pytest.raises(ValueError, match=r"belongs to kseq\.tasks\.caption"):
        kseq.register_task("caption", "rating")


class TestRater(kseq.testing.ModelContract):
    steps = 100

    def new_model(self):
        reader = script.ReviewReader(kseq.Tokenizer.learn(self.training_data()[0], kind="word"))
        return script.Rater(
            kseq.networks.ConvEncoder(16, num_layers=1, dropout=0.0), reader, units=16
        )

    def training_data(self):
        return script.toy_reviews(640, seed=0)

    def inputs(self):
        return REVIEWS

    def assert_same(self, first, second):
        assert first == pytest.approx(second, abs=1e-3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict rating.tflite reviews.txt", "import its package first (for commands: --import"),
        ("evaluate rating.tflite reviews.txt --import rating", "has no measures"),
    ],
)
def test_a_command_that_cannot_run_says_why_in_one_line(folder, line, message):
    refused = command(folder, line)
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
    assert "'rating'" in refused.stderr and message in refused.stderr
