"""Glossaries, and the completion of typed text."""

import pytest

import kseq
from kseq.data import Glossary
from kseq.search import Beam
from kseq.tasks.seq2seq.data.glossary import missing_terms
from tests.helpers import run_command


@pytest.fixture(scope="module")
def model(keras_file):
    loaded = kseq.load_model(keras_file)
    loaded.max_source_length = loaded.max_target_length = 64
    loaded.search = Beam(2, max_length=64)
    return loaded


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        ("A Hot Dog, hot dogs, a DOG.", ["Würstchen", "Hund"]),
        (
            "See https://a.example/dog?x=1, or (www.b.example).",
            ["https://a.example/dog?x=1", "www.b.example"],
        ),
        (
            "%1$s: %.2f, %(n)d {name} {{x}} ${y} {}",
            ["%1$s", "%.2f", "%(n)d", "{name}", "{{x}}", "${y}", "{}"],
        ),
        ("50%discount, 5 % of it, me@a.example.", ["me@a.example"]),
        ("%1$dMB, %dx%d, Level 1%s, %,d %% %{a}", ["%1$d", "%d", "%d", "%s", "%,d", "%%", "%{a}"]),
        ("{user.name} {{ name }}", ["{user.name}", "{{ name }}"]),
        (
            "http://a.example/Dog_(film). 看http://b.example了",
            ["http://a.example/Dog_(film)", "http://b.example"],
        ),
        ("Give us the US driver’s seat", ["USA", "Sitz"]),
        ("我的猫很好", ["cat"]),
        ("घरों में, घर में", ["house"]),
    ],
)
def test_terms_are_whole_words_and_the_longest_wins(text, targets):
    terms = {"dog": "Hund", "hot dog": "Würstchen", "猫": "cat", "घर": "house", "US": "USA"}
    glossary = Glossary({**terms, "driver's seat": "Sitz"})
    assert [term.target for term in glossary.terms_in(text)] == targets


def test_a_part_of_one_translation_does_not_count_as_another():
    terms = Glossary({"dog": "Hund", "hot dog": "heißer Hund"}).terms_in("a dog, a hot dog")
    assert missing_terms(terms, "Heißer Hund, Hunde") == terms[:1]
    assert missing_terms(terms, "Hund, heißer Hund") == []


def test_a_term_takes_the_place_of_the_models_own_word(model):
    sources = ["one two three", "four five", "three one three", ""]
    assert model.predict(sources, glossary={"Three": "vier"}) == [
        "eins zwei vier",
        "vier fünf",
        "vier eins vier",
        "",
    ]


def test_what_the_model_never_saw_survives_whole(model):
    source = "one %1$s two http://a.example/b %1$s"
    words = model.predict([source], glossary={"two": "Zwo"})[0].split()
    assert [words.count(one) for one in ("%1$s", "Zwo", "http://a.example/b")] == [2, 1, 1]
    with pytest.raises(kseq.IncompleteError, match="cut short") as raised:
        model.generate(["two three"], glossary={"two": "x" * 63})
    (full,) = raised.value.result[0]
    assert (full.text, full.truncated) == ("x" * 63, True)
    with pytest.raises(ValueError, match="Line 2: the output has no room"):
        model.predict(["one", "two three"], glossary={"two": "x" * 40, "three": "y" * 40})


def test_typed_text_may_stop_anywhere(model):
    typed = ["", "ei", "eins ", "eins zw", "eins fü", "eins zwei drei"]
    found = model.predict(["one two three"] * 6, typed=typed)
    assert found.pop(4).startswith("eins fünf")
    assert found == ["eins zwei drei"] * 5


@pytest.mark.slow
def test_a_file_is_steered_as_keras_is(model, tflite_file, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    kseq.export.to_tflite(model, "model.tflite", "none", ["one two"], prefixes=True)
    (tmp_path / "terms.csv").write_text("Source;Target\nthree;vier\n")
    line = "predict model.tflite --glossary terms.csv --typed fü"
    (expected,) = model.predict(["one two three"], typed=["fü"], glossary={"three": "vier"})
    assert run_command(line, monkeypatch, capsys, b"one two three")[1] == f"{expected}\n"
    assert expected.startswith("fünf ") and "vier" in expected
    with pytest.raises(ValueError, match="takes no prefixes"):
        kseq.runtime.load(tflite_file).predict(["one"], glossary={})


def test_a_term_with_two_translations_is_named_with_its_line(tmp_path):
    (tmp_path / "terms.tsv").write_text("dog\tHund\n\nDog\tKöter\n")
    with pytest.raises(ValueError, match=r"terms\.tsv, line 3: 'Dog' has two translations"):
        Glossary.read(tmp_path / "terms.tsv")
