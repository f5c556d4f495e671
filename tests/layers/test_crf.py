import itertools

import keras
import numpy as np
import pytest
from keras import ops

import kseq
from kseq.layers import Crf
from tests.helpers import assert_close, normal


def test_likelihood_marginals_and_best_path_equal_enumeration():
    crf, logits, weights, lengths = Crf(3), normal(4, 5, 3), 2 * normal(4, 4, seed=1), [5, 1, 3, 4]
    crf.transitions.assign(weights)
    tags = np.random.default_rng(0).integers(3, size=(4, 5))
    scores, mask = ops.array(logits), ops.array(np.arange(5) < np.array(lengths)[:, None])
    likelihood, marginals = crf.log_likelihood(scores, tags, mask), crf.marginals(scores, mask)
    best = np.argmax(crf.best_scores(scores, mask), axis=-1)
    for row, length in enumerate(lengths):
        paths = np.array(list(itertools.product(range(3), repeat=length)))
        edged = np.pad(paths, ((0, 0), (1, 1)), constant_values=3)
        totals = logits[row, range(length), paths].sum(1) + weights[
            edged[:, :-1], edged[:, 1:]
        ].sum(1)
        totals -= np.logaddexp.reduce(totals)
        assert_close(likelihood[row], totals[(paths == tags[row, :length]).all(axis=1)][0])
        assert_close(marginals[row, :length], np.tensordot(np.exp(totals), np.eye(3)[paths], 1))
        assert best[row, :length].tolist() == paths[totals.argmax()].tolist()


@pytest.mark.slow
def test_it_ends_a_functional_model_that_trains_reloads_and_exports(tmp_path):
    """All words are alike, so only the transitions can learn that the tags alternate."""
    words = keras.Input((None,), dtype="int32")
    model = keras.Model(words, Crf(2)(keras.layers.Embedding(2, 2, mask_zero=True)(words)))
    x = (np.arange(6) < np.array([[6], [3], [4]])).astype("int32")
    y = np.arange(6) % 2 * x
    model.compile(keras.optimizers.Adam(0.2), "sparse_categorical_crossentropy")
    model.fit(x, y, epochs=30, verbose=0)
    assert (np.argmax(model(x), axis=-1) * x == y).all()
    assert_close(model(x)[1, :3], model(x[1:2, :3])[0])

    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    report = kseq.export.to_tflite(loaded, tmp_path / "m.tflite", "none", max_source_length=8)
    assert_close(kseq.runtime.load(report.path).predict(x), model(x), 1e-4)
