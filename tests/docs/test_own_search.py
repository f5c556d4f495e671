"""`examples/own_search.py` finds what scoring every sequence with the model's full pass finds."""

import itertools

import numpy as np
import pytest
from keras import ops

from examples import own_search
from examples.own_search import END, MAX_LETTERS, PAD, SYMBOLS, complete, encode
from kseq.search import Beam

pytestmark = pytest.mark.docs

PROMPTS = ["se", "", "t"]
LETTERS = SYMBOLS[END + 1 :]
ENDINGS = [
    "".join(letters)
    for length in range(MAX_LETTERS + 1)
    for letters in itertools.product(LETTERS, repeat=length)
]


@pytest.fixture(scope="module")
def model():
    return own_search.train(epochs=60)


def every_word(model, prompt, length_penalty=0.0):
    """Returns the score of each word that starts with `prompt`, best first."""
    words = [prompt + ending for ending in ENDINGS]
    tokens = encode([word + SYMBOLS[END] for word in words])
    targets = tokens[:, 1:]
    steps = ops.convert_to_numpy(ops.log_softmax(model(tokens[:, :-1])))
    scores = np.take_along_axis(steps, targets[..., None], -1)[..., 0] * (targets != PAD)
    lengths = np.array([len(ending) + 1 for ending in ENDINGS])
    totals = scores[:, len(prompt) :].sum(axis=1) / ((5 + lengths) / 6) ** length_penalty
    return {words[index]: totals[index] for index in np.argsort(-totals)}


@pytest.mark.parametrize("length_penalty", [0.0, 1.0])
def test_a_beam_that_holds_every_prefix_scores_every_word(model, length_penalty):
    search = Beam(len(ENDINGS), length_penalty, num_results=len(ENDINGS))
    for prompt, found in zip(PROMPTS, complete(model, PROMPTS, search), strict=True):
        assert found == pytest.approx(every_word(model, prompt, length_penalty), abs=1e-3)
        assert list(found.values()) == sorted(found.values(), reverse=True)


def test_a_narrow_beam_finds_the_best_words_with_their_frequencies(model):
    completions = complete(model, PROMPTS, Beam(4, length_penalty=0.0, num_results=3))
    for prompt, found in zip(PROMPTS, completions, strict=True):
        assert list(found) == list(every_word(model, prompt))[:3]
    probabilities = {word: np.exp(score) for word, score in completions[0].items()}
    assert probabilities == pytest.approx({"sea": 8 / 14, "set": 4 / 14, "seat": 2 / 14}, abs=0.03)
