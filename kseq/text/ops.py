"""The operations of `keras.ops`, computed by NumPy except while an export traces them.

The shapes of a text's vectors follow its content. JAX would compile anew for each shape, and
TensorFlow would spend seconds on tracing, so a Keras model runs the very same functions eagerly.

Four operations are added, which Keras would spell in many nodes of a graph: `gather`, `length`,
`indices` and `true_indices`. `kseq.export.text_ops` has them for tracing.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

Tensor: TypeAlias = Any
"""A NumPy array, or a symbolic tensor during export."""


def _scatter(indices: Tensor, values: Tensor, shape: Sequence[int]) -> Tensor:
    result = np.zeros(shape, values.dtype)
    np.add.at(result, tuple(indices.T), values)
    return result


def _segment_max(values: Tensor, segments: Tensor, num_segments: Tensor) -> Tensor:
    result = np.full((num_segments, *values.shape[1:]), np.iinfo(values.dtype).min, values.dtype)
    np.maximum.at(result, segments, values)
    return result


def _top_k(values: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
    indices = np.argsort(-values, kind="stable")[..., :k]
    return np.take_along_axis(values, indices, -1), indices


def _slice_update(values: Tensor, starts: Tensor, update: Tensor) -> Tensor:
    result = values.copy()
    result[tuple(map(slice, starts, np.add(starts, update.shape)))] = update
    return result


def _while_loop(goes_on: Callable[..., Tensor], step: Callable[..., Any], state: Any) -> Any:
    state = tuple(map(np.asarray, state))
    while goes_on(*state):
        state = step(*state)
    return state


def _gather(values: Tensor, indices: Tensor) -> Tensor:
    # Unsigned, a negative index fails as it does in LiteRT, and does not count from the end.
    return np.asarray(values).take(np.asarray(indices).astype("uint32"), axis=0)


_NUMPY = SimpleNamespace(**vars(np))
vars(_NUMPY).update(
    dtype=lambda values: values.dtype,
    gather=_gather,
    indices=lambda values: np.arange(len(values), dtype="int32"),
    length=len,
    true_indices=lambda mask: np.flatnonzero(mask).astype("int32"),
    cast=lambda values, dtype: np.asarray(values).astype(dtype),
    cond=lambda condition, if_true, if_false: if_true() if condition else if_false(),
    scatter=_scatter,
    segment_max=_segment_max,
    slice_update=_slice_update,
    top_k=_top_k,
    while_loop=_while_loop,
)
_backend: ContextVar[Any] = ContextVar("backend", default=_NUMPY)


@contextmanager
def provided_by(backend: Any) -> Iterator[None]:
    """Returns a context in which the operations are those of `backend`."""
    token = _backend.set(backend)
    try:
        yield
    finally:
        _backend.reset(token)


def __getattr__(name: str) -> Any:
    return getattr(_backend.get(), name)
