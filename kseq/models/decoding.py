"""The link between a decoder and a search, for every task that generates tokens."""

from collections.abc import Callable
from dataclasses import astuple
from typing import Any

from keras import ops

from kseq.data.tokenizers.tokenizer import SpecialIds
from kseq.layers import GlobalScores
from kseq.layers.types import Tensor
from kseq.models.graphs import needs_static_shapes
from kseq.models.shortlist import ShortlistCandidates
from kseq.networks import Decoder, Step
from kseq.search import Found, Greedy, Scorer
from kseq.search.base import log_softmax
from kseq.search.wrapping import with_forced_prefixes


def decoder_scorer(
    decoder: Decoder,
    memory: Tensor,
    memory_mask: Tensor,
    ids: SpecialIds,
    max_length: int,
    candidates: ShortlistCandidates | None = None,
    global_scores: GlobalScores | None = None,
    amend: Callable[[Step, Tensor], tuple[Tensor, Tensor | None]] | None = None,
) -> Scorer:
    """Returns the `Scorer` through which a search steps `decoder` over an encoded batch.

    Args:
        decoder: The decoder.
        memory: The encoder's output, shape `(batch, source, units)`.
        memory_mask: Whether each step of `memory` is real, shape `(batch, source)`.
        ids: The target's pad, start and end ids.
        max_length: The maximum number of tokens in an output.
        candidates: A shortlist. If given, only its tokens are scored.
        global_scores: If given, it scores the tokens. Otherwise scores are log-probabilities.
        amend: A function of `(step, scores)` that returns the scores and attention to report.
    """
    shared = None

    def initial_state(beams: int, length: int) -> Any:
        nonlocal shared
        shared, state = decoder.initial_state(memory, memory_mask, beams, length)
        return state

    def step(tokens: Tensor, position: Tensor, state: Any) -> tuple[Tensor, Any, Tensor | None]:
        tokens = candidates.tokens(tokens) if candidates else tokens
        step = decoder.step(tokens, position, shared, state)
        logits = candidates.logits(step.features) if candidates else step.logits
        scores = log_softmax(logits)
        scores = scores if global_scores is None else global_scores.score_tokens(logits, scores)
        scores, attention = amend(step, scores) if amend else (scores, step.attention)
        return scores, step.state, attention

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
        never_positive=global_scores is None,
        static_shapes=needs_static_shapes(),
    )


def teacher_forced_attention(scorer: Scorer, expected: Tensor) -> Tensor:
    """Returns the attention of decoding the padded ids `expected`, `(batch, time, source)`."""
    # Padding becomes the end token, so that a row which only fills the batch ends at once.
    prefixes = ops.where(ops.equal(expected, scorer.pad_id), scorer.end_id, expected)
    attention = Greedy()(with_forced_prefixes(scorer, prefixes)).attention[:, 0]  # type: ignore[index]
    padded = ops.pad(attention, ((0, 0), (0, expected.shape[1] or 0), (0, 0)))
    return padded[:, : ops.shape(expected)[1]]


def search_outputs(results: Found, scorer: Scorer) -> dict[str, Tensor]:
    """Returns a search's results that are not None by name, and the memory's `source_length`."""
    arrays = {name: value for name, value in results._asdict().items() if value is not None}
    return {**arrays, "source_length": ops.sum(ops.cast(scorer.source_mask, "int32"), axis=1)}


def length_mask(steps: Tensor, lengths: Tensor) -> Tensor:
    """Returns whether each padded step is within its row's length, shape `(batch, time)`."""
    return ops.arange(ops.shape(steps)[1]) < lengths[:, None]
