"""Constraints, ensembles, sampling, exact search and MBR, against enumeration."""

from collections import Counter
from functools import partial

import numpy as np
import pytest
from keras import ops

from kseq.search import Ban, Beam, Exact, Greedy, Mbr, NoRepeats, OneOf, Sampling
from kseq.search.violations import find_violations
from kseq.search.wrapping import ensemble_scorer, with_forced_prefixes
from tests.search.table_model import END, PAD, TableModel, prefix_number

WIDE = Beam(32, 0.6, num_results=3)
ALLOWED = [(3,), (3, 4), (4, 4, 3), (4, 4, 4, 3), (3, 3, 3, 3)]


def runs(tokens, size):
    return [tokens[at : at + size] for at in range(len(tokens) - size + 1)]


@pytest.mark.parametrize(
    ("constraints", "keeps"),
    [
        ([OneOf(ALLOWED)], lambda tokens: tokens in ALLOWED),
        ([Ban([[4]])], lambda tokens: 4 not in tokens),
        (
            [Ban([[3, 4, 3], [4, 4]])],
            lambda t: (3, 4, 3) not in runs(t, 3) and (4, 4) not in runs(t, 2),
        ),
        ([NoRepeats(1)], lambda tokens: len(set(tokens)) == len(tokens)),
        ([NoRepeats(2)], lambda tokens: len(set(runs(tokens, 2))) == len(runs(tokens, 2))),
        ([OneOf(ALLOWED), NoRepeats(2)], lambda tokens: tokens in ALLOWED[:3]),
    ],
)
def test_a_constrained_beam_ranks_the_outputs_that_keep_the_rule(constraints, keeps):
    def wrap(scorer):
        for constraint in constraints:
            scorer = constraint(scorer)
        return scorer

    model = TableModel(batch=20, max_length=5, sharpness=1.0)
    for source, found in enumerate(model.search(WIDE, wrap=wrap)):
        expected = [one for one in model.ranked(source, WIDE) if keeps(one[1])][:3]
        assert [tuple(one.tokens) for one in found] == [tokens for _, tokens in expected]
        assert [one.score for one in found] == pytest.approx([s for s, _ in expected], abs=1e-4)
    for found in model.search(Sampling(num_results=8), wrap=wrap):
        assert all(keeps(tuple(one.tokens)) for one in found)


@pytest.mark.parametrize(
    "search", [Greedy(min_length=3), Beam(min_length=3), Sampling(min_length=3)]
)
def test_a_rule_that_leaves_nothing_gives_no_result(search):
    assert TableModel(2, 5).search(search, wrap=OneOf([[3]])) == [[], []]


def test_each_source_has_its_own_prefix():
    prefixes, model = [(4, 3), (), (3,)], TableModel(batch=3, max_length=5)
    padded = ops.array([[*one, PAD, PAD][:2] for one in prefixes], "int32")
    for source, found in enumerate(
        model.search(WIDE, wrap=partial(with_forced_prefixes, prefixes=padded))
    ):
        start = prefixes[source]
        scored = []
        for _, tokens in model.ranked(source, WIDE):
            if tokens[: len(start)] == start:  # The penalty divides only the cost of the rest.
                given, rest = np.split(model.trace(source, tokens)[0], [len(start)])
                scored.append((given.sum() + rest.sum() / (1 + len(tokens) / 6) ** 0.6, tokens))
        score, tokens = max(scored)
        assert (tuple(found[0].tokens), found[0].score) == (tokens, pytest.approx(score, abs=1e-4))


def test_an_ensemble_averages_probabilities_at_each_step():
    first, second, mean = (TableModel(6, 4, seed) for seed in (0, 1, 0))
    mean.scores = np.logaddexp(first.scores, second.scores) - np.log(2)
    joined = first.search(
        WIDE, wrap=lambda one: ensemble_scorer([one, second.scorer(list(range(6)))])
    )
    for source, found in enumerate(joined):
        expected = mean.ranked(source, WIDE)[:3]
        assert [one.score for one in found] == pytest.approx([s for s, _ in expected], abs=1e-4)


@pytest.mark.parametrize(
    "options", [{}, {"temperature": 0.5}, {"top_k": 2}, {"top_p": 0.6}, {"top_k": 1}], ids=str
)
def test_samples_come_as_often_as_they_should(options):
    model, search = TableModel(1, 2, sharpness=0.7), Sampling(num_results=1024, **options)

    def chance(tokens):
        total = 1.0
        for length, token in enumerate([*tokens, END][:2]):
            weights = np.exp(
                model.scores[0, prefix_number(tokens[:length]), 2:] / search.temperature
            )
            above = weights > weights[:, None]
            kept = above.sum(1) < (search.top_k or 3)
            kept &= (above * weights).sum(1) / weights.sum() < search.top_p
            total *= (weights * kept)[token - 2] / (weights * kept).sum()
        return total

    draws = [
        one
        for ones in model.search(search, [0] * 4, source_keys=np.int32(range(4)))
        for one in ones
    ]
    counts = Counter(tuple(one.tokens) for one in draws)
    for _, tokens in model.ranked(0, Beam()):
        assert counts[tokens] / len(draws) == pytest.approx(chance(tokens), abs=0.025)
    assert draws[0].raw_score == pytest.approx(model.trace(0, draws[0].tokens)[0].sum(), abs=1e-4)


def driven(model, search):
    def run(inner, sources):
        model.search(inner, sources)
        found = model.found
        return [(row, {name: found[name][row] for name in found}) for row in range(len(sources))]

    return dict(
        search.run_on_host(run, list(range(len(model.scores))), lambda ids: " ".join(map(str, ids)))
    )


@pytest.mark.parametrize("nodes", [1, 2, 64])
def test_what_exact_search_proves_is_the_best_of_all(nodes):
    model, search = TableModel(60, 6, sharpness=1.0), Exact(nodes, min_length=4, length_penalty=0.6)
    results = driven(model, search)
    beam = Beam(1, 0.6, min_length=4)
    best = {
        n: model.ranked(n, beam)[0][0] - found["score"][0] < 1e-4 for n, found in results.items()
    }
    proven = [source for source, found in results.items() if found["proven"]]
    assert all(best[source] for source in proven)
    assert (len(proven) == 60) == all(best.values()) == (nodes == 64)


def test_mbr_with_exact_match_gives_the_commonest_sample():
    model, sampling = TableModel(5, 3), Sampling(num_results=101)
    results = driven(model, Mbr(sampling, lambda output, reference: float(output == reference)))
    for source, draws in enumerate(model.search(sampling)):
        counts, found = Counter(tuple(one.tokens) for one in draws), results[source]
        assert counts[tuple(found["tokens"][0, : found["length"][0]])] == max(counts.values())
        assert found["score"] == pytest.approx([max(counts.values()) / 101])


def test_global_scores_are_searched_to_the_limit_that_the_ratio_sets():
    model, beam = TableModel(20, 7), Beam(128, 0.0, length_ratio=0.5)
    model.scores += 2.5
    for source, (found,) in enumerate(model.search(beam, never_positive=False)):
        limit = int(0.5 * model.mask[source].sum() + 5) - 1
        _, tokens = next(one for one in model.ranked(source, beam) if len(one[1]) <= limit)
        assert (tuple(found.tokens), found.truncated) == (tokens, len(tokens) == limit)


@pytest.mark.parametrize("width", [1, 2, 3])
def test_violations_are_those_of_a_plain_loop(width):
    model, random = TableModel(30, 5, sharpness=1.0), np.random.default_rng(1)
    golds = [(*random.choice([3, 4], random.integers(1, 6)).tolist(), END) for _ in range(30)]

    def plain(source, gold):
        def total(tokens):
            steps = enumerate(tokens)
            return sum(model.scores[source, prefix_number(tokens[:n]), one] for n, one in steps)

        beam = []
        for step in range(1, len(gold) + 1):
            grown = [one for one in beam if one[-1] == END]
            for prefix in [gold[: step - 1], *(one for one in beam if one[-1] != END)]:
                grown += [(*prefix, token) for token in ((END, 3, 4) if step < 6 else (END,))]
            beam = sorted(set(grown) - {gold[:step]}, key=total, reverse=True)[:width]
            rival = beam[width - 1 :]
            if rival and total(gold[:step]) < total(rival[0]) + 1:
                yield rival[0], step
                beam = []

    padded = ops.array([[*gold, *[PAD] * 6][:6] for gold in golds], "int32")
    found = find_violations(model.scorer(list(range(30))), padded, width, 1.0, 3)
    for source, (rivals, steps) in enumerate(zip(*map(ops.convert_to_numpy, found), strict=True)):
        ours = [(tuple(one[one != PAD]), n) for one, n in zip(rivals, steps, strict=True) if n]
        assert ours == list(plain(source, golds[source]))[:3]
