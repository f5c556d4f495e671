"""Searches on models small enough to enumerate. Ids: 0 pad, 1 start, 2 end, then words."""

import itertools
import math
from dataclasses import replace

import keras
import numpy as np
import pytest
from keras import ops

from kseq.data.results import unpack_hypotheses
from kseq.search import Beam, Greedy, Scorer, stages

PAD, START, END, WORDS, SIZE = 0, 1, 2, (3, 4), 5
SOURCE = 4


def log_softmax(logits):
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def prefix_number(prefix):
    """Every prefix has its own row in a table: 1 for the empty one, then a binary digit a word."""
    return int("1" + "".join(str(word - 3) for word in prefix), 2)


class TableModel:
    """Scores and attention are looked up by source and whole prefix, which is the state."""

    def __init__(self, batch, max_length, seed=0, sharpness=2.0):
        random = np.random.default_rng(seed)
        self.max_length, self.prefixes = max_length, 2 ** (max_length + 1)
        self.scores = log_softmax(sharpness * random.normal(size=(batch, self.prefixes, SIZE)))
        self.mask = np.arange(SOURCE) < random.integers(1, SOURCE + 1, size=(batch, 1))
        weights = random.random((batch, self.prefixes, SOURCE)) ** 4 * self.mask[:, None]
        self.attention = weights / weights.sum(-1, keepdims=True)
        self.steps = 0

    def scorer(self, sources, **changes):
        scores = self.scores[sources].reshape(-1, SIZE).astype("float32")
        attention = self.attention[sources].reshape(-1, SOURCE).astype("float32")

        def initial_state(beams, length):
            source = np.repeat(np.arange(len(sources), dtype="int32"), beams)
            return {"source": ops.array(source), "prefix": ops.zeros(len(source), "int32")}

        def step(tokens, position, state):
            self.steps += 1
            digit = ops.cast(ops.not_equal(tokens, WORDS[0]), "int32")
            prefix = 2 * state["prefix"] + digit
            rows = state["source"] * self.prefixes + prefix
            state = {**state, "prefix": prefix}
            return ops.take(scores, rows, axis=0), state, ops.take(attention, rows, axis=0)

        scorer = Scorer(
            initial_state=initial_state,
            step=step,
            source_mask=ops.array(self.mask[sources]),
            start_id=START,
            end_id=END,
            pad_id=PAD,
            max_length=self.max_length,
        )
        return replace(scorer, **changes)

    def search(self, search, sources=None, **changes):
        sources = list(range(len(self.scores))) if sources is None else sources
        found = keras.tree.map_structure(
            ops.convert_to_numpy, search(self.scorer(sources, **changes))._asdict()
        )
        self.found = found = {**found, "source_length": self.mask[sources].sum(1)}
        return [
            unpack_hypotheses({name: array[row] for name, array in found.items()}, lambda _: None)
            for row in range(len(sources))
        ]

    def trace(self, source, tokens):
        rows = [prefix_number(tokens[:length]) for length in range(len(tokens) + 1)]
        attention = self.attention[source, rows][:, self.mask[source]]
        return self.scores[source, rows, [*tokens, END]], attention

    def ranked(self, source, beam):
        """Every output with its penalised score, best first."""
        scored = []
        for length in range(beam.min_length, (beam.max_length or self.max_length) + 1):
            for tokens in itertools.product(WORDS, repeat=length):
                scores, attention = self.trace(source, tokens)
                coverage = np.log(np.clip(attention.sum(0), 1e-10, 1)).sum()
                rewarded = (beam.length_ratio or math.inf) * self.mask[source].sum() + 5
                divisor = ((5 + min(length + 1, rewarded)) / 6) ** beam.length_penalty
                scored.append((scores.sum() / divisor + beam.coverage_penalty * coverage, tokens))
        return sorted(scored, reverse=True)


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
    monkeypatch.setattr(stages, "STAGE", 3)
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
