"""How a `Seq2Seq` writes to its memory of corrections, and reads it.

A step's query has two halves: the decoder's features, and a summary of the source.
Each step of a correction gets a slot with both, which answers for that source and its near
copies. On request, a token that the model found unlikely gets a second slot with only
the first half, which also answers in other sentences.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops

from kseq.data.batching.feeds import Arrays
from kseq.data.inputs import Item, is_wordless
from kseq.layers.memory import MAX_THRESHOLD, Memory, check_similarity, make_query, masked_sum
from kseq.layers.types import Tensor
from kseq.models.decoding import attention_along
from kseq.networks import Step
from kseq.objectives.sequence import gather_tokens
from kseq.search.base import log_softmax

if TYPE_CHECKING:
    from kseq.tasks.seq2seq.model.seq2seq import Seq2Seq


UNLIKELY = np.log(0.05)
_HALF = 0.5**0.5  # The length of half a query.


def _summary(model: "Seq2Seq", source: Tensor) -> Tensor:
    vectors = (model.source_embedding or model.decoder.embedding)(source)
    # A wave for each unit, or sources with the same words in another order would be one.
    frequencies = np.linspace(0, np.pi, model.decoder.units, dtype="float32")
    waves = ops.cos(ops.arange(ops.shape(source)[1], dtype="float32")[:, None] * frequencies)
    return masked_sum(vectors * waves, ops.not_equal(source, model.codec.special_ids.pad))


def _queries(step: Step, summary: Tensor) -> Tensor:
    """`(rows, 2 * units)`, given each source's `summary`."""
    if step.features is None:
        raise ValueError("A memory needs a decoder whose step returns its features.")
    batch, units = ops.shape(summary)
    beside = summary[:, None] + ops.zeros_like(ops.reshape(step.features, (batch, -1, units)))
    return make_query(step.features, ops.reshape(beside, (-1, units)))


def queries_along(model: "Seq2Seq", source: Tensor, expected: Tensor) -> Tensor:
    """The query of each step of `expected`, `(batch, time, 2 * units)`."""
    summary = _summary(model, source)

    def in_place_of_attention(step: Step, scores: Tensor) -> tuple[Tensor, Any]:
        return scores, _queries(step, summary)

    scorer = model.network_scorer(*model.encode(source), amend=in_place_of_attention)
    # All true, but from the data, as a search's buffers can grow only if its mask is no constant.
    columns = ops.tile(source[:, :1] >= 0, (1, 2 * model.decoder.units))
    return attention_along(replace(scorer, source_mask=columns, attends=True), expected)


def amending(model: "Seq2Seq", source: Tensor) -> Callable[[Step, Tensor], Any] | None:
    """What `decoder_scorer` needs to heed the model's corrections, if it has any."""
    if (memory := model.corrections) is None:
        return None
    summary = _summary(model, source)
    return lambda step, scores: (
        memory.correct_scores(scores, _queries(step, summary)),
        step.attention,
    )


def with_correction(
    model: "Seq2Seq", source: Item, target: Item, similarity: float | None
) -> Memory:
    check_similarity(similarity)
    if model.is_global or model.shortlist:
        raise ValueError(
            "Corrections need the probabilities of all tokens, which this model lacks."
        )
    (sentences,) = model.codec.encode_sentences([source])
    is_copied = model.copy_wordless and isinstance(source, str) and is_wordless(source)
    if len(sentences) != 1 or is_copied:
        raise ValueError("A correction's source is one sentence, with a word in it.")

    def read(batch: Arrays) -> tuple[Tensor, Tensor]:
        inputs, expected = batch
        return queries_along(model, inputs[0], expected), gather_tokens(
            log_softmax(model(inputs)), expected
        )

    batch = model.preprocess(sentences, [target])
    graph = model._graph("queries", read, settings=model.max_target_length)
    queries, scores, tokens = (rows[0] for rows in (*graph(batch), batch[1]))
    memory = model.corrections or Memory.empty(queries.shape[1])
    memory = memory.with_slots(queries, tokens, [MAX_THRESHOLD] * len(tokens))
    if similarity is None:
        return memory
    rare = np.flatnonzero(scores[:-1] < UNLIKELY)
    halves = queries[rare] / _HALF * np.repeat([1, 0], queries.shape[1] // 2)
    return memory.with_slots(halves, tokens[rare], [similarity * _HALF] * len(rare))
