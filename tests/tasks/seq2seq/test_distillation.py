import signal
from functools import partialmethod
from pathlib import Path

import keras
import numpy as np
import pytest

import kseq
from kseq.data.incomplete import IncompleteError
from kseq.networks import TransformerDecoder, TransformerEncoder
from kseq.search import Greedy, NoRepeats
from kseq.tasks.seq2seq.model import teacher as teaching
from kseq.testing.number_words import number_words
from tests.helpers import assert_close, numbers_tokenizer, randomise, run_command
from tests.pretrained.checkpoints import write_t5
from tests.stored.files import FOLDER as STORED

TOO_LONG = "one " * 30


def test_the_true_pairs_come_first_and_each_source_is_answered_once(numbers_model, monkeypatch):
    monkeypatch.setattr(teaching, "_CHUNK_SOURCES", 2)
    x, y, reports = ["one two", "", "one  two", "five"], ["a", "", "b", "c"], []
    sources, targets = numbers_model.teach(
        x, y, ["five", " ", "three four"], progress=lambda *counts: reports.append(counts)
    )
    assert sources == [*x, "one two", "five", "three four"]
    assert targets == [*y, "eins zwei", "fünf", "drei vier"]
    assert reports == [(1, 3), (2, 3), (3, 3)]


def test_sources_without_an_output_are_named_and_many_are_refused(numbers_model):
    x, y = number_words(40)
    with pytest.warns(UserWarning, match=r"Skipped 1 of .*too long.*\(unlabelled line 2\)"):
        sources, _ = numbers_model.teach(x, y, ["", TOO_LONG])
    assert TOO_LONG not in sources
    with pytest.raises(IncompleteError, match=r"1 of 2 .*\(line 2\)"):
        numbers_model.teach(["one", TOO_LONG], ["eins", "viele"])
    with pytest.warns(UserWarning, match="line 2"):
        _, targets = numbers_model.teach(["one", TOO_LONG], ["a", "b"], strict=False)
    assert targets == ["a", "b", "eins"]


def test_an_output_that_is_cut_short_is_not_taught(numbers_model):
    ensemble = kseq.Ensemble([numbers_model, numbers_model], search=Greedy())
    ensemble.max_target_length = 2
    with pytest.warns(UserWarning, match=r"cut short.*\(unlabelled line 1\)"):
        taught = ensemble.teach([], [], ["one two three four", "five"], strict=False)
    assert taught == (["five"], ["fünf"])


def test_a_teachers_outputs_do_not_make_text_shared(numbers_model):
    x, y = ["one two", "one two two", "five"], ["eins zwei", "eins zwei zwei", "fünf"]
    taught = numbers_model.teach(x, y, ["five", "three one", "three two"])
    assert taught[1].count("fünf") == 2 and "drei eins" in taught[1] and "drei zwei" in taught[1]
    student = kseq.Seq2Seq.for_data(*taught, "deep-shallow", tokenizer="word")
    words = {piece.strip("▁ ") for piece in student.codec.target_tokenizer.vocabulary()}
    assert words >= {"one", "zwei", "three"}
    assert not words & {"five", "fünf", "drei"}
    assert (student.search, len(student.decoder.stack.blocks)) == (Greedy(), 1)


@pytest.mark.parametrize(("kept", "source_size"), [([0], None), ([0, 2], 400)])
def test_a_student_is_its_teacher_without_some_decoder_layers(kept, source_size):
    tokenizer = numbers_tokenizer()
    teacher = kseq.Seq2Seq(
        TransformerEncoder(8, 2, 2),
        TransformerDecoder(tokenizer.vocabulary_size, 8, 3, 2, tie_output=False, output_bias=True),
        *(tokenizer, tokenizer),
        source_vocabulary_size=source_size,
        source_prefix="five",
        constraints=[NoRepeats(3)],
    )
    teacher.ensure_built()
    randomise(teacher)
    student = kseq.Seq2Seq.from_teacher(teacher, len(kept))
    for number, block in enumerate(teacher.decoder.stack.blocks):
        if number not in kept:  # With no weights, a block that normalises first adds nothing.
            block.set_weights([np.zeros_like(weight) for weight in block.get_weights()])
    pairs = number_words(3)
    assert_close(student.score(*pairs), teacher.score(*pairs), atol=1e-3)
    assert (student.search, student.constraints) == (Greedy(), teacher.constraints)
    with pytest.raises(ValueError, match="1 to the teacher's 3"):
        kseq.Seq2Seq.from_teacher(teacher, 4)


def test_an_imported_t5_gives_a_student_its_weights(tmp_path):
    teacher = kseq.pretrained.import_model(str(write_t5(tmp_path)), source_prefix="say:")
    pairs = number_words(3)
    assert_close(kseq.Seq2Seq.from_teacher(teacher).score(*pairs), teacher.score(*pairs))


def test_only_a_transformer_gives_its_weights():
    with pytest.raises(ValueError, match="deep-shallow"):
        kseq.Seq2Seq.from_teacher(kseq.Seq2Seq.for_data(*number_words(9), "gru"))


@pytest.fixture
def train(keras_file, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, lines in zip(("en", "de"), number_words(600), strict=True):
        Path(name).write_text("\n".join(lines), encoding="utf-8")
    Path("blank.txt").write_text("\n \n")
    Path("teacher.keras").symlink_to(keras_file)
    Path("classifier.keras").symlink_to(STORED / "classify.keras")
    return lambda line: run_command(f"train seq2seq {line}", monkeypatch, capsys)


@pytest.fixture
def fits(monkeypatch):
    """The model, the pairs and the validation pairs of each call of `fit`, which does nothing."""
    calls = []

    def fit(model, x, y, validation_data, checkpoint, **settings):
        calls.append((model, list(zip(x, y, strict=True)), validation_data))
        checkpoint.touch()

    monkeypatch.setattr(kseq.Seq2Seq, "fit", fit)
    return calls


def test_a_student_validates_on_the_true_pairs_that_its_teacher_held_out(train, fits):
    Path("de").write_text(Path("de").read_text("utf-8").replace("fünf", "eins"), "utf-8")
    new = "two two two two two one"
    Path("more.csv").write_text(f"id,source\n0,{new}\n1," + "\n1,".join(number_words(600)[0]))
    assert train("en de --from teacher.keras --out again.keras")[0] == 0
    status, _, said = train("en de --teacher teacher.keras --unlabelled more.csv --out s.keras")
    assert (status, "1 unlabelled ones, without 600" in said) == (0, True)
    (_, _, teachers), (student, pairs, (sources, targets)) = fits
    assert student.codec.encode_pairs(sources, targets) == list(zip(*teachers, strict=True))
    assert new in dict(pairs) and dict(pairs).keys().isdisjoint(sources)
    assert {("five", "eins"), ("five", "fünf")} <= set(pairs)


def test_a_design_gives_a_new_student_whose_vocabulary_has_no_private_text(train, fits):
    Path("few.tsv").write_text("one two\teins zwei\ntwo one\tzwei eins\nfive\tfünf\n", "utf-8")
    assert train("few.tsv --teacher teacher.keras --tokenizer word --out s.keras")[0] == 0
    student = kseq.load_model("s.keras")
    words = "".join(student.codec.target_tokenizer.vocabulary())
    assert ("zwei" in words, "five" in words, "fünf" in words) == (True, False, False)
    assert (len(student.encoder.stack.blocks), student.search) == (6, Greedy())


@pytest.mark.slow
def test_a_stopped_student_resumes_and_its_file_translates(train, monkeypatch):
    line, fit = "en de --teacher teacher.keras --steps 12 --out s.keras", kseq.Seq2Seq.fit

    def stop(step, logs):
        if step == 1:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        callbacks = [keras.callbacks.LambdaCallback(on_train_batch_end=stop)]
        patch.setattr(kseq.Seq2Seq, "fit", partialmethod(fit, callbacks=callbacks))
        assert "again to resume" in train(line)[2]
    status, _, said = train(line)
    assert (status, "Resuming" in said) == (0, True)
    kseq.export.to_tflite(kseq.load_model("s.keras"), "s.tflite")
    assert kseq.runtime.load("s.tflite").predict(["two one five"]) == ["zwei eins fünf"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--unlabelled en --out s.keras", "needs a --teacher"),
        ("--teacher absent.keras --out s.keras", "absent.keras"),
        ("--teacher teacher.keras --out teacher.keras", "would destroy"),
        ("--teacher classifier.keras --out s.keras", "class Classifier"),
        ("--teacher teacher.keras --unlabelled blank.txt --out s.keras", "blank.txt has no text"),
    ],
)
def test_mistakes_are_one_line(train, options, cause):
    status, _, said = train(f"en de {options}")
    assert (status, said.count("\n"), cause in said) == (2, 1, True), said
