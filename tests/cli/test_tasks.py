"""Each task from a file, through training and export, to answers."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import kseq
from kseq.tasks.caption.contract import flags
from kseq.tasks.parse.contract import number_trees
from kseq.testing.number_words import number_words

ENGLISH, GERMAN = number_words(300)
QUICKLY = "--steps 40 --batch-tokens 300 --learning-rate 0.02 --dropout 0 --size tiny --out m.keras"


@pytest.mark.slow
def test_classify(command):
    rows = (f"{text};{'007' if 'one' in text else 'no one'}\n" for text in ENGLISH)
    Path("a.csv").write_text("Text;Label\n" + "".join(rows))
    command(f"train classify a.csv --balanced --architecture rnn {QUICKLY}")
    command("calibrate m.keras a.csv --out m.keras")
    command("export m.keras m.tflite --quantize none")
    assert command("predict m.tflite", "two one\n\nfive\n") == "007\n\nno one\n"
    assert json.loads(command("predict m.tflite --json", "one"))["probabilities"]["007"] > 0.5
    assert json.loads(command("evaluate m.tflite a.csv --json"))["accuracy"] > 95
    assert "007, no one" in command("inspect m.tflite")
    assert command("predict m.tflite a.csv") == command("predict m.tflite", "\n".join(ENGLISH))
    assert "--beam is not an option" in command("predict m.tflite --beam 2", status=2)

    file, tokens = kseq.runtime.load("m.tflite").file, np.full((1, 512), 10**6, "int32")
    tokens[0, 0] = 5
    for length, status in [(1, 0), (2, 2), (0, 1), (513, 1)]:
        assert file.run("classify", tokens=tokens, length=np.int32([length]))["status"] == status


@pytest.mark.slow
def test_tag(command):
    pairs = (zip(*map(str.split, pair), strict=True) for pair in zip(ENGLISH, GERMAN, strict=True))
    Path("a.txt").write_text("\n".join("".join(f"{w} B-{t}\n" for w, t in one) for one in pairs))
    command(f"train tag a.txt --crf --architecture delay {QUICKLY}")
    command("export m.keras m.tflite")
    assert command("predict m.tflite", "five  one\n\n") == "B-fünf B-eins\n\n"
    assert json.loads(command("evaluate m.tflite a.txt --json"))["span_f1"] == 100


@pytest.mark.slow
def test_language_model(command):
    Path("a.txt").write_text("the dog barks\nthe cat purrs loudly\n" * 150)
    command(f"train lm a.txt --window 8 {QUICKLY}")
    command("export m.keras m.tflite --check a.txt")
    assert command("predict m.tflite", "the cat\n") == "purrs loudly\n"
    assert command("predict m.tflite --suggest 1", "the dog\n\n") == "barks\nthe\n"
    assert "--beam" in command("predict m.keras --suggest 1 --beam 2", status=2)
    # Only a state that outlasts the line end can know which animal is next.
    assert json.loads(command("evaluate m.tflite a.txt --json"))["perplexity"] < 2 ** (2 / 9)


def test_a_file_of_one_class_is_named(command):
    Path("a.csv").write_text("text,label\na,x\nb,x\n")
    assert "a.csv: A model needs at least two" in command(
        "train classify a.csv --out m.keras", status=2
    )


@pytest.mark.exhaustive
def test_parse(command):
    Path("a.trees").write_text("\n".join(number_trees(300)[1]))
    command(f"train parse a.trees --architecture gru --max-source-length 16 {QUICKLY}")
    command("export m.keras m.tflite --check a.trees --beam 1")
    assert command("predict m.tflite", "five two\n\n") == "(S (FIVE five) (P (TWO two)))\n\n"
    assert json.loads(command("evaluate m.tflite a.trees --json"))["f1"] > 95
    assert "2 of phrases, 5 of words" in command("inspect m.tflite")
    assert "follows its sentence" in command("predict m.keras --max-length 5", "one", status=2)


@pytest.mark.exhaustive
def test_caption_on_a_keras_nlp_backbone(command):
    from keras_nlp.models import ResNetBackbone

    ResNetBackbone([64], [7], [64, 8, 8], [1, 1, 1], [1, 2, 2], "basic_block").save_to_preset(
        "preset"
    )
    images, captions = flags(40)
    for number, image in enumerate(images):
        Image.fromarray(image).save(f"{number}.png")
    Path("a.csv").write_text(
        "path,caption\n" + "".join(f"{n}.png,{one}\n" for n, one in enumerate(captions))
    )
    command(f"train caption a.csv --backbone preset {QUICKLY}")
    command("export m.keras m.tflite --check a.csv --quantize none")
    assert command("predict m.tflite 0.png") == command("predict m.keras 0.png") != "\n"
    assert json.loads(command("evaluate m.tflite a.csv --json"))["outputs"] == 40
    assert "224 by 224" in command("inspect m.tflite")
    assert "Cannot read the image none.png" in command("predict m.tflite none.png", status=2)
