import math

import pytest

from kseq.metrics import text_scores


def test_scores_equal_those_worked_out_by_hand():
    scores = text_scores(["a b c d e", "f g"], ["a b c d x y", "f  g"])
    precisions = 6 / 7 * 4 / 5 * 2 / 3 * 1 / 2
    assert scores.bleu == pytest.approx(100 * math.exp(1 - 8 / 7) * precisions**0.25)
    assert scores.word_error_rate == pytest.approx(100 * 2 / 8)
    assert scores.character_error_rate == pytest.approx(100 * 3 / 14)
    assert scores.sequence_error_rate == 50


def test_case_counts():
    assert text_scores(["Ein Hund"], ["Ein Hund"]).chrf == 100
    assert text_scores(["ein hund"], ["Ein Hund"]).word_error_rate == 100


def test_each_output_is_scored_by_its_closest_reference():
    scores = text_scores(["a b", "c d"], [["x y z", "a b"], ["c e f", "x y z w"]])
    assert (scores.sequence_error_rate, scores.word_error_rate) == (50, 100 * 2 / 5)


def test_empty_outputs_and_references_count_as_edits():
    assert text_scores(["", "x"], ["a b", ""]).word_error_rate == 100 * 3 / 2


def test_unequal_counts_are_refused():
    with pytest.raises(ValueError, match="1 outputs by 2 references"):
        text_scores(["a"], ["a", "b"])
