"""The thresholds at which a model gives each of several labels."""

import numpy as np

_CANDIDATES = np.arange(1, 100) / 100
_PRIOR_EXAMPLES = 10  # With this many examples of a label, its own threshold counts for half.


def best_f1_thresholds(probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Returns for each label a threshold that gives a high F1 on held-out data.

    A label's own best threshold is mostly noise if it has few examples. So it is moved towards the
    one threshold that is best for the mean F1 of all labels.

    Args:
        probabilities: The probability of each label, shape `(examples, labels)`.
        targets: 1 where an example has a label and 0 elsewhere, in the same shape.

    >>> probabilities, targets = np.array([[0.1], [0.3]]), np.array([[0], [1]])
    >>> best_f1_thresholds(probabilities, targets).round(1).tolist()
    [0.2]
    """
    counts, scores = targets.sum(axis=0), []
    for threshold in _CANDIDATES:
        chosen = probabilities >= threshold
        scores.append(
            2 * (chosen * targets).sum(axis=0) / np.maximum(chosen.sum(axis=0) + counts, 1)
        )
    own = np.array([_middle_of_best(column) for column in np.transpose(scores)])
    shared = _middle_of_best(np.mean(scores, axis=1))
    return np.asarray(shared + (own - shared) * counts / (counts + _PRIOR_EXAMPLES))


def _middle_of_best(scores: np.ndarray) -> float:
    """Returns the median of the candidates that have the highest score."""
    return float(np.median(_CANDIDATES[scores == scores.max()]))
