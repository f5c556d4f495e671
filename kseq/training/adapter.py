"""Hand batches of changing shape to Keras."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import keras

from kseq.data.feeds import Arrays, Feed


def endless(feed: Feed, first_step: int) -> Any:
    """The feed's batches from `first_step` on, for `fit` with `steps_per_epoch`."""
    if keras.backend.backend() != "tensorflow":
        return (arrays for arrays in feed.repeat(first_step))
    return _tf_dataset(lambda: feed.repeat(first_step), next(feed.repeat()), None)


def once(feed: Feed) -> Any:
    """One epoch of the feed, which can be read again and again, for `evaluate`."""
    batches = list(itertools.islice(feed.repeat(), len(feed)))
    if keras.backend.backend() != "tensorflow":
        return _Batches(batches)
    return _tf_dataset(lambda: iter(batches), batches[0], len(batches))


def _tf_dataset(read: Callable[[], Iterator[Arrays]], example: Arrays, length: int | None) -> Any:
    """Not `from_generator`, whose clean-up calls a function that is gone, and logs a traceback."""
    import tensorflow as tf

    arrays, batches = keras.tree.flatten(example), read()

    def fetch(number: int) -> list[Any]:
        nonlocal batches
        batches = batches if number else read()
        return list(keras.tree.flatten(next(batches)))

    def as_tensors(number: Any) -> Any:
        tensors = tf.numpy_function(fetch, [number], [array.dtype for array in arrays])
        # Keras would guess the shapes from two batches, and freeze a length that they share.
        for tensor, array in zip(tensors, arrays, strict=True):
            tensor.set_shape((None, None, *array.shape[2:])[: array.ndim])
        return keras.tree.pack_sequence_as(example, tensors)

    numbers = tf.data.Dataset.counter() if length is None else tf.data.Dataset.range(length)
    return numbers.map(as_tensors)


class _Batches(keras.utils.PyDataset):
    def __init__(self, batches: list[Arrays]) -> None:
        super().__init__()
        self.batches = batches

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> Arrays:
        return self.batches[index]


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
