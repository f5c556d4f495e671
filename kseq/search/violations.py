"""A beam search beside the gold output, which records where the gold prefix would be lost."""

from typing import NamedTuple

import numpy as np
from keras import ops

from kseq.search.base import IMPOSSIBLE, Scorer, Search, State, Tensor, is_possible
from kseq.search.stages import loop_in_stages
from kseq.search.top_k import top_k_flat


class _LoopState(NamedTuple):
    """The loop's state. Each source has `1 + width` rows: the gold prefix, then its best rivals."""

    position: Tensor  # ()
    latest: Tensor  # (rows,)
    totals: Tensor  # (batch, 1 + width)
    prefixes: Tensor  # (rows, time)
    state: State
    rivals: Tensor  # (batch, max_violations, time)
    steps: Tensor  # (batch, max_violations)


def find_violations(
    scorer: Scorer, gold: Tensor, width: int, margin: float, max_violations: int
) -> tuple[Tensor, Tensor]:
    """Finds the steps at which the gold prefix fails to lead its rival by `margin`.

    The rival is the last hypothesis on the beam. After a violation, the search starts again from
    the gold prefix.

    Args:
        scorer: The model's step function.
        gold: The padded gold outputs with their end tokens, shape `(batch, time)`.
        width: The number of hypotheses on the beam, besides the gold one.
        margin: The lead in score that the gold prefix needs.
        max_violations: The most violations to record for each source. The first ones are kept.

    Returns:
        The padded rival prefixes, shape `(batch, max_violations, time)`, and the number of steps
            after which each violation occurred, shape `(batch, max_violations)`. That number is 0
            in unused slots.
    """
    (batch, time), rows, search = ops.shape(gold), 1 + width, Search()
    first_rows = ops.arange(batch) * rows

    def join(gold_row: Tensor, beam: Tensor) -> Tensor:
        """Returns each source's gold value followed by its beam's, shape `(batch, 1 + width)`."""
        return ops.concatenate([gold_row[:, None], ops.reshape(beam, (-1, width))], axis=1)

    def advance(loop: _LoopState) -> _LoopState:
        scores, state, _ = scorer.step(loop.latest, loop.position, loop.state)
        size, gold_token = scores.shape[1], ops.take(gold, loop.position, axis=1)
        # An output that has ended keeps its score and its place, and grows by padding.
        ended = ops.equal(loop.latest, scorer.end_id) | ops.equal(loop.latest, scorer.pad_id)
        pad_only = np.where(np.arange(size) == scorer.pad_id, 0, IMPOSSIBLE).astype("float32")
        scores = search.mask_disallowed(scores, loop.position, scorer)
        scores = ops.where((ended & (loop.position > 0))[:, None], pad_only, scores)
        totals = ops.reshape(ops.reshape(loop.totals, (-1, 1)) + scores, (-1, rows * size))
        gold_score = ops.take_along_axis(totals, gold_token[:, None], axis=1)[:, 0]
        is_gold = ops.equal(ops.arange(rows * size), gold_token[:, None])
        beam, indices = top_k_flat(ops.where(is_gold, IMPOSSIBLE, totals), width)

        parents = ops.reshape(join(first_rows, indices // size), (-1,))
        latest = ops.reshape(join(gold_token, indices % size), (-1,))
        is_now = ops.equal(ops.arange(time), loop.position)
        prefixes = ops.where(is_now, latest[:, None], ops.take(loop.prefixes, parents, axis=0))

        rival = beam[:, -1]
        has_rival = ops.not_equal(gold_token, scorer.pad_id) & is_possible(rival)
        violated = has_rival & (gold_score < rival + margin)
        num_recorded = ops.sum(ops.minimum(loop.steps, 1), axis=1, keepdims=True)
        slot = ops.equal(ops.arange(max_violations), num_recorded) & violated[:, None]
        tokens = ops.take(prefixes, first_rows + width, axis=0)
        return _LoopState(
            position=loop.position + 1,
            latest=latest,
            totals=join(gold_score, ops.where(violated[:, None], IMPOSSIBLE, beam)),
            prefixes=prefixes,
            state=scorer.reorder(state, parents),
            rivals=ops.where(slot[:, :, None], tokens[:, None], loop.rivals),
            steps=ops.where(slot, loop.position + 1, loop.steps),
        )

    def grow(loop: _LoopState, position: Tensor, count: int) -> _LoopState:
        return loop._replace(state=scorer.grow(loop.state, position, count))

    steps = gold.shape[1] or search.max_steps(scorer)
    start = _LoopState(
        position=ops.array(0, "int32"),
        latest=ops.full((batch * rows,), scorer.start_id, "int32"),
        totals=ops.zeros((batch, 1), "float32") + np.array([0] + [IMPOSSIBLE] * width, "float32"),
        prefixes=ops.full((batch * rows, time), scorer.pad_id, "int32"),
        state=scorer.initial_state(rows, steps),
        rivals=ops.full((batch, max_violations, time), scorer.pad_id, "int32"),
        steps=ops.zeros((batch, max_violations), "int32"),
    )
    final = loop_in_stages(scorer, steps, start, lambda loop: loop.position < time, advance, grow)
    return final.rivals, final.steps
