"""A search's loop, in stages, so that a short output never pays for long buffers."""

from collections.abc import Callable
from typing import Any, TypeVar

from keras import ops

from kseq.search.base import Scorer, Tensor

STAGE = 12
"""The steps between two growths. Fewer waste less on empty room, and more on new shapes."""

Loop = TypeVar("Loop", bound=Any)
"""A named tuple of tensors, whose `position` counts the steps."""


def loop_in_stages(
    scorer: Scorer,
    steps: int,
    start: Loop,
    unfinished: Callable[[Loop], Tensor],
    advance: Callable[[Loop], Loop],
    grow: Callable[[Loop, Tensor], Loop],
) -> Loop:
    """`advance` while `unfinished`, at most `steps` times. `grow` makes room for a stage."""

    def repeat(body: Callable[[Loop], Loop], loop: Loop, end: Tensor) -> Loop:
        (loop,) = ops.while_loop(
            lambda loop: ops.logical_and(loop.position < end, unfinished(loop)),
            lambda loop: (body(loop),),
            (loop,),
        )
        return loop

    def stage(loop: Loop) -> Loop:
        end = ops.minimum(loop.position + STAGE, steps)
        return repeat(advance, grow(loop, end), end)

    if scorer.static_shapes:
        return repeat(advance, grow(start, steps), steps)
    # All stages share one traced step, or a file would hold its weights in memory once for each.
    # A loop's shapes may change only if tracing does not know them, so this 1 comes from the data.
    one = ops.clip(ops.sum(ops.cast(scorer.source_mask, "int32")), 1, 1)
    return repeat(stage, grow(start, one), steps)
