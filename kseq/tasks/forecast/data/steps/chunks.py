"""What the steps share: the form of a chunk of rows, the stages of a job, and its messages.

A job sweeps over the rows several times, one chunk in each pass. It finds their ends, checks them,
finds the steps that the forecast covers, and then fills one window after another. Rows that fit in
one chunk go through all the sweeps in one pass.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kseq.tasks.forecast.data.parsing.numbers import MAX_MAGNITUDE
from kseq.tasks.forecast.data.results.horizons import MAX_STEPS_AHEAD
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.opening_hours import HOURS_IN_WEEK
from kseq.tasks.forecast.data.timing.timetable import Pair
from kseq.text import ops
from kseq.text.job import Entries
from kseq.text.ops import Tensor

CHUNK_ROWS = 2048
OVERLAP = 2
"""The rows that a sweep sees again in its next chunk, so that each row meets the two before it."""

DAY_COLUMN, SECOND_COLUMN, OFFSET_COLUMN, READING_COLUMN, TARGET_COLUMN = range(5)
SCANNING, COVERING, STARTING, SURVEYING, PLANNING, PLACING, WRITING, FINISHED = range(8)
NEVER = 2**30
"""A step that is later than any row's."""

NOTES = [
    "",
    "The reading looks like a glitch, so it counts as missing.",
    "The reading may be a glitch or a new level. It widens the intervals, and moves nothing.",
]
"""The sentence for each mark in the output `glitches`."""

AGGREGATES = ["sum", "mean", "last"]

YES = 2
"""The value of a choice between "no" and "yes"."""


@dataclass(frozen=True)
class Chunks:
    """The layout of the protocol's `input`, which holds up to `size` rows of one series."""

    schema: Schema
    size: int = CHUNK_ROWS

    @property
    def width(self) -> int:
        """The numbers in a row."""
        return TARGET_COLUMN + self.schema.width

    @property
    def window(self) -> int:
        """The steps in a window."""
        return self.schema.context + self.schema.horizon

    @property
    def indices(self) -> np.ndarray:
        return np.arange(self.size, dtype="int32")

    def window_steps(self, first_step: Tensor) -> Tensor:
        return _count_from(first_step, self.window)

    def row_numbers(self, rows_before: Tensor) -> Tensor:
        """Returns the number of each of a chunk's rows in its series, from 1."""
        return _count_from(rows_before + 1, self.size)

    def has_role(self, role: str) -> np.ndarray:
        """Returns the mask of the columns of `values` that have a role."""
        return np.array([False, *(column.role == role for column in self.schema.covariates)])

    def may_aggregate(self, *ways: str) -> bool:
        """Returns whether the file needs the rules of any of some `AGGREGATES`."""
        return self.schema.general or self.schema.aggregate in (ways or AGGREGATES)

    def aggregates(self, chosen: Tensor, way: str = "") -> Tensor:
        """Returns whether rows are merged in a `way`, or in any. `chosen` is the user's choice."""
        if not self.schema.general:
            return np.bool_(self.may_aggregate(*[way] * bool(way)))
        return ops.equal(chosen, AGGREGATES.index(way) + 1) if way else chosen > 0

    def absent_is_zero(self, chosen: Tensor) -> Tensor:
        """Returns whether a step without a row has a target of zero."""
        zero = np.bool_(self.schema.absent == "zero")
        return self.aggregates(chosen, "sum") if self.schema.general else zero

    def new_rows(self, count: Tensor, rows_before: Tensor) -> Tensor:
        """Returns the mask of a chunk's rows that the sweep has not seen yet."""
        return (self.indices < count) & (self.indices >= ops.minimum(rows_before, 1) * OVERLAP)

    def column(self, rows: Tensor, column: int) -> Tensor:
        return ops.reshape(rows, (self.size, self.width))[:, column]

    def values(self, rows: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the target and the covariates with zero where missing, and a mask of the rest."""
        values = ops.reshape(rows, (self.size, self.width))[:, TARGET_COLUMN:]
        seen = (ops.abs(values) <= MAX_MAGNITUDE) & (self.indices < count)[:, None]
        return ops.where(seen, values, 0.0), seen

    def first_row(self, mask: Tensor) -> Tensor:
        """Returns the first index where `mask` is true, or `size`."""
        return ops.min(ops.where(mask, self.indices, self.size))

    def sweep(self, stage: int, then: Tensor, rows_before: Tensor, final: Tensor) -> Entries:
        """Returns the entries that lead to the next chunk, or to the first for the stage `then`."""
        rows = ops.where(final > 0, -rows_before, self.size - OVERLAP)
        entries = {"consumed": rows * self.width, "rows_before": rows_before + rows}
        return entries | {"stage": ops.where(final > 0, then, stage)}

    @property
    def max_horizon(self) -> int:
        """A general file's own horizon is long, and it saves the room of the rules to go on."""
        return self.schema.horizon if self.schema.general else MAX_STEPS_AHEAD

    @cached_property
    def faults(self) -> dict[str, str]:
        """The sentence for each fault, by name and in the order of their numbers."""
        schema = self.schema
        takes = "" if schema.general else f" The model takes a row for each {schema.frequency}."
        advice = " Choose a frequency, and an aggregate for uneven rows." * schema.general
        known = " and ".join(schema.columns.known)
        faults = {
            "": "",
            "horizon": f"The horizon is a whole number of steps from 1 to {self.max_horizon:,}.",
            "far": "Its time is far from all others. Is it mistyped?",
            "off grid": f"Its time is out of step.{takes}{advice}",
            "repeat": f"It repeats the time of the row before.{advice}",
            "gap": "It comes after a gap far longer than its series.",
            "coarse": f"The rows are too far apart.{takes}",
        }
        if schema.general:
            faults["frequency"] = "Choose a frequency. An aggregate or a single time needs one."
            faults["dated"] = "Step numbers take no frequency and no aggregate."
        if known:
            faults["future"] = f"No future rows follow. Add some, with {known} and with no target."
        for column in schema.covariates:
            if column.role == "known":
                faults[f"known {column.name}"] = f"{column.name} must be known to forecast."
            if column.role == "static":
                faults[f"static {column.name}"] = f"{column.name} is static, but its cells differ."
        return faults

    def first_fault(self, faults: dict[str, tuple[Tensor, Tensor]]) -> Entries:
        """Returns the `fault` and `fault_row` of the first named `(condition, row)` that holds."""
        codes = np.array([0, *map(list(self.faults).index, faults)], "int32")
        conditions, rows = zip((False, 0), *faults.values(), strict=True)
        places = np.arange(len(codes), dtype="int32")
        first = ops.min(ops.where(ops.stack(conditions), places, len(codes))) % len(codes)
        return {"fault": ops.gather(codes, first), "fault_row": ops.gather(ops.stack(rows), first)}

    @property
    def warnings(self) -> list[str]:
        """The sentence for each bit of `warnings`. The first two bits are those of a `status`."""
        known = " and ".join(self.schema.columns.known)
        warnings = [
            "These days lie outside the years whose holidays the model has.",
            "The series has no recent reading, and is forecast as a new item.",
            "The rows end before their last period does, so it is forecast and not read. "
            "If it is over, add a row with 0 at its end.",
            f"No future rows follow, so the forecast assumes that the last values of {known} stay. "
            "To plan other values, add rows with those columns filled in, and with no target.",
            f"Later steps get no forecast, as future rows give {known} for only some steps.",
        ]
        return warnings if known else warnings[:3]

    def times(self, rows: Tensor) -> Pair:
        """Returns the day and the second of each row."""
        times = ops.cast(ops.reshape(rows, (self.size, self.width))[:, :OFFSET_COLUMN], "int32")
        return times[:, DAY_COLUMN], times[:, SECOND_COLUMN]

    def hours_of_week(self, rows: Tensor) -> Tensor:
        day, second = self.times(rows)
        return (day % 7 * 24 + second // 3600) % HOURS_IN_WEEK

    def read(self, times: Pair, input_length: Tensor, stage: Tensor) -> Entries:
        """Returns the outputs of a pass's first step, whose `next` is the stage's own step."""
        steps = {"scan": stage < COVERING}
        steps |= {"cover": stage < STARTING} if self.may_aggregate("sum") else {}
        steps |= {"start": stage < SURVEYING, "locate": stage < WRITING}
        entries = {"row_day": times[0], "row_second": times[1], "consumed": 0, "next": steps}
        return entries | {"row_count": input_length // self.width}


def _count_from(first: Tensor, size: int) -> Tensor:
    """Returns `size` numbers from `first` on. Counting at run time keeps them out of the file."""
    ones = ops.tile(ops.minimum(ops.abs(first) + 1, 1)[None], [size])
    return ops.cumsum(ones, axis=0) + (first - 1)


def is_midway(rows_before: Tensor, final: Tensor) -> Tensor:
    """Returns whether a sweep needs another chunk, or the next sweep does."""
    return (final < 1) | (rows_before > 0)


def seconds_between(start: Pair, end: Pair) -> Tensor:
    """Returns the seconds from `start` to `end`, but at most about half of what int32 holds."""
    return ops.minimum(end[0] - start[0], 12_000) * DAY + end[1] - start[1]


def median(values: Tensor, mask: Tensor) -> Pair:
    """Returns the two middle ones of the int32 `values` where `mask` is true, the smaller first."""
    descending, _ = ops.top_k(ops.where(mask, values, -NEVER), values.shape[0])
    count = ops.maximum(ops.sum(ops.cast(mask, "int32")), 1)
    return ops.gather(descending, count // 2), ops.gather(descending, (count - 1) // 2)


def earlier(values: Tensor) -> Tensor:
    """Returns each row's predecessor. The first row is its own."""
    return ops.concatenate([values[:1], values[:-1]])


def finish(stage: Tensor, fault: Tensor) -> Entries:
    """The last step of a pass."""
    return {"done": (stage >= FINISHED) | (fault > 0)}
