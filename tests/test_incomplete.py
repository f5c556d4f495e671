"""An output or a score that lacks a part is an error, unless the caller allows it.

The stored models translate number words, with a token for each word.
"""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

import kseq
from kseq.search import Ban, Beam, Exact, Greedy, Mbr, Sampling
from tests.helpers import run_command
from tests.stored.files import FOLDER, load_keras_file

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SOURCES = ["one", "one two three", "five four"]
CUT = ["eins", "eins zwei", "fünf vier"]  # The last has exactly two tokens, and is whole.


@pytest.fixture(scope="module")
def two_tokens():
    model = load_keras_file("seq2seq", compile=False)
    model.max_target_length, model.search = 2, Greedy()
    return model


@pytest.fixture(scope="module")
def two_token_file(two_tokens, tmp_path_factory):
    path = tmp_path_factory.mktemp("cut") / "model.tflite"
    kseq.export.to_tflite(two_tokens, path, "none", SOURCES)
    return path


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda line, stdin="": run_command(line, monkeypatch, capsys, stdin.encode())


@pytest.mark.parametrize("exported", [False, True])
def test_an_output_that_the_models_limit_cuts_is_an_error(two_tokens, exported, request):
    model = kseq.runtime.load(request.getfixturevalue("two_token_file")) if exported else two_tokens
    with pytest.raises(kseq.IncompleteError, match=r"1 of 3 outputs .* line 2\.") as raised:
        model.predict(SOURCES)
    assert raised.value.result == CUT
    with pytest.warns(UserWarning, match=r"line 2\."):
        assert model.predict(SOURCES, strict=False) == CUT
    with pytest.raises(kseq.IncompleteError, match=r"line 2\.") as raised:
        model.generate(SOURCES)
    flags = [(best.truncated, best.cut_short) for (best,) in raised.value.result]
    assert flags == [(False, False), (True, True), (True, False)]


def test_a_paragraph_is_incomplete_if_one_sentence_is(two_tokens):
    with pytest.raises(kseq.IncompleteError, match=r"line 1\."):
        two_tokens.predict(["Five three four. One."])


def test_a_glossary_does_not_hide_that_an_output_was_cut():
    model = load_keras_file("seq2seq", compile=False)
    model.max_target_length, model.search = 4, Greedy()
    # The term is shorter than the words that it replaces, so the output ends below the limit.
    with pytest.raises(kseq.IncompleteError) as raised:
        model.predict(["one two three four one"], glossary={"two three": "fünf"})
    assert len(raised.value.result[0].split()) < 4


@pytest.mark.parametrize(
    "search", [Greedy(max_length=2), Mbr(Sampling(top_k=1, num_results=2, max_length=2))]
)
def test_an_output_may_stop_at_the_length_that_was_asked_for(search):
    assert load_keras_file("seq2seq", compile=False).predict(SOURCES, search=search) == CUT


@pytest.fixture(scope="module")
def language_models(tmp_path_factory):
    """One in Keras and its file. They write at most two words, and never "six"."""
    model, path = load_keras_file("lm", compile=False), tmp_path_factory.mktemp("lm") / "m.tflite"
    model.max_target_length, model.constraints = 2, [Ban(["six"])]
    kseq.export.to_tflite(model, path, "none", ["one"])
    return model, kseq.runtime.load(path)


@pytest.mark.slow
def test_a_continuation_may_stop_at_the_limit(language_models):
    assert [model.predict(["one"]) for model in language_models] == [["two three"]] * 2


def test_an_output_that_is_not_proven_best_is_whole():
    model = load_keras_file("seq2seq", compile=False)
    with pytest.warns(UserWarning, match="not proven best"):
        found = model.predict(["one two three"], search=Exact(1, 10.0, max_length=9))
    assert found[0].startswith("eins zwei drei")


def test_a_caption_that_is_cut_is_an_error_but_is_scored():
    model, pictures = load_keras_file("caption", compile=False), [FOLDER / "flag-1.png"]
    assert model.predict(pictures, search=Beam(1, max_length=1)) == ["all"]
    model.codec, model.search = replace(model.codec, max_target_length=1), Greedy()
    with pytest.raises(kseq.IncompleteError, match="line 1"):
        model.predict(pictures)
    with pytest.warns(UserWarning, match="cut short"):
        scores = kseq.evaluation.evaluate_captions(model, pictures, ["all green"])
    assert scores.word_error_rate == 50


@pytest.mark.parametrize("flag", ["", "--json"])
def test_the_command_writes_every_line_and_names_the_cut_ones(command, two_token_file, flag):
    status, out, err = command(f"predict {two_token_file} {flag}", "\n".join(SOURCES))
    lines = out.splitlines()
    if flag:
        assert [json.loads(line)[0]["cut_short"] for line in lines] == [False, True, False]
        lines = [json.loads(line)[0]["text"] for line in lines]
    assert (status, lines) == (2, CUT)
    assert err.count("\n") == 1 and "line 2." in err


LONG = "one " * 600
FILES = ["seq2seq", "lm", "reply", "classify", "tag", "parse"]


def opened(task, suffix="int8.tflite"):
    if suffix == "keras":
        return load_keras_file(task, compile=False)
    return kseq.runtime.load(FOLDER / f"{task}.{suffix}")


@pytest.mark.parametrize(
    ("task", "suffix"),
    [*((task, "int8.tflite") for task in FILES), ("reply", "keras"), ("classify", "keras")],
)
@pytest.mark.parametrize("bad", [LONG, None], ids=["long", "missing"])
def test_an_input_that_cannot_be_read_does_not_cost_the_others(task, suffix, bad):
    model, blank = opened(task, suffix), {"classify": None, "tag": []}.get(task, "")
    first, last = model.predict(["one two", "three"])
    with pytest.raises(kseq.IncompleteError, match=r"1 of 3 inputs .*: line 2\.") as raised:
        model.predict(["one two", bad, "three"])
    assert raised.value.result == [first, blank, last]
    with pytest.warns(UserWarning, match=r"line 2\."):
        assert model.predict(["one two", bad, "three"], strict=False) == [first, blank, last]


@pytest.mark.parametrize("task", FILES)
@pytest.mark.parametrize("flag", ["", "--json"])
def test_the_command_keeps_lines_aligned_and_names_the_file(command, tmp_path, task, flag):
    (tmp_path / "good").write_text("one two\n\nthree\n")
    (tmp_path / "bad").write_text(f"one two\n{LONG}\nthree\n")
    status, out, err = command(f"predict {FOLDER / task}.int8.tflite good bad good {flag}")
    lines = out.splitlines()
    assert (status, len(lines), err.count("\n")) == (2, 9, 1)
    assert lines[0] == lines[3] == lines[6] != "" and lines[2] == lines[5] == lines[8] != ""
    assert flag or lines[4] == ""
    assert err.startswith("kseq: bad: 1 of 3 inputs") and "line 2." in err and "is over" in err


def test_a_picture_that_cannot_be_read_keeps_its_line(command, tmp_path):
    good, model = FOLDER / "flag-1.png", opened("caption")
    (tmp_path / "cut.png").write_bytes(good.read_bytes()[:-30])
    (caption,) = model.predict([good])
    status, out, err = command(f"predict {FOLDER}/caption.int8.tflite", f"cut.png\n\n{good}\n")
    assert (status, out.splitlines()) == (2, ["", "", caption])
    assert "1 of 3 inputs" in err and "cut.png" in err
    with pytest.raises(kseq.IncompleteError, match=r"leave out 1 of 2.*cut\.png") as raised:
        kseq.evaluation.evaluate_captions(model, ["cut.png", good], ["a", caption])
    assert (raised.value.result.outputs, raised.value.result.word_error_rate) == (1, 0)


@pytest.mark.parametrize(
    ("task", "name", "text", "key"),
    [
        ("seq2seq", "t.tsv", "one\teins\n{long}\teins\n", "outputs"),
        ("reply", "t.csv", "context,response\nfive,fünf fünf\n{long},fünf fünf\n", "pairs"),
        ("classify", "t.csv", "text,label\none,{label}\n{long},{label}\n", "count"),
        ("parse", "t.trees", "(S (N one))\n(S " + "(N one) " * 600 + ")\n", "count"),
    ],
    ids=["seq2seq", "reply", "classify", "parse"],
)
def test_scores_of_a_part_are_shown_with_status_2(command, tmp_path, task, name, text, key):
    label = task == "classify" and opened(task).labels[0]
    (tmp_path / name).write_text(text.format(long=LONG, label=label), "utf-8")
    status, out, err = command(f"evaluate {FOLDER / task}.int8.tflite {name} --json")
    assert (status, json.loads(out)[key]) == (2, 1)
    assert "leave out 1 of 2 pairs" in err and "is over" in err


def test_a_missing_reference_is_not_scored_as_the_word_nan():
    with pytest.raises(kseq.IncompleteError, match=r"empty side: lines 2, 3\.") as raised:
        kseq.evaluation.evaluate_text(opened("seq2seq"), ["one"] * 3, ["eins", float("nan"), None])
    assert raised.value.result.word_error_rate == 0


def test_a_banned_word_in_other_tokens_is_withheld():
    model = load_keras_file("seq2seq", compile=False)
    tokenizer, ban = model.codec.target_tokenizer, [Ban(["eins"])]
    pieces = tokenizer.vocabulary()
    in_bytes = [pieces.index(f"<0x{byte:02X}>") for byte in b"eins"]
    options = {"prefixes": [in_bytes, []], "search": Greedy(max_length=4)}
    assert model.predict(["one", "two"], **options) == ["eins", "zwei"]
    with pytest.raises(kseq.IncompleteError, match=r"line 1 is withheld.*'eins'") as raised:
        model.predict(["one", "two"], constraints=ban, **options)
    assert raised.value.result == ["", "zwei"]


def test_a_banned_word_is_not_suggested(language_models):
    (free,) = opened("lm", "keras").suggest(["four five"], 3)
    assert free[0].word == "six"
    for model in language_models:
        (found,) = model.suggest(["four five"], 2)
        assert [one.word for one in found] == [one.word for one in free[1:]]


def test_a_cut_output_counts_against_the_model(two_tokens):
    with pytest.warns(UserWarning, match="cut short"):
        scores = kseq.evaluation.evaluate_text(two_tokens, ["one two three"], ["eins zwei drei"])
    assert scores.word_error_rate == pytest.approx(100 / 3)


def test_a_pair_with_an_empty_side_does_not_count_against_the_model():
    model = kseq.runtime.load(FOLDER / "seq2seq.int8.tflite")
    pairs = ["one", "two", "", "", "five"], ["eins", " ", "", "drei", "fünf"]
    with pytest.raises(kseq.IncompleteError, match=r"2 of 4 pairs.*lines 2, 4\.") as raised:
        kseq.evaluation.evaluate_text(model, *pairs)
    assert (raised.value.result.outputs, raised.value.result.word_error_rate) == (2, 0)
    with pytest.warns(UserWarning, match="lines 2, 4"):
        assert kseq.evaluation.evaluate_text(model, *pairs, strict=False) == raised.value.result
    with pytest.raises(ValueError, match="nothing to score"):
        kseq.evaluation.evaluate_text(model, ["one"], [""], strict=False)


def test_a_response_that_the_list_lacks_is_a_miss_in_the_overall_recall():
    model = kseq.runtime.load(FOLDER / "reply.int8.tflite")
    pairs = ["five", "three one", "one", "two"], ["fünf fünf", "drei eins", "No.", "Never."]
    scores = kseq.evaluation.evaluate_replies(model, *pairs, num_results=1)
    assert (scores.recall.all, scores.overall_recall) == (100, 50)
    with pytest.raises(kseq.IncompleteError, match=r"1 of 2 pairs.*line 2\."):
        kseq.evaluation.evaluate_replies(model, ["five", ""], ["fünf fünf"] * 2, num_results=1)


@pytest.mark.slow
def test_a_diagnosis_that_leaves_out_a_pair_is_written_with_the_scores(command, tmp_path):
    # Scores take a paragraph one sentence at a time, but a diagnosis takes it whole.
    (tmp_path / "en").write_text("one two\n" + "One two. " * 100 + "\n")
    (tmp_path / "de").write_text("eins zwei\n" + "Eins zwei. " * 100 + "\n")
    line = f"evaluate {FOLDER / 'seq2seq.keras'} en de --json --report r.html --widths 1"
    status, out, err = command(line)
    assert (status, json.loads(out)["outputs"]) == (2, 2)
    assert "diagnosis leaves out 1 of 2 pairs" in err and (tmp_path / "r.html").exists()


def test_results_are_not_thrown_away_if_standard_output_is_closed():
    line = f"echo one | '{sys.executable}' -m kseq predict '{FOLDER}/classify.int8.tflite' >&-"
    ended = subprocess.run(line, shell=True, stderr=subprocess.PIPE, text=True)
    assert ended.returncode == 2 and "standard output" in ended.stderr
