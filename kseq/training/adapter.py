"""Hand batches of changing shape to Keras."""

import itertools
from collections.abc import Iterator
from typing import Any

import keras

from kseq.data.feeds import Arrays, Feed


def endless(feed: Feed, first_step: int) -> Any:
    """The feed's batches from `first_step` on, for `fit` with `steps_per_epoch`."""
    if keras.backend.backend() != "tensorflow":
        return (arrays for arrays in feed.repeat(first_step))
    return _tf_dataset(lambda: feed.repeat(first_step), next(feed.repeat()))


def once(feed: Feed) -> Any:
    """One epoch of the feed, which can be read again and again, for `evaluate`."""
    batches = list(itertools.islice(feed.repeat(), len(feed)))
    if keras.backend.backend() != "tensorflow":
        return _Batches(batches)
    import tensorflow as tf

    dataset = _tf_dataset(lambda: iter(batches), batches[0])
    return dataset.apply(tf.data.experimental.assert_cardinality(len(batches)))


def _tf_dataset(read: Any, example: Arrays) -> Any:
    import tensorflow as tf

    # Keras would guess the shapes from two batches, and freeze a length that they share.
    signature = keras.tree.map_structure(
        lambda array: tf.TensorSpec((None, None, *array.shape[2:]), array.dtype), example
    )
    return tf.data.Dataset.from_generator(read, output_signature=signature)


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
