"""The sweeps that find the ends of a table, which all of its series share.

They follow `mark_outlying_times` and `coverage`. A host with several series runs them on all rows
first, and hands the resulting `overview` to the job of each series.
"""

from dataclasses import dataclass

from kseq.tasks.forecast.data.steps.chunks import (
    COVERING,
    FINISHED,
    NEVER,
    READING_COLUMN,
    SCANNING,
    STARTING,
    Chunks,
    earlier,
    is_midway,
    median,
    seconds_between,
)
from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.opening_hours import HOURS_IN_WEEK
from kseq.text import ops
from kseq.text.job import Entries
from kseq.text.ops import Tensor

IS_KNOWN, FIRST_DAY, FIRST_IS_CUT, LAST_DAY, LAST_IS_CUT, OVERVIEW_SIZE = 0, 1, 3, 4, 6, 7
"""The places in an `overview`. The first reading and the last have a day, a second, and a flag that
the rows cover only a part of that period."""

ENOUGH_TO_JUDGE = 10
_FAR_DAYS = 300


@dataclass(frozen=True)
class Overview:
    """The steps `scan` and `cover`.

    Their `ends` is an overview of the job's own rows. In place of each flag it has the seconds from
    that reading to the outer edge of its period.
    """

    chunks: Chunks

    def scan(
        self,
        input: Tensor,
        final: Tensor,
        row_count: Tensor,
        row_day: Tensor,
        row_second: Tensor,
        row_since: Tensor,
        row_until: Tensor,
        rows_before: Tensor,
        dated: Tensor,
        whole: Tensor,
        overview: Tensor,
        ends: Tensor,
        widest: Tensor,
        hour_ends: Tensor,
    ) -> Entries:
        """Finds the first and the last reading, and any time that is far from all others."""
        chunks = self.chunks
        is_reading = (chunks.indices < row_count) & (chunks.column(input, READING_COLUMN) > 0)
        has_reading, first = ops.any(is_reading), chunks.first_row(is_reading) % chunks.size
        last = ops.max(ops.where(is_reading, chunks.indices, 0))
        first = ops.gather(ops.stack([row_day, row_second, row_since], axis=1), first)
        last = ops.gather(ops.stack([row_day, row_second, row_until], axis=1), last)
        first = ops.where(ends[IS_KNOWN] > 0, ends[FIRST_DAY:LAST_DAY], first)
        ends = ops.where(has_reading, ops.concatenate([ops.ones_like(ends[:1]), first, last]), ends)

        # `widest` has the two most days between rows; the row after the wider gap; and the numbers
        # of different times before that row, and so far.
        is_new, days = chunks.new_rows(row_count, rows_before), row_day - earlier(row_day)
        moves = ops.cast(is_new & ((days > 0) | (row_second > earlier(row_second))), "int32")
        gaps, places = ops.top_k(ops.concatenate([widest[:2], days * moves]), 2)
        index = places[0] - 2
        before = widest[4] + ops.sum(ops.where(chunks.indices < index, moves, 0))
        found = ops.stack([rows_before + index + 1, before])
        found, count = ops.where(index < 0, widest[2:4], found), widest[4] + ops.sum(moves)
        is_far = (gaps[0] > ops.maximum(10 * gaps[1], _FAR_DAYS)) & (count + 1 >= ENOUGH_TO_JUDGE)
        is_early = found[1] < 2
        is_far &= (is_early | (found[1] >= count - 2)) & (final * dated > overview[IS_KNOWN])
        entries = chunks.first_fault({"far": (is_far, found[0] - ops.cast(is_early, "int32"))})
        entries |= {"ends": ends, "widest": ops.concatenate([gaps, found, count[None]])}
        is_over = is_far | is_midway(rows_before, final)
        if chunks.may_aggregate("sum"):
            entries |= self._closed_hours(input, row_count, hour_ends)
            entries["next"] = {"finish": is_over}
            return entries | chunks.sweep(SCANNING, COVERING, rows_before, final)
        own = _flagged(ends, 0, 0)
        entries["overview"] = ops.where((final > 0) & (overview[IS_KNOWN] < 1), own, overview)
        entries["next"] = {"finish": is_over | (whole > 0)}
        then = ops.where(whole > 0, FINISHED, STARTING)
        return entries | chunks.sweep(SCANNING, then, rows_before, final)

    def _closed_hours(self, rows: Tensor, count: Tensor, hour_ends: Tensor) -> Entries:
        """Finds the hours of the week that are `always_blank`, in the rows so far.

        For each hour, `hour_ends` has its last and first day with a row, and then with a reading.
        They count up and down from `NEVER`, so that each is a maximum and 0 stands for none.
        """
        chunks, day = self.chunks, self.chunks.times(rows)[0]
        days = ops.stack([NEVER + day, NEVER - day], axis=1)
        is_reading = ops.expand_dims(chunks.column(rows, READING_COLUMN) > 0, 1)
        days = ops.concatenate([days, ops.where(is_reading, days, 0)], axis=1)
        hours = ops.where(chunks.indices < count, chunks.hours_of_week(rows), HOURS_IN_WEEK)
        found = ops.segment_max(days, hours, HOURS_IN_WEEK + 1)[:HOURS_IN_WEEK]
        hour_ends = ops.maximum(ops.reshape(hour_ends, (HOURS_IN_WEEK, 4)), found)
        ends = ops.minimum(hour_ends[:, :2], ops.max(hour_ends[:, 2:], axis=0)) - NEVER
        is_closed = (hour_ends[:, 2] < 1) & (ends[:, 0] + ends[:, 1] >= 7)
        is_dated = chunks.schema.general or chunks.schema.frequency.dated
        return {"hour_ends": hour_ends, "is_closed": is_closed & is_dated}

    def cover(
        self,
        input: Tensor,
        final: Tensor,
        row_count: Tensor,
        row_day: Tensor,
        row_second: Tensor,
        row_since: Tensor,
        row_until: Tensor,
        rows_before: Tensor,
        aggregate: Tensor,
        whole: Tensor,
        overview: Tensor,
        ends: Tensor,
        tally: Tensor,
        is_regular: Tensor,
        is_closed: Tensor,
    ) -> Entries:
        """Finds whether the rows start late in their first period, or end early in their last.

        A shop's day is over when it shuts, so the other periods show how early is too early.
        """
        chunks, schema = self.chunks, self.chunks.schema
        is_reading = (chunks.indices < row_count) & (chunks.column(input, READING_COLUMN) > 0)
        periods = seconds_between((earlier(row_day), earlier(row_second)), (row_day, row_second))
        gaps = periods + row_since - earlier(row_since)
        is_first = rows_before + chunks.indices < 1
        is_new = chunks.new_rows(row_count, rows_before) & ((gaps > 0) | is_first)
        is_new &= row_day <= ends[LAST_DAY]

        # Each array now has one row for the table's start, and one for its end.
        edges, margins = ops.reshape(ends[FIRST_DAY:], (2, 3, 1)), ops.stack([row_since, row_until])
        is_other = ops.not_equal(row_day, edges[:, 0]) | ops.not_equal(row_second, edges[:, 1])
        is_open = ops.gather(is_closed, chunks.hours_of_week(input)) < 1
        is_nearer = (margins < edges[:, 2]) & is_open
        was_nearer = ops.concatenate([is_nearer[:, :1], is_nearer[:, :-1]], axis=1)
        opens = (periods > 0) | is_first
        counted = [is_other & is_open, is_other & is_nearer]
        counted += [is_other & opens, counted[1] & (opens | ~was_nearer)]
        tally += ops.reshape(ops.sum(ops.cast(ops.stack(counted) & is_new, "int32"), axis=2), (-1,))
        times, lost, all_periods, fuller_periods = (tally[n : n + 2] for n in range(0, 8, 2))
        length = row_since[0] + row_until[0]
        is_unusual = 20 * fuller_periods > 19 * all_periods
        is_cut = lost * ops.where(is_unusual, 50, ops.where(length > DAY, 10, 0)) > times
        is_cut &= 3 * times > 4 * all_periods  # A lone row stands for all of its period.
        is_sum = chunks.aggregates(aggregate, "sum")
        is_dated = schema.general or schema.frequency.dated
        is_cut = ops.cast(is_cut & is_sum & (is_dated and schema.due is None), "int32")

        # A series with regular rows, such as a meter's, shows by itself where it starts and ends.
        moves = is_reading & (gaps > 0)
        usual = median(gaps, moves)[0]
        counts = ops.stack([moves, moves & (ops.abs(gaps - usual) <= usual // 5 * 2)])
        counts = ops.sum(ops.cast(counts, "int32"), axis=1)
        regular = (counts[0] >= ENOUGH_TO_JUDGE) & (10 * counts[1] >= 9 * counts[0])
        regular &= (usual <= length // 4 * 3) & (schema.due is None)
        is_regular = ops.where(rows_before > 0, is_regular > 0, regular | (not is_dated))
        takes_own = (final > 0) & ((overview[IS_KNOWN] < 1) | (is_regular & is_sum))
        then = ops.where(whole > 0, FINISHED, STARTING)
        return {
            "overview": ops.where(takes_own, _flagged(ends, is_cut[0], is_cut[1]), overview),
            "tally": tally,
            "is_regular": is_regular,
            "next": {"finish": is_midway(rows_before, final) | (whole > 0)},
            **chunks.sweep(COVERING, then, rows_before, final),
        }


def _flagged(ends: Tensor, first_is_cut: Tensor, last_is_cut: Tensor) -> Tensor:
    """Returns the overview with the times of `ends`."""
    flags = ops.cast(ops.stack([first_is_cut, last_is_cut]), "int32")
    return ops.concatenate([ends[:FIRST_IS_CUT], flags[:1], ends[LAST_DAY:LAST_IS_CUT], flags[1:]])
