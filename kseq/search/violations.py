"""A beam search beside the right output, which notes where that would be lost."""

from typing import Any, NamedTuple

import numpy as np
from keras import ops

from kseq.search.base import IMPOSSIBLE, Scorer, Search, Tensor, is_possible
from kseq.search.best import best
from kseq.search.stages import loop_in_stages


class _Loop(NamedTuple):
    """A source has `1 + width` rows: the right prefix, then the best others."""

    position: Tensor  # ()
    latest: Tensor  # (rows,)
    totals: Tensor  # (batch, 1 + width)
    prefixes: Tensor  # (rows, time)
    state: Any
    rivals: Tensor  # (batch, most, time)
    steps: Tensor  # (batch, most)


def find_violations(
    scorer: Scorer, gold: Tensor, width: int, margin: float, most: int
) -> tuple[Tensor, Tensor]:
    """The first `most` prefixes that the right one fails to lead by `margin`, and after which step.

    The rival is the last of the beam, and at the end its best. After a violation the search starts
    again from the right prefix.

    Args:
        gold: The right outputs with their end tokens, padded, `(batch, time)`.

    Returns:
        Padded rivals `(batch, most, time)`, and steps `(batch, most)`, which are 0 for none.
    """
    (batch, time), rows, search = ops.shape(gold), 1 + width, Search()
    first_rows = ops.arange(batch) * rows

    def joined(right: Tensor, others: Tensor) -> Tensor:
        return ops.concatenate([right[:, None], ops.reshape(others, (-1, width))], axis=1)

    def advance(loop: _Loop) -> _Loop:
        scores, state, _ = scorer.step(loop.latest, loop.position, loop.state)
        size, wanted = scores.shape[1], ops.take(gold, loop.position, axis=1)
        # An output that has ended keeps its score and its place, and grows by padding.
        ended = ops.equal(loop.latest, scorer.end_id) | ops.equal(loop.latest, scorer.pad_id)
        waiting = np.where(np.arange(size) == scorer.pad_id, 0, IMPOSSIBLE).astype("float32")
        scores = search.permitted(scores, loop.position, scorer)
        scores = ops.where((ended & (loop.position > 0))[:, None], waiting, scores)
        totals = ops.reshape(ops.reshape(loop.totals, (-1, 1)) + scores, (-1, rows * size))
        right = ops.take_along_axis(totals, wanted[:, None], axis=1)[:, 0]
        is_right = ops.equal(ops.arange(rows * size), wanted[:, None])
        others, places = best(ops.where(is_right, IMPOSSIBLE, totals), width)

        parents = ops.reshape(joined(first_rows, places // size), (-1,))
        latest = ops.reshape(joined(wanted, places % size), (-1,))
        is_now = ops.equal(ops.arange(time), loop.position)
        prefixes = ops.where(is_now, latest[:, None], ops.take(loop.prefixes, parents, axis=0))

        rank = ops.where(ops.equal(wanted, scorer.end_id), 0, width - 1)
        rival = ops.take_along_axis(others, rank[:, None], axis=1)[:, 0]
        lost = ops.not_equal(wanted, scorer.pad_id) & is_possible(rival) & (right < rival + margin)
        noted = ops.sum(ops.minimum(loop.steps, 1), axis=1, keepdims=True)
        slot = ops.equal(ops.arange(most), noted) & lost[:, None]
        tokens = ops.take(prefixes, first_rows + 1 + rank, axis=0)
        return _Loop(
            position=loop.position + 1,
            latest=latest,
            totals=joined(right, ops.where(lost[:, None], IMPOSSIBLE, others)),
            prefixes=prefixes,
            state=scorer.reorder(state, parents),
            rivals=ops.where(slot[:, :, None], tokens[:, None], loop.rivals),
            steps=ops.where(slot, loop.position + 1, loop.steps),
        )

    steps = gold.shape[1] or search.most_steps(scorer)
    start = _Loop(
        position=ops.array(0, "int32"),
        latest=ops.full((batch * rows,), scorer.start_id, "int32"),
        totals=ops.zeros((batch, 1), "float32") + np.array([0] + [IMPOSSIBLE] * width, "float32"),
        prefixes=ops.full((batch * rows, time), scorer.pad_id, "int32"),
        state=scorer.initial_state(rows, steps),
        rivals=ops.full((batch, most, time), scorer.pad_id, "int32"),
        steps=ops.zeros((batch, most), "int32"),
    )
    end = loop_in_stages(
        scorer,
        steps,
        start,
        lambda loop: loop.position < time,
        advance,
        lambda loop, position, count: loop._replace(state=scorer.grow(loop.state, position, count)),
    )
    return end.rivals, end.steps
