"""CTC prefix scores, against enumeration of all paths and against the forward algorithm."""

import itertools
from collections import defaultdict

import numpy as np
from keras import ops

from kseq.search import Beam
from kseq.search.ctc_prefix import CtcPrefixScores
from tests.search.table_model import END, PAD, SIZE, START, WORDS, TableModel, log_softmax


def random_head(lengths, sharpness):
    """Returns a head's log-probabilities, with noise in the padding, and their prefix scores."""
    logits = sharpness * np.random.default_rng(0).normal(size=(len(lengths), max(lengths), SIZE))
    logits[..., [START, END]] = -1e4
    mask = np.arange(max(lengths)) < np.array(lengths)[:, None]
    head = CtcPrefixScores(ops.array(logits, "float32"), ops.array(mask), START, END)
    return log_softmax(logits), head


def output_probabilities(frames):
    outputs = defaultdict(float)
    for path in itertools.product((PAD, *WORDS), repeat=len(frames)):
        output = tuple(token for token, _ in itertools.groupby(path) if token != PAD)
        outputs[output] += np.exp(frames[range(len(frames)), path].sum())
    return outputs


def forward_algorithm(frames, output):
    labels = np.array([PAD, *(label for token in output for label in (token, PAD))])
    paths = np.where(np.arange(len(labels)) == 0, 0.0, -np.inf)
    for frame in frames:
        skipped = np.where(labels[2:] == labels[:-2], -np.inf, paths[:-2])
        moves = paths, np.r_[-np.inf, paths[:-1]], np.r_[-np.inf, -np.inf, skipped]
        paths = np.logaddexp.reduce(moves) + frame[labels]
    return np.logaddexp(*paths[-2:])


def step_scores(head, outputs):
    ids = ops.array([[START, *output] for output in outputs], "int32")
    return ops.convert_to_numpy(head.joint_step_scores(0.0, ids, 1.0))


def test_each_step_is_the_share_of_the_outputs_that_go_on_with_that_token():
    lengths, outputs = [7, 5], [(3, 3, 4), (4, 3, 3)]
    frames, head = random_head(lengths, 1.5)
    for row, scores in enumerate(step_scores(head, outputs)):
        probabilities = output_probabilities(frames[row, : lengths[row]])
        for step in range(4):
            following = np.zeros(SIZE)
            for output, probability in probabilities.items():
                if output[:step] == outputs[row][:step]:
                    following[(*output, END)[step]] += probability
            np.testing.assert_allclose(np.exp(scores[step]), following / following.sum(), atol=1e-5)


def test_a_minute_of_confident_frames_adds_up_to_the_probability_of_the_output():
    lengths = [1500, 655]
    random = np.random.default_rng(1)
    path = random.choice([PAD, *WORDS], (2, 1500), p=[0.98, 0.01, 0.01])
    logits = (12 * np.eye(SIZE)[path] + 3 * random.normal(size=(2, 1500, SIZE))).astype("float32")
    logits[..., [START, END]] = -1e4
    outputs = np.zeros((2, 40), "int32")
    for row, length in enumerate(lengths):
        spoken = [token for token, _ in itertools.groupby(path[row, :length]) if token != PAD]
        outputs[row, : len(spoken) - 1] = np.delete(spoken, 5)  # One token is missed.
    counts = (outputs > 0).sum(axis=1)
    mask = np.arange(1500) < np.array(lengths)[:, None]
    scores = step_scores(CtcPrefixScores(ops.array(logits), ops.array(mask), START, END), outputs)
    totals = [
        scores[row, range(count + 1), [*outputs[row, :count], END]].sum()
        for row, count in enumerate(counts)
    ]
    expected = [
        forward_algorithm(
            log_softmax(logits[row, :length].astype(float)), outputs[row, : counts[row]]
        )
        for row, length in enumerate(lengths)
    ]
    np.testing.assert_allclose(totals, expected, atol=0.01)


def test_a_wide_beam_ranks_outputs_by_their_joint_score():
    lengths, weight, beam = [6, 4], 0.3, Beam(16, length_penalty=0, num_results=4)
    frames, head = random_head(lengths, 1.5)
    decoder = TableModel(batch=2, max_length=3)
    decoder.search(beam, wrap=lambda scorer: head.joint_scorer(scorer, weight))
    for row, length in enumerate(lengths):
        heard = output_probabilities(frames[row, :length])
        joint = [
            (1 - weight) * score + weight * np.log(heard[tokens])
            for score, tokens in decoder.ranked(row, beam)
            if tokens in heard
        ]
        np.testing.assert_allclose(decoder.found["score"][row], sorted(joint)[:-5:-1], atol=1e-4)
