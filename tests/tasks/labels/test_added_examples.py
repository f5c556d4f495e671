"""Examples that are added to a classifier's file win only the texts that are near them."""

import numpy as np
import pytest

import kseq
from tests.stored.files import NEWEST
from tests.stored.open_classifier import PATH, open_classifier

TEXTS = ["one one one", "two two", "three three three", "four four", "five five five five"]


@pytest.fixture
def file():
    return kseq.runtime.load(PATH)


def test_a_new_label_takes_its_own_texts_and_leaves_the_others(file):
    before = file.predict(TEXTS)
    assert before == ["one", "two", "three", "none", "none"]
    file.additions.add("four", "four four four")
    assert file.predict(TEXTS) == ["one", "two", "three", "four", "none"]
    for decision in file.classify(TEXTS):
        assert decision.probabilities.sum() == pytest.approx(1, abs=1e-5)
        assert decision.label == file.labels[decision.probabilities.argmax()]
    file.additions.remove("four")
    assert file.predict(TEXTS) == before and "four" not in file.labels


def test_the_nearest_example_wins_from_any_block(file):
    random = np.random.default_rng(0)
    examples = {" ".join(random.choice(["one", "four", "five"], 6)) for _ in range(200)}
    for number, example in enumerate(sorted(examples)):
        file.additions.add(f"label {number % 7}", example)
    file.additions.add("two", "four four")
    entries, texts = file.additions.entries, ["four four", *sorted(examples)[::20]]
    nearest = (file.embed(texts) @ np.stack([entry.vector for entry in entries]).T).argmax(axis=1)
    assert len(entries) > 128
    assert file.predict(texts) == [entries[index].answer for index in nearest]


def test_a_classifier_without_prototypes_takes_none():
    with pytest.raises(ValueError, match="takes no additions"):
        kseq.runtime.load(NEWEST / "classify.int8.tflite").additions.add("one", "one")


@pytest.mark.slow
def test_a_new_int8_file_takes_examples(tmp_path):
    kseq.export.to_tflite(open_classifier(), tmp_path / "m.tflite")
    file = kseq.runtime.load(tmp_path / "m.tflite")
    file.additions.add("four", "four four four")
    assert file.predict(TEXTS) == ["one", "two", "three", "four", "none"]
