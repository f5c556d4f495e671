"""Converts a forecaster's `tf.data` datasets to tables or arrays, and reads `sample_weight`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from kseq.data.batching import datasets
from kseq.tasks.forecast.data.parsing.table import ARRAY_COLUMNS, Tables, as_tables, is_arrays
from kseq.tasks.forecast.data.schema import Schema


def in_memory(data: object) -> tuple[Any, Any]:
    """Returns a dataset as a table or a list of series, with its weights or None.

    An element is `x` or `(x, sample_weight)`, where `x` is a series, a batch of series, or a dict
    of columns with any number of rows. Any other data is returned as it is.
    """
    if not datasets.is_dataset(data):
        return data, None
    datasets.refuse_endless(data, "Drop its repeat(), as fit draws its own windows.")
    elements = [e if isinstance(e, tuple) else (e,) for e in datasets.iterate_elements(data)]
    if not elements or len(elements[0]) > 2:
        raise ValueError("A forecaster's dataset must yield x or (x, sample_weight).")
    if isinstance(elements[0][0], Mapping):
        names = list(elements[0][0])
        parts = [_flat_columns(*(x[name] for name in names), *weight) for x, *weight in elements]
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        table = pd.DataFrame({name: _decode_bytes(columns[n]) for n, name in enumerate(names)})
        return table, columns[-1] if len(columns) > len(names) else None
    weighted = [(x, weight) for x, *rest in elements for weight in rest]
    if any(np.ndim(weight) and np.shape(weight) != np.shape(x)[:1] for x, weight in weighted):
        raise ValueError(
            "A forecaster cuts its own windows and targets, so its dataset yields whole series, "
            "with at most a weight for each."
        )
    if np.ndim(elements[0][0]) == 0:  # The steps of one series.
        steps, *weights = map(np.array, zip(*elements, strict=True))
        return [steps], weights or None
    series = [row for x, *_ in elements for row in np.atleast_2d(x)]
    batches = [_flat_columns(x, w)[1].reshape(np.atleast_2d(x).shape) for x, w in weighted]
    return series, [row for batch in batches for row in batch] or None


def weighted_tables(schema: Schema, data: object, weights: Any) -> tuple[Tables, np.ndarray | None]:
    """Returns `data` as tables, with a weight for each of their rows or else `None`."""
    if datasets.is_dataset(data):
        if weights is not None:
            raise ValueError("Leave sample_weight out. A dataset may yield (x, sample_weight).")
        data, weights = in_memory(data)
    tables = as_tables(data, schema.columns.names)
    if weights is None:
        return tables, None
    if not (is_arrays(data) and list(tables.parts) == [""]):
        return tables, np.asarray(weights, "float32")
    lengths = np.bincount(tables.parts[""][ARRAY_COLUMNS["id"]])
    weights = [weights] if len(lengths) == 1 and len(weights) > 1 else list(weights)
    if len(weights) != len(lengths) or any(
        np.shape(weight) not in ((), (1,), (length,))
        for weight, length in zip(weights, lengths, strict=True)
    ):
        raise ValueError(
            f"sample_weight takes a number for each of the {len(lengths):,} series, or for each "
            "of their steps in the shape of x."
        )
    return tables, np.concatenate(list(map(np.broadcast_to, weights, lengths)), dtype="float32")


def _flat_columns(*columns: npt.ArrayLike) -> list[np.ndarray]:
    """Returns `columns` as flat arrays of equal length.

    A column with fewer axes than the others, such as a series' id, is repeated along those axes.
    """
    arrays = np.broadcast_arrays(*(np.asarray(column).T for column in columns))
    return [array.T.ravel() for array in arrays]


def _decode_bytes(column: np.ndarray) -> np.ndarray | list[str]:
    """Returns a column of bytes, as TensorFlow gives text, as strings, and any other unchanged."""
    is_bytes = len(column) and isinstance(column[0], bytes)
    return [cell.decode() for cell in column] if is_bytes else column
