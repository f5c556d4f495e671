"""Join a decoder to a search. Any task that writes tokens from a memory does it this way."""

from collections.abc import Callable, Iterator
from dataclasses import astuple
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.data import Batcher, SpecialIds
from kseq.data.batching import pad
from kseq.layers.types import Tensor
from kseq.models.shortlist import Candidates
from kseq.networks import Decoder
from kseq.search import Found, Scorer, Search
from kseq.training.precision import computing_in


def decoder_scorer(
    decoder: Decoder,
    memory: Tensor,
    memory_mask: Tensor,
    ids: SpecialIds,
    max_length: int,
    candidates: Candidates | None = None,
) -> Scorer:
    """Score steps by the decoder's log-probabilities, of all tokens or among `candidates`."""
    shared = None

    def initial_state(beams: int, length: int) -> Any:
        nonlocal shared
        shared, state = decoder.initial_state(memory, memory_mask, beams, length)
        return state

    def step(tokens: Tensor, position: Tensor, state: Any) -> tuple[Tensor, Any, Tensor | None]:
        tokens = candidates.tokens(tokens) if candidates else tokens
        step = decoder.step(tokens, position, shared, state)
        logits = candidates.logits(step.features) if candidates else step.logits
        return _log_softmax(logits), step.state, step.attention

    if candidates:
        ids = SpecialIds(*map(candidates.listed.index, astuple(ids)))
    return Scorer(
        initial_state=initial_state,
        step=step,
        grow=decoder.grow,
        reorder=decoder.reorder,
        source_mask=memory_mask,
        start_id=ids.start,
        end_id=ids.end,
        pad_id=ids.pad,
        max_length=max_length,
        token_ids=candidates.tokens if candidates else None,
        attends=decoder.attends,
        static_shapes=needs_static_shapes(),
    )


def _log_softmax(logits: Tensor) -> Tensor:
    """From the best token's probability: XNNPACK has a fast SOFTMAX, and no LOG_SOFTMAX."""
    best = ops.max(logits, axis=-1, keepdims=True)
    return logits - (best - ops.log(ops.max(ops.softmax(logits), axis=-1, keepdims=True)))


def checked_search(search: Any, max_length: int) -> Search:
    if not isinstance(search, Search):
        raise TypeError(f"search is an object such as kseq.search.Greedy(), not {search!r}.")
    search.length_limit(max_length)
    return search


def named_arrays(found: Found, scorer: Scorer) -> dict[str, Tensor]:
    """The fields of `found` that are not None, and `source_length`, the memory's."""
    arrays = {name: value for name, value in found._asdict().items() if value is not None}
    return {**arrays, "source_length": ops.sum(ops.cast(scorer.source_mask, "int32"), axis=1)}


def search_in_batches(
    graph: Callable[[np.ndarray], dict[str, np.ndarray]],
    batch_size: int,
    pad_id: int,
    sources: list[list[int]],
) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
    """Each source's index and its row of what `graph` returns, from short sources to long."""
    for indices, rows, length in Batcher([[len(ids)] for ids in sources], 1, batch_size).epoch(0):
        batch = [sources[index] for index in indices]
        if needs_static_shapes():  # Filled up with copies, as an empty row might never end.
            batch += batch[-1:] * (rows - len(batch))
        found = graph(pad(batch, pad_id, (len(batch), length)))
        for row, index in enumerate(indices):
            yield index, {name: array[row] for name, array in found.items()}


def compiled(model: keras.Model, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`function`, which uses the weights of `model`, as the backend's graph on NumPy arrays.

    It computes in float32, as the exported file does, whatever the model trains in.
    """
    graph = _Graph(model, function)
    graph.jit_compile = needs_static_shapes()

    def run(arrays: Any) -> Any:
        with computing_in(model, "float32"):
            return graph.predict_on_batch(arrays)

    return run


def needs_static_shapes() -> bool:
    return bool(keras.backend.backend() != "tensorflow")


class _Graph(keras.Model):
    """`predict_on_batch` is the one way to compile a function that all backends share."""

    def __init__(self, model: keras.Model, function: Callable[[Any], Any]) -> None:
        super().__init__(name="graph", dtype="float32")
        self.model = model
        self.function = function
        self.built = True

    def call(self, inputs: Any) -> Any:
        return self.function(inputs)
