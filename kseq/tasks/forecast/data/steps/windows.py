"""The steps that fill a window with rows, and make the model's inputs of it."""

from dataclasses import dataclass

import numpy as np

from kseq.tasks.forecast.data.steps.chunks import WRITING, Chunks
from kseq.tasks.forecast.data.steps.overview import FIRST_DAY, FIRST_IS_CUT
from kseq.text import ops
from kseq.text.job import Entries
from kseq.text.ops import Tensor


@dataclass(frozen=True)
class Windows:
    """The steps `place` and `frame`. A window holds the steps from `first_step` on."""

    chunks: Chunks

    @property
    def label_columns(self) -> dict[int, int]:
        """The number of codes in each categorical column of `values` that is not static."""
        columns = enumerate(self.chunks.schema.covariates, 1)
        return {n: len(c.categories) + 1 for n, c in columns if c.categories and c.role != "static"}

    def place(
        self,
        input: Tensor,
        final: Tensor,
        row_count: Tensor,
        row_step: Tensor,
        rows_before: Tensor,
        first_step: Tensor,
        aggregate: Tensor,
        is_filling: Tensor,
        sums: Tensor,
        counts: Tensor,
        votes: Tensor,
        sizes: Tensor,
        rows: Tensor,
        is_closed: Tensor,
        closures: Tensor,
    ) -> Entries:
        """Adds the chunk's rows to the window, and consumes all but those after it.

        A step has `sizes` rows, of which `closures` are at closed times. In each column, `counts`
        of them have values, which make `sums`.
        """
        chunks, schema, size = self.chunks, self.chunks.schema, self.chunks.window
        places = row_step - first_step
        is_due = (chunks.indices < row_count) & (places < size)
        places = ops.where(is_due & (places >= 0), places, size)  # The others go to a spare step.

        def total(values: Tensor) -> Tensor:
            return ops.scatter(places[:, None], values, (size + 1, *values.shape[1:]))[:size]

        def highest(values: Tensor) -> Tensor:
            return ops.maximum(ops.segment_max(values, places, size + 1)[:size], 0)

        values, seen = chunks.values(input, row_count)
        carried, entries = ops.cast(is_filling, "float32"), {}
        old, counts = (ops.reshape(x * carried, (size, -1)) for x in (sums, counts))
        sums, counts = old + total(values), counts + total(ops.cast(seen, "float32"))
        if chunks.may_aggregate("sum"):
            closed = total(ops.gather(is_closed, chunks.hours_of_week(input)))
            entries["closures"] = closures * is_filling + closed
        if chunks.may_aggregate("last"):
            cells = chunks.indices[:, None] * schema.width + np.arange(schema.width, dtype="int32")
            last = highest(ops.where(seen, cells, -1) + 1)
            latest = ops.gather(ops.reshape(values, (-1,)), ops.maximum(last - 1, 0))
            is_last = chunks.aggregates(aggregate, "last")
            sums = ops.where(is_last, ops.where(last > 0, latest, old), sums)
            counts = ops.where(is_last, ops.minimum(counts, 1.0), counts)
        if labels := self.label_columns:
            is_label = np.isin(np.arange(schema.width), list(labels))
            codes = ops.cast(ops.where(is_label, values, 0.0), "int32")
            if schema.aggregate:
                ballots = [
                    seen[:, n, None] & ops.equal(codes[:, n, None], np.arange(count, dtype="int32"))
                    for n, count in labels.items()
                ]
                votes = ops.reshape(votes * is_filling, (size, -1))
                votes = entries["votes"] = votes + total(
                    ops.cast(ops.concatenate(ballots, 1), "int32")
                )
                chosen = ops.cast(self._commonest(votes), "float32")
            else:  # Of a repeated hour's two categories, the later in the list stays.
                chosen = ops.maximum(old, ops.cast(highest(codes), "float32"))
            sums = ops.where(is_label, chosen, sums)
            counts = ops.where(is_label, ops.minimum(counts, 1.0), counts)
        numbers = ops.maximum(rows * is_filling, highest(chunks.row_numbers(rows_before)))
        due = ops.sum(ops.cast(is_due, "int32"))
        is_full = (due < row_count) | (final > 0)
        return entries | {
            "sums": sums,
            "counts": counts,
            "sizes": sizes * is_filling + total(ops.cast(is_due, "int32")),
            "rows": numbers * ops.cast(~chunks.aggregates(aggregate), "int32"),
            "is_filling": ~is_full,
            "consumed": due * chunks.width,
            "rows_before": rows_before + due,
            "next": {"finish": ~is_full},
        }

    def _commonest(self, votes: Tensor) -> Tensor:
        """Returns the first code with the most `votes` in each cell, or 0 for numbers."""
        columns, start = [ops.zeros_like(votes[:, 0])] * self.chunks.schema.width, 0
        for column, count in self.label_columns.items():
            own, start = votes[:, start : start + count], start + count
            is_best = ops.equal(own, ops.max(own, axis=1, keepdims=True))
            columns[column] = ops.min(ops.where(is_best, np.arange(count, dtype="int32"), count), 1)
        return ops.stack(columns, axis=1)

    def frame(
        self,
        sums: Tensor,
        counts: Tensor,
        sizes: Tensor,
        closures: Tensor,
        aggregate: Tensor,
        overview: Tensor,
        anchor: Tensor,
        length: Tensor,
        kept: Tensor,
        holds: Tensor,
        first_step: Tensor,
        origin: Tensor,
        reach: Tensor,
        past_values: Tensor,
        past_observed: Tensor,
    ) -> Entries:
        """Makes the inputs of the signature `forecast`."""
        chunks, schema, now = self.chunks, self.chunks.schema, self.chunks.schema.context
        values, counts = (ops.reshape(x, (chunks.window, -1)) for x in (sums, counts))
        steps, seen = chunks.window_steps(first_step), counts > 0
        is_target, divisors = np.arange(schema.width) == 0, ops.maximum(counts, 1.0)
        if chunks.may_aggregate("sum"):  # A sum that lacks a part of its period must not read low.
            is_sum = chunks.aggregates(aggregate, "sum") & is_target
            divisors = ops.where(is_sum, 1.0, divisors)
            is_first = ops.all(ops.equal(overview[FIRST_DAY:FIRST_IS_CUT], anchor))
            is_cut = ops.equal(steps, 0) & (is_first & (overview[FIRST_IS_CUT] > 0))
            is_patchy = 10 * ops.cast(counts[:, 0], "int32") < 9 * (sizes - closures)
            is_patchy &= steps < origin - 1
            seen &= ~(is_sum & (is_cut | is_patchy | (steps >= origin))[:, None])
        values = ops.where(seen, values / divisors, 0.0)
        if schema.general or schema.absent == "zero":
            # An item whose only period is unfinished had no sales in the one before.
            is_zero = (sizes < 1) & (steps >= ops.minimum(length - 1, 0)) & (steps < origin)
            seen |= (is_zero & chunks.absent_is_zero(aggregate))[:, None] & is_target
        if schema.columns.known or schema.columns.static:
            is_held = ((steps >= origin) & (holds > 0))[:, None] & chunks.has_role("known")
            is_kept = is_held | chunks.has_role("static")
            values = ops.where(is_kept, kept[: schema.width], values)
            seen |= is_kept & (kept[schema.width :] > 0)
        entries = {"targets": ops.where(seen[:, 0], values[:, 0], np.nan), "stage": WRITING}
        window = {"values": values, "observed": ops.cast(seen, "int32")}
        if schema.general:
            return entries | window | {"steps": reach}
        for name, past in {"values": past_values, "observed": past_observed}.items():
            rolled = ops.concatenate([ops.reshape(past, (now, -1)), window[name][now:]])
            entries[name] = ops.where(first_step + now > origin, rolled, window[name])
        return entries | {"window_observed": entries["observed"]}
