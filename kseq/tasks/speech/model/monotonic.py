"""A recurrent decoder whose attention moves forward through the sound."""

from typing import Any

import keras
from keras import ops

from kseq.layers import BahdanauAttention
from kseq.layers.types import Tensor
from kseq.networks import RecurrentDecoder

_OFFSET = -2.0  # Untrained attention then moves about eight frames in a step.
_BACKWARD = 1e-4  # The chance of reaching a frame that is not past the previous step's.


@keras.saving.register_keras_serializable("kseq")
class MonotonicAttention(BahdanauAttention):
    """Attention that reads on from where it last was, and stops at the first frame that suits it.

    The sigmoid of a frame's additive score is the probability of stopping there (Raffel et al.
    2017, "Online and Linear-Time Attention by Enforcing Monotonic Alignments"). So attention needs
    no positions, and a pause of any length is crossed. The weights are those of that paper if the
    previous step attended to one frame, except that they sum to 1. Otherwise a frame counts by the
    share of the previous weights that lies before it, which needs no loop over the frames.

    Args:
        units: The size of the additive score's hidden layer. By default it is that of the query.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.
    """

    reads_previous = True

    def score(self, query: Tensor, keys: Tensor, previous: Tensor | None = None) -> Tensor:
        """Returns the log-probability of stopping at each frame.

        If the `previous` weights are None or all zero, reading starts at the first frame.
        """
        energies = ops.cast(super().score(query, keys), "float32") + _OFFSET
        previous = ops.zeros_like(energies) if previous is None else ops.cast(previous, "float32")
        is_first = 1 - ops.cast(ops.max(previous, axis=2, keepdims=True) > 0, "float32")
        passed = is_first + _sum_before(previous)
        # This is softplus, minus the log-probability of reading on, in a form that cannot overflow.
        stops = ops.relu(energies) + ops.log(1 + ops.exp(-ops.abs(energies)))
        reached = ops.log(ops.relu(passed) + _BACKWARD) - _sum_before(passed * stops)
        return ops.cast(reached + energies - stops, self.compute_dtype)


@keras.saving.register_keras_serializable("kseq")
class MonotonicDecoder(RecurrentDecoder):
    """A `RecurrentDecoder` for `MonotonicAttention`, whose first step has no previous weights."""

    def initial_state(self, memory: Tensor, memory_mask: Tensor, beams: int, length: int) -> Any:
        source, state = super().initial_state(memory, memory_mask, beams, length)
        return source, state._replace(weights=tuple(map(ops.zeros_like, state.weights)))


def _sum_before(values: Tensor) -> Tensor:
    """Returns the sum of the values before each frame."""
    return ops.cumsum(values, axis=2) - values
