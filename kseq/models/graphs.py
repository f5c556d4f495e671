"""Run a function of a model's weights as the backend's graph."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import keras
import numpy as np

from kseq.data.batching.batcher import BATCH_TOKENS, Batcher, BatchShape
from kseq.training.precision import computing_in
from kseq.training.replicas import undistributed

Graph: TypeAlias = Callable[[Any], Any]

_MOST_GRAPHS = 32  # Each new search, or list of constraints, makes one.


class Graphs:
    """A model's compiled functions, each traced anew only when its settings change."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[str, Graph]] = {}

    def get(self, model: keras.Model, name: Any, function: Graph, settings: Any) -> Graph:
        name, settings = _key(name), _key(settings)
        kept = self._kept.pop(name, None)
        if kept is None or kept[0] != settings:
            kept = settings, compiled(model, function)
        if len(self._kept) == _MOST_GRAPHS:
            del self._kept[next(iter(self._kept))]
        self._kept[name] = kept
        return kept[1]


def _key(value: Any) -> str:
    """Its `repr`, but NumPy would leave out the middle of a large array, and round the rest."""

    def digest(array: np.ndarray) -> str:
        return f"{array.shape} {array.dtype} {hashlib.sha256(array.tobytes()).hexdigest()}"

    with np.printoptions(override_repr=digest):
        return repr(value)


def compiled(model: keras.Model, function: Graph) -> Graph:
    """`function`, which uses the weights of `model`, as the backend's graph on NumPy arrays.

    It computes in float32, as the exported file does, whatever the model trains in.
    """
    with undistributed():
        graph = _Graph(model, function)
    graph.jit_compile = needs_static_shapes()

    def run(arrays: Any) -> Any:
        with computing_in(model, "float32"), undistributed():
            return graph.predict_on_batch(arrays)

    return run


def needs_static_shapes() -> bool:
    return bool(keras.backend.backend() != "tensorflow")


def run_in_batches(
    graph: Graph,
    items: Sequence[Any],
    collate: Callable[[list[Any], BatchShape], Any],
    batch_size: int | None = None,
    lengths: Callable[[Any], list[int]] = lambda item: [len(item)],
) -> Iterator[tuple[int, Any]]:
    """Yields each item's index with its row of the outputs of `graph`, from short items to long.

    Args:
        collate: Pads some items into the inputs of `graph`.
        batch_size: The items in a batch. By default a batch has `BATCH_TOKENS` tokens.
        lengths: Returns the length of each side of an item.
    """
    batches = (
        Batcher(list(map(lengths, items)), BATCH_TOKENS, batch_size).epoch(0) if len(items) else []
    )
    for indices, rows, length in batches:
        batch, shape = [items[index] for index in indices], None
        if needs_static_shapes():  # Filled up with copies, as an empty row might never end.
            batch, shape = batch + batch[-1:] * (rows - len(batch)), (rows, length)
        outputs = graph(collate(batch, shape))
        for row, index in enumerate(indices.tolist()):
            yield index, {name: array[row] for name, array in outputs.items()}


class _Graph(keras.Model):
    """`predict_on_batch` is the one way to compile a function that all backends share."""

    def __init__(self, model: keras.Model, function: Graph) -> None:
        super().__init__(name="graph", dtype="float32")
        self.model = model
        self.function = function
        self.built = True

    def call(self, inputs: Any) -> Any:
        return self.function(inputs)
