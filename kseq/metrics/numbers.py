"""Scores of predicted numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class NumberScores:
    """Scores of predicted numbers. The errors are in the targets' units.

    Attributes:
        count: The number of inputs that were scored.
        mean_absolute_error: The mean distance from the targets.
        root_mean_squared_error: The root of the mean squared distance.
        correlation: Pearson's correlation, or None if either side is constant.
    """

    count: int
    mean_absolute_error: float
    root_mean_squared_error: float
    correlation: float | None


def number_scores(outputs: Sequence[float], references: Sequence[float]) -> NumberScores:
    """Scores predicted numbers against the true ones.

    Args:
        outputs: The predicted numbers.
        references: The true number for each output.

    Returns:
        The errors and the correlation.

    >>> number_scores([2, 4], [1, 5])
    NumberScores(count=2, mean_absolute_error=1.0, root_mean_squared_error=1.0, correlation=1.0)
    """
    both = np.array([outputs, references], "float64")
    errors = abs(both[0] - both[1])
    correlation = round(float(np.corrcoef(both)[0, 1]), 12) if both.std(axis=1).all() else None
    squared = float(np.sqrt(np.mean(errors**2)))
    return NumberScores(len(errors), float(errors.mean()), squared, correlation)
