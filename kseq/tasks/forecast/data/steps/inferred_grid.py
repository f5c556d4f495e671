"""The steps that find a series' frequency and seasons, and each row's place, in a general file.

A file finds even steps from a second to years, and the times of a day or a week that never have a
row. It refuses rows that keep to any other calendar, which only Python's `infer_frequency` finds.
"""

from dataclasses import dataclass

import numpy as np

from kseq.tasks.forecast.data.steps.chunks import (
    SURVEYING,
    Chunks,
    earlier,
    median,
    seconds_between,
)
from kseq.tasks.forecast.data.steps.grids import (
    located,
    usual_lateness,
    with_latest,
)
from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.frequency import ROUND_SECONDS, YEAR, Frequency
from kseq.tasks.forecast.data.timing.seasons import (
    MAX_SEASON,
    autocorrelation,
    better_seasons,
    seasons_at_peak,
)
from kseq.tasks.forecast.data.timing.timetable import (
    MONTH,
    Timetable,
    first_day,
    month_of,
    steps_between,
    time_after,
    weekday_of,
)
from kseq.tasks.forecast.data.traced.month_days import find_payments
from kseq.text import ops
from kseq.text.job import Entries
from kseq.text.ops import Tensor

MAX_CYCLE = 2048
"""The most steps in a day or a week of opening hours. A week has 2,016 of five minutes."""

_DIVISORS = [count for count in range(2, 31) if 60 % count == 0]
_COUNTS = {"second": _DIVISORS, "minute": _DIVISORS, "hour": [2, 3, 4, 6, 8, 12], "day": []}
_COUNTS |= {"business day": [], "week": [2, 4], "month": [2, 6], "quarter": [], "year": []}
FREQUENCIES = [
    name for unit, counts in _COUNTS.items() for name in [unit, *(f"{n} {unit}s" for n in counts)]
]
"""The frequencies that a user may choose."""

_CHOSEN = np.array(
    [(0, 0)]
    + [
        (chosen.count, 0) if chosen.unit == "month" else (0, chosen.seconds)
        for chosen in map(Frequency.from_name, FREQUENCIES)
    ],
    "int32",
)
_BUSINESS_DAY = 1 + FREQUENCIES.index("business day")
_DAY_DIVISORS = np.flatnonzero(DAY % np.arange(1, DAY + 1) == 0).astype("int32") + 1
_PHASES = np.arange(MAX_CYCLE, dtype="int32")
_MEAN_MONTH, _WEEK = round(YEAR / 12), 7 * DAY
_CHANCE, _MONDAY = 0.01, 4


@dataclass(frozen=True)
class InferredGrid:
    """The grid of a general file: even steps, of which some in each cycle may be closed.

    Its `grid` has the months in a step or 0, the seconds in a step, the steps in a cycle, and 1 if
    each row must lie on the very day of its step. `is_open` has a flag for each step of a cycle.
    """

    chunks: Chunks

    def read(
        self,
        input: Tensor,
        input_length: Tensor,
        stage: Tensor,
        frequency: Tensor,
        aggregate: Tensor,
    ) -> Entries:
        """Finds the time of each row, which with `aggregate` is the start of its period."""
        day, second = self.chunks.times(input)
        step = ops.gather(_CHOSEN, frequency)
        months, seconds = ops.maximum(step[0], 1), ops.maximum(step[1], 1)
        month = month_of(day) // months * months
        bounds = first_day(ops.stack([month, month + months]))
        days = ops.where(step[0] > 0, day - bounds[0], (day - _MONDAY) % ((seconds - 1) // DAY + 1))
        rest = ops.where(step[0] > 0, second, second % seconds)
        since = days * DAY + rest
        until = ops.where(step[0] > 0, (bounds[1] - bounds[0]) * DAY, seconds) - since
        moves = ops.minimum(aggregate, 1)
        entries = self.chunks.read((day - moves * days, second - moves * rest), input_length, stage)
        return entries | {"row_since": since, "row_until": until}

    def start(
        self,
        row_day: Tensor,
        row_second: Tensor,
        row_count: Tensor,
        dated: Tensor,
        frequency: Tensor,
        aggregate: Tensor,
    ) -> Entries:
        """Finds the grid from the first chunk."""
        is_row, is_dated, is_chosen = self.chunks.indices < row_count, dated > 0, frequency > 0
        gaps = seconds_between((earlier(row_day), earlier(row_second)), (row_day, row_second))
        gaps = ops.where(is_row, gaps, 0)
        found = ops.stack(_usual_step(gaps, is_dated))
        step = ops.where(is_chosen, ops.gather(_CHOSEN, frequency), found)
        months = step[0]
        seconds = ops.where(months > 0, months * MONTH, ops.maximum(step[1], 1))

        table, day, second = _timetable(0, seconds), row_day[0], row_second[0]
        steps, late = steps_between(table, (day, second), (row_day, row_second))
        is_timed = is_dated & (months < 1)
        second += ops.where(is_timed, usual_lateness(self.chunks, late, row_count, table), 0)
        is_inferred = is_dated & ~is_chosen
        a_day = ops.where(is_inferred & ops.equal(DAY % seconds, 0), DAY // seconds, 0)
        is_business = ops.equal(frequency, _BUSINESS_DAY)
        is_open, cycle, open_in_a_day = _opening_hours(steps, is_row, a_day, day, is_business)

        seasons = _seasons(ops.where(months > 0, months * _MEAN_MONTH, seconds))
        open_steps = ops.sum(is_open)
        in_a_week = open_steps * (_WEEK // seconds // cycle)
        in_a_day = ops.where(ops.equal(in_a_week % open_in_a_day, 0), open_in_a_day, 1)
        in_a_year = (in_a_week * 1461 + 14) // 28  # Four years have 1,461 days.
        pairs = ops.stack([in_a_day, in_a_week]), ops.stack([in_a_week, in_a_year])
        seasons = ops.where(open_steps < cycle, ops.where(seconds < DAY, *pairs), seasons)
        seasons = ops.where(seasons > MAX_SEASON, 1, seasons)
        is_exact = ops.cast(is_inferred & (seconds > DAY), "int32")
        is_misplaced = (is_chosen | (aggregate > 0)) & ~is_dated
        is_lacking = ~is_chosen & ((found[1] < 1) | (aggregate > 0))
        faults = self.chunks.first_fault({"dated": (is_misplaced, 0), "frequency": (is_lacking, 0)})
        return {
            "anchor": ops.stack([day, second]),
            "grid": ops.stack([months, seconds, cycle, is_exact]),
            "is_open": is_open,
            "step_seconds": seconds,
            "seasons": ops.where(seasons[0] > 1, seasons, ops.stack([seasons[1], 1])),
            "stage": SURVEYING,
            "next": {"finish": faults["fault"] > 0},
            **faults,
        }

    def locate(
        self,
        row_day: Tensor,
        row_second: Tensor,
        overview: Tensor,
        anchor: Tensor,
        grid: Tensor,
        is_open: Tensor,
        first_step: Tensor,
        stage: Tensor,
    ) -> Entries:
        """Finds the step of each row, and the time of each step of the window."""
        table, start, cycle = _timetable(grid[0], grid[1]), (anchor[0], anchor[1]), grid[2]
        times = with_latest(row_day, row_second, overview)
        even_steps, late = steps_between(table, start, times)

        # Only the open ones of the even steps count.
        open_before, size = ops.cumsum(is_open, axis=0) - is_open, ops.sum(is_open)
        phases = even_steps % cycle
        steps = even_steps // cycle * size + ops.gather(open_before, phases)
        open_phases = ops.scatter(open_before[:, None], is_open * _PHASES, (MAX_CYCLE + 1,))
        window = self.chunks.window_steps(first_step)
        window = window // size * cycle + ops.gather(open_phases, window % size)

        day, second = time_after(table, start, ops.concatenate([even_steps, window]))
        count = self.chunks.size + 1
        is_moved = ops.not_equal(day[:count], times[0]) & (grid[3] > 0)
        late = ops.where(is_moved | (ops.gather(is_open, phases) < 1), -table.gap, late)
        return located(steps, late, table, (day[count:], second[count:]), overview, stage)

    def measure(
        self,
        values: Tensor,
        observed: Tensor,
        day: Tensor,
        origin: Tensor,
        dated: Tensor,
        seasons: Tensor,
    ) -> Entries:
        """Finds the seasons of a series without dates, or a better one than the calendar's."""
        context = self.chunks.schema.context
        values, seen = values[:context], observed[:context] > 0
        if self.chunks.schema.monthly:  # Payments would pass for a cycle of 61 or 91 days.
            mask, day = ops.cast(seen, "float32"), day[:context]
            seen &= find_payments(values[None], mask[None], day[None]).paid[0] < 1
            values = ops.where(seen, values, 0.0)
        curve = autocorrelation(values, seen, context // 3 + 2)
        measured = seasons_at_peak(curve, ops.minimum(origin, context))
        by_dates = better_seasons(values, seen, ops.maximum(seasons, 1), measured[0])
        return {"seasons": ops.where(dated > 0, by_dates, measured)}


def _timetable(months: Tensor, seconds: Tensor) -> Timetable:
    """Returns the timetable of even steps."""
    common = ops.max(ops.where(ops.equal(seconds % _DAY_DIVISORS, 0), _DAY_DIVISORS, 1))
    even = Frequency("second").timetable
    return even._replace(months=months, days=seconds // common, size=DAY // common, gap=seconds)


def _usual_step(gaps: Tensor, is_dated: Tensor) -> list[Tensor]:
    """Returns the months in the median of the positive `gaps` or else 0, and its seconds."""
    usual = ops.maximum(median(gaps, gaps > 0)[0], 0)
    months = (usual + _MEAN_MONTH // 2) // _MEAN_MONTH
    is_monthly = is_dated & (ops.abs(usual - months * _MEAN_MONTH) < 5 * DAY)
    # Periods of 4 or 13 weeks, or of 30 days, are never all as long as real months.
    is_even = ops.max(gaps % ops.maximum(usual, 1)) < 1
    is_even &= ops.sum(ops.minimum(gaps, 1)) > ops.where(months > 1, 3, 1)
    is_even &= ops.equal(usual % _WEEK, 0) | ops.equal(usual, MONTH)
    rounds = ROUND_SECONDS.astype("int32")
    near = ops.max(ops.where(ops.abs(rounds - usual) <= usual // 25 * 2, rounds, 0))
    seconds = ops.where(is_dated & (near > 0), near, usual)
    return [ops.where(is_monthly & ~is_even, months, 0), seconds]


def _opening_hours(
    steps: Tensor, is_row: Tensor, a_day: Tensor, day: Tensor, is_business: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns which steps of a cycle are open, the cycle's length, and the open steps of a day.

    Args:
        steps: The even step of each row.
        is_row: The mask of the real rows.
        a_day: The number of steps in a day, or 0 if no step may be closed.
        day: The day of step 0.
        is_business: Whether the user chose business days.
    """
    steps = ops.where(is_row, steps, 0)
    cycles = ops.stack([a_day, 7 * a_day])[:, None]
    cycles = ops.where((cycles > 0) & (cycles <= MAX_CYCLE), cycles, 1)
    places = steps % cycles + np.array([[0], [MAX_CYCLE]], "int32")
    rows = ops.cast(ops.concatenate([is_row, is_row]), "int32")
    seen = ops.scatter(ops.reshape(places, (-1, 1)), rows, (2 * MAX_CYCLE,))
    seen = ops.reshape(seen, (2, MAX_CYCLE))
    # A step is closed if it came round too often for its lack of rows to be chance.
    chances = ops.cast((ops.max(steps) - _PHASES) // cycles + 1, "float32")
    filled = ops.cast(seen > 0, "float32")
    offered = ops.sum(chances * filled, axis=1, keepdims=True)
    missed = ops.maximum(1.0 - ops.cast(ops.sum(rows) // 2, "float32") / offered, 1e-6)
    by_chance = ops.sum(filled, axis=1, keepdims=True) * ops.power(missed, ops.maximum(chances, 1))
    is_closed = (seen < 1) & (cycles > _PHASES) & (chances >= 2) & (by_chance < _CHANCE)
    in_a_day = ops.sum(ops.cast(~is_closed[0] & (cycles[0] > _PHASES), "int32"))

    # Business days are so common that one weekend is enough.
    is_weekend = weekday_of(day + _PHASES) >= 5
    is_business |= (
        ops.equal(a_day, 1) & (ops.max(steps) >= 7) & ~ops.any(is_weekend & (seen[1] > 0))
    )
    is_closed = ops.gather(is_closed[0], _PHASES % cycles[0]) | is_closed[1]
    cycle = ops.where(is_business, 7, ops.max(cycles))
    is_open = ~(is_closed | (is_business & is_weekend)) & (cycle > _PHASES)
    return ops.cast(is_open, "int32"), cycle, in_a_day


def _seasons(seconds: Tensor) -> Tensor:
    """Returns the two seasons of an even step, as `calendar_pair` has them, or 1."""
    limits = np.array([60, 300, DAY, DAY + 1], "int32")
    spans = np.array([(60, 3600), (3600, DAY), (DAY, _WEEK), (_WEEK, 365 * DAY), (YEAR, 0)])
    spans = ops.gather(spans.astype("float32"), ops.sum(ops.cast(seconds >= limits, "int32")))
    steps = spans / ops.cast(seconds, "float32")
    is_whole = (steps >= 2) & (ops.abs(ops.round(steps) - steps) < 0.005 * steps)
    return ops.where(is_whole, ops.cast(ops.round(steps), "int32"), 1)
