"""Reads a table as a panel, by placing its parsed rows on a regular grid of time steps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from kseq.data.incomplete import require_complete
from kseq.tasks.forecast.data.parsing.table import as_tables
from kseq.tasks.forecast.data.parsing.times import in_repeated_hour
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.aggregation import ADVICE, aggregated
from kseq.tasks.forecast.data.series.panel import (
    Panel,
    RowPositions,
    sentence_listing,
    series_names,
)
from kseq.tasks.forecast.data.series.rows import Rows
from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.frequency import JITTER, Frequency
from kseq.tasks.forecast.data.timing.frequency_inference import refitted

MAX_CELLS = 1_000_000_000
"""The limit on a panel's steps, gaps included, times its columns. That many floats take 4 GB."""

MAX_GAP_PER_ROW, ALLOWED_GAP = 100, 20_000  # A gap beyond both limits is a mistyped date.
_MAX_CLOCK_CHANGES = 100
_FEW_REPEATS = 0.05  # Up to this share of the rows, repeated times are slips and not a log.


class _Placement(NamedTuple):
    """The positions on the grid of the rows of the usable series."""

    order: np.ndarray  # The rows, sorted by series and time.
    series: np.ndarray  # The series of each of those rows, counting only usable series.
    step: np.ndarray  # The step of each of those rows within its series.
    anchor: np.ndarray  # The first time of each series.
    length: np.ndarray  # The number of steps of each series, up to its last row.


def read_panel(schema: Schema, data: object, *, forecasting: bool = False) -> Panel:
    """Reads the usable series of a table, a file or arrays. The caller must report the `faults`."""
    return build_panel(read_rows(schema, data), schema, forecasting)


def read_rows(schema: Schema, data: object) -> Rows:
    """Parses a table, a file or arrays as the columns of a model."""
    categorical = [covariate.name for covariate in schema.covariates if not covariate.is_numeric]
    return Rows(as_tables(data, schema.columns.names), schema.columns, categorical, schema)


def checked_panel(
    schema: Schema, data: object, *, forecasting: bool = False, strict: bool = True
) -> Panel:
    """Reads a panel as `read_panel` does. Its faults raise if `strict`, or else warn."""
    panel = read_panel(schema, data, forecasting=forecasting)
    return require_complete(panel, panel.faults, strict)


def build_panel(rows: Rows, schema: Schema, forecasting: bool) -> Panel:
    """Checks the rows, and returns a panel of the series that have no fault.

    With `forecasting`, a series also needs future rows for its known covariates.
    """
    if rows.is_usable().any():
        _check_kind_of_times(rows, schema.frequency)
        mark_outlying_times(rows)
        _check_static(rows)
    if schema.aggregate:
        rows = aggregated(rows, schema, forecasting)
    elif schema.frequency.seconds > DAY:
        order = rows.usable_order()
        fitted = refitted(schema.frequency, rows.times.wall[order], rows.series[order])
        schema = replace(schema, frequency=fitted)
    frequency = schema.frequency
    if rows.is_usable().any():
        _check_steps(rows, schema)
    if forecasting and rows.columns.known:
        _check_future(rows, schema)
    faults = describe_faulty_series(rows) + _describe_new_labels(rows, schema, forecasting)

    order, series, step, anchor, length = placement = _place_rows(rows, frequency)
    kept, history = np.unique(rows.series[order]), _history_lengths(rows, placement, schema)
    length = np.maximum(length, history)
    targets = rows.columns.target
    if (cells := length.sum() * len(targets) * schema.width) > MAX_CELLS:
        raise ValueError(
            f"With a row for each {frequency} the table has {cells:,} cells, and the limit is "
            f"{MAX_CELLS:,}. Check its times and the frequency, or take fewer series at once; "
            f"{ADVICE}."
        )

    start = length.cumsum() - length
    values = np.full((len(targets), length.sum(), schema.width), np.nan, "float32")
    if schema.absent == "zero":
        step_of_cell = np.arange(length.sum()) - np.repeat(start, length)
        values[:, step_of_cell < np.repeat(history, length), 0] = 0
    for target, name in enumerate(targets):
        _fill(values[target, :, 0], start[series] + step, rows.values[name][order])
    for column, covariate in enumerate(schema.covariates, 1):
        numbers = covariate.to_numbers(rows.values[covariate.name])[order]
        if covariate.role == "static":
            present = ~np.isnan(numbers)
            values[:, start[series[present]], column] = numbers[present]
        else:
            _fill(values[0, :, column], start[series] + step, numbers, covariate.is_numeric)
            values[1:, :, column] = values[0, :, column]

    def for_each_target(array: np.ndarray) -> np.ndarray:
        return np.tile(array, len(targets))

    keys = rows.ids.iloc[for_each_target(kept)].reset_index(drop=True)
    if len(targets) > 1:
        keys.insert(keys.shape[1], "target", np.repeat(targets, len(kept)), allow_duplicates=True)
    series = for_each_target(series) + len(kept) * np.repeat(range(len(targets)), len(series))
    return Panel(
        values=values.reshape(-1, schema.width),
        length=for_each_target(length),
        history=for_each_target(history),
        anchor=for_each_target(anchor),
        keys=keys,
        static=np.array([False, *(column.role == "static" for column in schema.covariates)]),
        frequency=frequency,
        positions=RowPositions(series, for_each_target(step), for_each_target(order)),
        times=rows.times,
        spelling=rows.spelling,
        row_is_kept=rows.kept,
        faults=faults,
        merged_into=rows.merged_into,
        location=rows.location,
    )


def _place_rows(rows: Rows, frequency: Frequency) -> _Placement:
    """Assigns each row of the usable series to the nearest step of its series."""
    order = rows.usable_order()
    _, firsts, series = np.unique(rows.series[order], return_index=True, return_inverse=True)
    wall, anchor = rows.times.wall[order], rows.times.wall[order[firsts]]
    anchor = frequency.time_after(anchor, np.zeros_like(anchor))  # The nearest slot of a cycle.
    steps = frequency.steps(anchor[series], wall)
    if frequency.unit == "second" and (steps % 1).any():  # The first row may itself be off grid.
        lateness = pd.Series(steps - np.rint(steps)).groupby(series).median().to_numpy()
        shift = np.rint(lateness * frequency.count).astype(int)
        anchor = anchor + shift * (abs(lateness) <= JITTER)
        steps = frequency.steps(anchor[series], wall)
    step = np.rint(steps).astype(int)
    length = np.zeros(len(firsts), int)
    np.maximum.at(length, series, step + 1)
    return _Placement(order, series, step, anchor, length)


def _check_kind_of_times(rows: Rows, frequency: Frequency) -> None:
    """Raises `ValueError` if the table has dates and the model step numbers, or the reverse."""
    if rows.times.dated != frequency.dated:
        actual, expected = ("dates", "step numbers")[:: 1 if rows.times.dated else -1]
        raise ValueError(
            f"The column {rows.columns.time[0]} holds {actual}, but the model takes {expected}. "
            "In a spreadsheet, check the column's format."
        )


def mark_outlying_times(rows: Rows) -> None:
    """Marks the series with a date that is far from all others as faulty."""
    time = rows.columns.time
    if rows.times.dated:
        rows.mark_faulty(
            np.isin(rows.times.wall, _outlying_times(rows.times.wall[rows.is_usable()])),
            lambda row: f"{rows.cite(row, time)} is far from all other times: check its year",
        )


def _check_steps(rows: Rows, schema: Schema) -> None:
    """Marks the series with an off-grid or repeated time, or a huge gap, as faulty.

    Raises:
        ValueError: If the table has a coarser frequency than the model.
    """
    frequency, time = schema.frequency, rows.columns.time
    order, series, step, anchor, _ = _place_rows(rows, frequency)
    wall = rows.times.wall[order]
    inferred = Frequency.infer(wall, series, frequency.dated)
    if inferred and schema.absent != "zero" and len(order) >= len(anchor) + 10:
        ten_rows_later = inferred.time_after(anchor[:1], np.array([10]))
        is_sparse = np.median(np.diff(step)[np.diff(series) == 0]) > 1
        if is_sparse and frequency.steps(anchor[:1], ten_rows_later)[0] > 15:
            raise ValueError(
                f"The table has a row for each {inferred}, but the model for each {frequency}."
            )

    off_grid = abs(frequency.steps(anchor[series], wall) - step) > JITTER
    fault = f"is out of step with its series, which has a row for each {frequency}"
    if frequency.slots or frequency.unit == "business day":
        fault += '; to allow any time, train with a plain --frequency such as "day" or "hour"'
    fault += f"; {ADVICE}" * (not schema.aggregate)
    rows.mark_faulty(order[off_grid], lambda row: f"{rows.cite(row, time)} {fault}")
    repeats = np.flatnonzero((np.diff(series) == 0) & (np.diff(step) == 0)) + 1
    if frequency.dated and frequency.seconds <= 3600:
        repeats = repeats[~_is_clock_change(rows, order, repeats)]
    earlier = dict(zip(order[repeats].tolist(), order[repeats - 1].tolist(), strict=True))
    advice = _advice_on_repeats(rows, order[repeats], order[repeats - 1])
    rows.mark_faulty(
        order[repeats],
        lambda row: (
            f"{rows.cite(row, time)} repeats the time of {rows.location(earlier[row])}{advice}"
        ),
    )
    gaps = np.diff(step, prepend=0)
    max_gap = np.maximum(ALLOWED_GAP, MAX_GAP_PER_ROW * np.bincount(series))[series]
    rows.mark_faulty(
        order[gaps > max_gap],
        lambda row: f"{rows.cite(row, time)} comes after a gap far longer than its series",
    )


def _advice_on_repeats(rows: Rows, later: np.ndarray, earlier: np.ndarray) -> str:
    """Returns the end of the message for rows that have the steps of `earlier` ones.

    A sum would double a copied row, so `aggregate` comes first only for what looks like a log.
    """
    if not len(later):
        return ""
    cells = [pd.factorize(column)[0] for column in (*rows.values.values(), rows.times.wall)]
    are_copies = all((codes[later] == codes[earlier]).all() for codes in cells)
    are_few = len(later) <= max(1, _FEW_REPEATS * len(rows))
    if are_copies and (are_few or cells[0].max() > 0):
        copies = "the copy" if len(later) == 1 else f"the {len(later):,} copies"
        return f" and its values: remove {copies}, which a sum would count twice"
    if are_few:
        return f": mend or remove one of the two. Only {ADVICE}"
    return " (for several series, name their id column)" * (not rows.columns.id) + f"; {ADVICE}"


def _outlying_times(wall: np.ndarray) -> np.ndarray:
    """Returns up to two times at each end that are cut off from the rest by a very wide gap.

    The gap must exceed 300 days, and ten times the widest gap among the inner times.
    """
    times = np.unique(wall)
    if len(times) < 10:
        return times[:0]
    gaps = np.diff(times)
    wide = np.flatnonzero(gaps > max(300 * DAY, 10 * gaps[2:-2].max()))
    first = wide[wide < 2].max(initial=-1) + 1
    return np.concatenate([times[:first], times[wide[wide >= 2].min(initial=len(gaps)) + 1 :]])


def _is_clock_change(rows: Rows, order: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    """Returns which `repeats` are the second row of an hour repeated as clocks went back.

    `repeats` holds indices into `order`.
    """
    wall, offsets = rows.times.wall[order[repeats]], rows.times.utc_offset
    is_second = ~np.isin(repeats - 1, repeats)
    if offsets is not None:
        return np.asarray(is_second & (offsets[order[repeats]] != offsets[order[repeats - 1]]))
    times = np.unique(wall)
    if not 0 < len(np.unique(times // DAY)) <= _MAX_CLOCK_CHANGES:
        return np.zeros(len(repeats), bool)
    return np.asarray(is_second & np.isin(wall, times[in_repeated_hour(times)]))


def _check_static(rows: Rows) -> None:
    """Marks the series in which a static column changes as faulty."""
    for name in rows.columns.static:
        values = pd.Series(rows.values[name])
        changed = values.notna() & (values != values.groupby(rows.series).transform("first"))
        rows.mark_faulty(
            changed.to_numpy(),
            lambda row, name=name: (  # type: ignore[misc]
                f"{rows.cite(row, [name])} differs from earlier rows, but the column is static"
            ),
        )


def _check_future(rows: Rows, schema: Schema) -> None:
    """Marks the series that lack future rows, or a known value within the horizon, as faulty."""
    order, series, step, _, length = placement = _place_rows(rows, schema.frequency)
    lead = step - _history_lengths(rows, placement, schema)[series]
    for name in (c.name for c in schema.covariates if c.role == "known" and not c.may_be_blank):
        rows.mark_faulty(
            order[(lead >= 0) & (lead < schema.horizon) & pd.isna(rows.values[name])[order]],
            lambda row, name=name: f"{name} is empty, but must be known to forecast",  # type: ignore[misc]
        )
    known, targets = ", ".join(rows.columns.known), ", ".join(rows.columns.target)
    fault = f"no future rows follow. Add rows with {known} filled in and {targets} empty"
    rows.mark_faulty(order[(step == length[series] - 1) & (lead < 0)], lambda row: fault)


def describe_faulty_series(rows: Rows) -> tuple[str, ...]:
    """Returns one sentence that lists the faulty series, or `()` if there are none.

    Raises:
        ValueError: If the table has no rows, or every series is faulty.
    """
    if not len(rows) and not rows.faults:
        raise ValueError("The table has no rows.")
    if not rows.faults:
        return ()
    names = series_names(rows.ids)
    faults = [
        fault + f" (series {names[series]})" * bool(names[series])
        for series, fault in rows.faults.items()
    ]
    if not rows.is_usable().any():
        raise ValueError(f"In the table, {faults[0]}.")
    return (sentence_listing(f"Cannot use {len(faults):,} of {len(names):,} series", faults),)


def _describe_new_labels(rows: Rows, schema: Schema, forecasting: bool) -> tuple[str, ...]:
    """Returns a sentence for each column with labels new to the model, which may be typos."""
    faults, used = [], rows.is_usable() & (forecasting | rows.has_target())
    for covariate in schema.covariates:
        # A new id is not a fault: the model learns the unknown label for new items.
        if covariate.is_numeric or covariate.name in rows.columns.id:
            continue
        is_new = (covariate.to_numbers(rows.values[covariate.name]) == 0) & used
        if is_new.any():
            row = int(is_new.argmax())
            faults.append(
                f"In {rows.location(row)}, {rows.cite(row, [covariate.name])} is new to the model, "
                f"and counts as unknown ({is_new.sum():,} such cells). Mend it, or train anew."
            )
    return tuple(faults)


def _history_lengths(rows: Rows, placement: _Placement, schema: Schema) -> np.ndarray:
    """Returns the number of steps before each series' forecast: usually up to its last target."""
    order, series, step, anchor, length = placement
    has_target = rows.has_target()[order]
    history = np.zeros(len(anchor), int)
    np.maximum.at(history, series[has_target], step[has_target] + 1)
    if not has_target.any():
        return history
    latest = rows.times.wall[order[has_target]].max(keepdims=True)
    if rows.now is not None:
        latest = rows.now[np.unique(rows.series[order])]
    now = np.floor(schema.frequency.steps(anchor, latest) + JITTER).astype(int) + 1
    # Trailing empty rows are missing history if they exceed the horizon and other series are later.
    history = np.maximum(history, np.minimum(now, length - schema.horizon))
    if schema.absent == "zero":  # An item that has not sold lately has no recent rows.
        first_future = np.full(len(anchor), np.iinfo(int).max)
        future = step >= history[series]
        np.minimum.at(first_future, series[future], step[future])
        history = np.maximum(history, np.minimum(now, first_future))
    return np.asarray(history)


def _fill(column: np.ndarray, cells: np.ndarray, numbers: np.ndarray, mean: bool = True) -> None:
    """Writes `numbers` into `column` at the sorted indices `cells`.

    The two rows of an hour that clocks repeated are merged by their mean, or else by their maximum,
    so that their order does not matter.
    """
    column[cells] = numbers
    second = np.flatnonzero(np.diff(cells) == 0) + 1
    low, high = (pick(numbers[second - 1], numbers[second]) for pick in (np.fmin, np.fmax))
    column[cells[second]] = (low + high) / 2 if mean else high
