"""The loop of a search. It runs in stages, so that a short output never pays for long buffers."""

from collections.abc import Callable
from typing import Any, TypeVar

from keras import ops

from kseq.search.base import Scorer, Tensor

STAGE_STEPS = 8
"""The steps in a stage. Shorter stages waste less time on empty room, but more on new shapes."""

Loop = TypeVar("Loop", bound=Any)
"""The state of a loop: a named tuple of tensors, whose `position` counts the steps."""


def loop_in_stages(
    scorer: Scorer,
    steps: int,
    start: Loop,
    unfinished: Callable[[Loop], Tensor],
    advance: Callable[[Loop], Loop],
    grow: Callable[[Loop, Tensor, int], Loop],
) -> Loop:
    """Returns `start` after applying `advance` while `unfinished`, at most `steps` times.

    `grow(loop, position, count)` must make room in the buffers for the next `count` steps. It is
    called before each stage, or only once if the scorer needs static shapes.
    """

    def repeat(body: Callable[[Loop], Loop], loop: Loop, end: Tensor) -> Loop:
        (loop,) = ops.while_loop(
            lambda loop: ops.logical_and(loop.position < end, unfinished(loop)),
            lambda loop: (body(loop),),
            (loop,),
        )
        return loop

    def run_stage(loop: Loop) -> Loop:
        loop = repeat(advance, loop, ops.minimum(loop.position + STAGE_STEPS, steps))
        return grow(loop, loop.position, STAGE_STEPS)

    if scorer.static_shapes:
        return repeat(advance, grow(start, 0, steps), steps)
    # All stages share one traced step, or a file would hold its weights in memory once for each.
    # A loop's shapes may change only if tracing does not know them, so this 0 comes from the data.
    zero = ops.minimum(ops.sum(ops.cast(scorer.source_mask, "int32")), 0)
    return repeat(run_stage, grow(start, zero, STAGE_STEPS), steps)
