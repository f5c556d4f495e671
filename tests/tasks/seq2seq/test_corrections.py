"""The memory of rare events, in a classifier and in a decoder."""

import numpy as np
import pytest
from keras import ops

import kseq
from kseq.layers import Memory
from kseq.testing.number_words import number_words
from tests.helpers import assert_close


def test_a_slot_that_is_reused_moves_halfway_to_the_query():
    memory = Memory.empty(2).with_slots(np.array([[1.0, 0.0]]), [7], [0.9])
    assert len(memory.with_slots(np.array([[0.6, 0.8]]), [7], [0.9]).keys) == 2
    assert_close(
        memory.with_slots(np.array([[0.6, 0.8]]), [7], [0.9], merge_cosine=0.5).keys,
        [[0.8944, 0.4472]],
        1e-4,
    )


def test_scores_are_untouched_out_of_reach_and_stay_a_distribution():
    memory = Memory.empty(2).with_slots(np.eye(2), [1, 2], [0.955, 0.9])
    scores, queries = ops.log(ops.array([[0.7, 0.2, 0.1]] * 3)), [[0.8, 0.6], [0.96, 0.28], [0, 1]]
    corrected = ops.exp(memory.correct_scores(scores, ops.array(queries)))
    assert_close(corrected, [[0.7, 0.2, 0.1], [0.35, 0.6, 0.05], [0, 0, 1]], atol=0.002)


def everywhere(model, folder, quantize):
    model.save(folder / "model.keras")
    kseq.export.to_tflite(model, folder / "model.tflite", quantize)
    return (
        model,
        kseq.load_model(folder / "model.keras"),
        kseq.runtime.load(folder / "model.tflite"),
    )


@pytest.mark.slow
def test_a_decoder_takes_corrections_and_keeps_its_other_answers(keras_file, tmp_path):
    model = kseq.load_model(keras_file)
    others = sorted(
        {*number_words(60, seed=3)[0], "one three two"} - {"one two three", "four four"}
    )
    before = model.predict(others)
    model.remember("one two three", "fünf")
    corrections = {"one two three": "drei zwei eins eins", "four four": "zwei"}
    for source, target in corrections.items():
        model.remember(source, target)
    assert model.score(corrections.keys(), corrections.values()).min() > -0.01
    for one in everywhere(model, tmp_path, "int8"):
        assert one.predict([*corrections, *others]) == [*corrections.values(), *before]
    model.remember("two five", "zwei one", similarity=0.9)
    assert model.predict(["four five", "four two"]) == ["vier one", "vier zwei"]
    with pytest.raises(ValueError, match="one sentence"):
        model.remember(" ", "eins")


def traffic(count, kind, seed):
    """Packets, errors and ports a second. A flood is common, and a scan of ports is not."""
    means = {"normal": (0, 0, 0), "flood": (4, 1, 0), "scan": (-1, 0, 4)}[kind]
    return list(np.random.default_rng(seed).normal(means, 1, (count, 12, 3)))


@pytest.mark.slow
def test_one_remembered_case_lets_a_classifier_catch_others_of_its_kind(tmp_path):
    x = traffic(100, "normal", 0) + traffic(100, "flood", 1)
    labels = ["normal"] * 100 + ["abnormal"] * 100
    model = kseq.Classifier.for_data(x, labels, max_source_length=12)
    model.fit(x, labels, steps=30, verbose=0)
    first, *scans = traffic(101, "scan", 2)
    others = traffic(100, "normal", 3) + traffic(100, "flood", 4)
    before = model.predict(others)
    assert model.predict(scans).count("abnormal") < 10
    model.remember(first, "normal")
    model.remember(first, "abnormal", similarity=0.9)
    for one in everywhere(model, tmp_path, "none"):
        assert one.predict([first, *others]) == ["abnormal", *before]
        assert one.predict(scans).count("abnormal") > 90
    with pytest.raises(ValueError, match="not among"):
        model.remember(first, "new")
