import copy
import itertools

import numpy as np
import pytest
from keras import ops

import kseq
from kseq.data.batching.feeds import Batching
from kseq.networks import StreamingConvEncoder, StreamingRecurrentEncoder
from kseq.tasks.language.data.feed import TextFeed
from tests.helpers import LIMITS, assert_close, numbers_tokenizer


@pytest.mark.slow
@pytest.mark.jax
class TestLstm(kseq.testing.LanguageModelContract):
    def make_model(self, tokenizer):
        encoder = StreamingRecurrentEncoder(16)
        return kseq.LanguageModel(encoder, tokenizer, units=16, window=8, **LIMITS)


@pytest.mark.exhaustive
class TestConvolutions(kseq.testing.LanguageModelContract):
    def make_model(self, tokenizer):
        encoder = StreamingConvEncoder(16, 1, lookahead=0)
        return kseq.LanguageModel(encoder, tokenizer, units=16, window=8, **LIMITS)


LINES = ["one two three", " ", "five 猫", "four four one two"] * 3


@pytest.fixture(scope="module")
def model():
    encoder = StreamingRecurrentEncoder(8, 2, dropout=0.0)
    model = kseq.LanguageModel(encoder, numbers_tokenizer(), units=8, window=4, dropout=0.0)
    model.ensure_built()
    return model


def test_an_epoch_has_each_token_once_and_a_row_goes_on_where_it_ended():
    feed = TextFeed(np.arange(1, 24, dtype="int32"), 0, 3, Batching(9, seed=1))
    inputs, targets = zip(*itertools.islice(feed.repeat(len(feed)), len(feed)), strict=True)
    tokens, targets = np.hstack([one[0] for one in inputs]), np.hstack(targets)
    assert sorted(targets[targets > 0]) == list(range(1, 24))
    np.testing.assert_array_equal(tokens[targets > 0] % 23 + 1, targets[targets > 0])
    np.testing.assert_array_equal(tokens[:, 1:7], targets[:, :6])
    assert [one[2].tolist() for one in inputs] == [[0] * 3, [1] * 3, [1] * 3]


def test_carried_state_gives_the_loss_of_one_pass_over_the_whole_text(model):
    tokens, targets = model.preprocess(LINES)
    scores = ops.convert_to_numpy(ops.log_softmax(model(tokens)))
    total = -np.take_along_axis(scores, targets[..., None], -1).sum()
    for _ in range(2):
        loss = model.evaluate(LINES, batch_size=1, verbose=0)
        assert loss == pytest.approx(total / targets.size, 1e-5)
    assert np.log(model.perplexity(LINES)) == pytest.approx(total / (27 + 9), 1e-5)


def test_a_context_offers_whole_words_by_their_probability(model):
    context = model.context().add("one two")
    kept, offered = copy.copy(context), context.suggest(5, starts_with="f")
    assert {one.word for one in offered} == {"four", "five", "fünf"}
    scores = model.token_scores(["one two"] * 3, [one.word for one in offered])
    assert_close([one.probability for one in offered], np.exp([one[0] for one in scores]))
    assert context.add("three\nfour").suggest() != kept.suggest() == model.suggest(["one two"])[0]


def test_the_nearest_word_has_the_highest_cosine(model):
    (table,), (one, five) = model.embedding.get_weights(), model.tokenizer.encode("one five")
    table[five] = 3 * table[one]
    model.embedding.set_weights([table])
    assert model.nearest("one", 1) == [("five", pytest.approx(1, 1e-5))]
