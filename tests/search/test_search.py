"""Greedy and beam search, on models small enough to enumerate."""

import math

import keras
import numpy as np
import pytest

from kseq.search import Beam, Greedy, stages
from tests.search.table_model import (
    END,
    PAD,
    WORDS,
    TableModel,
    prefix_number,
)


@pytest.mark.parametrize(
    "options",
    [
        {"length_penalty": 0.0},
        {"length_penalty": 0.6, "num_results": 5},
        {"length_penalty": 3.0, "num_results": 2},
        {"length_penalty": 3.0, "num_results": 2, "length_ratio": 0.1},
        {"length_penalty": 0.6, "coverage_penalty": 0.2, "num_results": 3},
        {"length_penalty": 1.0, "min_length": 2, "max_length": 4, "num_results": 3},
    ],
    ids=str,
)
def test_a_wide_beam_equals_enumeration(options):
    model, beam = TableModel(batch=40, max_length=5), Beam(32, **options)
    for source, hypotheses in enumerate(model.search(beam)):
        expected = model.ranked(source, beam)[: beam.num_results]
        assert [tuple(one.tokens) for one in hypotheses] == [tokens for _, tokens in expected]
        for one, (score, _) in zip(hypotheses, expected, strict=True):
            token_scores, attention = model.trace(source, one.tokens)
            assert one.score == pytest.approx(score, abs=1e-4)
            assert one.raw_score == pytest.approx(token_scores.sum(), abs=1e-4)
            np.testing.assert_allclose(one.token_scores, token_scores, atol=1e-5)
            np.testing.assert_allclose(one.attention, attention, atol=1e-6)
            assert one.truncated == (len(one.tokens) == (beam.max_length or 5))


@pytest.mark.parametrize("seed", range(8))
def test_a_result_is_the_same_alone_in_a_batch_and_with_no_early_stop(seed):
    model, beam = TableModel(3, 7, seed), Beam(2, length_penalty=3.0, num_results=2)
    exhaustive = model.search(beam, never_positive=False)
    for source, expected in enumerate(exhaustive):
        (alone,) = model.search(beam, [source])
        assert [one.tokens for one in alone] == [one.tokens for one in expected]
        assert [one.score for one in alone] == pytest.approx([one.score for one in expected])


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="XLA keeps its shapes.")
@pytest.mark.parametrize("search", [Greedy(min_length=4), Beam(3, 3.0, 0.2, 3)], ids=repr)
def test_buffers_grow_with_the_output_and_change_no_result(search, monkeypatch):
    monkeypatch.setattr(stages, "STAGE_STEPS", 3)
    model, lengths = TableModel(batch=6, max_length=7), []
    model.search(search)
    expected = model.found
    model.search(
        search, static_shapes=False, grow=lambda state, at, n: lengths.append(int(at) + n) or state
    )
    keras.tree.map_structure(np.testing.assert_array_equal, model.found, expected)
    assert lengths == [3, 6, 9, 11]


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="Counts eager steps.")
def test_with_a_length_ratio_the_limit_does_not_prolong_the_search():
    def steps(limit, **options):
        model = TableModel(1, limit)
        model.scores[:], model.mask[:] = np.log([1e-9, 1e-9, 0.3, 0.69, 0.01]), True
        model.search(Beam(2, length_penalty=1.5, **options))
        return model.steps

    assert steps(16, length_ratio=0.5) == steps(12, length_ratio=0.5) < steps(12) < steps(16)


def fork(after_ones, first=(0.25, 0.70, 0.05), max_length=8):
    """Probabilities of (word 3, word 4, end): `first`, then `after_ones` for one to five 4s."""
    model = TableModel(1, max_length)
    table = np.tile([0.005, 0.005, 0.99], (model.prefixes, 1))
    table[1] = first
    for length in range(1, 6):
        table[prefix_number([4] * length)] = after_ones
    model.scores[0] = -30
    model.scores[0][:, [3, 4, END]] = np.log(table)
    return model


def test_better_search_finds_the_short_output_and_the_penalty_restores_the_long_one():
    model = fork((0.15, 0.75, 0.10))
    ((greedy,),) = model.search(Greedy())
    ((plain,),) = model.search(Beam(2, length_penalty=0))
    ((penalised,),) = model.search(Beam(2, length_penalty=0.6))
    assert (greedy.tokens, greedy.raw_score) == ([4] * 6, pytest.approx(-1.8051, abs=1e-4))
    assert (plain.tokens, plain.raw_score) == ([3], pytest.approx(-1.3963, abs=1e-4))
    assert penalised.tokens == [4] * 6


def test_the_stop_waits_for_a_prefix_that_only_its_final_length_makes_the_best():
    # The end scores log(.55) at once. The prefix [4] has log(.40) / lp(2), which is worse, and a
    # bound from its present length would stop. But it goes on for free, and lp(7) is 4.
    model = fork((0.0001, 0.9998, 0.0001), first=(0.05, 0.40, 0.55))
    ((best,),) = model.search(Beam(2, length_penalty=2.0))
    assert math.log(0.40) / (7 / 6) ** 2 < math.log(0.55)
    assert best.tokens == [4] * 6


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="Counts eager steps.")
@pytest.mark.parametrize("search", [Greedy(), Beam(4)], ids=repr)
def test_search_stops_when_nothing_can_improve(search):
    model = fork((0.005, 0.005, 0.99), first=(0.98, 0.01, 0.01))
    assert model.search(search)[0][0].tokens == [3]
    assert model.steps == 2


@pytest.mark.parametrize("search", [Greedy(), Beam(4)], ids=repr)
def test_an_output_that_never_ends_is_cut_at_its_true_cost_and_says_so(search):
    model = TableModel(1, 6)
    model.scores[..., END] = -200
    ((one,),) = model.search(search)
    assert (len(one.tokens), one.truncated, one.token_scores[-1]) == (6, True, -200)
    assert one.raw_score == pytest.approx(model.trace(0, one.tokens)[0].sum())


def test_n_best_are_distinct_and_padded_after_their_end():
    model = fork((0.005, 0.005, 0.99), first=(0.9998, 0.0001, 0.0001))
    (hypotheses,) = model.search(Beam(5, num_results=5))
    assert len({tuple(one.tokens) for one in hypotheses}) == 5
    assert [one.score for one in hypotheses] == sorted(one.score for one in hypotheses)[::-1]
    for row, length in zip(model.found["tokens"][0], model.found["length"][0], strict=True):
        assert row[length:].tolist() == [END] + [PAD] * (len(row) - length - 1)


def test_fewer_results_come_back_when_fewer_outputs_exist():
    (hypotheses,) = TableModel(1, 1).search(Beam(8, num_results=8))
    assert sorted(one.tokens for one in hypotheses) == [[], [3], [4]]


@pytest.mark.parametrize("search", [Greedy(min_length=2), Beam(2, min_length=2)], ids=repr)
def test_no_result_comes_back_when_every_permitted_token_is_impossible(search):
    model = TableModel(1, 4)
    model.scores[..., list(WORDS)] = -np.inf
    assert model.search(search) == [[]]


def test_greedy_follows_the_best_permitted_token():
    model = TableModel(batch=30, max_length=6)
    for source, (one,) in enumerate(model.search(Greedy(min_length=1))):
        expected = []
        while len(expected) < 6:
            scores = model.scores[source, prefix_number(expected)]
            best = max([*WORDS, END] if expected else WORDS, key=scores.__getitem__)
            if best == END:
                break
            expected.append(best)
        assert one.tokens == expected
        np.testing.assert_allclose(one.token_scores, model.trace(source, expected)[0], atol=1e-5)
        np.testing.assert_allclose(one.attention, model.trace(source, expected)[1], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"width": 0}, "width"),
        ({"width": 10**6}, "1 to 1024"),
        ({"num_results": 5}, "num_results"),
        ({"length_penalty": -1}, "length_penalty"),
        ({"coverage_penalty": math.nan}, "coverage_penalty"),
        ({"length_ratio": 0}, "length_ratio"),
        ({"min_length": 5, "max_length": 4}, "min_length"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Beam(**options)


def test_settings_that_the_model_cannot_honour_are_refused():
    with pytest.raises(ValueError, match="limit of 3"):
        TableModel(1, 3).search(Beam(max_length=4))
    with pytest.raises(ValueError, match="needs attention"):
        TableModel(1, 3).search(Beam(coverage_penalty=0.1), attends=False)
