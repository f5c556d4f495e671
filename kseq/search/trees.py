"""Keep a search to the steps that build a tree over all of its source's words."""

from typing import Any

import numpy as np
from keras import ops

from kseq.search.base import IMPOSSIBLE, Scorer, Tensor
from kseq.search.wrapping import wrapped

MAX_DEPTH = 100


def well_formed(scorer: Scorer, close_id: int, first_word_id: int, limits: Tensor) -> Scorer:
    """Outputs have one root, no empty phrase, and each word once. No prefix is a dead end.

    The ids between `close_id` and `first_word_id` open a phrase, and the later ones add a word.
    A source's outputs have at most its one of `limits` `(batch,)` steps, which must be two more
    than its words.
    """
    lengths = ops.sum(ops.cast(scorer.source_mask, "int32"), axis=1)

    def kinds(ids: Tensor) -> list[Tensor]:
        return [(ids > close_id) & (ids < first_word_id), ids >= first_word_id, ids == close_id]

    def change(
        tokens: Tensor, position: Tensor, scores: Tensor, _: Any, counts: Any
    ) -> tuple[Tensor, Any]:
        def by_source(rows: Tensor) -> Tensor:
            return ops.reshape(rows, (ops.shape(lengths)[0], -1))

        opened, added, closed = (ops.cast(one, "int32") for one in kinds(tokens))
        counts = counts[0] + opened - closed, counts[1] + added
        depth, left = by_source(counts[0]), lengths[:, None] - by_source(counts[1])
        has_room = (position + left + depth + 2 <= limits[:, None]) & (depth < MAX_DEPTH)
        may = [
            (left > 0) & has_room,
            (left > 0) & (depth > 0),
            ops.equal(by_source(opened), 0) & (depth > ops.cast(left > 0, "int32")),
            ops.equal(left + depth, 0),
        ]
        ids = np.arange(scores.shape[-1])
        tokens_of = np.array([*kinds(ids), ids == scorer.end_id], "float32")
        allowed = ops.matmul(
            ops.reshape(ops.cast(ops.stack(may, -1), "float32"), (-1, 4)), tokens_of
        )
        return scores + ops.cast(allowed < 0.5, "float32") * IMPOSSIBLE, counts

    return wrapped(scorer, change, lambda rows, length: (ops.zeros((rows,), "int32"),) * 2)
