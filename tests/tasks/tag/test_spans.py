import json
import unicodedata

import keras
import numpy as np
import pytest

import kseq
from kseq.data import Span
from kseq.tasks.tag.data.confidence import as_levels
from kseq.tasks.tag.data.scheme import TagScheme
from kseq.tasks.tag.data.spans import as_json
from kseq.tasks.tag.model.calibrating import fit_calibration
from tests.helpers import run_command
from tests.tasks.tag.entities import ODD_TEXTS, as_tuples, named_texts, small_embedder

TEXTS, SPANS = named_texts(200)
FIELDS = ("start", "end", "label")


@pytest.fixture(scope="module")
def trained():
    keras.utils.set_random_seed(0)
    model = kseq.Tagger.from_encoder(small_embedder(), TEXTS, SPANS)
    settings = {"bfloat16": False, "verbose": 0, "steps_per_epoch": 150}
    model.fit(TEXTS, SPANS, validation_data=named_texts(30, 1), steps=150, **settings)
    return model


def write_json_lines(path, texts, spans):
    spans = [[dict(zip(FIELDS, span, strict=True)) for span in row] for row in spans]
    records = ({"text": text, "spans": row} for text, row in zip(texts, spans, strict=True))
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def test_spans_are_learnt_and_point_into_the_text_as_it_was_given(trained):
    texts, spans = named_texts(20, 2)
    assert as_tuples(trained.find_spans(texts)) == spans
    assert kseq.evaluation.evaluate_labels(trained, texts, spans).span_f1 == 100
    text = unicodedata.normalize("NFD", " 🙂\u00a0 Oslo (with  Zoë)")
    (found,) = trained.find_spans([text])
    assert [text[span.start : span.end] for span in found] == ["Oslo", "Zoe\u0308"]
    assert list(map(len, trained.predict(["Ann, meet me", "我和Ann去北京了"]))) == [3, 1]


def test_a_span_that_cuts_a_word_is_a_miss(trained):
    spans = [(0, 2, "PER"), (16, 20, "LOC")]
    scores = kseq.evaluation.evaluate_labels(trained, ["Ann, meet me in Oslo."], [spans])
    assert scores.span_f1 == 50


def test_calibration_is_fitted_saved_and_dropped_with_the_weights(trained, tmp_path):
    assert trained.calibration.scale != 1
    trained.save(tmp_path / "m.keras")
    model = kseq.load_model(tmp_path / "m.keras")
    assert model.find_spans(TEXTS[:4]) == trained.find_spans(TEXTS[:4])
    # Half of the people are said to be places, which the model cannot know.
    noisy = [[(a, b, "LOC" if n % 2 else label) for a, b, label in x] for n, x in enumerate(SPANS)]
    assert model.calibrate(TEXTS, noisy) > 1
    found = model.find_spans(TEXTS)
    assert as_tuples(found) == SPANS
    assert np.mean([x.confidence for row in found for x in row]) == pytest.approx(0.75, abs=0.05)
    with pytest.warns(UserWarning, match="undo calibration"):
        model.set_weights([2 * weights for weights in model.get_weights()])


def test_calibration_finds_the_true_temperature_and_the_share_of_right_spans():
    random, scheme = np.random.default_rng(0), TagScheme(["O", "S-x", "S-y"])
    logits = random.normal(size=(1000, 10, 3))
    true = (logits + random.gumbel(size=logits.shape)).argmax(-1)
    fitted = fit_calibration([*zip(logits.argmax(-1), 3 * logits, true, strict=True)], scheme)
    assert fitted.scale == pytest.approx(1 / 3, rel=0.1)
    levels = as_levels(np.float32([0.5, 0.8]))
    np.testing.assert_allclose(fitted.span_confidences(levels), [500, 800], atol=30)


def test_a_teacher_labels_in_the_form_of_the_true_targets(trained):
    texts, spans = named_texts(9, 3)
    x, y = trained.teach(TEXTS[:2], SPANS[:2], ["", *texts])
    assert (x, y[:2], as_tuples(y[2:])) == (TEXTS[:2] + texts, SPANS[:2], spans)
    x, y = trained.teach(["Ann"], ["B-PER"], ["Ann, meet me in Oslo."])
    assert (" ".join(x[1]), " ".join(y[1])) == ("Ann , meet me in Oslo .", "B-PER O O O O B-LOC O")
    with pytest.raises(ValueError, match="too long for the teacher"):
        trained.teach(["Ann"], ["B-PER"], ["Ann", "a " * 200])


@pytest.mark.parametrize(
    ("spans", "message"),
    [
        ([(0, 3, "A"), (2, 7, "B")], r"'Ann' \(0 to 3, A\) and 'n Lee' .* overlap"),
        ([(4, 8, "A")], "outside the text's 7 characters"),
        ([(-1, 3, "A")], "outside the text"),
        ([(3, 4, "A")], "is blank"),
        ([(0, 2.5, "A")], "whole numbers"),
        ([(0, 3, "O")], "other than O"),
        ([{"start": 0, "end": 3}], "has a start, an end and a label"),
        ([{"start": 1, "end": 4, "label": "A", "text": "Ann"}], "but the span says 'Ann'"),
        ([(0, 2, "PER")], r"cuts a word.*--by-character.*'An' in line 1"),
    ],
)
def test_a_bad_span_is_named(trained, spans, message):
    with pytest.raises(ValueError, match=message):
        trained.preprocess(["Ann Lee"], [spans])


def test_by_character_a_span_may_end_inside_a_word():
    texts, spans = ["서울에서 왔다"] * 2, [[Span(0, 2, "LOC")]] * 2
    model = kseq.Tagger.for_data(texts, spans, "rnn", "tiny", by_character=True)
    tags = np.array(model.labels)[model.preprocess(texts, spans)[1][0]]
    assert " ".join(tags) == "B-LOC I-LOC O O O O"


def test_json_lines_as_people_save_them(saved):
    span = '{"label": "PER ", "start": 2, "end": 7, "text": "Ann"}'
    text = f'\ufeff{{"id": 1, "text": "Hi Ann !", "spans": [{span}, [3, 6, "PER"]]}}\r\n\r\n'
    found = kseq.read_spans(saved(text + '{"text": "a\u2028b", "spans": []}'))
    assert found == (["Hi Ann !", "a\u2028b"], [[Span(3, 6, "PER")], []])
    array = '[\n {"text": "Ann",\n  "spans": [[0.0, 3.0, "PER"]]}\n]'
    assert kseq.read_spans(saved(array)) == (["Ann"], [[Span(0, 3, "PER")]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"text": "a", "spans": []}', "line 1 is not one whole JSON object"),
        ('\n{"text": "a", "entities": []}', "line 2 has no list 'spans'.* text, entities"),
        ('{"text": null, "spans": []}', "line 1 has no text"),
        ('{"text": "a", "spans": [[0, 2, "A"]]}', "file, line 1: the span from 0 to 2"),
        ("".join(f'{{"text": "a", "spans": [], "split": {n}}}\n' for n in "12"), "the splits 1, 2"),
        ("\n", "no lines"),
    ],
)
def test_a_fault_in_json_lines_is_named_with_its_line(saved, text, message):
    with pytest.raises(ValueError, match=message):
        kseq.read_spans(saved(text))


@pytest.mark.slow
def test_a_file_finds_the_same_spans_for_python_and_for_a_host(trained, tmp_path):
    file = kseq.runtime.load(kseq.export.to_tflite(trained, tmp_path / "m.tflite").path)
    texts, spans = named_texts(20, 2)
    assert as_tuples(file.find_spans(texts)) == spans
    for text in [*texts, *ODD_TEXTS, " " * 1200 + texts[0]]:
        text = unicodedata.normalize("NFC", text)
        assert [*file.file.answer(text, answer="spans")] == [(as_json(*file.find_spans([text])), 0)]
        assert [*file.file.answer(text)] == [(" ".join(*file.predict([text])), 0)]
    assert [*file.file.answer("!" * 200, answer="spans")] == [("[]", 1)]


@pytest.mark.slow
def test_the_commands_train_a_student_on_spans(trained, tmp_path, monkeypatch, capsys):
    def kseq_(line, stdin=""):
        status, out, messages = run_command(line, monkeypatch, capsys, stdin.encode())
        assert status == 0, messages
        return out

    monkeypatch.chdir(tmp_path)
    trained.save("teacher.keras")
    write_json_lines(tmp_path / "few.jsonl", *named_texts(6, 1))
    write_json_lines(tmp_path / "all.jsonl", TEXTS, SPANS)
    student = "--architecture gru --size tiny --steps 80 --steps-per-epoch 80 --out s.keras"
    kseq_(f"train tag few.jsonl --teacher teacher.keras --unlabelled all.jsonl {student}")
    kseq_("calibrate s.keras all.jsonl --out s.keras")
    assert json.loads(kseq_("evaluate s.keras all.jsonl --json"))["span_f1"] > 95
    lines = kseq_("predict s.keras --spans", "Bo Smith, meet me in 北京.\n\n").splitlines()
    found = [[tuple(map(span.get, FIELDS)) for span in json.loads(line)] for line in lines]
    assert found == [[(0, 8, "PER"), (21, 23, "LOC")], []]

    write_json_lines(tmp_path / "other.jsonl", ["Ann is here"] * 2, [[(7, 11, "WHERE")]] * 2)
    kseq_("train tag other.jsonl --from teacher.keras --steps 1 --out other.keras")
    assert kseq.load_model("other.keras").labels == ("B-WHERE", "I-WHERE", "O")
