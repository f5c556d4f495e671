"""Writes and reads the memory in which a `Seq2Seq` keeps its corrections.

A step's query has two halves: the decoder's features, and a summary of the source.
Each step of a correction gets a slot with both, which matches that source and its near
copies. On request, a token that the model found unlikely gets a second slot with only
the first half, which also matches in other sentences.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from keras import ops

from kseq.layers.memory import MAX_THRESHOLD, Memory, make_query, masked_sum
from kseq.layers.types import Tensor
from kseq.models.decoding import teacher_forced_attention
from kseq.networks import Step
from kseq.search import Scorer

_UNLIKELY_SCORE = np.log(0.05)
_HALF_NORM = 0.5**0.5  # The length of each half of a query.


def summarize_source(vectors: Tensor, mask: Tensor) -> Tensor:
    """Returns a position-weighted sum of each source's embeddings, shape `(batch, units)`."""
    # Each unit has its own wave. Otherwise the same words in another order would sum alike.
    frequencies = np.linspace(0, np.pi, vectors.shape[-1], dtype="float32")
    waves = ops.cos(ops.arange(ops.shape(vectors)[1], dtype="float32")[:, None] * frequencies)
    return masked_sum(vectors * waves, mask)


def _step_queries(step: Step, summary: Tensor) -> Tensor:
    """Returns one decoder step's queries, `(rows, 2 * units)`, given each source's `summary`."""
    if step.features is None:
        raise ValueError("A memory needs a decoder whose step returns its features.")
    batch, units = ops.shape(summary)
    per_beam = summary[:, None] + ops.zeros_like(ops.reshape(step.features, (batch, -1, units)))
    return make_query(step.features, ops.reshape(per_beam, (-1, units)))


def queries_along(
    make_scorer: Callable[..., Scorer], summary: Tensor, source: Tensor, expected: Tensor
) -> Tensor:
    """Returns the query of each step of `expected`, shape `(batch, time, 2 * units)`.

    `make_scorer(amend=...)` returns the decoder's scorer for `source`. That scorer is made to
    report each step's query in place of its attention, so that a forced search collects them.
    """
    scorer = make_scorer(amend=lambda step, scores: (scores, _step_queries(step, summary)))
    # The mask is all true, but a search's buffers can grow only if it is computed from the data.
    mask = ops.tile(source[:, :1] >= 0, (1, 2 * summary.shape[-1]))
    return teacher_forced_attention(replace(scorer, source_mask=mask, attends=True), expected)


def correct_step(
    memory: Memory, summary: Tensor, step: Step, scores: Tensor
) -> tuple[Tensor, Tensor | None]:
    """Returns a decoder step's scores as `memory` corrects them, and the step's attention."""
    return memory.correct_scores(scores, _step_queries(step, summary)), step.attention


def with_correction(
    memory: Memory, queries: Tensor, scores: Tensor, tokens: Tensor, similarity: float | None
) -> Memory:
    """Returns `memory` with the slots for one target's `tokens`, given their queries and scores."""
    memory = memory.with_slots(queries, tokens, [MAX_THRESHOLD] * len(tokens))
    if similarity is None:
        return memory
    unlikely = np.flatnonzero(scores[:-1] < _UNLIKELY_SCORE)
    halves = queries[unlikely] / _HALF_NORM * np.repeat([1, 0], queries.shape[1] // 2)
    return memory.with_slots(halves, tokens[unlikely], [similarity * _HALF_NORM] * len(unlikely))
