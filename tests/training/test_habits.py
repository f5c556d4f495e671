"""Keras's habits in `fit` and `evaluate`, which mean the same in every task."""

import inspect
import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

import kseq
from kseq.data import CaptionCodec, TextReader, TreeCodec, WordReader
from kseq.data.batching.feeds import Batching
from kseq.data.incomplete import allow_incomplete
from kseq.networks import (
    RecurrentDecoder,
    SpeechFrontEnd,
    StreamingConvEncoder,
    StreamingRecurrentEncoder,
    TransformerDecoder,
    TransformerEncoder,
)
from tests.helpers import assert_close, normal, numbers_tokenizer, randomise, small_model

TEXTS = ["one two", "three", "four five one", "two two"]
TARGETS = ["eins zwei", "drei", "vier eins", "zwei"]
LABELS = ["a", "b", "b", "b"]
TAGS = ["a b", "b", "a b b", "b b"]
TREES = ["(S one two)", "(S three)", "(S (P four five) one)", "(S two two)"]
CLIPS = [(0.1 * normal(4000 + 800 * n, seed=n), 8000) for n in range(4)]
IMAGES = [np.full((8, 8, 3), 60 * n, "uint8") for n in range(4)]
WORDS = WordReader(("one", "two"), "onetw")


def encoder():
    return TransformerEncoder(8, 1, 2, dropout=0.0)


def decoder(size):
    return TransformerDecoder(size, 8, 1, 2, dropout=0.0)


def classifier(labels="ab"):
    return kseq.Classifier(
        encoder(), TextReader(numbers_tokenizer()), [*labels], units=8, dropout=0
    )


def tagger(crf=False):
    return kseq.Tagger(encoder(), WORDS, ["a", "b"], units=8, dropout=0, crf=crf)


def parser():
    codec = TreeCodec.learn(TREES)
    return kseq.Parser(encoder(), decoder(codec.vocabulary_size), codec)


def captioner():
    codec = CaptionCodec(numbers_tokenizer(), 8)
    return kseq.Captioner(keras.layers.Conv2D(4, 4, 4), decoder(codec.vocabulary_size), codec)


def recognizer(attends=False):
    parts = SpeechFrontEnd(8000, 8, 4), StreamingConvEncoder(8, 1, dropout=0.0)
    tokenizer = numbers_tokenizer()
    if not attends:
        return kseq.CtcRecognizer(*parts, tokenizer)
    return kseq.AttentionRecognizer(
        *parts, RecurrentDecoder(tokenizer.vocabulary_size, 8), tokenizer
    )


def replier():
    return kseq.Replier(encoder(), encoder(), numbers_tokenizer(), TARGETS, units=8)


def language_model():
    return kseq.LanguageModel(StreamingRecurrentEncoder(8), numbers_tokenizer(), units=8)


TASKS = {
    "seq2seq": (small_model, TEXTS, TARGETS),
    "classify": (classifier, TEXTS, LABELS),
    "tag": (tagger, TEXTS, TAGS),
    "crf": (lambda: tagger(crf=True), TEXTS, TAGS),
    "parse": (parser, TEXTS, TREES),
    "caption": (captioner, IMAGES, TARGETS),
    "ctc": (recognizer, CLIPS, [*TARGETS[:3], ""]),
    "attention": (lambda: recognizer(attends=True), CLIPS, TARGETS),
    "reply": (replier, TEXTS, TARGETS),
    "lm": (language_model, TEXTS, None),
}
WEIGHTS = [3, 0, 1, 2]


def made(task):
    make, x, y = TASKS[task]
    model = make()
    model.compile("sgd", run_eagerly=True)
    randomise(model)
    return model, x, y


def dataset_of(*columns):
    """Of single examples. A column of clips is one of pairs."""
    elements = list(zip(*(column for column in columns if column is not None), strict=True))

    def spec(value):
        if isinstance(value, tuple):
            return tuple(map(spec, value))
        return tf.TensorSpec([None] * np.ndim(value), tf.convert_to_tensor(value).dtype)

    return tf.data.Dataset.from_generator(lambda: elements, output_signature=spec(elements[0]))


def repeated(column, counts=WEIGHTS):
    return [item for item, count in zip(column, counts, strict=True) for _ in range(count)]


def loss(model, *data, **options):
    return model.evaluate(*data, verbose=0, **options)


pytestmark = pytest.mark.filterwarnings("ignore:Taking 1 clips", "ignore:Taking 2 clips")


@pytest.mark.parametrize("task", sorted(TASKS.keys() - {"reply", "lm"}))
def test_an_example_of_weight_n_counts_as_n_copies(task):
    model, x, y = made(task)
    weighted = loss(model, x, y, sample_weight=WEIGHTS, batch_size=2 + 2 * (task == "ctc"))
    assert weighted == pytest.approx(loss(model, repeated(x), repeated(y)), rel=1e-4)
    assert weighted != pytest.approx(loss(model, x, y), rel=1e-3)


@pytest.mark.parametrize("task", ["reply", "lm"])
def test_weights_scale_the_terms_of_examples_that_depend_on_each_other(task):
    model, x, y = made(task)
    sizes = np.array([len(text.split()) + 1 if task == "lm" else 1 for text in x])

    def total(weights):
        return loss(model, x, y, sample_weight=weights) * (sizes @ weights)

    terms = [total(np.ones(4) + row) - total(np.ones(4)) for row in np.eye(4)]
    assert sum(terms) == pytest.approx(loss(model, x, y) * sizes.sum(), rel=1e-4)
    # The first example's term, from a call on the whole.
    inputs, targets = model.preprocess(*([x] if task == "lm" else [x, y]))
    scores = keras.ops.convert_to_numpy(keras.ops.log_softmax(model(inputs)))
    if task == "lm":
        assert terms[0] == pytest.approx(-scores[0, range(3), targets[0, :3]].sum(), rel=1e-3)
    else:
        assert np.ptp(terms) > 0.01


@pytest.mark.slow
@pytest.mark.parametrize("task", sorted(TASKS))
def test_a_dataset_is_read_as_its_lists_are(task):
    model, x, y = made(task)
    weights = [1.0, 2.0, 0.5, 1.0]
    expected = loss(model, x, y, sample_weight=weights)
    dataset = dataset_of(x, y, weights)
    assert loss(model, dataset) == pytest.approx(expected, rel=1e-5)
    assert loss(model, dataset.ragged_batch(3)) == pytest.approx(expected, rel=1e-5)
    assert type(model).as_lists(dataset.ragged_batch(3), None)[1] == (y or [None] * 4)
    history = model.fit(dataset, validation_data=dataset, epochs=1, bfloat16=False, verbose=0)
    assert np.isfinite([history.history["loss"], history.history["val_loss"]]).all()


@pytest.mark.slow
@pytest.mark.parametrize("task", ["seq2seq", "classify", "tag", "caption", "ctc"])
def test_predict_takes_the_batches_of_a_dataset(task):
    model, x, y = made(task)
    expected = allow_incomplete(model.predict, x)
    for dataset in (dataset_of(x, y), dataset_of(x)):
        assert allow_incomplete(model.predict, dataset.ragged_batch(3)) == expected


def test_words_and_numbers_in_padded_batches():
    model, x, y = made("tag")
    words = dataset_of([text.split() for text in x], [tags.split() for tags in y])
    for dataset in (words, words.padded_batch(3)):
        assert loss(model, dataset) == pytest.approx(loss(model, x, y))
    series = dataset_of([normal(3, 2), normal(5, 2)], [0, 1])
    assert kseq.Classifier.for_data(series.ragged_batch(2)).labels == (0, 1)
    with pytest.raises(ValueError, match="zeros would count as readings"):
        kseq.Classifier.for_data(series.padded_batch(2))


def test_an_endless_dataset_trains_for_the_steps_that_are_given(monkeypatch):
    monkeypatch.setattr(kseq.Classifier, "stream_window", 8)
    model, x, y = made("classify")
    endless = dataset_of(x, y).repeat()
    with pytest.raises(ValueError, match="never ends"):
        model.fit(endless)
    model.fit(endless, steps_per_epoch=3, epochs=2, batch_size=4, verbose=0)
    assert int(model.optimizer.iterations) == 6


@pytest.mark.parametrize("accumulated", [None, 2])
def test_a_step_with_weights_is_the_step_on_copies(accumulated):
    """The weights' mean is 1, and Keras divides by the number of examples."""
    counts, models = [2, 0, 1, 0], []
    for data, weights in [
        ((TEXTS, LABELS), np.array(counts) * 2 / 3),
        ((repeated(TEXTS, counts), repeated(LABELS, counts)), None),
    ]:
        model = made("classify")[0]
        model.compile(keras.optimizers.SGD(0.1, gradient_accumulation_steps=accumulated))
        model.fit(*data, sample_weight=weights, steps=accumulated or 1, bfloat16=False, verbose=0)
        models.append(model)
    for ours, theirs in zip(*(model.get_weights() for model in models), strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, 2], "x has 4 examples but sample_weight has 2"), ([1, -1, 1, 1], "line 2 has -1")],
)
def test_faulty_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        small_model().fit(TEXTS, TARGETS, sample_weight=weights)


@pytest.mark.parametrize(
    ("task", "asked", "expected"),
    [
        ("classify", "balanced", [2, 2 / 3, 2 / 3, 2 / 3]),
        ("tag", {"a": 5}, [5, 5, 1, 1, 1, 1, 1, 1]),
        ("reply", {"drei": 4}, [4, 1, 1, 1]),
        ("attention", {"drei": 4}, [4, 4, *[1] * 8]),
    ],
)
def test_class_weights_reach_the_targets_of_their_class(task, asked, expected):
    model, x, y = made(task)
    feed = model.feed(x, y, Batching(3000, class_weight=model.class_weights(asked, x, y)))
    real = [
        weight
        for _, targets, weights in itertools.islice(feed.repeat(), len(feed))
        for weight in weights[np.asarray(model.target_weights(targets)) > 0]
    ]
    assert sorted(real, reverse=True) == pytest.approx(expected)


def test_class_weights_are_for_one_run_and_need_classes():
    model, x, y = made("classify")
    model.compile(keras.optimizers.SGD(0.0))
    before = loss(model, x, y)
    history = model.fit(x, y, class_weight={"a": 3}, validation_data=(x, y), steps=1, verbose=0)
    weighted = loss(model, x, y, sample_weight=[3, 1, 1, 1])
    assert history.history["val_loss"] == pytest.approx([weighted], rel=0.02)
    assert loss(model, x, y) == pytest.approx(before)
    with pytest.raises(ValueError, match=r"for the classes \['a', 'b'\]; got 2 for 'c'"):
        model.fit(x, y, class_weight={"c": 2})
    with pytest.raises(ValueError, match="has no classes"):
        small_model().fit(TEXTS, TARGETS, class_weight="balanced")


def test_initial_epoch_goes_on_where_a_run_stopped():
    def train(*spans):
        keras.utils.set_random_seed(0)
        model = small_model()
        model.compile("sgd", schedule=kseq.training.Schedule(0.1, warmup_steps=2, decay=0))
        for first, last in spans:
            options = {"batch_size": 2, "bfloat16": False, "verbose": 0}
            history = model.fit(TEXTS, TARGETS, initial_epoch=first, epochs=last, **options)
            assert history.epoch == list(range(first, last))
        return model

    broken, unbroken = train((0, 1), (1, 3), (3, 3)), train((0, 3))
    for ours, theirs in zip(broken.get_weights(), unbroken.get_weights(), strict=True):
        assert_close(ours, theirs)
    assert broken.fit(TEXTS, TARGETS, initial_epoch=9, steps=2, verbose=0).epoch == [9, 10]
    with pytest.raises(ValueError, match="not how many more"):
        broken.fit(TEXTS, TARGETS, initial_epoch=3, epochs=2)


def test_tasks_share_one_fit_and_one_evaluate():
    for task in ("Captioner", "Classifier", "LanguageModel", "Parser", "Replier", "Tagger"):
        for method in ("fit", "evaluate"):
            ours, usual = (getattr(getattr(kseq, name), method) for name in (task, "Seq2Seq"))
            assert inspect.signature(ours) == inspect.signature(usual)


@pytest.mark.parametrize("task", ["classify", "tag", "seq2seq", "reply"])
def test_validation_split_of_sorted_rows_has_every_class_in_both_parts(task):
    model, names = TASKS[task][0](), ["a"] * 30 + ["b"] * 8 + ["c"] * 2
    x, weights = [f"word{n}" for n in range(40)], list(range(40))
    training, validation = model.split_data(x, names, weights, 0.2)
    assert validation[1] == ["a"] * 6 + ["b"] * 2 + ["c"]
    assert validation[0] == [f"word{n:.0f}" for n in validation[2]]
    assert sorted(training[0] + validation[0]) == sorted(x)


def test_a_classifier_learns_from_rows_that_are_sorted_by_label():
    model, x, y = classifier(), ["one two"] * 24 + ["three"] * 6, ["a"] * 24 + ["b"] * 6
    model.compile(keras.optimizers.Adam(0.05))
    model.fit(x, y, validation_split=0.2, steps=40, verbose=0)
    assert model.predict(["one two", "three"]) == ["a", "b"]


def test_binary_metrics_score_the_second_class(tmp_path):
    model, metrics = made("classify")[0], keras.metrics
    x = [" ".join(words) for words in itertools.permutations(["one", "two", "three", "four"], 2)]
    y = list("abbabaabbbab")
    logits = np.asarray(model(model.preprocess(x, y)[0]))
    model.head.bias.assign_add([0, np.median(logits[:, 0] - logits[:, 1])])  # Half of each.
    scores = np.asarray(keras.ops.softmax(model(model.preprocess(x, y)[0])))[:, 1]
    positive, chosen = np.array(y) == "b", scores > 0.5
    hits = (positive & chosen).sum()
    expected = {
        "auc": np.mean(scores[positive][:, None] > scores[~positive]),
        "precision": hits / chosen.sum(),
        "Recall": hits / positive.sum(),
        "f1_score": 2 * hits / (chosen.sum() + positive.sum()),
        "accuracy": np.mean(positive == chosen),
        "entropy": -np.log(np.where(positive, scores, 1 - scores)).mean(),
    }
    model.compile(
        metrics=[
            metrics.AUC(100_000, name="auc"),
            metrics.Precision(name="precision"),
            "Recall",
            metrics.F1Score(),
            "accuracy",
            metrics.SparseCategoricalCrossentropy(name="entropy"),
        ]
    )
    model.save(tmp_path / "model.keras")
    found = loss(kseq.load_model(tmp_path / "model.keras"), x, y, return_dict=True, batch_size=5)
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_a_score_for_each_of_three_classes_is_shown(capsys):
    model = classifier("abc")
    model.compile(metrics=[keras.metrics.F1Score(), keras.metrics.AUC(), keras.metrics.Precision()])
    history = model.fit(TEXTS, list("abcc"), steps=1)
    assert np.shape(history.history["f1_score"]) == (1, 3)
    assert "f1_score" in capsys.readouterr().err


def test_compile_replaces_the_metrics():
    def failing(y_true, y_pred):
        raise AssertionError("An old metric ran.")

    model = classifier()
    model.compile(metrics=[failing])
    model.compile(metrics=[])
    assert list(loss(model, TEXTS, LABELS, return_dict=True)) == ["loss"]


@pytest.mark.parametrize("crf", [False, True])
def test_the_tag_minus_100_is_summed_out(crf):
    model = made("crf" if crf else "tag")[0]
    sentence = ["four five one"]
    both = [np.exp(-3 * loss(model, sentence, [["a", tag, "b"]])) for tag in "ab"]
    for ignored in (["a", -100, "b"], "a -100 b"):
        assert np.exp(-2 * loss(model, sentence, [ignored])) == pytest.approx(sum(both), rel=1e-4)
    if crf:
        inputs, tags = model.preprocess(sentence, ["a a b"])
        whole = model.crf.log_likelihood(model(inputs), tags, np.ones((1, 3), bool))
        assert both[0] == pytest.approx(np.exp(whole[0]), rel=1e-4)
    assert kseq.Tagger.for_data(sentence, [[0, -100, 1]], "gru", "tiny").labels == (0, 1)
    assert kseq.evaluation.evaluate_labels(model, sentence, ["a -100 b"]).count == 2
