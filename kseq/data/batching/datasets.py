"""Read the examples of a user's `tf.data.Dataset` or `PyDataset`."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np


def elements(dataset: Any) -> Iterator[Any]:
    """One pass over a user's `tf.data.Dataset` or `PyDataset`."""
    if _is_py_dataset(dataset):
        dataset.on_epoch_begin()
        yield from dataset
        dataset.on_epoch_end()
    else:
        yield from dataset.as_numpy_iterator()


def is_dataset(data: Any) -> bool:
    return _is_py_dataset(data) or hasattr(data, "as_numpy_iterator")


def _is_py_dataset(data: Any) -> bool:
    return hasattr(data, "on_epoch_begin")  # By its interface, as a device has no Keras.


def is_endless(dataset: Any) -> bool:
    if _is_py_dataset(dataset):
        return dataset.num_batches is None
    return int(dataset.cardinality()) == -1  # tf.data.INFINITE_CARDINALITY


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def examples(
    dataset: Any, has_targets: bool, is_batch: Callable[[Any], bool]
) -> Iterator[tuple[Any, ...]]:
    """Yields `(x, y)` or `(x, y, weight)` for each example, whether or not they come in batches.

    Args:
        has_targets: If False, an element is `x` or `(x, weight)`, and `y` is None.
        is_batch: Tells from an element's targets, or else its inputs, whether it is a batch.
    """
    needed = 1 + has_targets
    for element in elements(dataset):
        parts = _plain(element if isinstance(element, tuple) else (element,))
        if len(parts) - needed not in (0, 1) or any(isinstance(part, Mapping) for part in parts):
            forms = "(x, y) or (x, y, sample_weight)" if has_targets else "x or (x, sample_weight)"
            raise ValueError(f"A dataset must yield {forms}, not {element!r:.60}.")
        for example in _unbatched(parts) if is_batch(parts[needed - 1]) else [parts]:
            x, *rest = map(_unpadded, example)
            yield (x, *rest) if has_targets else (x, None, *rest)


def inputs(dataset: Any) -> list[Any]:
    """Returns the inputs of a dataset for `predict`, which as in Keras is in batches.

    Targets and weights beside them are left out. Texts and paths may also come one by one.
    """
    if is_endless(dataset):
        raise ValueError("The dataset never ends. Drop its repeat().")
    refuse_padded_numbers(dataset)
    batches = (one[0] if isinstance(one, tuple) else one for one in map(_plain, elements(dataset)))
    return [_unpadded(x) for batch in batches for (x,) in _unbatched((batch,))]


def refuse_padded_numbers(dataset: Any) -> None:
    """Refuses a dataset whose inputs are dense batches of floats, of a length that varies."""
    spec: Any = getattr(dataset, "element_spec", None)
    spec = spec[0] if isinstance(spec, tuple) else spec
    is_dense = type(spec).__name__ == "TensorSpec" and spec.dtype.is_floating
    if is_dense and (spec.shape.rank or 0) > 1 and spec.shape[1] is None:
        raise ValueError(
            "The dataset's batches of numbers may be padded, and zeros would count as readings. "
            "Use ragged_batch, or set the length with ensure_shape."
        )


def _plain(value: Any) -> Any:
    """Turns text into `str`, and arrays that are ragged or of text into lists."""
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if hasattr(value, "to_list"):
        value = value.to_list()
    elif hasattr(value, "numpy"):  # A PyDataset may yield tensors.
        value = value.numpy()
    if isinstance(value, np.ndarray) and (value.dtype.kind in "OSU" or not value.ndim):
        value = value.tolist()
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.decode() if isinstance(value, bytes) else value


def _unbatched(parts: tuple[Any, ...]) -> list[Any]:
    # A tuple inside is one input of several arrays, such as a waveform and its rate.
    columns = [_unbatched(part) if isinstance(part, tuple) else part for part in parts]
    sizes = {len(column) for column in columns if is_sequence(column)}
    if len(sizes) > 1:
        raise ValueError(f"The parts of a dataset's batch differ in length: {sorted(sizes)}.")
    size = max(sizes, default=1)
    return list(zip(*(one if is_sequence(one) else [one] * size for one in columns), strict=True))


def _unpadded(value: Any) -> Any:
    """Drops the empty strings that pad a list of words, and the axis of a column of texts."""
    if not (isinstance(value, list) and value and isinstance(value[0], str)):
        return value
    while len(value) > 1 and value[-1] == "":
        value.pop()
    return value[0] if len(value) == 1 else value
