"""A Transformer and its search, as the steps of a job use them: with a cache of the last text."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.cache import KeysAndValues, Pages
from kseq.layers.types import Tensor
from kseq.models.graphs import Graph, needs_static_shapes
from kseq.networks import DecoderOnlyTransformer
from kseq.search import Constraint, Greedy, Sampling, Scorer, Search
from kseq.tasks.language.data.steps.writing import NUM_CACHES
from kseq.text.protocol import Step

_BUCKET = 256  # XLA compiles each shape, so the past is padded to a multiple of this.


def read_tokens(
    decoder: DecoderOnlyTransformer,
    tokens: Tensor,
    start: Tensor,
    pages: Sequence[Sequence[Tensor]],
    is_used: Tensor,
) -> tuple[Tensor, list[Tensor]]:
    """Reads some of a text's tokens, which all belong in the last of its `pages`.

    Args:
        decoder: The network.
        tokens: The ids, shape `(time,)`.
        start: The position of the first.
        pages: In each, every layer's keys and then its values, `(1, heads, entries, units)`.
        is_used: Whether each entry before the last page is one of the text's.

    Returns:
        The tokens' features, `(1, time, units)`, and the last page with their entries.
    """
    parts, size = len(pages[-1]), pages[-1][0].shape[2]
    positions = start + ops.arange(ops.shape(tokens)[0])
    at, own = ops.arange(size), (positions - start // size * size)[:, None]
    visible = ops.concatenate([ops.logical_and(is_used, own >= 0), at <= own], axis=1)[None]
    places = ops.cast(ops.equal(at[:, None], own[:, 0]), "float32")[None, None]
    past = []
    for n in range(0, parts, 2):
        *earlier, last = (KeysAndValues(*page[n : n + 2]) for page in pages)
        past.append(Pages(earlier, last, places))
    features, page = decoder.extend(decoder.embed(tokens[None]), positions[None], visible, past)
    return features, [part for layer in page for part in layer]


class JobSearch:
    """Runs a model's search and constraints for the step `choose`, in `keras.ops`.

    Greedy search and sampling choose one token from the scores of the step `advance`. Any other
    search reads the prompt itself, and finds the whole answer at once.
    """

    def __init__(self, model: Any, search: Search, constraints: Sequence[Constraint]) -> None:
        self.model, self.search, self.constraints = model, search, constraints
        is_single = getattr(search, "num_results", 1) == 1
        self.is_stepwise = is_single and type(search).__call__ in (
            Greedy.__call__,
            Sampling.__call__,
        )
        self.state_size = 1
        if self.is_stepwise:
            parts = keras.tree.flatten(self._initial_state(self._scorer(None, 0)))
            self.state_size += sum(math.prod(part.shape) for part in parts)

    def __call__(self, inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Takes and returns what `Network.search` does."""
        return (self._next_token if self.is_stepwise else self._whole_answer)(*inputs)

    def _scorer(self, scores: Tensor, key: Tensor) -> Scorer:
        """Returns a scorer that applies the constraints to `scores`."""
        ids = self.model.special_ids
        scorer = Scorer(
            initial_state=lambda beams, length: (),
            step=lambda tokens, position, state: (scores[None], state, None),
            source_mask=np.ones((1, 1), bool),
            source_keys=key,
            start_id=ids.start,
            end_id=ids.end,
            pad_id=ids.pad,
            max_length=self.model.max_target_length,
            attends=False,
        )
        constrained: Scorer = self.model.constrained(scorer, self.constraints)
        return constrained

    def _initial_state(self, scorer: Scorer) -> Any:
        steps = self.search.max_steps(scorer)
        return scorer.grow(scorer.initial_state(1, steps), 0, steps)

    def _next_token(
        self,
        sequence: Tensor,
        size: Tensor,
        position: Tensor,
        scores: Tensor,
        flat: Tensor,
        key: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        scorer, offset = self._scorer(scores, key), 1

        def stored(initial: Tensor) -> Tensor:
            """Returns the next part of the constraints' state. Float32 holds any id exactly."""
            nonlocal offset
            part = flat[offset : (offset := offset + math.prod(initial.shape))]
            part = ops.cast(ops.reshape(part, initial.shape), initial.dtype)
            return ops.where(position > 0, part, initial)

        state = keras.tree.map_structure(stored, self._initial_state(scorer))
        last = ops.where(position > 0, ops.take(sequence, size - 1), scorer.start_id)
        scores, state, _ = scorer.step(last[None], position, state)
        scores = self.search.mask_disallowed(scores, position, scorer)
        tokens, scores = self.search.chooser(scorer)(scores, position)  # type: ignore[attr-defined]
        parts = (ops.cast(ops.reshape(x, (-1,)), "float32") for x in keras.tree.flatten(state))
        return tokens, scores, ops.ones((), "int32"), ops.concatenate([flat[:1], *parts])

    def _whole_answer(
        self,
        sequence: Tensor,
        size: Tensor,
        position: Tensor,
        scores: Tensor,
        flat: Tensor,
        key: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        model = self.model
        prompt = sequence[None] if needs_static_shapes() else sequence[None, :size]
        mask = ops.arange(ops.shape(prompt)[1])[None] < size
        scorer = replace(model.vector_scorer(model.decoder.embed(prompt), mask), source_keys=key)
        found = self.search(model.constrained(scorer, self.constraints))
        scores = ops.where(found.count[0] > 0, found.token_scores[0, 0], found.score[0, 0])
        return found.tokens[0, 0], scores, found.length[0, 0] + 1, flat


class KerasNetwork:
    """The `Network` of a Keras model, whose cache is in NumPy arrays.

    Args:
        model: The `TransformerLanguageModel`.
        search: Its search and constraints.
        capacity: The most tokens in a text.
        compiled: Returns a function as a graph, which it keeps under a name.
    """

    chunk_size = 64

    def __init__(
        self, model: Any, search: JobSearch, capacity: int, compiled: Callable[[Any, Graph], Graph]
    ) -> None:
        self._model, self._search, self._compiled = model, search, compiled
        self.state_size, self.is_stepwise = search.state_size, search.is_stepwise
        parts, heads, units = model.decoder.entry_shape
        self._texts = np.full((NUM_CACHES, capacity), -1, "int32")
        self._entries = np.zeros((NUM_CACHES, parts, heads, capacity + _BUCKET, units), "float32")

    def cached(self, cache: int) -> np.ndarray:
        return np.asarray(self._texts[cache])

    def read(
        self, cache: int, sequence: np.ndarray, start: int, stop: int, first: int
    ) -> np.ndarray:
        def scores_and_page(inputs: Sequence[Any]) -> tuple[Tensor, Tensor]:
            decoder, (tokens, start, stacked, is_used) = self._model.decoder, inputs
            pages = [ops.split(page, page.shape[0]) for page in stacked]
            features, last = read_tokens(decoder, tokens, start, pages, is_used)
            return self._model.log_probabilities(decoder.logits(features[0])), ops.concatenate(last)

        size, entries = self.chunk_size, self._entries[cache]
        full = start // size * size
        earlier, last = (
            entries[:, :, : (full // _BUCKET + 1) * _BUCKET],
            entries[:, :, full : full + size],
        )
        tokens = np.resize(sequence[start:stop], size if stop - start > 1 else 1)
        graph = self._compiled(("read", len(tokens)), scores_and_page)
        is_used = np.arange(earlier.shape[2]) < full
        scores, last[:] = graph((tokens, np.array(start, "int32"), (earlier, last), is_used))
        self._texts[cache] = np.where(np.arange(len(sequence)) < stop, sequence, -1)
        return np.asarray(scores[first - start : stop - start])

    def search(self, *inputs: Any) -> Any:
        search = self._search
        name = search.search, [(type(rule), vars(rule)) for rule in search.constraints]
        arrays = tuple(
            x.astype("int32") if x.dtype.kind == "i" else x for x in map(np.asarray, inputs)
        )
        return self._compiled(("choose", name), search)(arrays)


class LastJob:
    """The steps that a model used last, with their cache. Keras would track a dictionary."""

    def __init__(self) -> None:
        self._settings: object = None
        self._steps: dict[str, Step] = {}

    def get(self, settings: object, new_steps: Callable[[], dict[str, Step]]) -> dict[str, Step]:
        """Returns the steps, which are made anew if `settings` have changed."""
        if settings != self._settings:
            self._steps, self._settings = new_steps(), settings
        return self._steps

    def clear(self) -> None:
        """Drops the steps, as their cache must not outlive the weights that it came from."""
        self._settings, self._steps = None, {}
