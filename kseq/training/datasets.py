"""Read a user's `tf.data.Dataset` or `PyDataset`."""

from collections.abc import Iterator
from typing import Any

import keras


def elements(dataset: Any) -> Iterator[Any]:
    """One pass over a user's `tf.data.Dataset` or `PyDataset`."""
    if isinstance(dataset, keras.utils.PyDataset):
        dataset.on_epoch_begin()
        yield from dataset
        dataset.on_epoch_end()
    else:
        yield from dataset.as_numpy_iterator()


def is_dataset(data: Any) -> bool:
    return isinstance(data, keras.utils.PyDataset) or hasattr(data, "as_numpy_iterator")


def is_endless(dataset: Any) -> bool:
    if isinstance(dataset, keras.utils.PyDataset):
        return dataset.num_batches is None
    return int(dataset.cardinality()) == -1  # tf.data.INFINITE_CARDINALITY
