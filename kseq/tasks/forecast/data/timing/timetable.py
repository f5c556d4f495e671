"""The arithmetic between times and steps, which runs on NumPy and is traced into a file.

A time is a pair of integers: the day since 1970 and the second since midnight. A step number `n`
is the time `divmod(n, DAY)`. Arguments broadcast against each other, and int32 is wide enough.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.text import ops
from kseq.text.ops import Tensor

Pair: TypeAlias = tuple[Tensor, Tensor]

LAST_DATE = 30
"""The date, counted from 0, that stands for the last day of any month."""

MONTH = 30 * DAY
"""The seconds that stand for a month where a time misses a step of whole months."""

ERA = 146_097
"""The days in 400 years, after which every date falls on the same weekday again."""

_MARCH_0000 = 719_468  # The days from 1 March 0000 to 1970.


class Timetable(NamedTuple):
    """The times that are steps: a cycle of months or days, with `size` steps in each cycle.

    Without slots, the steps are evenly spaced from each series' own anchor. With slots, all series
    share them, and cycles count from 1 January 1970. Any field may be a tensor of int32.

    Attributes:
        months: The length of the cycle in months, or 0 if it is one of days.
        days: The length of the cycle in days. It is 1 for a cycle of months.
        size: The number of steps in a cycle.
        gap: The shortest time between two steps, in seconds.
        slotted: 1 if `slots` has the steps, and 0 if they are evenly spaced.
        timed: 1 if slots have a time of day. With 0, a slot is a whole day, and steps take the time
            of day of their anchor.
        stride: The number of slots in a step, as in "2 business days".
        slots: The month, date, days and second of each step of a cycle, in time order, shape
            `(size or more, 4)`. In a cycle of months, a step starts at its `date` (from 0, and at
            most the last) of its `month`, and moves by `shift`. In a cycle of days it starts with
            the cycle. Then `days` are added.
        shift: The days by which a date moves if it is a Monday, a Tuesday and so on, shape `(7,)`.
    """

    months: Tensor
    days: Tensor
    size: Tensor
    gap: Tensor
    slotted: Tensor
    timed: Tensor
    stride: Tensor
    slots: Tensor
    shift: Tensor


def time_after(table: Timetable, anchor: Pair, steps: Tensor) -> Pair:
    """Returns the day and the second that lie `steps` steps after the step nearest to `anchor`."""
    day, second = anchor

    def by_seconds() -> Pair:
        cycles, rest = _nearest(steps, table.size)
        days, seconds = _divmod(second + rest * table.gap, DAY)
        return day + cycles * table.days + days, seconds

    def by_months() -> Pair:
        month = month_of(day)
        date = ops.where(month_of(day + 1) > month, LAST_DATE, day - first_day(month))
        later = day_in(month + steps * table.months, date)
        return later, (second + later) - later  # Zeros in that shape would be stored in a file.

    def by_slots() -> Pair:
        later, clock = slot_time(table, nearest_slot(table, anchor)[0] + steps * table.stride)
        return later, clock + second * (1 - table.timed)

    return _either(table.slotted, by_slots, lambda: _either(table.months, by_months, by_seconds))


def steps_between(
    table: Timetable,
    anchor: Pair,
    time: Pair,
    locate: Callable[[Timetable, Pair], Pair] | None = None,
) -> Pair:
    """Returns the steps from `anchor` to the step nearest to `time`, and how late `time` is for it.

    The lateness is in seconds, and negative if early. A time is on its step if it is within a fifth
    of `table.gap`. A step of whole months takes any day of its month. `locate` may stand in for
    `nearest_slot`, to search only once for a time that many rows have.
    """

    def by_seconds() -> Pair:
        cycles, days = _nearest(time[0] - anchor[0], table.days)
        steps, late = _nearest(days * DAY + time[1] - anchor[1], table.gap)
        return cycles * table.size + steps, late

    def by_months() -> Pair:
        months = month_of(time[0]) - month_of(anchor[0])
        steps, late = _nearest(months, _at_least_one(table.months))
        return steps, late * MONTH

    def by_slots() -> Pair:
        (first, _), (slot, late) = ((locate or nearest_slot)(table, t) for t in (anchor, time))
        steps, skipped = _divmod(slot - first, table.stride)
        return steps, ops.where(skipped > 0, table.gap, late)

    return _either(table.slotted, by_slots, lambda: _either(table.months, by_months, by_seconds))


def slot_time(table: Timetable, slot: Tensor) -> Pair:
    """Returns the day and the second of each slot, counted from the first of 1970."""
    cycle, index = _divmod(slot, table.size)
    month, date, days, second = (ops.gather(table.slots[:, n], index) for n in range(4))

    def by_months() -> Pair:
        day = day_in(cycle * table.months + month, date)
        return day + ops.gather(table.shift, weekday_of(day)) + days, second

    return _either(table.months, by_months, lambda: (cycle * table.days + days, second))


def nearest_slot(table: Timetable, time: Pair) -> Pair:
    """Returns the slot nearest to each time, and the seconds by which the time is late for it."""
    day, second = time[0], time[1] * table.timed

    def lateness(slot: Tensor) -> Tensor:
        slot_day, slot_second = slot_time(table, slot)
        return ops.clip(day - slot_day, -10_000, 10_000) * DAY + second - slot_second

    cycle, _ = _either(
        table.months,
        lambda: _divmod(month_of(day), _at_least_one(table.months)),
        lambda: _divmod(day, table.days),
    )

    # A slot may lie in a neighbour of its own cycle, so the binary search covers four cycles.
    def halve(stride: Tensor, slot: Tensor) -> Pair:
        later = ops.minimum(slot + stride, (cycle + 2) * table.size)
        return stride // 2, ops.where(lateness(later) >= 0, later, slot)

    widest = np.int32(2 ** ((4 * table.slots.shape[0] - 1).bit_length() - 1))
    start = widest, (cycle - 2) * table.size
    _, slot = ops.while_loop(lambda stride, _: stride > 0, halve, start)
    late, early = lateness(slot), lateness(slot + 1)
    return ops.where(late > -early, slot + 1, slot), ops.where(late > -early, early, late)


def weekday_of(day: Tensor) -> Tensor:
    """Returns the weekday of each day, from 0 for Monday."""
    return (day + 3) % 7


def month_of(day: Tensor) -> Tensor:
    """Returns the month of each day, counted from January 1970.

    The arithmetic starts each year in March, so that a leap day comes last.
    """
    era, day = _divmod(day + _MARCH_0000, ERA)
    year = (day - day // 1460 + day // 36_524 - day // (ERA - 1)) // 365
    day_of_year = day - (365 * year + year // 4 - year // 100)
    return 12 * (400 * era + year - 1970) + (5 * day_of_year + 2) // 153 + 2


def first_day(month: Tensor) -> Tensor:
    """Returns the first day of each month, which is counted from January 1970."""
    year, month = _divmod(month + (12 * 1970 - 2), 12)
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - _MARCH_0000


def day_in(month: Tensor, date: Tensor) -> Tensor:
    """Returns the day with a `date`, from 0, in each month, or the last day of a shorter month."""
    return ops.minimum(first_day(month) + date, first_day(month + 1) - 1)


def _divmod(number: Tensor, divisor: Tensor) -> Pair:
    quotient = number // divisor
    return quotient, number - quotient * divisor  # In NumPy, this is faster than a remainder.


def _nearest(number: Tensor, divisor: Tensor) -> Pair:
    """Returns the rounded quotient, and a remainder that is never larger than `number`."""
    quotient = (number + divisor // 2) // divisor
    return quotient, number - quotient * divisor


def _at_least_one(divisor: Tensor) -> Tensor:
    """Returns a divisor that is safe in the branch that `_either` computes and does not use."""
    return ops.cast(ops.maximum(divisor, 1), "int32")


def _either(flag: Tensor, if_set: Callable[[], Pair], if_zero: Callable[[], Pair]) -> Pair:
    """Returns the result of one function. Only if `flag` is a tensor are both computed."""
    if isinstance(flag, int | np.integer | np.ndarray):
        return if_set() if flag else if_zero()
    first, second = if_set(), if_zero()
    return ops.where(flag > 0, first[0], second[0]), ops.where(flag > 0, first[1], second[1])
