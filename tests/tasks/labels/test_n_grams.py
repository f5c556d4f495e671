"""The default classifier of texts: TF-IDF of character n-grams."""

from collections import Counter

import numpy as np
import pytest

import kseq
from kseq.layers import TfIdf
from kseq.tasks.labels.data.learning import learn_characters
from tests.helpers import assert_close

TEXTS = ["Rain today?", "more RAIN", "sun, today", "今日は雨", "雨"]


def n_grams(text):
    """The definition: punctuation counts alone, and is a space in longer n-grams."""
    text = f"{text.lower()} "
    plain = " " + "".join(letter if letter.isalnum() else " " for letter in text)
    longer = (plain[i : i + n] for n in range(2, 6) for i in range(len(plain) - n + 1))
    return Counter([*text, *longer])


def test_the_vectors_have_the_cosines_of_the_definition():
    reader, counts = learn_characters(TEXTS), list(map(n_grams, TEXTS))
    layer, encoded = TfIdf(reader.tokenizer.spellings()), reader.encode_all(TEXTS)
    layer.adapt(encoded)
    rows = Counter(gram for count in counts for gram in count)
    idf = 1 + np.log((1 + len(TEXTS)) / (1 + np.array([*rows.values()])))
    expected = np.sqrt(np.array([[count[gram] for gram in rows] for count in counts]) * idf)
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    ids, lengths = reader.padded(encoded)
    vectors = np.array(layer(ids, mask=np.arange(ids.shape[1]) < lengths[:, None]))
    assert vectors.shape == (len(TEXTS), layer.buckets)
    assert_close(vectors @ vectors.T, expected @ expected.T)


def test_no_weight_shows_the_order_of_a_text_that_one_row_holds():
    def weights(secret, **options):
        texts = [f"my pin is {secret}", "my pin is lost", "hello you", "hello there"]
        model = kseq.Classifier.for_data(texts, [0, 0, 1, 1], dropout=0.0, **options)
        model.fit(texts, [0, 0, 1, 1], steps=2, verbose=0)
        return np.concatenate([np.ravel(array) for array in model.get_weights()])

    assert_close(weights("4729"), weights("9274"))
    assert not np.allclose(weights("4729", min_rows=1), weights("9274", min_rows=1))


@pytest.mark.parametrize(
    ("x", "options", "has_n_grams"),
    [
        (["a b", "c"], {}, True),
        (["a " * 5000, "c"], {}, True),
        (["a b", "c"], {"size": "tiny"}, False),
        (["a b", "c"], {"tokenizer": "word"}, False),
        ([("a", "b"), ("c", "d")], {}, False),
    ],
)
def test_single_texts_get_n_grams_unless_a_network_is_described(x, options, has_n_grams):
    assert isinstance(kseq.Classifier.for_data(x, [0, 1], **options).encoder, TfIdf) == has_n_grams


def test_a_labels_name_is_an_example_and_few_examples_get_advice(capsys):
    texts, labels = ["will it be hot", "skip this one"], ["weather_report", "PlayMusic"]
    model = kseq.Classifier.for_data(texts, labels)
    model.fit(texts, labels, steps=5)
    assert model.predict(["some music", "the weather"]) == labels[::-1]
    assert "all-MiniLM-L6-v2" in capsys.readouterr().err
