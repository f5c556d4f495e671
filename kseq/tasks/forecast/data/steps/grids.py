"""The steps that find a series' grid and each row's place on it, for a model's own frequency."""

import numpy as np

from kseq.tasks.forecast.data.steps.chunks import (
    PLACING,
    PLANNING,
    SURVEYING,
    Chunks,
    median,
    seconds_between,
)
from kseq.tasks.forecast.data.steps.overview import IS_KNOWN, LAST_DAY, LAST_IS_CUT
from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.frequency import JITTER
from kseq.tasks.forecast.data.timing.periods import Periods
from kseq.tasks.forecast.data.timing.timetable import Pair, Timetable, steps_between, time_after
from kseq.text import ops
from kseq.text.job import Entries
from kseq.text.ops import Tensor

_JITTERS_IN_A_STEP = round(1 / JITTER)


class TrainedGrid:
    """The grid of a trained model. Only its `anchor`, the time of step 0, depends on the rows."""

    def __init__(self, chunks: Chunks) -> None:
        schema = chunks.schema
        self.chunks = chunks
        # These are computed now, as their operations would give tensors while an export traces.
        self._table = schema.frequency.timetable
        self._periods = Periods.of(schema.frequency, schema.due)
        self._period_start = self._periods.time(np.zeros(1, int)).item()

    def read(self, input: Tensor, input_length: Tensor, stage: Tensor) -> Entries:
        """Finds the time of each row, which with `aggregate` is that of its period."""
        schema, times = self.chunks.schema, self.chunks.times(input)
        if not schema.aggregate:
            return self.chunks.read(times, input_length, stage)
        table, (day, second) = self._periods.frequency.timetable, divmod(self._period_start, DAY)
        if not (table.months or table.slotted):  # The periods since 1970 may be too many to count.
            day += (times[0][0] - day) // table.days * table.days
        anchor = ops.cast(day, "int32"), ops.cast(second, "int32")
        number, late = steps_between(table, anchor, times)
        if schema.due is None:
            number -= ops.cast(late < 0, "int32")
        day, second = time_after(table, anchor, ops.stack([number, number + 1]))
        start, end = (day[0], second[0]), (day[1], second[1])
        margins = {"row_since": seconds_between(start, times)}
        margins["row_until"] = seconds_between(times, end)
        return self.chunks.read(start, input_length, stage) | margins

    def start(self, row_day: Tensor, row_second: Tensor, row_count: Tensor) -> Entries:
        """Finds the anchor from the first chunk."""
        frequency, day, second = self.chunks.schema.frequency, row_day[0], row_second[0]
        if frequency.unit == "second":
            _, late = steps_between(self._table, (day, second), (row_day, row_second))
            second = second + usual_lateness(self.chunks, late, row_count, self._table)
        return {"anchor": ops.stack([day, second]), "stage": SURVEYING}

    def locate(
        self,
        row_day: Tensor,
        row_second: Tensor,
        overview: Tensor,
        anchor: Tensor,
        first_step: Tensor,
        stage: Tensor,
    ) -> Entries:
        """Finds the step of each row, and the time of each step of the window."""
        table, start = self._table, (anchor[0], anchor[1])
        steps, late = steps_between(table, start, with_latest(row_day, row_second, overview))
        times = time_after(table, start, self.chunks.window_steps(first_step))
        return located(steps, late, table, times, overview, stage)


def usual_lateness(chunks: Chunks, late: Tensor, count: Tensor, table: Timetable) -> Tensor:
    """Returns the seconds by which to move the anchor, as the first row may be off the grid."""
    low, high = median(late, chunks.indices < count)
    shift = ops.cast(ops.round(ops.cast(low + high, "float32") / 2), "int32")
    return ops.where(ops.abs(shift) > table.gap // _JITTERS_IN_A_STEP, 0, shift)


def with_latest(row_day: Tensor, row_second: Tensor, overview: Tensor) -> Pair:
    """Returns the times of the rows, and then that of the whole table's last reading."""
    day, second = overview[LAST_DAY : LAST_DAY + 1], overview[LAST_DAY + 1 : LAST_DAY + 2]
    return ops.concatenate([row_day, day]), ops.concatenate([row_second, second])


def located(
    steps: Tensor, late: Tensor, table: Timetable, window: Pair, overview: Tensor, stage: Tensor
) -> Entries:
    """Returns the outputs of `locate`, given the steps and the lateness of `with_latest`."""
    jitter = table.gap // _JITTERS_IN_A_STEP
    is_reached = ops.cast(late[-1] >= -jitter, "int32")
    return {
        "row_step": steps[:-1],
        "row_is_off": ops.abs(late[:-1]) > jitter,
        "now": overview[IS_KNOWN] * (steps[-1] + is_reached - overview[LAST_IS_CUT]),
        "day": window[0],
        "second": window[1],
        "next": {"place": stage >= PLACING, "plan": stage >= PLANNING},
    }
