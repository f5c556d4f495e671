"""A constraint that makes a search build a well-formed tree over all the words of its source."""

import numpy as np
from keras import ops

from kseq.search.base import IMPOSSIBLE, Scorer, State, Tensor
from kseq.search.wrapping import wrapped

MAX_DEPTH = 100


def with_tree_constraint(
    scorer: Scorer, close_id: int, first_word_id: int, limits: Tensor
) -> Scorer:
    """Returns a scorer that allows only the steps that build a well-formed tree.

    Each output has one root, no empty phrase, and each word once. No prefix is a dead end.

    Args:
        scorer: The scorer to constrain.
        close_id: The id that closes a phrase. The ids between it and `first_word_id` open one.
        first_word_id: The first of the ids that add a word.
        limits: The most steps for each source, shape `(batch,)`. Each must be at least two more
            than the source's number of words.
    """
    lengths = ops.sum(ops.cast(scorer.source_mask, "int32"), axis=1)

    def kinds(ids: Tensor) -> list[Tensor]:
        """Returns three masks: the ids that open a phrase, add a word, and close a phrase."""
        return [(ids > close_id) & (ids < first_word_id), ids >= first_word_id, ids == close_id]

    def change(
        tokens: Tensor, position: Tensor, scores: Tensor, _: Tensor, counts: State
    ) -> tuple[Tensor, State]:
        def by_source(rows: Tensor) -> Tensor:
            return ops.reshape(rows, (ops.shape(lengths)[0], -1))

        opened, added, closed = (ops.cast(is_kind, "int32") for is_kind in kinds(tokens))
        counts = counts[0] + opened - closed, counts[1] + added
        depth, words_left = by_source(counts[0]), lengths[:, None] - by_source(counts[1])
        has_room = (position + words_left + depth + 2 <= limits[:, None]) & (depth < MAX_DEPTH)
        may_take = [  # Open a phrase, add a word, close a phrase, end the output.
            (words_left > 0) & has_room,
            (words_left > 0) & (depth > 0),
            ops.equal(by_source(opened), 0) & (depth > ops.cast(words_left > 0, "int32")),
            ops.equal(words_left + depth, 0),
        ]
        ids = np.arange(scores.shape[-1])
        tokens_by_kind = np.array([*kinds(ids), ids == scorer.end_id], "float32")
        allowed_kinds = ops.reshape(ops.cast(ops.stack(may_take, -1), "float32"), (-1, 4))
        allowed = ops.matmul(allowed_kinds, tokens_by_kind)
        return scores + ops.cast(allowed < 0.5, "float32") * IMPOSSIBLE, counts

    return wrapped(scorer, change, lambda rows, length: (ops.zeros((rows,), "int32"),) * 2)
