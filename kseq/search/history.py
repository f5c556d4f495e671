"""Buffers that hold each hypothesis's tokens, scores and attention, with room for later steps."""

from typing import TypeAlias

from keras import ops

from kseq.search.base import Found, Scorer, Tensor, is_possible

History: TypeAlias = dict[str, Tensor]
"""The buffers of all hypotheses, by name.

`tokens` and `token_scores` have the shape `(rows, steps)`. If the scorer attends, `attention` has
the shape `(rows, steps, source)`.
"""


def empty_history(scorer: Scorer, beams: int) -> History:
    """Returns a history for `beams` hypotheses per source, with room for one step."""
    batch, source = ops.shape(scorer.source_mask)
    history = {
        "tokens": ops.full((batch * beams, 1), scorer.pad_id, "int32"),
        "token_scores": ops.zeros((batch * beams, 1), "float32"),
    }
    if scorer.attends:
        history["attention"] = ops.zeros(
            (batch * beams, 1, scorer.attention_size or source), "float32"
        )
    return history


def resize_history(history: History, steps: Tensor, scorer: Scorer) -> History:
    """Returns `history` padded or cut to exactly `steps` steps."""

    def resize(buffer: Tensor, filler: int) -> Tensor:
        rows, _, *rest = ops.shape(buffer)
        padding = ops.full((rows, steps, *rest), filler, buffer.dtype)
        return ops.concatenate([buffer, padding], axis=1)[:, :steps]

    fillers = {"tokens": scorer.pad_id}
    return {name: resize(buffer, fillers.get(name, 0)) for name, buffer in history.items()}


def record_step(history: History, position: Tensor, **step: Tensor) -> History:
    """Returns `history` with one step's values, each `(rows, ...)`, written at `position`."""

    def write(buffer: Tensor, values: Tensor) -> Tensor:
        start = ops.stack([0, position, 0][: len(buffer.shape)])
        return ops.slice_update(buffer, start, ops.cast(values[:, None], buffer.dtype))

    return {name: write(buffer, step[name]) for name, buffer in history.items()}


def build_found(history: History, scores: Tensor, steps: int, scorer: Scorer) -> Found:
    """Builds a `Found` from finished hypotheses and their penalised `scores` `(batch, results)`."""
    batch, count = ops.shape(scores)
    grouped = {
        name: ops.reshape(buffer, (batch, count, steps, *ops.shape(buffer)[2:]))
        for name, buffer in resize_history(history, steps, scorer).items()
    }
    tokens = grouped["tokens"]
    length = ops.sum(ops.cast(ops.not_equal(tokens, scorer.pad_id), "int32"), axis=-1) - 1
    return Found(
        count=ops.sum(ops.cast(is_possible(scores), "int32"), axis=-1),
        tokens=tokens,
        length=ops.maximum(length, 0),
        score=scores,
        raw_score=ops.sum(grouped["token_scores"], axis=-1),
        token_scores=grouped["token_scores"],
        truncated=ops.equal(length - scorer.prefix_length, steps - 1 - scorer.max_prefix_length),
        attention=grouped.get("attention"),
    )
