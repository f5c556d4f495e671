"""Fitting a tagger's `Calibration` to held-out sentences."""

from collections.abc import Sequence

import numpy as np

from kseq.calibration.class_logits import fit_scale_and_shift
from kseq.tasks.tag.data.confidence import Calibration, as_levels, log_odds
from kseq.tasks.tag.data.scheme import TagScheme

_LEAST_LOG_PROBABILITY = -30  # An illegal tag has far less, which would outweigh all other words.

Decoded = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A sentence's predicted ids, its logits, and its true ids, which are negative where ignored."""


def fit_calibration(rows: Sequence[Decoded], scheme: TagScheme) -> Calibration:
    """Fits the temperature to the true tags, and then Platt's scaling to the predicted spans."""
    rows = [_scored_words(*row) for row in rows]
    _, logits, true = map(np.concatenate, zip(*rows, strict=True))
    scale, _ = fit_scale_and_shift(logits, true, np.ones(logits.shape[1]))
    odds, are_right = [], []
    for predicted, logits, true in rows:
        weights = np.exp(scale * logits)
        levels = as_levels(weights[np.arange(len(true)), predicted] / weights.sum(axis=1))
        found, gold = (
            np.stack(scheme.find_spans(ids, levels), 1)[:-1] for ids in (predicted, true)
        )
        odds += [[0, value] for value in log_odds(found[:, 3])]
        are_right += [int(span in gold[:, :3].tolist()) for span in found[:, :3].tolist()]
    if not odds:
        return Calibration(scale)
    # Class weights in the ratio e make the fitted shift a free bias on the log-odds.
    span_scale, shift = fit_scale_and_shift(np.array(odds), np.array(are_right), np.exp([1, 0]))
    return Calibration(scale, span_scale, float(shift[1] - shift[0]))


def _scored_words(predicted: np.ndarray, logits: np.ndarray, true: np.ndarray) -> Decoded:
    """Returns the words that have a true tag, with logits whose highest is 0."""
    kept = np.flatnonzero(true >= 0)
    logits = logits[kept] - logits[kept].max(axis=1, keepdims=True)
    return predicted[kept], np.maximum(logits, _LEAST_LOG_PROBABILITY), true[kept]
