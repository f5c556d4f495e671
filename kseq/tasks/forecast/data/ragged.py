"""Indexes groups of different lengths, such as series, that lie end to end in one array."""

import numpy as np


def ragged_indices(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each item's group, and its place in that group.

    >>> [part.tolist() for part in ragged_indices(np.array([2, 0, 3]))]
    [[0, 0, 2, 2, 2], [0, 1, 0, 1, 2]]
    """
    groups = np.repeat(np.arange(len(lengths)), lengths)
    return groups, np.arange(len(groups)) - (lengths.cumsum() - lengths)[groups]
