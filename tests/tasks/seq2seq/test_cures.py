"""Calibration, global scores, constraints and ensembles, from `Seq2Seq` to its file."""

import numpy as np
import pytest

import kseq
from kseq.networks import RecurrentDecoder, RecurrentEncoder
from kseq.objectives import GlobalLikelihood, Likelihood
from kseq.search import Ban, Beam, Exact, Greedy, Mbr, NoRepeats, OneOf, Sampling
from kseq.testing.number_words import number_words
from tests.helpers import LIMITS, small_model

HELD_OUT, TEST = number_words(250, seed=3), number_words(60, seed=4)
SOURCES = ["one two three", "five five five four", "two"]


@pytest.fixture(scope="module")
def calibrated(keras_file):
    model = kseq.load_model(keras_file)
    model.calibrate(*HELD_OUT)
    return model


def assert_steps_equal_the_full_pass(model, **options):
    for source, found in zip(SOURCES, model.generate(SOURCES, **options), strict=True):
        for one, scores in zip(
            found,
            model.token_scores([source] * len(found), [one.tokens for one in found]),
            strict=True,
        ):
            np.testing.assert_allclose(one.token_scores, scores, atol=2e-3)


@pytest.mark.exhaustive
def test_diagnosis_sees_label_smoothing_and_calibration_undoes_it(
    numbers_model, calibrated, tmp_path
):
    sources, targets = ["", *TEST[0], "one"], ["", *TEST[1], "<b>$\\x$</b> " + "eins"]
    with pytest.raises(kseq.IncompleteError, match=r"leaves out 1 of 61 pairs.*line 62") as raised:
        kseq.evaluation.diagnose(numbers_model, sources, [*targets[:-1], ""], (1, 4))
    before = raised.value.result
    after = kseq.evaluation.diagnose(calibrated, *TEST, widths=[1])
    assert before.ece["all tokens"] > 4 * after.ece["all tokens"]
    assert "first calibrate" in before.advice
    assert "no length bias" in after.advice

    greedy = before.sentences[before.sentences.width == 1]
    assert list(greedy.line) == list(range(2, 62))
    assert list(greedy.output) == numbers_model.predict(TEST[0], search=Greedy())
    by_line = np.log(before.tokens.probability).groupby(before.tokens.line).sum()
    np.testing.assert_allclose(by_line, greedy.reference_score, atol=1e-4)
    assert [one.title for one in before.maps] == ["Decoder", "Encoder, layer 1"]

    marked = kseq.evaluation.diagnose(numbers_model, ["one"], ["<b>$\\x$"], widths=[1])
    marked.write_report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
    assert list(marked.sentences.error) == ["model"]


@pytest.mark.slow
def test_calibration_is_stepped_saved_and_exported(calibrated, numbers_model, tmp_path):
    assert_steps_equal_the_full_pass(calibrated, search=Beam(3, num_results=3))
    calibrated.save(tmp_path / "m.keras")
    loaded = kseq.load_model(tmp_path / "m.keras")
    assert loaded.calibrator == calibrated.calibrator
    rules = [
        Ban(["drei"]),
        NoRepeats(2),
        OneOf(["eins zwei", "fünf fünf vier", "zwei", "eins drei"]),
    ]
    kseq.export.to_tflite(
        loaded, tmp_path / "m.tflite", "none", SOURCES, constraints=rules, prefixes=True
    )
    file, prefixes = kseq.runtime.load(tmp_path / "m.tflite"), ["", "", "eins"]
    assert file.predict(SOURCES, prefixes=prefixes)[1:] == ["fünf fünf vier", "eins zwei"]
    assert file.predict(["-"])[0] in rules[2].outputs
    (found,) = file.generate(["two"])[0]
    assert found.confidence == pytest.approx(np.exp(loaded.score(["two"], ["zwei"])[0]), abs=1e-3)
    assert numbers_model.generate(["two"])[0][0].confidence is None
    with pytest.raises(ValueError, match="constraints, prefix and length limits leave none"):
        file.predict(["two"], prefixes=["vier"])
    with pytest.warns(UserWarning, match="undo calibration"):
        loaded.fit(*TEST, steps=1, verbose=0)
    assert not loaded.is_calibrated


def test_what_cannot_be_calibrated_is_refused(numbers_model):
    with pytest.raises(ValueError, match="1 distinct pairs are too few"):
        numbers_model.calibrate(["one"] * 500, ["eins"] * 500)
    with pytest.raises(ValueError, match="method is one of"):
        numbers_model.calibrate(*HELD_OUT, "platt")


@pytest.mark.slow
def test_a_global_model_refuses_invalid_searches_and_exports(keras_file, tmp_path):
    model = kseq.load_model(keras_file)
    model.compile(objective=GlobalLikelihood())
    model.global_scores.set_weights([np.float32(0.01), np.float32(0.05)])
    for search in (Greedy(), Sampling(), Exact(), Mbr(), Beam(4, 0.6)):
        with pytest.raises(ValueError, match="globally normalised"):
            model.predict(["one"], search=search)
    assert model.score(["two"], ["zwei"])[0] > 0
    assert_steps_equal_the_full_pass(model)
    assert (
        kseq.export.to_tflite(model, tmp_path / "m.tflite", "none", SOURCES).agreement.identical
        == 3
    )
    model.compile(objective=Likelihood())
    assert model.score(["two"], ["zwei"])[0] < 0


@pytest.mark.slow
def test_an_ensemble_of_unlike_networks_saves_and_exports(numbers_model, calibrated, tmp_path):
    tokenizer = numbers_model.codec.target_tokenizer
    networks = RecurrentEncoder(8), RecurrentDecoder(tokenizer.vocabulary_size, 8, attention=None)
    members = [calibrated, kseq.Seq2Seq(*networks, tokenizer, tokenizer, **LIMITS)]
    members[1].constraints = [NoRepeats(4)]
    kseq.Ensemble(members).save(tmp_path / "m.keras")
    model = kseq.load_model(tmp_path / "m.keras")
    apart = [np.exp(one.token_scores(["one"], ["zwei eins"])[0]) for one in members]
    np.testing.assert_allclose(
        np.exp(model.token_scores(["one"], ["zwei eins"])[0]), np.mean(apart, 0), 1e-4
    )
    kseq.export.to_tflite(model, tmp_path / "m.tflite", "int8", SOURCES)
    assert kseq.runtime.load(tmp_path / "m.tflite").predict(SOURCES) == model.predict(SOURCES)
    assert model.constraints == [NoRepeats(4)]
    with pytest.raises(ValueError, match="Member 2 has another vocabulary"):
        kseq.Ensemble([numbers_model, kseq.Seq2Seq.for_data(["a b"], ["c"], "gru")])


@pytest.mark.slow
def test_searches_that_stay_in_python(numbers_model, tmp_path):
    right = ["eins zwei drei", "zwei"]
    (exact,), _ = numbers_model.generate(SOURCES[::2], search=Exact(16))
    assert (exact.text, exact.proven) == (right[0], True)
    assert numbers_model.predict(SOURCES[::2], search=Mbr()) == right

    def draws(sources, seed):
        search = Sampling(3.0, num_results=4, seed=seed)
        found = numbers_model.generate(sources, search=search, strict=False)
        return [one.tokens for one in found[-1]]

    assert draws(SOURCES, 1) == draws(SOURCES[-1:], 1) != draws(SOURCES, 2)
    for search in (Sampling(), Exact(), Mbr()):
        with pytest.raises(ValueError, match="A file cannot hold"):
            kseq.export.to_tflite(numbers_model, tmp_path / "m.tflite", search=search)
    small_model(search=Mbr(utility="bleu")).save(tmp_path / "m.keras")
    assert kseq.load_model(tmp_path / "m.keras").search == Mbr(utility="bleu")


@pytest.mark.slow
def test_only_a_list_of_outputs_keeps_a_paragraph_whole(keras_file):
    model, lines = kseq.load_model(keras_file), ["one two\n\nthree", "-"]
    model.split_sentences = True
    outputs = model.predict(lines, constraints=[NoRepeats(4)], prefixes=["eins zwei", ""])
    assert outputs == ["eins zwei\n\ndrei", "-"]
    assert model.predict(lines, constraints=[OneOf(["vier"])]) == ["vier", "vier"]


def test_bad_constraints_are_refused(numbers_model):
    with pytest.raises(ValueError, match="list of allowed outputs is empty"):
        OneOf(["", " "])
    with pytest.raises(ValueError, match="over the limit of 16"):
        numbers_model.predict(["one"], constraints=[OneOf(["eins " * 20])])
    with pytest.raises(ValueError, match="2 sources but 1 prefixes"):
        numbers_model.predict(["one", "two"], prefixes=["eins"])
    with pytest.raises(ValueError, match="Drop the shortlist"):
        small_model(shortlist=[5]).predict(["one"], constraints=[NoRepeats()])
