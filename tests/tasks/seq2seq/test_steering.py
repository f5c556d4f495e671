"""Glossaries, and the completion of typed text."""

import pytest

import kseq
from kseq.data import Glossary
from kseq.search import Beam
from tests.helpers import run_command


@pytest.fixture(scope="module")
def model(keras_file):
    loaded = kseq.load_model(keras_file)
    loaded.max_source_length = loaded.max_target_length = 64
    loaded.search = Beam(2, max_length=64)
    return loaded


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
    # A term that does not fit the network's limit goes in as text.
    assert model.predict(["two three"], glossary={"two": "x" * 70}) == ["x" * 70 + " drei"]


def test_a_second_search_scores_the_output_with_its_terms(model):
    ((best,),) = model.generate(["one two"], glossary={"two": "vier"})
    assert best.raw_score == pytest.approx(model.score(["one two"], ["eins vier"])[0], abs=1e-3)


def test_typed_text_may_stop_anywhere(model):
    typed = ["", "ei", "eins ", "eins zw", "eins fü", "eins zwei drei"]
    found = model.predict(["one two three"] * 6, typed=typed)
    assert found.pop(4).startswith("eins fünf")
    assert found == ["eins zwei drei"] * 5


@pytest.mark.slow
def test_a_file_holds_a_glossary_and_is_steered_as_keras_is(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.save("model.keras")
    (tmp_path / "terms.csv").write_text("Source;Target\nthree;vier\n")
    export = "export model.keras model.tflite --quantize none --glossary terms.csv"
    assert run_command(export, monkeypatch, capsys)[0] == 0
    (expected,) = model.predict(["one two three"], typed=["fü"], glossary={"three": "vier"})
    line = "predict model.tflite --typed fü"
    assert run_command(line, monkeypatch, capsys, b"one two three")[1] == f"{expected}\n"
    assert expected.startswith("fünf ") and "vier" in expected

    # A host that knows no task runs the second search, and only when a term is missing.
    file, calls = kseq.runtime.load("model.tflite").file, []
    run = file.run
    file.run = lambda name, **inputs: calls.append(name) or run(name, **inputs)
    assert [*file.answer("three one three")] == [("vier eins vier", 0)]
    assert [*file.answer("one two")] == [("eins zwei", 0)]
    assert (calls.count("generate"), file.manifest["format"]) == (3, 2)


def test_a_file_without_prefixes_takes_a_glossary_but_no_typed_text(tflite_file):
    file = kseq.runtime.load(tflite_file)
    assert file.predict(["one two"], glossary={"two": "Zwo"}) == ["eins Zwo"]
    with pytest.raises(ValueError, match="takes no prefixes"):
        file.predict(["one"], typed=["ei"])


def test_a_term_with_two_translations_is_named_with_its_line(tmp_path):
    (tmp_path / "terms.tsv").write_text("dog\tHund\n\nDog\tKöter\n")
    with pytest.raises(ValueError, match=r"terms\.tsv, line 3: 'Dog' has two translations"):
        Glossary.read(tmp_path / "terms.tsv")
