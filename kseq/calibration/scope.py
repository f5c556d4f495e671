"""Telling inputs that are out of scope, by their distance from every class's mean vector."""

import numpy as np


def prototypes(vectors: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """Returns the direction of each class's mean vector, or zeros for a class with none."""
    return normalized(_sums(vectors, labels, classes))


def familiarities_left_out(vectors: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """Returns each unit vector's highest cosine with the prototypes of all the other vectors."""
    sums = _sums(vectors, labels, classes)
    cosines = vectors @ normalized(sums).T
    own = (vectors * normalized(sums[labels] - vectors)).sum(axis=1)
    cosines[np.arange(len(labels)), labels] = own
    return np.asarray(cosines.max(axis=1))


def threshold(familiarities: np.ndarray, keep: float) -> float:
    """Returns the familiarity that the share `keep` of new inputs like these will reach.

    A new input lies above the k-th lowest of n with probability 1 - k / (n + 1).

    >>> threshold(np.arange(1, 40), 0.95)
    2.0
    """
    rank = max(1, int((1 - keep) * (len(familiarities) + 1) + 1e-9))
    return float(np.sort(familiarities)[rank - 1])


def _sums(vectors: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    sums = np.zeros((classes, vectors.shape[1]), vectors.dtype)
    np.add.at(sums, labels, vectors)
    return sums


def normalized(vectors: np.ndarray) -> np.ndarray:
    """Returns the vectors scaled to length 1. Zeros stay zeros."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6))
