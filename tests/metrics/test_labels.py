import pytest

from kseq.metrics import label_scores, span_f1


def test_f1_is_the_harmonic_mean_of_precision_and_recall():
    scores = label_scores("aaabc", "aabbb", [0.6] * 5)
    assert scores.f1 == pytest.approx({"a": 200 / (3 / 2 + 1), "b": 200 / (1 + 3), "c": 0})
    assert (scores.accuracy, scores.calibration_error) == pytest.approx((60, 0))


@pytest.mark.parametrize(
    ("predicted", "true", "expected"),
    [
        ("B-A B-A O", "B-A I-A O", 0),
        ("I-A I-A I-B", "B-A I-A B-B", 100),
        ("S-A B-A E-A", "S-A S-A S-A", 40),
        ("O O", "B-A O", 0),
        ("NOUN", "NOUN", None),
    ],
)
def test_a_span_needs_its_kind_and_both_ends(predicted, true, expected):
    assert span_f1([predicted.split()], [true.split()]) == expected
