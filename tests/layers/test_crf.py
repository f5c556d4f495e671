import itertools

import numpy as np
from keras import ops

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
