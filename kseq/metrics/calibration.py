"""Calibration error: how far predicted probabilities are from observed frequencies."""

from dataclasses import dataclass

import numpy as np

BINS = 10


@dataclass(frozen=True)
class Reliability:
    """The data of a reliability diagram: sums over equal bins `(low, high]` of probability.

    Use `+` to combine the results for several parts of a data set.

    Attributes:
        weight: The total weight of the predictions in each bin.
        confidence: The weighted sum of their probabilities.
        accuracy: The weighted sum of their outcomes, which are 1 if correct and 0 if not.

    >>> round(Reliability.of([0.9, 0.7, 0.6, 0.45], [1, 0, 1, 0], bins=4).error, 4)
    0.2125
    """

    weight: np.ndarray
    confidence: np.ndarray
    accuracy: np.ndarray

    @classmethod
    def of(
        cls,
        confidences: np.typing.ArrayLike,
        correct: np.typing.ArrayLike,
        weights: np.typing.ArrayLike = 1.0,
        bins: int = BINS,
    ) -> "Reliability":
        """Sorts predictions into bins by their confidence.

        Args:
            confidences: The probability that each prediction was given.
            correct: Whether each prediction was correct.
            weights: The weight of each prediction, or one weight for all.
            bins: The number of bins.

        Returns:
            The sums for each bin.
        """
        confidences, correct, weights = np.broadcast_arrays(confidences, correct, weights)
        indices = np.clip(np.ceil(confidences * bins).astype(int) - 1, 0, bins - 1).ravel()
        terms = weights, weights * confidences, weights * correct
        return cls(*(np.bincount(indices, term.ravel(), bins) for term in terms))

    @classmethod
    def weighted(
        cls, probabilities: np.ndarray, labels: np.typing.ArrayLike, bins: int = BINS
    ) -> "Reliability":
        """Bins every class of `probabilities` `(examples, classes)`, weighted by its probability.

        This gives the weighted calibration error of Kumar and Sarawagi (2019).
        """
        correct = np.arange(probabilities.shape[1]) == np.asarray(labels)[:, None]
        return cls.of(probabilities, correct, probabilities, bins)

    def __add__(self, other: "Reliability") -> "Reliability":
        return Reliability(*map(np.add, vars(self).values(), vars(other).values()))

    @property
    def chance_error(self) -> float:
        """Roughly the `error` that this many perfectly calibrated predictions show by chance."""
        variances = self.confidence * (1 - self.confidence / np.maximum(self.weight, 1))
        return float(np.sqrt(abs(variances)).sum() / max(1, self.weight.sum()))

    @property
    def error(self) -> float:
        """The expected calibration error (ECE; Guo et al. 2017), 0 to 1, or NaN with no data."""
        total = self.weight.sum()
        return float(abs(self.accuracy - self.confidence).sum() / total) if total else np.nan
