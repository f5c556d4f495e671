from dataclasses import replace

import numpy as np
import pytest

from kseq.data.batching.examples import Skipped
from kseq.data.tokenizers.tokenizer import SpecialIds, Tokenizer
from kseq.tasks.seq2seq.data.answers import answer
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.data.passes import passes_of

IDS = Codec(
    source_vocabulary_size=10,
    target_vocabulary_size=10,
    special_ids=SpecialIds(pad=9, start=7, end=8),
    max_source_length=4,
    max_target_length=3,
)
WORDS = Tokenizer.learn(["a b c"], "word", min_rows=1)
TEXT = Codec(
    source_vocabulary_size=300,
    target_vocabulary_size=300,
    source_tokenizer=WORDS,
    target_tokenizer=WORDS,
    max_source_length=4,
    max_target_length=3,
    copy_wordless=True,
)


@pytest.mark.parametrize("target", [[0, 1], [7, 0, 1], [0, 1, 8], np.array([7, 0, 1, 8, 9, 9])])
def test_targets_may_come_with_or_without_their_special_ids(target):
    assert IDS.encode_pairs([[7, 0, 8, 9]], [target]) == [([7, 0, 8], [0, 1])]


@pytest.mark.parametrize(
    ("sources", "targets", "message"),
    [
        ([[1], [10]], [[1], [1]], "Line 2 has the source id 10"),
        ([[1]], [[-1]], "target id -1"),
        ([[9, 1]], [[1]], "Pad on the right"),
        ([[1]], [[1, 8, 1]], "special id 8 inside"),
        ([[1.5]], [[1]], "integer ids"),
        ([None], [[1]], "not None"),
        (["a"], [[1]], "no source tokenizer"),
        ([[1], [1] * 5], [[1], [1]], "Line 2 is over the model's limit of 4 source"),
        ([[1]], [[1] * 4], "limit of 3 target"),
        ([[]], [[1]], "no source"),
        ([[1], [1]], [[1]], "2 sources but 1 targets"),
        ("a dog", "ein Hund", "must be a list"),
        ({"text": [[1]]}, [[1]], "one column"),
    ],
)
def test_bad_items_are_refused_by_line(sources, targets, message):
    with pytest.raises(ValueError, match=message):
        IDS.encode_pairs(sources, targets)


def test_the_source_limit_counts_the_end_id():
    assert TEXT.source_ids("a b c", 1) == [*WORDS.encode("a b c"), 2]
    with pytest.raises(ValueError, match="Line 1 is over"):
        TEXT.source_ids("a b c a", 1)


def test_differences_that_nobody_sees_give_the_same_ids():
    codec = replace(TEXT, max_source_length=9)
    typed = codec.encode_pairs([" a\u00a0e\u0301\t"], ["b c "])
    assert typed == codec.encode_pairs(["a \u00e9"], ["b c"])


def test_a_huge_line_is_refused_without_being_encoded(monkeypatch):
    monkeypatch.delattr(Tokenizer, "encode")
    with pytest.raises(ValueError, match="Line 1 is over"):
        TEXT.source_ids("a " * 10**6, 1)


def test_training_reports_the_pairs_that_it_skips():
    pairs = [("a", "b"), ("", "b"), ("", " "), ("a", "a b c a"), ("c", "c")]
    with pytest.warns(UserWarning, match=r"Skipped 2 of 4 pairs.*\(line 2\).*\(line 4\)\.$"):
        assert len(list(TEXT.usable_pairs(pairs, Skipped("pair", 0.5)))) == 2
    with pytest.raises(ValueError, match="no pair to use, only those that have an empty side"):
        list(TEXT.usable_pairs(pairs[1:4], Skipped("pair", 1.0)))


def test_blank_and_wordless_sources_never_reach_the_network():
    answers = answer(passes_of(TEXT), ["", " ", "-"], search=None)
    assert [ones[0].text for ones in answers] == ["", "", "-"]


def test_keys_from_a_later_release_are_ignored():
    config = TEXT.get_config() | {"new": 1}
    config["special_ids"]["new"] = config["source_tokenizer"]["new"] = 1
    assert Codec.from_config(config) == TEXT


def test_settings_that_would_misread_ids_are_refused():
    with pytest.raises(ValueError, match="room for 100"):
        replace(TEXT, target_vocabulary_size=100)
    with pytest.raises(ValueError, match="leave special_ids out"):
        replace(TEXT, special_ids=SpecialIds(5, 6, 7))
    with pytest.raises(ValueError, match="pad equal to end"):
        SpecialIds(pad=2)
