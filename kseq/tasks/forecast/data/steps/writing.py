"""The steps that turn the model's outputs for one window into a part of the answer."""

import itertools
from dataclasses import dataclass

import numpy as np

from kseq.tasks.forecast.data.steps.chunks import FINISHED, PLACING, YES, Chunks
from kseq.tasks.forecast.data.traced.rolling import RollState, roll
from kseq.text import ops
from kseq.text.job import Entries
from kseq.text.ops import Tensor

HISTORY, FORECAST = 1, 2
"""The values of `kinds`."""

MEMORY_HEAD = 3
"""A `memory` starts with 1, and the day and the second of the last step that it has seen."""

_UNFINISHED, _HOLDS, _CUT_SHORT = 4, 8, 16  # The bits of `warnings` after those of a `status`.


@dataclass(frozen=True)
class Writer:
    """The steps `track` and `remember`, around the signature `update`, and then `write`."""

    chunks: Chunks

    def track(
        self,
        adapt: Tensor,
        memory: Tensor,
        targets: Tensor,
        day: Tensor,
        second: Tensor,
        first_step: Tensor,
        origin: Tensor,
    ) -> Entries:
        """Makes the inputs of `update`. The last reading counts if `memory` ends just before it."""
        now = self.chunks.schema.context
        # A context of one step has no room for the step before, so its readings are not judged.
        places = np.array([max(now - 2, 0), now - 1], "int32")
        times = ops.cast(ops.gather(ops.stack([day, second], axis=1), places), "float32")
        follows = ops.all(ops.equal(memory[1:MEMORY_HEAD], times[0])) & (memory[0] > 0) & (now > 1)
        is_first = first_step + now <= origin
        counts = ops.cast(is_first & (follows | (memory[0] < 1)), "int32")
        return {
            "reading": targets[now - 1],
            "observed": ops.tile(counts[None], [self.chunks.window * self.chunks.schema.width]),
            "is_judged": follows & (ops.abs(targets[now - 1]) < np.inf),
            "state": memory[MEMORY_HEAD:],
            "last_time": times[1],
            "next": {"write": ops.not_equal(adapt, YES)},
        }

    def remember(
        self,
        first_step: Tensor,
        origin: Tensor,
        last_time: Tensor,
        next_state: Tensor,
        is_judged: Tensor,
        reading: Tensor,
        expected: Tensor,
        outside: Tensor,
        anomaly: Tensor,
        memory: Tensor,
        verdict: Tensor,
    ) -> Entries:
        """Keeps the results of `update` for the first window. Later ones hold no reading."""
        is_first = first_step + self.chunks.schema.context <= origin
        flags = ops.cast(ops.stack([is_judged, outside, anomaly]), "float32")
        found = ops.concatenate([flags, ops.stack([reading, expected[expected.shape[0] // 2]])])
        kept = ops.concatenate([np.ones(1, "float32"), last_time, next_state])
        return {
            "memory": ops.where(is_first, kept, memory),
            "verdict": ops.where(is_first, found, verdict),
        }

    def write(
        self,
        values: Tensor,
        window_observed: Tensor,
        quantiles: Tensor,
        total: Tensor,
        mean: Tensor,
        status: Tensor,
        glitches: Tensor,
        sizes: Tensor,
        first_step: Tensor,
        origin: Tensor,
        reach: Tensor,
        length: Tensor,
        holds: Tensor,
        is_cut_short: Tensor,
        is_unfinished: Tensor,
        warnings: Tensor,
        roll_state: Tensor,
    ) -> Entries:
        """Says what each step of the window is to the user, and moves on by one horizon."""
        schema, steps = self.chunks.schema, self.chunks.window_steps(first_step)
        start = first_step + schema.context
        is_first = start <= origin
        is_history = ops.cast(is_first & (steps >= 0) & (steps < origin), "int32")
        is_wanted = (steps >= start) & (steps < origin + reach) & ((sizes > 0) | (steps >= length))
        bits = _UNFINISHED * is_unfinished + _HOLDS * holds + _CUT_SHORT * is_cut_short
        entries = {
            "kinds": ops.where(is_wanted, FORECAST, is_history),
            "notes": ops.pad(glitches, [(0, schema.horizon)]) * is_history,
            "warnings": ops.where(is_first, status % _UNFINISHED + bits, warnings),
            "first_step": first_step + schema.horizon,
            "stage": ops.where(start + schema.horizon < origin + reach, PLACING, FINISHED),
            "next": {"finish": True},
        }
        if schema.general:
            return entries
        window = {"values": values, "observed": window_observed}
        window = {name: ops.reshape(x, (1, -1, schema.width)) for name, x in window.items()}
        outputs = {"quantiles": quantiles, "total": total}
        outputs = {name: ops.reshape(x, (1, schema.horizon, -1)) for name, x in outputs.items()}
        ends = [0, *itertools.accumulate(field.size for field in RollState.zeros(schema, 1))]
        state = RollState(*(roll_state[None, a:b] for a, b in itertools.pairwise(ends)))
        part, past, state = roll(schema, window, outputs | {"mean": mean[None]}, state)
        entries |= {f"past_{name}": array for name, array in past.items()}
        return entries | part | {"roll_state": ops.concatenate(list(state), axis=1)}
