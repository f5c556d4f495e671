"""Whether probabilities mean what they say."""

from dataclasses import dataclass

import numpy as np

BINS = 10


@dataclass(frozen=True)
class Reliability:
    """Sums over equal bins `(low, high]` of probability. Add those of parts of the data.

    Attributes:
        weight: How much fell into each bin.
        confidence, accuracy: The weighted sums of the probabilities, and of their outcomes.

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
        """Of predictions, with their `confidences` and whether each was `correct`."""
        confidences, correct, weights = np.broadcast_arrays(confidences, correct, weights)
        places = np.clip(np.ceil(confidences * bins).astype(int) - 1, 0, bins - 1).ravel()
        terms = weights, weights * confidences, weights * correct
        return cls(*(np.bincount(places, term.ravel(), bins) for term in terms))

    @classmethod
    def weighted(
        cls, probabilities: np.ndarray, labels: np.typing.ArrayLike, bins: int = BINS
    ) -> "Reliability":
        """Of every class of `(examples, classes)`, by its probability (Kumar and Sarawagi 2019)."""
        correct = np.arange(probabilities.shape[1]) == np.asarray(labels)[:, None]
        return cls.of(probabilities, correct, probabilities, bins)

    def __add__(self, other: "Reliability") -> "Reliability":
        return Reliability(*map(np.add, vars(self).values(), vars(other).values()))

    @property
    def chance(self) -> float:
        """About the `error` that perfectly calibrated predictions, so few, would show."""
        variances = self.confidence * (1 - self.confidence / np.maximum(self.weight, 1))
        return float(np.sqrt(abs(variances)).sum() / max(1, self.weight.sum()))

    @property
    def error(self) -> float:
        """The expected calibration error, ECE (Guo et al. 2017), as a share; NaN with no data."""
        total = self.weight.sum()
        return float(abs(self.accuracy - self.confidence).sum() / total) if total else np.nan
