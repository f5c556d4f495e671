"""That the examples learn. `tests/docs/test_scripts.py` runs each of them, in less time."""

import re
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image

from examples import (
    caption,
    conversation,
    gradient_through_time,
    hindi,
    keyboard,
    long_memory,
    parse,
    parts_of_speech,
    sentiment,
    wmt14,
)
from kseq.tasks.caption.contract import flags
from kseq.tasks.parse.contract import number_trees
from kseq.testing.number_words import number_words

ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, cwd=ROOT, **options
    )


@pytest.mark.exhaustive
def test_own_classes_fit_reload_export_and_work_in_commands(tmp_path):
    out = python("examples/own_classes.py", "--folder", tmp_path, check=True).stdout
    assert out.startswith("1999-03-03")
    assert int(re.search(r"rewrites (\d+) of 100", out)[1]) >= 95

    predict = ["-m", "kseq", "predict", tmp_path / "dates.keras"]
    assert "needs own_classes>CosineAttention" in python(*predict, input="").stderr
    run = python(*predict, "--import", "examples/own_classes.py", input="9 May 2001\n")
    assert (run.stdout, run.stderr) == ("2001-05-09\n", "")


@pytest.mark.parametrize("package", ["kseq", "kseq.runtime", "kseq.cli", "kseq.evaluation"])
def test_importing_is_lazy(package):
    code = f"import sys, {package}; print({{'keras', 'tensorflow', 'jiwer'}} & set(sys.modules))"
    assert python("-c", code).stdout == "set()\n"


def test_help_loads_no_numerical_library():
    run = python("-X", "importtime", "-m", "kseq", "--help", check=True)
    assert "typer" in run.stderr
    assert "numpy" not in run.stderr


@pytest.mark.exhaustive
def test_the_wmt14_recipe_runs_at_a_toy_size_with_the_papers_rates(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(wmt14.SHAPES, "base", (16, 1, 2, 32))
    monkeypatch.chdir(tmp_path)
    for name, lines in zip("ab", number_words(30), strict=True):
        Path(name).write_text("\n".join(lines))
    line = "--sources a a --targets b b --valid a b --test a b --updates 3 --accumulate 2"
    wmt14.main(line.split())
    assert capsys.readouterr().out.startswith("BLEU ")
    optimizer = wmt14.kseq.load_model("wmt14.keras").optimizer
    assert float(optimizer.learning_rate) == pytest.approx(16**-0.5 * 4 * 4000**-1.5)
    assert float(wmt14.InverseRoot(512)(3999)) == pytest.approx(6.99e-4, rel=1e-3)


def test_a_linear_cells_gradient_shrinks_by_its_weight_at_each_step():
    weights = keras.initializers.Identity(0.5)
    cell = keras.layers.SimpleRNNCell(3, None, recurrent_initializer=weights)
    norms = gradient_through_time.gradient_norms(cell, np.ones((1, 4, 2), "float32"))
    assert norms == pytest.approx([0.125, 0.25, 0.5, 1])


@pytest.mark.exhaustive
def test_the_examples_of_cells_labels_and_language_run(tmp_path, capsys):
    gradient_through_time.main(tmp_path / "gradient.png")
    norms = list(map(float, re.findall(r"(\S+) at the first", capsys.readouterr().out)))
    small, large, lstm, gru, *kept = norms
    assert max(small, lstm, gru) < 1e-4 and large > 1e4 and all(0.1 < norm < 10 for norm in kept)
    long_memory.main([3], steps=60, cells=["gru", "echo"])
    gru, echo = map(float, re.findall(r"\d+\.\d", capsys.readouterr().out))
    assert min(gru, echo) > 90

    (lines, german), data, out = number_words(200), tmp_path / "data", tmp_path / "model.tflite"
    data.write_text("text,label\n" + "".join(f"{one},{'one' in one}\n" for one in lines))
    sentiment.main(data, data, data, out, epochs=60)
    data.write_text(
        "".join(f"{a.split()[0]} {b.split()[0]}\n\n" for a, b in zip(lines, german, strict=True))
    )
    parts_of_speech.main(data, data, out, epochs=40)
    assert capsys.readouterr().out.count("accuracy 100.0%") == 2
    data.write_text("one two three\n" * 100)
    keyboard.main(data, "one two", out, steps=40)
    assert re.search(r"^two +two .* after t: two three$", capsys.readouterr().out, re.M)


@pytest.mark.exhaustive
def test_the_examples_of_trees_pictures_hindi_and_conversation_run(tmp_path, capsys):
    data, other, out = tmp_path / "data", tmp_path / "other", tmp_path / "model.tflite"
    data.write_text("\n".join(number_trees(100)[1]))
    parse.main(data, data, out, steps=60)
    assert float(re.search(r"F1 (\S+)", capsys.readouterr().out)[1]) > 90

    images, captions = flags(100)
    for number, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / f"{number}.png")
    data.write_text(
        "path,caption\n" + "".join(f"{n}.png,{one}\n" for n, one in enumerate(captions))
    )
    backbone = keras.layers.Conv2D(32, 8)
    caption.main(data, tmp_path, epochs=60, backbone=backbone, image_size=8, dropout=0.0)
    assert float(re.search(r"p = (\S+)", capsys.readouterr().out)[1]) < 0.05

    lines = number_words(100)[0]
    data.write_text("\n".join(lines))
    other.write_text("\n".join("क्\u200dष पाँच" for _ in lines))
    hindi.main(data, other, out, steps=60)
    assert capsys.readouterr().out.endswith("-> क्\u200dष पाँच\n")
    data.write_text("context,response\n" + "".join(f"{one},Yes.\n" for one in lines))
    conversation.main(data, pairs=50, steps=60)
    assert capsys.readouterr().out.count("likeliest: Yes.") == 3
