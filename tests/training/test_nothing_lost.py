"""Training loses no model, no data and no correction, and keeps nothing stale."""

import keras
import numpy as np
import pytest

import kseq
from kseq.cli.commands.train import Train
from kseq.data.batching.splits import held_out_sources
from kseq.tasks.labels.data.label_set import learn_labels
from kseq.testing.number_words import number_words
from kseq.training import Interrupted, budget
from tests.helpers import randomise, run_command, small_model
from tests.stored.files import NEWEST
from tests.training.test_habits import LABELS, TEXTS, classifier, dataset_of

DATA = number_words(16)
QUIET = {"batch_size": 8, "bfloat16": False, "verbose": 0}


def eager(model):
    model.compile("sgd", run_eagerly=True)
    return model


@pytest.fixture
def stopping(monkeypatch):
    """Presses Ctrl-C in the second step, as long as the list that it returns is not empty."""
    is_on, end = [True], budget.Budget.on_train_batch_end

    def press(self, batch, logs=None):
        self._got_ctrl_c = bool(is_on) and self.steps == 1
        end(self, batch, logs)

    monkeypatch.setattr(budget.Budget, "on_train_batch_end", press)
    return is_on


@pytest.mark.slow
def test_only_a_finished_run_replaces_a_model(tmp_path, monkeypatch, capsys, stopping):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{text},{label}\n" for text, label in zip(TEXTS, LABELS, strict=True))
    (tmp_path / "data.csv").write_text(f"text,label\n{rows}")
    good = classifier()
    good.compile(keras.optimizers.SGD(0.0))  # So a run from it must end with its weights.
    good.save("good.keras")
    out, kept = tmp_path / "out.keras", (tmp_path / "good.keras").read_bytes()
    out.write_bytes(kept)

    def train(options):
        line = f"train classify data.csv --out out.keras --steps 4 {options}"
        return run_command(line, monkeypatch, capsys)

    status, _, said = train("--architecture transformer")
    assert (status, out.read_bytes()) == (130, kept)
    assert "to out.unfinished.keras, and left out.keras as it was" in said
    assert kseq.load_model("out.unfinished.keras").labels == ("a", "b")
    stopping.clear()
    status, _, said = train("--from good.keras --learning-rate 1e30")
    assert (status, out.read_bytes()) == (2, kept)
    assert "out.unfinished-2.keras" in said
    assert train("--from good.keras")[0] == 0
    for ours, theirs in zip(kseq.load_model(out).get_weights(), good.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert [path.name for path in tmp_path.glob("*.checkpoint")] == ["out.keras.checkpoint"]


def test_a_checkpoint_resumes_only_the_run_that_wrote_it(tmp_path, stopping):
    options = {"steps": 4, "checkpoint": tmp_path / "run", **QUIET}
    stopped = eager(small_model())
    with pytest.raises(Interrupted):
        stopped.fit(*DATA, **options)
    stopping.clear()
    good = eager(small_model())
    randomise(good)
    weights = good.get_weights()
    with pytest.raises(ValueError, match="started from other weights"):
        good.fit(*DATA, **options)
    assert all(map(np.array_equal, weights, good.get_weights()))
    other = small_model()
    other.compile("sgd", objective=kseq.objectives.Likelihood(0.3))
    for model, more in [(other, {}), (eager(small_model()), {"sample_weight": range(1, 17)})]:
        with pytest.raises(ValueError, match="a run with other data"):
            model.fit(*DATA, **options, **more)
    # The model that was stopped goes on, and so does a new one with other random weights.
    assert stopped.fit(*DATA, **options).epoch == [1]
    again = eager(small_model())
    again.fit(*DATA, **options)
    assert all(map(np.array_equal, stopped.get_weights(), again.get_weights()))


@pytest.mark.slow
@pytest.mark.parametrize("endless", [False, True])
def test_a_checkpoint_of_another_dataset_is_refused(tmp_path, monkeypatch, endless):
    monkeypatch.setattr(kseq.Seq2Seq, "stream_window", 40)
    options = {"checkpoint": tmp_path / "run", "steps_per_epoch": 2 if endless else None, **QUIET}

    def fit(dataset, steps):
        dataset = dataset.shuffle(16).repeat(None if endless else 1)
        return eager(small_model()).fit(dataset, steps=steps, **options)

    fit(dataset_of(*DATA), 2)
    for other in (dataset_of(*DATA).take(12), dataset_of(DATA[0], DATA[1][::-1])):
        with pytest.raises(ValueError, match="a run with other data"):
            fit(other, 4)
    assert fit(dataset_of(*DATA), 4).epoch == [1]


def test_a_dataset_that_augments_still_resumes(tmp_path):
    random = np.random.default_rng(0)

    class Noisy(keras.utils.PyDataset):
        num_batches = 2

        def __getitem__(self, place):
            return random.integers(4, 9, (8, 3)), random.integers(4, 9, (8, 3))

    options = {"checkpoint": tmp_path / "run", **QUIET}
    eager(small_model()).fit(Noisy(), steps=2, **options)
    assert eager(small_model()).fit(Noisy(), steps=4, **options).epoch == [1]


def test_weights_are_saved_whole_or_not_at_all(tmp_path, monkeypatch):
    model, path = eager(small_model()), tmp_path / "model.weights.h5"
    model.save_weights(path)
    kept = path.read_bytes()
    monkeypatch.setattr(keras.layers.Dense, "save_own_variables", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.save_weights(path)
    assert path.read_bytes() == kept


CHANGES = {
    "fit": lambda model, data: model.fit(*data, steps=1, **QUIET),
    "train_on_batch": lambda model, data: model.train_on_batch(*model.preprocess(*data)),
    "set_weights": lambda model, data: randomise(model),
}


@pytest.mark.parametrize("change", CHANGES)
def test_new_weights_drop_the_shortlist_and_the_calibrator(change):
    model = eager(small_model())
    model.learn_shortlist(["eins"])
    model.calibrator = kseq.calibration.Temperature(2.0)
    model.set_weights(model.get_weights())
    assert model.shortlist and model.is_calibrated
    with pytest.warns(UserWarning, match="again"):
        CHANGES[change](model, DATA)
    assert model.shortlist is None and not model.is_calibrated


@pytest.mark.slow
@pytest.mark.parametrize("change", ["fit", "set_weights"])
@pytest.mark.parametrize("task", ["seq2seq", "classify"])
def test_corrections_follow_the_weights_through_a_file(task, change, tmp_path):
    model, data = (small_model(), DATA) if task == "seq2seq" else (classifier(), (TEXTS, LABELS))
    answer = "drei drei eins" if task == "seq2seq" else "a"
    model.compile(keras.optimizers.SGD(0.5))
    model.remember("two two", answer)
    model.save(tmp_path / "model.keras")
    loaded = kseq.load_model(tmp_path / "model.keras")
    CHANGES[change](loaded, data)
    assert not np.allclose(loaded.corrections.keys, model.corrections.keys, atol=0.01)
    assert loaded.predict(["two two"]) == [answer]


def test_limits_fit_the_data():
    long = "one two three four " * 300
    pairs = [long] * 9 + ["one"], ["eins"] * 9 + [long]
    for task in (kseq.Seq2Seq, kseq.Replier):
        options = {"replies": ["eins"]} if task is kseq.Replier else {}
        assert len(task.for_data(*pairs, "gru", **options).encode_all(*pairs)) == 10
    tagged = [long], ["a b " * 600]
    assert len(kseq.Tagger.for_data(*tagged, "gru", "tiny").encode_all(*tagged)) == 1
    parsed = [long], [f"(S {long})"]
    assert len(kseq.Parser.for_data(*parsed, "gru", "tiny").encode_all(*parsed)) == 1


@pytest.mark.parametrize("as_data", [lambda x, y: (x, y), lambda x, y: (dataset_of(x, y),)])
def test_losing_over_a_hundredth_of_the_data_is_refused(as_data):
    model, long = eager(small_model()), "one " * 50

    def data(lost):
        return as_data([long] * lost + ["one"] * (100 - lost), ["eins"] * 100)

    with pytest.raises(
        kseq.IncompleteError, match=r"2 of 100 .* max_source_length.*line 1, line 2"
    ):
        model.fit(*data(2), steps=1, **QUIET)
    assert int(model.optimizer.iterations) == 0
    with pytest.warns(UserWarning, match="Skipped 1 of 100"):
        model.fit(*data(1), steps=1, **QUIET)
    with pytest.warns(UserWarning, match="Skipped 90 of 100"):
        model.fit(*data(90), steps=1, strict=False, **QUIET)
    with pytest.raises(kseq.IncompleteError, match="1 of 100 test examples"):
        model.evaluate(*data(1))


def test_a_split_keeps_the_numbers_of_the_lines():
    sources = ["one"] * 100
    sources[97] = "one " * 50
    with pytest.warns(UserWarning, match=r"1 of 20 validation examples.*\(line 98\)"):
        eager(small_model()).fit(sources, ["eins"] * 100, validation_split=0.2, steps=1, **QUIET)


@pytest.mark.slow
def test_a_command_that_holds_out_keeps_them_too(tmp_path, monkeypatch, capsys):
    texts = [f"text {n}" for n in range(1, 401)]
    model = kseq.Classifier.for_data(texts, ["a", "b"] * 200)
    monkeypatch.setattr(kseq.Classifier, "for_data", lambda *_, **__: model)
    seen, read = {}, kseq.Classifier.encode_rows

    def noting(self, rows, skipped):
        for row, example in read(self, rows, skipped):
            seen[row.line] = row.x
            yield row, example

    monkeypatch.setattr(kseq.Classifier, "encode_rows", noting)
    rows = "".join(f"{text},{'ab'[n % 2]}\n" for n, text in enumerate(texts))
    (tmp_path / "t.csv").write_text(f"text,label\n{rows}")
    line = f"train classify {tmp_path}/t.csv --out {tmp_path}/m.keras --steps 1"
    assert run_command(line, monkeypatch, capsys)[0] == 0
    assert seen == dict(enumerate(texts, 1))


def test_training_never_skips_a_whole_class():
    texts, labels = [*TEXTS * 100, "one"], [*LABELS * 100, "c"]
    with pytest.raises(kseq.IncompleteError, match=r"1 of .* a label that is not among"):
        classifier().fit(texts, labels, steps=1, **QUIET)


def test_a_classifier_says_when_training_undoes_its_calibration():
    model = eager(classifier())
    model.calibrate(TEXTS * 10, LABELS * 10)
    with pytest.warns(UserWarning, match="undo calibration"):
        model.fit(TEXTS, LABELS, steps=1, **QUIET)


def test_a_fault_far_into_an_endless_dataset_is_raised_as_itself(monkeypatch):
    monkeypatch.setattr(kseq.Seq2Seq, "stream_window", 8)
    dataset = dataset_of(["one"] * 40 + ["one " * 50] * 8, ["eins"] * 48).repeat()
    with pytest.raises(kseq.IncompleteError, match="8 of 48"):
        eager(small_model()).fit(dataset, steps_per_epoch=20, epochs=1, **QUIET)


def test_the_command_names_the_flag_that_allows_a_loss(tmp_path, monkeypatch, capsys):
    (tmp_path / "pairs.tsv").write_text("one two three four five six\teins\n" + "one\teins\n" * 9)
    line = f"train seq2seq {tmp_path}/pairs.tsv --out {tmp_path}/m.keras --max-source-length 3"
    status, _, said = run_command(f"{line} --tokenizer word", monkeypatch, capsys)
    assert status == 2 and "1 of 10" in said and "--no-strict" in said


def test_a_command_never_holds_out_all_of_a_class():
    sources = [f"text {n}" for n in range(400)]
    usual = held_out_sources(sources, [["a"]] * 400, 100)
    classes = [["rare"] if place == usual.argmax() else ["a"] for place in range(400)]
    held = held_out_sources(sources, classes, 100)
    assert (usual.sum(), held.sum(), held[usual.argmax()]) == (20, 19, False)


@pytest.mark.parametrize(("most", "at_the_border"), [(2000, 5), (100, 0)])
def test_a_command_does_not_validate_on_old_training_rows_when_data_grows(most, at_the_border):
    sources = [f"text {n}" for n in range(5000)]
    before, after = (
        held_out_sources(part, [()] * len(part), most) for part in (sources[:4000], sources)
    )
    assert after.sum() == min(most, 250)
    assert (after[:4000] & ~before).sum() <= at_the_border


@pytest.fixture
def held_lines(monkeypatch, capsys):
    """A function that returns the lines on which a training command would validate."""

    def run(line):
        given = {}
        monkeypatch.setattr(Train, "fit", lambda *_, **settings: given.update(settings))
        assert run_command(f"train {line} --out m.keras", monkeypatch, capsys)[0] == 0
        return given["validation_data"][0].lines

    return run


def test_the_tokenizer_does_not_change_what_is_held_out(held_lines, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pairs.tsv").write_text("".join(f"a {n // 20} {n % 20}\tb\n" for n in range(400)))
    by_words = held_lines("seq2seq pairs.tsv --tokenizer word")
    assert len(by_words) == 20 and by_words == held_lines("seq2seq pairs.tsv --tokenizer character")


def test_the_working_folder_does_not_change_what_is_held_out(held_lines, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "clips.tsv").write_text(
        "path\ttext\n" + "".join(f"{n}.wav\tlow\n" for n in range(200))
    )
    line = f"speech --from {NEWEST}/speech_ctc.keras"
    inside = held_lines(f"{line} clips.tsv")
    assert len(inside) == 10 and inside == held_lines(f"{line} {tmp_path}/clips.tsv")


@pytest.mark.parametrize("spelt", [float, str, lambda number: round(1000 * number)])
def test_amounts_are_not_classes(spelt):
    amounts = np.random.default_rng(0).uniform(0, 5, 200).round(3)
    with pytest.raises(ValueError, match="amounts and not classes"):
        kseq.Classifier.for_data([f"text {n}" for n in range(200)], list(map(spelt, amounts)))


def test_nor_are_a_few_amounts():
    with pytest.raises(ValueError, match="amounts and not classes"):
        learn_labels([0.02, 0.07, 0.37, 1.52, 0.02])


def test_stars_and_class_numbers_are_classes():
    assert len(learn_labels(np.arange(11) / 2)) == 11
    assert len(learn_labels([*range(77)] * 2)) == 77
    with pytest.raises(ValueError, match="right way round"):
        kseq.Classifier.for_data(["a", "b"] * 5, [f"message {n}" for n in range(10)])


def test_spellings_of_one_label_are_one_label():
    typed = ["Spam", "spam", "ham", "spam ", "SPAM.", "spam"]
    with pytest.warns(UserWarning, match="as the label 'spam'"):
        model = kseq.Classifier.for_data([f"text {n}" for n in range(6)], typed)
    assert model.labels == ("ham", "spam")
    assert model.preprocess(["text"] * 6, typed)[1].ravel().tolist() == [1, 1, 0, 1, 1, 1]
    assert learn_labels(["US", "us"], keep_case=True) == ["US", "us"]
    for labels, are_tags in [(["a", "A"], False), (["VB", "Vb"], True)]:
        with pytest.raises(ValueError, match="--keep-case"):
            learn_labels(labels, are_tags=are_tags)
