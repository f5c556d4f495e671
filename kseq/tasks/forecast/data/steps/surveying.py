"""The two sweeps that check a series' rows, and find the steps that its forecast covers."""

from dataclasses import dataclass

import numpy as np

from kseq.tasks.forecast.data.schema import MAX_HORIZON
from kseq.tasks.forecast.data.series.grid import ALLOWED_GAP, MAX_GAP_PER_ROW
from kseq.tasks.forecast.data.steps.chunks import (
    NEVER,
    OFFSET_COLUMN,
    PLACING,
    PLANNING,
    READING_COLUMN,
    SURVEYING,
    YES,
    Chunks,
    earlier,
    is_midway,
)
from kseq.tasks.forecast.data.steps.overview import ENOUGH_TO_JUDGE
from kseq.text import ops
from kseq.text.job import Entries
from kseq.text.ops import Tensor

READ_UNTIL, LENGTH, LAST_READING, WIDEST_GAP, WIDEST_GAP_ROW, SINGLE_STEP = range(6)
SPACING_SIZE = 7


@dataclass(frozen=True)
class Surveyor:
    """The steps `survey` and `plan`, which follow the rules of `build_panel` and `read_future`."""

    chunks: Chunks

    def survey(
        self,
        input: Tensor,
        final: Tensor,
        row_count: Tensor,
        row_step: Tensor,
        row_is_off: Tensor,
        rows_before: Tensor,
        step_seconds: Tensor,
        aggregate: Tensor,
        spacing: Tensor,
        kept: Tensor,
        is_closed: Tensor,
        first_future: Tensor,
    ) -> Entries:
        """Checks the rows, and finds the steps up to the last reading and up to the last row."""
        chunks, schema = self.chunks, self.chunks.schema
        is_row, gaps = chunks.indices < row_count, row_step - earlier(row_step)
        is_new, numbers = chunks.new_rows(row_count, rows_before), chunks.row_numbers(rows_before)
        is_reading = chunks.column(input, READING_COLUMN) > 0

        # An hour comes twice as clocks go back, and the offsets from UTC then differ.
        is_repeat = ops.equal(gaps, 0) & (chunks.indices > 0)
        offsets = chunks.column(input, OFFSET_COLUMN)
        seconds = step_seconds if schema.general else schema.frequency.seconds
        came_twice = ~ops.equal(offsets, earlier(offsets)) & ~earlier(is_repeat) & (seconds <= 3600)
        masks = {"off grid": is_row & (row_is_off > 0)}
        masks["repeat"] = is_new & is_repeat & ~came_twice & ~chunks.aggregates(aggregate)
        entries = {}
        if schema.columns.known or schema.columns.static:
            entries["kept"], changes = self._kept_values(input, row_count, rows_before, kept)
            masks |= changes
        rows = ops.min(ops.where(ops.stack(list(masks.values())), numbers, NEVER), axis=1)
        faults = {name: (rows[n] < NEVER, rows[n]) for n, name in enumerate(masks)}

        # `spacing` holds the maximum of each of these so far, and then the count of gaps.
        gaps = ops.where(gaps < 0, NEVER, gaps)  # The count of steps has overflowed.
        is_widest = gaps >= ops.maximum(ops.max(ops.where(is_new, gaps, 0)), spacing[WIDEST_GAP])
        measures = {
            READ_UNTIL: (is_reading, row_step + 1),
            LENGTH: (is_row, row_step + 1),
            LAST_READING: (is_reading, numbers),
            WIDEST_GAP: (is_row, gaps),
            WIDEST_GAP_ROW: (is_widest, numbers),
            SINGLE_STEP: (ops.equal(gaps, 1), gaps),
        }
        conditions, values = map(ops.stack, zip(*measures.values(), strict=True))
        maxima = ops.maximum(
            spacing[:-1], ops.max(ops.where(conditions & is_new, values, 0), axis=1)
        )
        if chunks.may_aggregate("sum"):  # A closed time in the last reading's period is no future.
            is_excused = ops.gather(is_closed, chunks.hours_of_week(input)) > 0
            is_excused &= row_step < maxima[READ_UNTIL]
            is_future = is_row & (numbers > maxima[LAST_READING]) & ~is_excused
            is_stale = (rows_before < 1) | (maxima[LAST_READING] > spacing[LAST_READING])
            entries["first_future"] = ops.minimum(
                ops.where(is_stale, NEVER, first_future),
                ops.min(ops.where(is_future, row_step, NEVER)),
            )
        count = spacing[-1] + ops.sum(ops.cast(is_new & (gaps > 0), "int32"))
        limit = ops.maximum(ALLOWED_GAP, MAX_GAP_PER_ROW * (count + 1))
        faults["gap"] = (final > 0) & (maxima[WIDEST_GAP] > limit), maxima[WIDEST_GAP_ROW]
        is_coarse = (final > maxima[SINGLE_STEP]) & (count >= ENOUGH_TO_JUDGE)
        faults["coarse"] = is_coarse & ~chunks.absent_is_zero(aggregate), 0
        entries |= chunks.first_fault(faults) | chunks.sweep(
            SURVEYING, PLANNING, rows_before, final
        )
        return entries | {
            "spacing": ops.concatenate([maxima, count[None]]),
            "all_rows": rows_before + row_count,
            "next": {"finish": (entries["fault"] > 0) | is_midway(rows_before, final)},
        }

    def _kept_values(
        self, rows: Tensor, count: Tensor, rows_before: Tensor, kept: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Returns each column's value and a flag that it has one, and where static columns change.

        The value is a static column's first, and any other's last.
        """
        chunks, width = self.chunks, self.chunks.schema.width
        values, seen = chunks.values(rows, count)
        is_static, had = chunks.has_role("static"), kept[width:] > 0
        numbers = (rows_before + chunks.indices)[:, None] * np.where(is_static, -1, 1).astype(
            "int32"
        )
        keys = ops.where(seen, numbers, -NEVER)
        is_picked = seen & ops.equal(keys, ops.max(keys, axis=0))
        has = ops.any(seen, axis=0)
        picked = ops.sum(ops.where(is_picked, values, 0.0), axis=0)
        picked = ops.where(has & ~(had & is_static), picked, kept[:width])
        differs = seen & ops.not_equal(values, picked)
        columns = enumerate(chunks.schema.covariates, 1)
        changes = {f"static {c.name}": differs[:, n] for n, c in columns if c.role == "static"}
        return ops.concatenate([picked, ops.cast(has | had, "float32")]), changes

    def plan(
        self,
        input: Tensor,
        final: Tensor,
        row_count: Tensor,
        row_step: Tensor,
        rows_before: Tensor,
        now: Tensor,
        spacing: Tensor,
        all_rows: Tensor,
        aggregate: Tensor,
        kept: Tensor,
        firsts: Tensor,
        horizon: Tensor,
        horizon_length: Tensor,
        hold_known: Tensor,
        first_future: Tensor,
    ) -> Entries:
        """Finds the `origin`, which is the first step to forecast, and the `reach` from there."""
        chunks, schema = self.chunks, self.chunks.schema
        is_chosen = horizon_length > 0
        chosen = ops.cast(ops.clip(horizon, 0.0, chunks.max_horizon + 1.0), "int32")
        is_bad = ~ops.equal(ops.cast(chosen, "float32"), horizon) | (chosen < 1)
        usual = ops.where(is_chosen, ops.minimum(chosen, MAX_HORIZON), schema.horizon)
        read_until, length, entries = spacing[READ_UNTIL], spacing[LENGTH], {}
        if chunks.may_aggregate("sum"):
            # A period that is still going on is forecast. Empty rows after the readings show one.
            is_sum = chunks.aggregates(aggregate, "sum") & (read_until > 0)
            has_future = first_future < NEVER
            now = ops.where(is_sum, ops.minimum(now, first_future), now)
            entries["is_unfinished"] = is_sum & (read_until > now)
            read_until = ops.where(entries["is_unfinished"], now, read_until)
            length = ops.where(entries["is_unfinished"] & ~has_future, now, length)
        # Empty rows that are too many to be the future, and are past for other series, are missing.
        origin = ops.maximum(read_until, ops.minimum(now, length - usual))

        # These are the first future row, and for each known column the first future row without it.
        known = np.flatnonzero(chunks.has_role("known")).tolist()
        is_future = (chunks.indices < row_count) & (row_step >= origin)
        masks = [is_future]
        if known:
            _, seen = chunks.values(input, row_count)
            masks += [is_future & ~seen[:, column] for column in known]
        found = ops.stack([row_step, chunks.row_numbers(rows_before)])
        found = ops.min(ops.where(ops.stack(masks)[:, None], found, NEVER), axis=2)
        found = ops.reshape(found, (-1,))
        firsts = ops.where(rows_before > 0, ops.minimum(firsts, found), found)
        # An item that has not sold lately has no recent rows.
        idle_until = ops.where(chunks.absent_is_zero(aggregate), ops.minimum(now, firsts[0]), 0)
        origin = ops.maximum(origin, idle_until)

        future = length - origin
        default = 0 if schema.general else schema.horizon
        reach = ops.where(is_chosen, chosen, ops.where(future > 0, future, default))
        is_bad = (is_chosen & is_bad) | (reach < 1) | (reach > chunks.max_horizon)
        faults = {"horizon": (is_bad, 0)}
        if known:
            can_hold = ops.min(ops.gather(kept, np.array(known, "int32") + schema.width)) > 0
            holds = (future < 1) & ops.equal(hold_known, YES) & can_hold
            faults["future"] = (future < 1) & ~holds, all_rows
            for place, column in enumerate(known, 1):
                name = f"known {schema.covariates[column - 1].name}"
                faults[name] = firsts[2 * place] < origin + usual, firsts[2 * place + 1]
            given = ops.where(holds, reach, ops.minimum(length, ops.min(firsts[2::2])) - origin)
            entries |= {"holds": holds, "is_cut_short": given < reach}
            reach = ops.minimum(reach, given)
        entries |= chunks.first_fault({n: (f & (final > 0), row) for n, (f, row) in faults.items()})
        is_over = (entries["fault"] > 0) | is_midway(rows_before, final)
        entries |= {"firsts": firsts, "length": length, "origin": origin, "reach": reach}
        entries |= {
            "first_step": origin - schema.context,
            "next": {"finish": is_over, "locate": True},
        }
        return entries | chunks.sweep(PLANNING, PLACING, rows_before, final)
