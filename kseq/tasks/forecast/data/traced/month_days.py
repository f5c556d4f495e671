"""Finds the payments in a daily series: amounts that come on one day of each month, such as rent.

The same functions run on NumPy and in a model's graph: see `kseq.text.ops`. Masks are floats.

A day's *excess* is how far it stands out from the same weekday of the weeks around it, in units of
the series' usual noise. A *rule* is a day of the month, and what becomes of it at a weekend. Tables
of excesses have the shape `(batch, months, rules)`, with the latest month first. The rules that
look best are the *candidates*, and one is a payment if chance would hardly give its run of months.
"""

from typing import NamedTuple

import numpy as np

from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.frequency import Frequency
from kseq.tasks.forecast.data.timing.timetable import (
    ERA,
    LAST_DATE,
    first_day,
    month_of,
    weekday_of,
)
from kseq.tasks.forecast.data.traced.glitches import known_leeway
from kseq.tasks.forecast.data.traced.intervals import above, running_maximum, sum_over_time
from kseq.text import ops
from kseq.text.ops import Tensor

SHORTEST_CONTEXT, AMPLE_CONTEXT = 63, 196
"""The steps in a context that always shows a payment twice, and in one that shows it six times."""

_SEARCHED_DAYS = 1100  # Payments are found in these latest days, and then set aside in all.

# The days by which a payment moves on each weekday: not at all, on to Monday, or back to Friday.
_SHIFTS = np.array([[0] * 7, [0, 0, 0, 0, 0, 2, 1], [0, 0, 0, 0, 0, -1, -2]], "int32")
# Each rule's date, from 0, and its row of shifts. Of rules that fit equally well, the first wins.
_DATES, _MOVES = np.array(
    [
        (date, move)
        for date in (0, LAST_DATE, *range(1, LAST_DATE))
        for move in ((0, 1, 2) if date < 24 else (0, 2, 1))
    ],
    "int32",
).T
_CANDIDATES = 24
_NOTABLE, _STARK = 2.0, 8.0  # Excesses.
_EVIDENCE = 13.0  # The log of the odds against chance, which has hundreds of rules to try.
_LASTING = 5  # A cycle of 28 or 30 days does not keep to one rule for this many months.
_RECENT = 6  # The months that set an amount.
_MISSING = -1e12


class Payments(NamedTuple):
    """The payments in a batch of windows.

    Attributes:
        paid: One for each step of the context on which a payment was due, and zero elsewhere.
        ahead: For each future step, the amount that is due, and the standard deviations of its
            error downwards and upwards, shape `(batch, horizon, 3)`.
    """

    paid: Tensor
    ahead: Tensor


class _Days(NamedTuple):
    """A stretch of the calendar, by days from the context's last. Other days hold zeros."""

    first: int
    last: int

    def spread(self, numbers: Tensor, days: Tensor) -> Tensor:
        """Returns the sum of `numbers` on each day. They have the axes of `days`, and one more."""
        size, width = self.last - self.first + 3, numbers.shape[-1]
        places, shape = ops.reshape(self._places(days), (-1, 1)), (ops.shape(days)[0] * size, width)
        sums = ops.scatter(places, ops.reshape(numbers, (-1, width)), shape)
        return ops.reshape(sums, (-1, size, width))[:, 1:-1]

    def read(self, numbers: Tensor, days: Tensor) -> Tensor:
        """Returns the `numbers` of the calendar, shape `(batch, days, any)`, on `days`."""
        rows = ops.reshape(ops.pad(numbers, ((0, 0), (1, 1), (0, 0))), (-1, numbers.shape[-1]))
        return ops.take(rows, self._places(days), axis=0)

    def _places(self, days: Tensor) -> Tensor:
        """Returns the places of `days` among those of a whole batch, with a spare at each end."""
        size, corner = (
            self.last - self.first + 3,
            (slice(None), *[slice(1)] * (len(days.shape) - 1)),
        )
        starts = (ops.cumsum(ops.ones_like(days[corner]), axis=0) - 1) * size
        return ops.minimum(ops.maximum(days + (1 - self.first), 0), size - 1) + starts


def has_month_days(frequency: Frequency) -> bool:
    """Returns whether steps are days, so that `find_payments` may find some."""
    return frequency.dated and frequency.seconds == DAY


def payments_in(schema: Schema, values: Tensor, seen: Tensor, day: Tensor) -> Payments:
    """Returns the payments in contexts with all their columns, shape `(batch, steps, columns)`.

    A reading at a rare value of a known column, such as an offer, is left for that to explain.
    """
    judged = seen[..., 0]
    if known := schema.known_columns:
        judged = judged * above(1.5, known_leeway(values[..., known], seen[..., known]))
    return find_payments(values[..., 0], judged, day)


def find_payments(values: Tensor, seen: Tensor, day: Tensor) -> Payments:
    """Finds the days of the month that stand out, and says what is due on them in the future.

    It finds none unless a step is a day, and a week has at least five.

    Args:
        values: The contexts, latest last, shape `(batch, steps)`. They are zero where missing.
        seen: One where a value was observed, and zero elsewhere.
        day: The day since 1970 of each of those steps, and then of any future ones, as int32.

    >>> day = np.arange(122, dtype="int32")[None]  # From 1 January to 2 May.
    >>> values = np.float32(np.where(np.isin(day, [0, 31, 59, 90]), 540, 40))[:, :119]
    >>> find_payments(values, np.ones_like(values), day).ahead[..., 0].round().tolist()
    [[0.0, 500.0, 0.0]]
    """
    now = values.shape[1]
    today = day[:, now - 1 : now] % ERA  # An explanation moves some days on by an era.
    days = (day - today + ERA // 2) % ERA - ERA // 2
    gaps = days[:, now - 10 : now] - days[:, now - 11 : now - 1]
    is_daily = (ops.min(gaps, axis=1, keepdims=True) > 0) & (sum_over_time(gaps) <= 14)
    daily = ops.cast(is_daily, "float32")
    has_weekends = ops.cast(ops.max(gaps, axis=1, keepdims=True) < 3, "float32")
    found = ops.cond(
        ops.any(is_daily),
        lambda: _search(values * seen * daily, seen * daily, today, days, has_weekends),
        lambda: ops.tile(ops.expand_dims(daily, 2), (1, day.shape[1], 4)),
    )
    found = ops.reshape(found, (-1, day.shape[1], 4))
    return Payments(ops.minimum(found[:, :now, 0], 1.0), found[:, now:, 1:])


def _search(
    values: Tensor, seen: Tensor, today: Tensor, days: Tensor, has_weekends: Tensor
) -> Tensor:
    """Returns the number of payments on each of the `days` from `today`, and their `ahead`."""
    now = values.shape[1]
    whole = _Days(-_in_days(now), _in_days(days.shape[1] - now))
    searched = _Days(max(whole.first, 1 - _SEARCHED_DAYS), 0)
    calendar, unit = _excesses(searched, values, seen, days[:, :now])
    # The months run backwards, with one to spare at each end, as a payment may move out of its own.
    ahead, back = whole.last // 30 + 3, 2 - whole.first // 30
    months = month_of(today) + np.arange(ahead, -back - 1, -1, dtype="int32")
    firsts = ops.expand_dims(first_day(months), 2)
    past = slice(ahead - 2, ahead + 1 - searched.first // 30)

    def due(firsts: Tensor, rules: Tensor) -> Tensor:
        """Returns the day on which each rule falls, in the months between `firsts`."""
        dated = ops.minimum(firsts[:, 1:] + ops.take(_DATES, rules, axis=0), firsts[:, :-1] - 1)
        shifts = ops.take(7 * _MOVES, rules, axis=0) + weekday_of(dated)
        return dated + ops.take(_SHIFTS.ravel(), shifts, axis=0) - ops.expand_dims(today, 2)

    every_rule = np.arange(len(_DATES), dtype="int32")
    table = searched.read(calendar[..., :1], due(firsts[:, past.start : past.stop + 1], every_rule))
    rules, signs = _candidates(table[..., 0], has_weekends)
    due_days = due(firsts, rules)
    is_payment, numbers = _judged(searched, calendar, due_days[:, past], signs)
    numbers = ops.stack([is_payment, *(x * is_payment * unit for x in numbers)], axis=3)
    numbers = ops.tile(numbers, (1, due_days.shape[1], 1, 1))
    return whole.read(whole.spread(numbers, due_days), days)


def _in_days(steps: int) -> int:
    """Returns the most days that `steps` business days can span."""
    return 7 * steps // 5 + 3


def _excesses(searched: _Days, values: Tensor, seen: Tensor, days: Tensor) -> tuple[Tensor, Tensor]:
    """Returns each day's excess beside its mask, and the unit of an excess, `(batch, 1, 1)`."""
    size = sum_over_time(ops.abs(values)) / ops.maximum(sum_over_time(seen), 1.0) + 1e-30
    # Whole numbers hide a noise of less than 1, and a few single items are no payments.
    least = 1e-5 + 0.25 * (1.0 - above(sum_over_time(values - ops.floor(values)), 0.0)) / size
    calendar = searched.spread(ops.stack([values / size, seen], axis=2), days)
    values, seen = calendar[..., 0], calendar[..., 1]
    weeks, beside = _neighbours(_masked(values, seen))
    rest = (values - _quantile(weeks, 0.5)[..., 0]) * seen
    noise = ops.maximum(_quantile(_masked(ops.abs(rest), seen), 0.75), ops.minimum(least, 1e6))
    # A payment stands alone. The first days of a new level, as in a bank balance, do not.
    near, own = ops.expand_dims(0.35 * ops.abs(rest), 2), ops.expand_dims(values, 2)
    is_alone = above(2.5, ops.sum(above(near, ops.abs(beside - own)), axis=2))
    return ops.stack([rest * is_alone / noise, seen], axis=2), ops.expand_dims(noise * size, 2)


def _candidates(table: Tensor, has_weekends: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the rules whose days stand out most in successive months, best first, and each sign.

    Both have the shape `(batch, 1, _CANDIDATES)`.
    """
    strength = ops.log(ops.maximum(ops.concatenate([table, -table], axis=2) / _NOTABLE, 1.0))
    scores = ops.sum(ops.minimum(strength[:, 1:], strength[:, :-1]) + 0.1 * strength[:, 1:], axis=1)
    # In doubt a payment stays on its date, but among business days it must go somewhere.
    scores = scores * (1.0 + (0.1 - 0.2 * has_weekends) * np.tile(_MOVES > 0, 2).astype("float32"))
    best = ops.expand_dims(ops.cast(ops.top_k(scores, _CANDIDATES)[1], "int32"), 1)
    return best % len(_DATES), 1.0 - 2.0 * ops.cast(best // len(_DATES), "float32")


def _judged(
    searched: _Days, calendar: Tensor, due: Tensor, signs: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """Returns which candidates are payments, and their `Payments.ahead` as excesses."""

    def total_on_the_day(numbers: Tensor) -> Tensor:
        return searched.spread(ops.expand_dims(numbers, 3), due)

    table = searched.read(calendar, due)
    excess, seen = table[..., 0] * signs, table[..., 1]
    # Rules share most of their days. A notable one counts only for the best candidate that has it.
    ranks = 4.0 ** -np.arange(_CANDIDATES, dtype="float32")
    claims = searched.read(total_on_the_day(above(excess, _NOTABLE) * ranks), due)[..., 0]
    seen = seen * above(2.0 * ranks, claims)
    excess = excess * seen
    lower = ops.maximum(ops.minimum(excess[:, 1:], excess[:, :-1]), _NOTABLE)
    weights = ops.log(lower / _NOTABLE)
    usual = sum_over_time(lower * weights) / (sum_over_time(weights) + 1e-9)
    limit = ops.maximum(0.6 * usual, _NOTABLE)
    hits = above(excess, limit)
    # A month with no payment takes one off the length of a run.
    balance = ops.cumsum(2.0 * hits - seen, axis=1)
    run = ops.max(balance + ops.maximum(running_maximum(-balance), 0.0), axis=1, keepdims=True)
    age = ops.cumsum(seen, axis=1)
    goes_on = above(sum_over_time(hits * above(2.5, age)), 1.5)

    # The days that are as high, but belong to no likely payment, show what chance can do.
    is_likely = ops.maximum(goes_on, above(run, _LASTING - 0.5))
    is_free = 1.0 - ops.minimum(total_on_the_day(hits * is_likely), 1.0)
    strays = sum_over_time(above(calendar[..., :1] * is_free * signs, limit))
    strays = ops.maximum(strays - sum_over_time(hits) * (1.0 - is_likely), 0.0)
    changes = _masked(ops.abs(excess[:, 1:] - excess[:, :-1]), hits[:, 1:] * hits[:, :-1])
    change = _over_months(changes[:, : 2 * _RECENT])
    is_plain = goes_on * above(usual, _STARK) * above(3.0 + 0.05 * usual, change)
    chance = (strays + 0.3 - 0.28 * is_plain) / (sum_over_time(calendar[..., 1:]) + 1.0)
    is_payment = above(-run * ops.log(chance), _EVIDENCE) * above(0.5 * run * run, strays)
    is_payment = is_payment * above(run + is_plain, 2.5)
    amount, less, more = _amounts(excess, seen, age, change, limit)
    is_positive = above(signs, 0.0)
    down = less * is_positive + more * (1.0 - is_positive)
    return is_payment, [amount * signs, down, less + more - down]


def _amounts(
    excess: Tensor, seen: Tensor, age: Tensor, change: Tensor, limit: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns each candidate's next amount, and the deviations towards zero and away from it.

    Two of the last three months decide, so it takes two to raise a payment or to stop it. One alone
    stretches the interval. `age` counts the months that were seen, and `change` is the usual one.
    """
    middle = _over_months(_masked(excess, seen * above(3.5, age))[:, : 2 * _RECENT])
    tolerance = 3.0 * ops.maximum(change, 1.0)
    is_like = seen * above(_RECENT + 0.5, age) * above(tolerance, ops.abs(excess - middle))
    count = ops.maximum(sum_over_time(is_like), 1.0)
    is_due = above(middle, 0.5 * limit)
    amount = is_due * sum_over_time(excess * is_like) / count
    # A forecast's interval already has the noise of an ordinary day, which is about 1.
    variance = ops.square(change * (1.0 + 1.0 / count))
    deviation = is_due * ops.sqrt(ops.maximum(variance - 1.0, 0.0) + variance / count)
    surprise = sum_over_time((excess - amount) * (seen - is_like) * above(1.5, age)) / 1.28
    return amount, ops.maximum(deviation, -surprise), ops.maximum(deviation, surprise * is_due)


def _neighbours(values: Tensor) -> list[Tensor]:
    """Returns the masked values from one to three weeks either side of each day, and then days."""
    size, padded = values.shape[1], ops.pad(values, ((0, 0), (21, 21)), constant_values=_MISSING)
    starts = 21 + np.outer([7, 1], [-3, -2, -1, 1, 2, 3])
    return [ops.stack([padded[:, n : n + size] for n in row], axis=2) for row in starts.tolist()]


def _over_months(table: Tensor) -> Tensor:
    """Returns the median of each column of a masked table, shape `(batch, 1, rules)`."""
    return ops.transpose(_quantile(ops.transpose(table, (0, 2, 1)), 0.5), (0, 2, 1))


def _quantile(values: Tensor, level: float) -> Tensor:
    """Returns a quantile of masked values over the last axis, which is kept. Of none it is 0."""
    size = values.shape[-1]
    count = ops.sum(above(values, 0.5 * _MISSING), axis=-1, keepdims=True)
    top, _ = ops.top_k(values, min(size, int(size * (1 - level)) + 2))
    place = (count - 1.0) * (1 - level) - above(0.5, count)
    weights = ops.maximum(1.0 - ops.abs(place - np.arange(top.shape[-1], dtype="float32")), 0.0)
    return ops.sum(top * weights, axis=-1, keepdims=True)


def _masked(values: Tensor, seen: Tensor) -> Tensor:
    return values * seen + (1.0 - seen) * _MISSING
