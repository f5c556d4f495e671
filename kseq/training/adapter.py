"""Hand batches of changing shape to Keras, each replica its part, a little ahead of need."""

import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq._keras_internals import DataAdapter
from kseq.data.batching.feeds import Feed
from kseq.training.replicas import JaxReplicas, replicas_of

Read = Callable[[int], Iterator[Any]]
"""Gives items without end, from the one of that number."""


def endless(model: keras.Model, feed: Feed, first_step: int) -> "Batches":
    """The feed's batches from `first_step` on, for `fit` with `steps_per_epoch`."""
    group = accumulation_steps(model)

    def read(number: int) -> Iterator[Any]:
        if group == 1:
            return feed.repeat(first_step + number)
        done = (first_step + number) % group
        batches = _weighed_by_targets(model, feed.repeat(first_step + number - done), group)
        return itertools.islice(batches, done, None)

    return Batches(model, read, None)


def once(model: keras.Model, feed: Feed, steps: int | None) -> "Batches":
    """One epoch of the feed, or its first `steps`, to be read again and again by `evaluate`."""
    batches = list(itertools.islice(feed.repeat(), min(len(feed), steps or len(feed))))
    return Batches(
        model, lambda number: itertools.islice(itertools.cycle(batches), number, None), len(batches)
    )


def accumulation_steps(model: keras.Model) -> int:
    """The batches in one update of the weights."""
    optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
    return int(optimizer.gradient_accumulation_steps or 1)


def _weighed_by_targets(model: keras.Model, batches: Iterator[Any], group: int) -> Iterator[Any]:
    """Keras averages a group's gradients. With these weights, that is the mean over its targets."""
    while some := list(itertools.islice(batches, group)):
        counts = [ops.convert_to_numpy(model.target_weights(batch[1])).sum() for batch in some]
        for batch, count in zip(some, counts, strict=True):
            inputs, targets, weights = _with_weights(batch)
            yield inputs, targets, weights * np.float32(group * count / max(1, sum(counts)))


def _with_weights(batch: Any) -> Any:
    return (*batch, np.ones(len(batch[1]), "float32"))[:3]


def rows_of(arrays: Any, part: int, parts: int) -> Any:
    """One of so many equal runs of the rows of each array."""
    return keras.tree.map_structure(lambda array: np.array_split(array, parts)[part], arrays)


class Batches(DataAdapter):
    """Every worker makes each whole batch, and keeps the rows of its own replicas.

    Keras's own adapters would guess the shapes from two batches, and freeze a length that those
    share. On several machines, they take only `tf.data` with a fixed number of rows.
    """

    def __init__(self, model: keras.Model, read: Read, length: int | None) -> None:
        self._model, self._replicas = model, replicas_of(model)
        self._source, self._length = read, length
        self._error: Exception | None = None

    def _read(self, number: int) -> Iterator[Any]:
        try:
            yield from self._source(number)
        except Exception as error:
            self._error = error
            raise

    def __iter__(self) -> Iterator[Any]:
        return itertools.islice(self._read(0), self._length)

    @contextmanager
    def raising_own_errors(self) -> Iterator[None]:
        """Raises an error in the data as itself, which TensorFlow would wrap in one of its own."""
        try:
            yield
        except Exception:
            if self._error is not None:
                raise self._error from None
            raise

    @property
    def num_batches(self) -> int | None:
        return self._length

    def get_jax_iterator(self) -> Iterator[Any]:
        batches, replicas = itertools.islice(self._divisible(0), self._length), self._replicas
        if isinstance(replicas, JaxReplicas):
            return _ahead(rows_of(batch, replicas.worker, replicas.workers) for batch in batches)
        return _ahead(batches)

    def get_tf_dataset(self) -> Any:
        count = self._replicas.count
        if count == 1:
            return _tf_dataset(self._read)

        def of_worker(context: Any) -> Any:
            own = np.array_split(range(count), context.num_input_pipelines)
            own = own[context.input_pipeline_id]

            def read(number: int) -> Iterator[Any]:
                step, done = divmod(number, len(own))
                batches, cut = self._divisible(step), self._model.replica_batch
                parts = (cut(batch, part, count) for batch in batches for part in own)
                return itertools.islice(parts, done, None)

            return _tf_dataset(read)

        return self._model.distribute_strategy.distribute_datasets_from_function(of_worker)

    def _divisible(self, number: int) -> Iterator[Any]:
        """The batches, filled up with rows of no weight so that the replicas get equally many."""
        count = self._replicas.count

        def filled(array: np.ndarray) -> np.ndarray:
            return np.pad(array, [(0, -len(array) % count)] + [(0, 0)] * (array.ndim - 1))

        for batch in self._read(number):
            yield batch if count == 1 else keras.tree.map_structure(filled, _with_weights(batch))


def _ahead(batches: Iterator[Any]) -> Iterator[Any]:
    """Makes the next batch while the device works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def _tf_dataset(read: Read) -> Any:
    """Not `from_generator`, whose clean-up calls a function that is gone, and logs a traceback."""
    import tensorflow as tf

    batches, due, lock = read(0), 0, threading.Lock()
    example = next(batches)
    batches, arrays = itertools.chain([example], batches), keras.tree.flatten(example)

    def fetch(number: int) -> list[Any]:
        nonlocal batches, due
        with lock:  # Keras starts several iterators, and one that it has dropped may read on.
            batches, due = batches if number == due else read(int(number)), number + 1
            return list(keras.tree.flatten(next(batches)))

    def as_tensors(number: Any) -> Any:
        tensors = tf.numpy_function(fetch, [number], [array.dtype for array in arrays])
        for tensor, array in zip(tensors, arrays, strict=True):
            tensor.set_shape((None, None, *array.shape[2:])[: array.ndim])
        return keras.tree.pack_sequence_as(example, tensors)

    # Nothing here needs tuning, and to drop an iterator can wait seconds for its tuner to wake.
    options = tf.data.Options()
    options.autotune.enabled = False
    return tf.data.Dataset.counter().map(as_tensors).prefetch(2).with_options(options)
