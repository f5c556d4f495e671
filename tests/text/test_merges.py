"""The rounds of merges, against the package `tokenizers`, which merges one pair at a time."""

import random

import numpy as np
import pytest
from tokenizers import models

from kseq.text.merges import Merge, Merger
from kseq.text.pairs import PairTable


def random_merges(choose, count, longest):
    """Merges of three letters, each of pieces that earlier merges have made."""
    ids, pairs = {"a": 0, "b": 1, "c": 2}, []
    for _ in range(count):
        left, right = choose.choices(list(ids), k=2)
        if len(left + right) <= longest and left + right not in ids:
            ids[left + right] = len(ids)
            pairs.append((left, right))
    return ids, pairs


def merge(ids, pairs, words):
    merger = Merger([Merge(ids[a], ids[b], ids[a + b], rank) for rank, (a, b) in enumerate(pairs)])
    symbols = np.array([*map(ids.get, "".join(words)), -1], "int32")
    numbers = np.repeat(np.arange(len(words) + 1, dtype="int32"), [*map(len, words), 1])
    return merger(symbols, numbers)[0][:-1].tolist()


@pytest.mark.parametrize("is_ordered", [True, False])
def test_merges_are_those_of_tokenizers(is_ordered):
    choose = random.Random(0)
    for _ in range(100):
        ids, pairs = random_merges(choose, choose.randint(0, 60), choose.randint(2, 6))
        if not is_ordered:
            choose.shuffle(pairs)
        runs = [letter * size for letter in ids for size in (1, 1, 2, 7)]
        words = ["".join(choose.choices(runs, k=choose.choice([1, 3, 12]))) for _ in range(4)]
        model = models.BPE(ids, pairs)
        expected = [token.id for word in words for token in model.tokenize(word)]
        assert merge(ids, pairs, words) == expected, (pairs, words)


def test_a_longer_word_takes_hardly_more_rounds(monkeypatch):
    choose, rounds, find = random.Random(0), [], PairTable.find
    monkeypatch.setattr(PairTable, "find", lambda *args: rounds.append(1) or find(*args))
    ids, pairs = random_merges(choose, 5000, 6)
    word = "".join(choose.choices("abc", k=10_000)) + "a" * 10_000
    assert merge(ids, pairs, [word]) == [
        token.id for token in models.BPE(ids, pairs).tokenize(word)
    ]
    assert len(rounds) < 30


@pytest.mark.parametrize("highest", [3, 60_000, 0x10FFFF])
def test_a_table_finds_its_pairs_and_no_others(highest):
    keys = np.unique(np.random.default_rng(0).integers(0, highest, (400, 2), "int32"), axis=0)
    present, absent = keys[::2], keys[1::2]
    table = PairTable([(*pair, number) for number, pair in enumerate(present, 1)])
    assert table.values(0, table.find(*present.T)).tolist() == [*range(1, len(present) + 1)]
    assert not table.values(0, table.find(*absent.T)).any()
