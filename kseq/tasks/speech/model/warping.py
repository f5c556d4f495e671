"""Subsequence dynamic time warping, which finds templates anywhere in a sequence of frames."""

import numpy as np
from keras import ops

from kseq.layers.types import Tensor

_UNREACHABLE = 1e4


def warp(costs: Tensor, lengths: np.ndarray) -> tuple[Tensor, Tensor]:
    """Returns the best match of each template that ends at each frame.

    A match gives each of a template's steps one frame, which is 0, 1 or 2 frames after the last.
    So all matches of a template add up equally many costs, and one pass of the loop serves all
    templates and frames.

    Args:
        costs: The cost of each step at each frame, shape `(steps, templates, frames)`. A shorter
            template has padding before its steps.
        lengths: The number of real steps in each template.

    Returns:
        The mean cost of each match and its first frame, both of shape `(templates, frames)`.
    """
    first_steps = (costs.shape[0] - lengths[:, None]).astype("int32")
    frames = ops.arange(ops.shape(costs)[2]) + np.zeros_like(first_steps)

    def shifted(values: Tensor, offset: int, filler: float) -> Tensor:
        return ops.pad(values, ((0, 0), (offset, 0)), constant_values=filler)[:, :-offset]

    def advance(step: Tensor, totals: Tensor, starts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        best, best_starts = totals, starts
        for offset in (1, 2):
            earlier = shifted(totals, offset, _UNREACHABLE)
            best_starts = ops.where(earlier < best, shifted(starts, offset, 0), best_starts)
            best = ops.minimum(earlier, best)
        has_begun = step > first_steps
        best = best * ops.cast(has_begun, "float32") + ops.take(costs, step, axis=0)
        return step + 1, best, ops.where(has_begun, best_starts, frames)

    start = ops.array(0, "int32"), costs[0], frames
    _, totals, starts = ops.while_loop(lambda step, *_: step < costs.shape[0], advance, start)
    return totals / lengths[:, None].astype("float32"), starts
