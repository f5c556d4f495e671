"""The record of what each hypothesis did, in buffers with room for the steps to come."""

from typing import TypeAlias

from keras import ops

from kseq.search.base import Found, Scorer, Tensor, is_possible

History: TypeAlias = dict[str, Tensor]
"""`tokens` and `token_scores` `(rows, steps)`; if any, `attention` `(rows, steps, source)`."""


def empty_history(scorer: Scorer, beams: int) -> History:
    """Room for one step."""
    batch, source = ops.shape(scorer.source_mask)
    history = {
        "tokens": ops.full((batch * beams, 1), scorer.pad_id, "int32"),
        "token_scores": ops.zeros((batch * beams, 1), "float32"),
    }
    if scorer.attends:
        history["attention"] = ops.zeros((batch * beams, 1, source), "float32")
    return history


def grown(history: History, steps: Tensor, scorer: Scorer) -> History:
    """The same, with room for exactly `steps` steps."""

    def lengthen(buffer: Tensor, filler: int) -> Tensor:
        rows, _, *rest = ops.shape(buffer)
        room = ops.full((rows, steps, *rest), filler, buffer.dtype)
        return ops.concatenate([buffer, room], axis=1)[:, :steps]

    return {
        name: lengthen(buffer, scorer.pad_id if name == "tokens" else 0)
        for name, buffer in history.items()
    }


def record(history: History, position: Tensor, **step: Tensor) -> History:
    """Write one step's values, each `(rows, ...)`, at `position`."""

    def write(buffer: Tensor, values: Tensor) -> Tensor:
        corner = ops.stack([0, position, 0][: len(buffer.shape)])
        return ops.slice_update(buffer, corner, ops.cast(values[:, None], buffer.dtype))

    return {name: write(buffer, step[name]) for name, buffer in history.items()}


def results(history: History, scores: Tensor, steps: int, scorer: Scorer) -> Found:
    """Describe finished hypotheses, given their penalised `scores` `(batch, results)`."""
    batch, count = ops.shape(scores)
    grouped = {
        name: ops.reshape(buffer, (batch, count, steps, *ops.shape(buffer)[2:]))
        for name, buffer in grown(history, steps, scorer).items()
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
