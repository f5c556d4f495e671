"""Reading of examples from a user's `tf.data.Dataset` or `PyDataset`."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np


def iterate_elements(dataset: Any) -> Iterator[Any]:
    """Yields the elements of one pass over a `tf.data.Dataset` or `PyDataset`."""
    if _is_py_dataset(dataset):
        dataset.on_epoch_begin()
        yield from dataset
        dataset.on_epoch_end()
    else:
        yield from dataset.as_numpy_iterator()


def is_dataset(data: object) -> bool:
    """Returns whether `data` is a `tf.data.Dataset` or a `PyDataset`."""
    return _is_py_dataset(data) or hasattr(data, "as_numpy_iterator")


def _is_py_dataset(data: object) -> bool:
    return hasattr(data, "on_epoch_begin")  # Not `isinstance`, as a device has no Keras.


def is_endless(dataset: Any) -> bool:
    """Returns whether a dataset is known to be infinite."""
    if _is_py_dataset(dataset):
        return dataset.num_batches is None
    return int(dataset.cardinality()) == -1  # tf.data.INFINITE_CARDINALITY


def refuse_endless(data: object, advice: str = "Drop its repeat().") -> None:
    """Raises `ValueError`, ending with `advice`, if `data` is a dataset that never ends."""
    if is_dataset(data) and is_endless(data):
        raise ValueError(f"The dataset never ends. {advice}")


def is_sequence(value: object) -> bool:
    """Returns whether `value` is a list, a tuple, or an array with at least one axis."""
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def iterate_examples(
    dataset: Any, has_targets: bool, is_target_batch: Callable[[Any], bool]
) -> Iterator[tuple[Any, ...]]:
    """Yields `(x, y)` or `(x, y, weight)` for each example, whether or not they come in batches.

    Args:
        dataset: A `tf.data.Dataset` or `PyDataset`.
        has_targets: If False, an element is `x` or `(x, weight)`, and `y` is None.
        is_target_batch: Tells from an element's targets, or else its inputs, whether it is a batch.
    """
    required = 1 + has_targets
    for element in iterate_elements(dataset):
        parts = _to_python(element if isinstance(element, tuple) else (element,))
        if len(parts) - required not in (0, 1) or any(isinstance(part, Mapping) for part in parts):
            forms = "(x, y) or (x, y, sample_weight)" if has_targets else "x or (x, sample_weight)"
            raise ValueError(f"A dataset must yield {forms}, not {element!r:.60}.")
        for example in _unbatch(parts) if is_target_batch(parts[required - 1]) else [parts]:
            x, *rest = map(_strip_padding, example)
            yield (x, *rest) if has_targets else (x, None, *rest)


def prediction_inputs(dataset: Any) -> list[Any]:
    """Returns the inputs of a dataset for `predict`, which as in Keras is in batches.

    Targets and weights beside them are left out. Texts and paths may also come one by one.
    """
    refuse_endless(dataset)
    refuse_padded_numbers(dataset)
    items = map(_to_python, iterate_elements(dataset))
    batches = (item[0] if isinstance(item, tuple) else item for item in items)
    return [_strip_padding(x) for batch in batches for (x,) in _unbatch((batch,))]


def refuse_padded_numbers(dataset: Any) -> None:
    """Raises `ValueError` if the inputs are dense batches of floats whose length varies."""
    spec: Any = getattr(dataset, "element_spec", None)
    spec = spec[0] if isinstance(spec, tuple) else spec
    is_dense = type(spec).__name__ == "TensorSpec" and spec.dtype.is_floating
    if is_dense and (spec.shape.rank or 0) > 1 and spec.shape[1] is None:
        raise ValueError(
            "The dataset's batches of numbers may be padded, and zeros would count as readings. "
            "Use ragged_batch, or set the length with ensure_shape."
        )


def _to_python(value: Any) -> Any:
    """Converts bytes to `str`, and ragged or text arrays to lists. Numeric arrays stay arrays."""
    if isinstance(value, tuple):
        return tuple(map(_to_python, value))
    if hasattr(value, "to_list"):
        value = value.to_list()
    elif hasattr(value, "numpy"):  # A PyDataset may yield tensors.
        value = value.numpy()
    if isinstance(value, np.ndarray) and (value.dtype.kind in "OSU" or not value.ndim):
        value = value.tolist()
    if isinstance(value, list):
        return list(map(_to_python, value))
    return value.decode() if isinstance(value, bytes) else value


def _unbatch(parts: tuple[Any, ...]) -> list[Any]:
    """Splits the parts of a batch into one tuple for each example. Scalars are repeated."""
    # A tuple inside is one input of several arrays, such as a waveform and its rate.
    columns = [_unbatch(part) if isinstance(part, tuple) else part for part in parts]
    sizes = {len(column) for column in columns if is_sequence(column)}
    if len(sizes) > 1:
        raise ValueError(f"The parts of a dataset's batch differ in length: {sorted(sizes)}.")
    size = max(sizes, default=1)
    full_columns = (column if is_sequence(column) else [column] * size for column in columns)
    return list(zip(*full_columns, strict=True))


def _strip_padding(value: Any) -> Any:
    """Drops the empty strings that pad a list of words, and the axis of a column of texts."""
    if not (isinstance(value, list) and value and isinstance(value[0], str)):
        return value
    while len(value) > 1 and value[-1] == "":
        value.pop()
    return value[0] if len(value) == 1 else value
