import itertools
import random

import keras
import numpy as np
import pytest
from keras import ops

import kseq
from kseq.networks import TransformerDecoder, TransformerEncoder
from kseq.objectives import AnyOrder
from kseq.testing.number_words import number_words
from tests.helpers import randomise, small_model

ITEMS = (3, 5, 5, 6)
ORDERS = sorted(set(itertools.permutations(ITEMS)))


@pytest.fixture
def model():
    networks = TransformerEncoder(8, 1, 2, dropout=0.0), TransformerDecoder(7, 8, 1, 2, dropout=0.0)
    model = kseq.Seq2Seq(*networks, max_target_length=4)
    model.ensure_built()
    randomise(model)
    return model


def loss_of(method, model, targets):
    inputs, expected = model.preprocess([[3, 4]] * len(targets), targets)
    inputs, expected = keras.tree.map_structure(ops.array, (inputs, expected))
    return float(method(model, inputs, expected, None, model.target_weights(expected)))


def test_no_loss_depends_on_the_order_of_the_targets(model):
    losses = {loss_of(AnyOrder(0, seed=1).compute, model, [order, [4]]) for order in ORDERS[::4]}
    assert len(losses) == 1
    steps = dict(zip(ORDERS, model.token_scores([[3, 4]] * len(ORDERS), ORDERS), strict=True))
    greedy = max(ORDERS, key=lambda order: steps[order].round(4).tolist())
    for order in ORDERS[::5]:
        assert loss_of(AnyOrder().validate, model, [order]) == pytest.approx(-steps[greedy].mean())


def test_at_first_every_order_counts_alike(model):
    orders = list(itertools.permutations((3, 5, 6)))
    mean = -model.score([[3, 4]] * 6, orders).mean() / 4
    assert loss_of(AnyOrder(seed=0).compute, model, orders[:1] * 2000) == pytest.approx(
        mean, rel=0.01
    )


def test_pieces_of_words_are_refused():
    model = kseq.Seq2Seq.for_data(["a b"], ["c d"], "gru", tokenizer="subword")
    with pytest.raises(ValueError, match="pieces of a word"):
        model.compile(objective=AnyOrder())


@pytest.mark.parametrize("method", ["compute", "validate"])
def test_items_that_the_vocabulary_lacks_are_spelt_after_the_others(method):
    model = small_model()
    model.ensure_built()
    randomise(model)
    learnt = ["eins cat ox", "zwei", "dog"]
    expected = -np.concatenate(model.token_scores([[3, 4]] * 3, learnt)).mean()
    loss = loss_of(getattr(AnyOrder(seed=0), method), model, ["cat eins ox", "zwei", "dog"])
    assert loss == pytest.approx(expected, rel=1e-4)


@pytest.mark.exhaustive
def test_a_model_learns_shuffled_sets_and_settles_on_an_order(tmp_path):
    sources, targets = number_words(640)
    sets = [sorted(set(target.split())) for target in targets]
    shuffled = [" ".join(random.Random(n).sample(one, len(one))) for n, one in enumerate(sets)]
    model = small_model(units=32)
    model.compile(objective=AnyOrder(uniform_steps=30))
    # Only four rows hold all five words, and the model learns their fifth item last.
    model.fit(sources, shuffled, steps=600, batch_size=32, verbose=0)
    assert [sorted(one.split()) for one in model.predict(sources[:50])] == sets[:50]
    model.save(tmp_path / "model.keras")
    loss = kseq.load_model(tmp_path / "model.keras").evaluate(sources, shuffled, verbose=0)
    assert loss < 0.5 * np.mean(
        [np.log(range(1, len(one) + 1)).sum() / (len(one) + 1) for one in sets]
    )
