"""Several labels, numbers, pairs of texts, and input that is out of scope."""

import itertools
import json
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from scipy.special import expit, softmax

import kseq
from kseq.calibration import scope
from kseq.calibration.thresholds import best_f1_thresholds
from kseq.networks import TransformerEncoder
from kseq.networks.readout import logistic_readout
from kseq.tasks.labels.data.amounts import amount_as_text, longest_amount
from kseq.tasks.labels.model import adapting
from kseq.testing.contract import ModelContract
from kseq.testing.number_words import number_words
from kseq.text.protocol import Fault
from tests.helpers import assert_close, normal, numbers_tokenizer, small_embedder

ENGLISH, GERMAN = number_words(300)
NAMES = ("one", "two", "five")


def names_in(text):
    return [name for name in sorted(NAMES) if name in text]


@pytest.mark.slow
@pytest.mark.jax
class TestNGrams(kseq.testing.ClassifierContract):
    steps = 40

    def new_model(self):
        return kseq.Classifier.for_data(*self.training_data(), max_source_length=60)


@pytest.mark.slow
class TestMultiLabel(ModelContract):
    steps = 60

    def new_model(self):
        return kseq.MultiLabelClassifier.for_data(*self.training_data())

    def training_data(self):
        return ENGLISH[:90], list(map(names_in, ENGLISH[:90]))

    def inputs(self):
        return ENGLISH[-8:]


@pytest.mark.slow
class TestRegressorOfPairs(ModelContract):
    steps = 100

    def new_model(self):
        reader = kseq.data.PairReader(numbers_tokenizer(), max_length=32)
        encoder = TransformerEncoder(16, 1, 2)
        return kseq.Regressor(encoder, reader, mean=5000, scale=2000, units=16)

    def training_data(self):
        return list(zip(ENGLISH, GERMAN[::-1], strict=True)), [
            1000 * len(x.split()) for x in ENGLISH
        ]

    def inputs(self):
        return self.training_data()[0][:8]

    def assert_same(self, first, second):
        assert_close(first, second, atol=0.1)


@pytest.mark.parametrize("are_exclusive", [True, False])
def test_the_solved_head_has_no_gradient_left(are_exclusive):
    states, weights = normal(40, 3), np.arange(1, 41) / 20
    targets = np.eye(4)[np.arange(40) % 4]
    kernel, bias = logistic_readout(states, targets, weights, 0.5, are_exclusive)
    logits = states @ kernel + bias
    errors = (softmax(logits, axis=1) if are_exclusive else expit(logits)) - targets
    centred = states - np.average(states, axis=0, weights=weights)
    assert_close(centred.T @ (weights[:, None] * errors) + 0.5 * kernel, 0 * kernel, atol=0.01)


def test_a_common_labels_threshold_nears_its_best_and_a_rare_ones_is_shared():
    random = np.random.default_rng(0)
    probabilities = random.random((5000, 3))
    targets = probabilities > [0.2, 0.7, 2]
    own, other, unseen = best_f1_thresholds(probabilities, targets)
    assert (own, other) == pytest.approx((0.2, 0.7), abs=0.01)
    assert 0.2 <= unseen <= 0.7


def test_familiarity_left_out_equals_leaving_each_vector_out():
    vectors, labels = normal(12, 5), np.arange(12) % 3
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    expected = [
        (scope.prototypes(np.delete(vectors, i, 0), np.delete(labels, i), 3) @ vectors[i]).max()
        for i in range(12)
    ]
    assert_close(scope.familiarities_left_out(vectors, labels, 3), expected)


@pytest.mark.parametrize("decimals", [-2, 0, 1, 4, 11])
def test_a_number_is_written_as_python_writes_it(decimals):
    for digits in (0, 7, -7, 40, 1234, -905_001):
        value = digits * 10.0**-decimals
        text = bytes(amount_as_text(np.float32(value), decimals)[:-1].tolist()).decode()
        assert text == f"{value:.{max(0, decimals)}f}"
        assert len(text) <= longest_amount(decimals)


@pytest.mark.parametrize(
    ("table", "options", "expected"),
    [
        ('text,labels\na,"x, y"\nb,\nc,x;z\n', {"target": "labels"}, [["x", "y"], [], ["x", "z"]]),
        (
            "text\tlabel\na\t['x', 'y']\nb\t[]\nc\t[3, 4]\n",
            {"target": "labels"},
            [["x", "y"], [], ["3", "4"]],
        ),
        ("text;label\na;1,5\nb;-1.200\nAverage;3\n", {"target": "number"}, [1.5, -1200]),
        ("text\tlabel\na\t1,200.5\nb\t2e3\n", {"target": "number"}, [1200.5, 2000]),
        ("text\tlabel\na\t1,200\nb\t5\n", {"target": "number"}, "line 2: 1,200 could have a"),
        ("text,label\na,1\nb,two\n", {"target": "number"}, "line 3: 'two' is not a number"),
        ("q,a,label\nwho, ,x\n", {"columns": "q,a,label"}, "line 2: the a is empty"),
    ],
)
def test_targets_are_read_as_people_write_them(table, options, expected, tmp_path):
    path = tmp_path / "table.csv"
    path.write_text(table)
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            kseq.read_labelled(path, **options)
    else:
        assert kseq.read_labelled(path, **options)[1] == expected


def test_a_few_examples_leave_the_encoder_alone_and_a_given_length_tunes_it():
    source, texts = small_embedder(32, 31), ["one", "one two", "five", "five three"]
    for options in ({}, {"steps": 2}):
        model = kseq.Classifier.from_encoder(source, texts, [0, 0, 1, 1])
        history = model.fit(texts, [0, 0, 1, 1], verbose=0, **options)
        assert history.params["steps_taken"] == options.get("steps", 0)
        assert model.predict(texts) == [0, 0, 1, 1]
        assert np.allclose(model.embed(texts), source.embed(texts), atol=1e-6) == (not options)


@pytest.mark.parametrize("options", [{}, {"steps": 2}])
def test_a_later_run_on_one_label_keeps_the_others_in_scope(options):
    texts, labels = ["one", "one one two", "one two", "five", "five three", "five five"], "aaabbb"
    model = kseq.Classifier.from_encoder(small_embedder(32), texts, list(labels), other_label="no")
    model.fit(texts, list(labels), verbose=0, **options)
    model.fit(texts[:2], ["a", "a"], steps=1, verbose=0)
    assert model.predict(texts) == list(labels)


def test_a_solved_head_reads_every_row_and_its_probabilities_ignore_class_weights():
    texts, labels = ["one"] * 39 + ["two"], ["a"] * 30 + ["b"] * 9 + ["c"]
    model = kseq.Classifier.from_encoder(small_embedder(), texts, labels)
    with mock.patch.object(adapting, "_PROBE_BATCHES", 5):
        model.fit(texts, labels, batch_size=1, class_weight={"b": 10}, verbose=0)
    common, rare = model.classify(["one", "two"])
    assert (common.label, rare.label) == ("b", "c")
    assert common.confidence == pytest.approx(9 / 39, abs=0.1)


def test_a_run_without_held_out_data_keeps_the_thresholds():
    texts, labels = ENGLISH[:110], list(map(names_in, ENGLISH[:110]))
    model = kseq.MultiLabelClassifier.for_data(texts, labels)
    model.thresholds.assign([0.1, 0.2, 0.3])
    model.fit(texts, labels, steps=1, verbose=0)
    assert_close(model.thresholds, [0.1, 0.2, 0.3])


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: kseq.MultiLabelClassifier.for_data(["a", "b"], np.eye(2)), "zeros and ones"),
        (lambda: kseq.Regressor.for_data(["a", "b"], [1, np.nan]), "Line 2: expected a number"),
        (lambda: kseq.Classifier.for_data([("a", "b"), "c"], [0, 1]), "line 2 holds 'c'"),
        (lambda: kseq.Classifier.for_data(["a", "b"], [0, 1], "gru", other_label=2), "scope"),
        (
            lambda: kseq.Classifier.for_data(["a", "b"], [0, 1], other_label=2).predict(["a"]),
            "until fit",
        ),
        (
            lambda: kseq.Classifier.from_encoder(
                small_embedder(32, 31), ["a", "b"], [0, 1], max_source_length=32
            ),
            "at most 31",
        ),
    ],
)
def test_mistakes_are_named(action, message):
    with pytest.raises(ValueError, match=message):
        action()


def write_table(name, header, *columns):
    rows = [header.split(), *zip(*columns, strict=True)]
    Path(name).write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))


def hosts_answer(text):
    """What a host gets through the protocol alone."""
    return list(kseq.runtime.load("m.tflite").file.answer(text))


@pytest.mark.slow
def test_several_labels_from_a_table_to_a_host(command):
    texts = [text for text in ENGLISH if names_in(text)]
    write_table("a.tsv", "text labels", texts, [",".join(names_in(text)) for text in texts])
    assert "--multi-label" in command("train classify a.tsv --out m.keras", status=2)
    command("train classify a.tsv --multi-label --steps 80 --out m.keras")
    assert (kseq.load_model("m.keras").thresholds.numpy() != 0.5).all()
    command("export m.keras m.tflite")
    assert command("predict m.tflite", "two three one\n\n") == "one,two\n\n"
    assert hosts_answer("two three one")[0][0] == "one,two"
    assert json.loads(command("evaluate m.tflite a.tsv --json"))["macro_f1"] > 95


@pytest.mark.slow
def test_numbers_for_pairs_from_an_encoder_to_a_host(command):
    small_embedder(32, 31).save("encoder.keras")
    pairs = list(itertools.product(NAMES, ["zwei", "drei", "eins"]))
    prices = [100 * len(first) + 0.5 for first, _ in pairs]
    write_table("a.tsv", "q a price", *zip(*pairs * 5, strict=True), prices * 5)
    command(
        "train classify a.tsv --columns q,a,price --regression --from encoder.keras --out m.keras"
    )
    command("export m.keras m.tflite --quantize none")
    assert json.loads(command("evaluate m.tflite a.tsv --json"))["mean_absolute_error"] < 15
    (first, *_) = command("predict m.tflite a.tsv").split()
    assert command("predict m.keras", "one\tzwei").strip() == first
    assert hosts_answer("one\tzwei")[0][0] == first
    assert "two texts" in command("predict m.tflite", "one", status=2)
    assert hosts_answer("one") == [("", Fault.BAD_PAIR)]


@pytest.mark.slow
def test_a_student_learns_from_unlabelled_text_and_rejects_what_is_out_of_scope(command):
    write_table("all.tsv", "text label", ENGLISH + GERMAN, ["x"] * 300 + ["y"] * 300)
    command("train classify all.tsv --other-label none --steps 30 --out m.keras")
    command("export m.keras m.tflite")
    assert command("predict m.tflite", "five one\nzwei\n1234 $$$\n") == "x\ny\nnone\n"
    fresh = number_words(400, seed=5)[0]
    assert 0.88 < kseq.runtime.load("m.tflite").predict(fresh).count("x") / len(fresh) < 1

    write_table("few.tsv", "text label", ["one", "eins"], "xy")
    Path("more.txt").write_text("\n".join(ENGLISH[:20] + GERMAN[:20]))
    train = "train classify few.tsv --steps 40 --out s.keras"
    command(f"{train} --teacher m.keras --unlabelled more.txt")
    assert command("predict s.keras", "1234 $$$") == "none\n"
    words = ["one", "two", "three", "four", "five", "eins", "zwei", "drei", "vier", "fünf"]
    scores = np.array([one.probabilities for one in kseq.load_model("s.keras").classify(words)])
    assert scores[:, :2].argmax(axis=1).tolist() == [0] * 5 + [1] * 5  # Only two had a label.
