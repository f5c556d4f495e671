"""A Keras data adapter that prefetches batches of varying shape and splits them over replicas."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, cycle, islice
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq._keras_internals import DataAdapter
from kseq.data.batching.feeds import Feed
from kseq.layers.types import Tensor
from kseq.training.devices import replicas_of
from kseq.training.replicas import JaxReplicas

BatchSource = Callable[[int], Iterator[Any]]
"""A function that returns an endless iterator of batches, starting at the given index."""


def training_batches(model: keras.Model, feed: Feed, first_step: int) -> "BatchAdapter":
    """Returns the feed's batches from `first_step` on, without end, for `fit`."""
    group_size = accumulation_steps(model)

    def read(start: int) -> Iterator[Any]:
        if group_size == 1:
            return feed.repeat(first_step + start)
        offset = (first_step + start) % group_size
        batches = _weight_by_targets(model, feed.repeat(first_step + start - offset), group_size)
        return islice(batches, offset, None)

    return BatchAdapter(model, read, None)


def evaluation_batches(model: keras.Model, feed: Feed, steps: int | None) -> "BatchAdapter":
    """Returns one epoch of the feed, or its first `steps` batches, for repeated evaluation."""
    batches = list(islice(feed.repeat(), min(len(feed), steps or len(feed))))
    return BatchAdapter(model, lambda start: islice(cycle(batches), start, None), len(batches))


def accumulation_steps(model: keras.Model) -> int:
    """Returns the number of batches whose gradients make one update of the weights."""
    optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
    return int(optimizer.gradient_accumulation_steps or 1)


def _weight_by_targets(model: keras.Model, batches: Iterator[Any], size: int) -> Iterator[Any]:
    """Yields the batches, each weighted by its share of the targets in its accumulation group.

    Keras averages the gradients of a group's batches. These sample weights turn that average into
    the mean over the group's targets.
    """
    while group := list(islice(batches, size)):
        counts = [ops.convert_to_numpy(model.target_weights(batch[1])).sum() for batch in group]
        for batch, count in zip(group, counts, strict=True):
            inputs, targets, weights = _with_weights(batch)
            yield inputs, targets, weights * np.float32(size * count / max(1, sum(counts)))


def _with_weights(batch: Any) -> Any:
    """Returns `(inputs, targets, weights)`, with weights of one if the batch has none."""
    return (*batch, np.ones(len(batch[1]), "float32"))[:3]


def shard_rows(arrays: Any, part: int, parts: int) -> Any:
    """Splits the rows of each array into `parts` equal slices, and returns slice `part`."""
    return keras.tree.map_structure(lambda array: np.array_split(array, parts)[part], arrays)


class BatchAdapter(DataAdapter):
    """A data adapter for batches whose shapes vary from step to step.

    Every worker makes each whole batch, and keeps the rows of its own replicas.

    Keras's own adapters would guess the shapes from two batches, and freeze a length that those
    share. On several machines, they take only `tf.data` with a fixed number of rows.

    Args:
        model: The model whose replicas share the batches.
        read: The source of the batches.
        length: The number of batches, or None if there is no end.
    """

    def __init__(self, model: keras.Model, read: BatchSource, length: int | None) -> None:
        self._model, self._replicas = model, replicas_of(model)
        self._source, self._length = read, length
        self._error: Exception | None = None

    def _read(self, start: int) -> Iterator[Any]:
        """Yields the batches from index `start` on, and records any error that reading raises."""
        try:
            yield from self._source(start)
        except Exception as error:
            self._error = error
            raise

    def __iter__(self) -> Iterator[Any]:
        return islice(self._read(0), self._length)

    @contextmanager
    def reraising_data_errors(self) -> Iterator[None]:
        """Returns a context that re-raises an error in the data without TensorFlow's wrapper."""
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
        """Returns an iterator over this worker's rows of each batch."""
        batches, replicas = islice(self._padded_batches(0), self._length), self._replicas
        if isinstance(replicas, JaxReplicas):
            return _prefetch(
                shard_rows(batch, replicas.worker, replicas.workers) for batch in batches
            )
        return _prefetch(batches)

    def get_tf_dataset(self) -> Any:
        """Returns the batches as a `tf.data.Dataset`, distributed if there are several replicas."""
        count = self._replicas.count
        if count == 1:
            return _tf_dataset(self._read)

        def worker_dataset(context: Any) -> Any:
            local_replicas = np.array_split(range(count), context.num_input_pipelines)
            local_replicas = local_replicas[context.input_pipeline_id]

            def read(start: int) -> Iterator[Any]:
                step, offset = divmod(start, len(local_replicas))
                batches, shard = self._padded_batches(step), self._model.shard_batch
                parts = (shard(batch, part, count) for batch in batches for part in local_replicas)
                return islice(parts, offset, None)

            return _tf_dataset(read)

        return self._model.distribute_strategy.distribute_datasets_from_function(worker_dataset)

    def _padded_batches(self, start: int) -> Iterator[Any]:
        """Yields the batches, padded with rows of weight zero to divide evenly among replicas."""
        count = self._replicas.count

        def pad_rows(array: np.ndarray) -> np.ndarray:
            return np.pad(array, [(0, -len(array) % count)] + [(0, 0)] * (array.ndim - 1))

        for batch in self._read(start):
            yield batch if count == 1 else keras.tree.map_structure(pad_rows, _with_weights(batch))


def _prefetch(batches: Iterator[Any]) -> Iterator[Any]:
    """Yields `batches`, and makes each in a thread while the device works on the one before."""
    with ThreadPoolExecutor(1) as pool:
        next_batch = pool.submit(next, batches, None)
        while (batch := next_batch.result()) is not None:
            next_batch = pool.submit(next, batches, None)
            yield batch


def _tf_dataset(read: BatchSource) -> Any:
    """Returns an endless `tf.data.Dataset` of the batches that `read` gives.

    It avoids `from_generator`, whose clean-up calls a deleted function and logs a traceback.
    """
    import tensorflow as tf

    batches, next_index, lock = read(0), 0, threading.Lock()
    example = next(batches)
    batches, arrays = chain([example], batches), keras.tree.flatten(example)

    def fetch(index: int) -> list[Any]:
        nonlocal batches, next_index
        with lock:  # Keras starts several iterators, and one that it has dropped may read on.
            batches = batches if index == next_index else read(int(index))
            next_index = index + 1
            return list(keras.tree.flatten(next(batches)))

    def as_tensors(index: Tensor) -> Any:
        tensors = tf.numpy_function(fetch, [index], [array.dtype for array in arrays])
        for tensor, array in zip(tensors, arrays, strict=True):
            tensor.set_shape((None, None, *array.shape[2:])[: array.ndim])
        return keras.tree.pack_sequence_as(example, tensors)

    # Nothing here needs autotuning, and with it, deleting an iterator can block for seconds.
    options = tf.data.Options()
    options.autotune.enabled = False
    return tf.data.Dataset.counter().map(as_tensors).prefetch(2).with_options(options)
