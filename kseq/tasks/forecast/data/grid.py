"""Lay a table's rows on a grid of steps."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from kseq.tasks.forecast.data.dates import DAY
from kseq.tasks.forecast.data.frequency import SLACK, Frequency
from kseq.tasks.forecast.data.panel import Panel, Supplied, listing, series_names
from kseq.tasks.forecast.data.rows import Rows
from kseq.tasks.forecast.data.times import came_twice

if TYPE_CHECKING:
    from kseq.tasks.forecast.data.schema import Schema


MAX_CELLS = 1_000_000_000
"""Of all series with their gaps filled, times their columns: 4 GB."""

_MOST_STEPS_A_ROW, _SHORT = 100, 20_000  # A long series with still wider gaps has a mistyped date.
_MOST_CLOCK_CHANGES = 100


class _Places(NamedTuple):
    """Where the rows of the sound series go."""

    order: np.ndarray  # The rows, sorted by series and time.
    series: np.ndarray  # For each of them its series, counting only sound ones,
    step: np.ndarray  # and its step in that.
    anchor: np.ndarray  # For each series its first time,
    length: np.ndarray  # and its steps up to its last row.


def lay_out(rows: Rows, schema: "Schema", forecasting: bool) -> Panel:
    """The sound series of `rows`. With `forecasting`, a series needs its known future."""
    frequency = schema.frequency
    if rows.is_sound().any():
        _check_times(rows, schema)
        _check_static(rows)
    if forecasting and rows.columns.known:
        _check_future(rows, schema)
    faults = left_out(rows) + _new_labels(rows, schema, forecasting)

    order, series, step, anchor, length = places = _place(rows, frequency)
    kept, history = np.unique(rows.series[order]), _history(rows, places, schema)
    length = np.maximum(length, history)
    targets = rows.columns.target
    if (cells := length.sum() * len(targets) * schema.width) > MAX_CELLS:
        raise ValueError(
            f"With a row for each {frequency} the table has {cells:,} cells, and the limit is "
            f"{MAX_CELLS:,}. Check its times and the frequency, or take fewer series at once."
        )

    start = length.cumsum() - length
    values = np.full((len(targets), length.sum(), schema.width), np.nan, "float32")
    if schema.absent == "zero":
        step_of_cell = np.arange(length.sum()) - np.repeat(start, length)
        values[:, step_of_cell < np.repeat(history, length), 0] = 0
    for target, name in enumerate(targets):
        _fill(values[target, :, 0], start[series] + step, rows.values[name][order])
    for column, covariate in enumerate(schema.covariates, 1):
        numbers = covariate.numbers(rows.values[covariate.name])[order]
        if covariate.role == "static":
            given = ~np.isnan(numbers)
            values[:, start[series[given]], column] = numbers[given]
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
        static=np.array([False, *(one.role == "static" for one in schema.covariates)]),
        frequency=frequency,
        supplied=Supplied(series, for_each_target(step), for_each_target(order)),
        times=rows.times,
        spelling=rows.spelling,
        kept_rows=rows.kept,
        faults=faults,
    )


def _place(rows: Rows, frequency: Frequency) -> _Places:
    order = rows.sound()
    _, firsts, series = np.unique(rows.series[order], return_index=True, return_inverse=True)
    wall, anchor = rows.times.wall[order], rows.times.wall[order[firsts]]
    steps = frequency.steps(anchor[series], wall)
    if (
        frequency.unit == "second" and (steps % 1).any()
    ):  # The first row may itself be a little off.
        lateness = pd.Series(steps - np.rint(steps)).groupby(series).median().to_numpy()
        anchor = anchor + np.rint(lateness * frequency.count).astype(int) * (abs(lateness) <= SLACK)
        steps = frequency.steps(anchor[series], wall)
    step = np.rint(steps).astype(int)
    length = np.zeros(len(firsts), int)
    np.maximum.at(length, series, step + 1)
    return _Places(order, series, step, anchor, length)


def _check_times(rows: Rows, schema: "Schema") -> None:
    frequency, time = schema.frequency, rows.columns.time
    if rows.times.dated != frequency.dated:
        has, had = ("dates", "step numbers")[:: 1 if rows.times.dated else -1]
        raise ValueError(
            f"The column {time[0]} holds {has}, but the model takes {had}. "
            "In a spreadsheet, check the column's format."
        )
    if frequency.dated:
        rows.blame(
            np.isin(rows.times.wall, _stray_times(rows.times.wall[rows.is_sound()])),
            lambda row: f"{rows.quote(row, time)} is far from all other times: check its year",
        )
    order, series, step, anchor, _ = _place(rows, frequency)
    wall = rows.times.wall[order]
    own = Frequency.of(wall, series, frequency.dated)
    if own and schema.absent != "zero" and len(order) >= len(anchor) + 10:
        coarse = frequency.steps(anchor[:1], own.after(anchor[:1], np.array([10])))[0] > 15
        if coarse:
            raise ValueError(
                f"The table has a row for each {own}, but the model for each {frequency}."
            )

    off = abs(frequency.steps(anchor[series], wall) - step) > SLACK
    rows.blame(
        order[off],
        lambda row: (
            f"{rows.quote(row, time)} is out of step with its series, which has "
            f"a row for each {frequency}"
        ),
    )
    repeats = np.flatnonzero((np.diff(series) == 0) & (np.diff(step) == 0)) + 1
    if frequency.dated and frequency.seconds <= 3600:
        repeats = repeats[~_at_a_clock_change(rows, order, repeats)]
    earlier = dict(zip(order[repeats].tolist(), order[repeats - 1].tolist(), strict=True))
    advice = "" if rows.columns.id else " (for several series, name their id column)"
    rows.blame(
        order[repeats],
        lambda row: (
            f"{rows.quote(row, time)} repeats the time of {rows.place(earlier[row])}{advice}"
        ),
    )
    gaps = np.diff(step, prepend=0)
    sparse = np.maximum(_SHORT, _MOST_STEPS_A_ROW * np.bincount(series))[series]
    rows.blame(
        order[gaps > sparse],
        lambda row: f"{rows.quote(row, time)} comes after a gap far longer than its series",
    )


def _stray_times(wall: np.ndarray) -> np.ndarray:
    """One or two times at either end of a table, beyond a gap of a year that dwarfs all others."""
    times = np.unique(wall)
    if len(times) < 10:
        return times[:0]
    gaps = np.diff(times)
    wide = np.flatnonzero(gaps > max(300 * DAY, 10 * gaps[2:-2].max()))
    first = wide[wide < 2].max(initial=-1) + 1
    return np.concatenate([times[:first], times[wide[wide >= 2].min(initial=len(gaps)) + 1 :]])


def _at_a_clock_change(rows: Rows, order: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    """Which `repeats`, places in `order`, are a second row for an hour that came twice."""
    wall, east = rows.times.wall[order[repeats]], rows.times.east
    second = ~np.isin(repeats - 1, repeats)
    if east is not None:
        return np.asarray(second & (east[order[repeats]] != east[order[repeats - 1]]))
    times = np.unique(wall)
    if not 0 < len(np.unique(times // DAY)) <= _MOST_CLOCK_CHANGES:
        return np.zeros(len(repeats), bool)
    return np.asarray(second & np.isin(wall, times[came_twice(times)]))


def _check_static(rows: Rows) -> None:
    for name in rows.columns.static:
        values = pd.Series(rows.values[name])
        changed = values.notna() & (values != values.groupby(rows.series).transform("first"))
        rows.blame(
            changed.to_numpy(),
            lambda row, name=name: (  # type: ignore[misc]
                f"{rows.quote(row, [name])} differs from earlier rows, but the column is static"
            ),
        )


def _check_future(rows: Rows, schema: "Schema") -> None:
    known = rows.columns.known
    order, series, step, _, length = places = _place(rows, schema.frequency)
    lead = step - _history(rows, places, schema)[series]
    for name in (
        one.name for one in schema.covariates if one.role == "known" and not one.may_be_blank
    ):
        rows.blame(
            order[(lead >= 0) & (lead < schema.horizon) & pd.isna(rows.values[name])[order]],
            lambda row, name=name: f"{name} is empty, but must be known to forecast",  # type: ignore[misc]
        )
    rows.blame(
        order[(step == length[series] - 1) & (lead < 0)],
        lambda row: (
            f"no future rows follow. Add rows with {', '.join(known)} filled in and "
            f"{', '.join(rows.columns.target)} empty"
        ),
    )


def left_out(rows: Rows) -> tuple[str, ...]:
    """Returns a sentence on the faulty series, if there are any. If all are, it refuses."""
    if not len(rows):
        raise ValueError("The table has no rows.")
    if not rows.faults:
        return ()
    names = series_names(rows.ids)
    faults = [
        fault + f" (series {names[series]})" * bool(names[series])
        for series, fault in rows.faults.items()
    ]
    if not rows.is_sound().any():
        raise ValueError(f"In the table, {faults[0]}.")
    return (listing(f"Cannot use {len(faults):,} of {len(names):,} series", faults),)


def _new_labels(rows: Rows, schema: "Schema", forecasting: bool) -> tuple[str, ...]:
    """Returns a sentence on each column whose new labels, perhaps mistyped, count as unknown."""
    faults, used = [], rows.is_sound() & (forecasting | rows.has_target())
    for covariate in schema.covariates:
        # A new id is a new item, which is what a model learns the unknown label for.
        if covariate.is_numeric or covariate.name in rows.columns.id:
            continue
        is_new = (covariate.numbers(rows.values[covariate.name]) == 0) & used
        if is_new.any():
            row = int(is_new.argmax())
            faults.append(
                f"In {rows.place(row)}, {rows.quote(row, [covariate.name])} is new to the model, "
                f"and counts as unknown ({is_new.sum():,} such cells). Mend it, or train anew."
            )
    return tuple(faults)


def _history(rows: Rows, places: _Places, schema: "Schema") -> np.ndarray:
    """Each series' steps before its forecast: as a rule, those up to its last target."""
    order, series, step, anchor, length = places
    seen = rows.has_target()[order]
    history = np.zeros(len(anchor), int)
    np.maximum.at(history, series[seen], step[seen] + 1)
    if not seen.any():
        return history
    latest = rows.times.wall[order[seen]].max(keepdims=True)
    now = np.floor(schema.frequency.steps(anchor, latest) + SLACK).astype(int) + 1
    # Empty rows that are too many to be the future, and are past for other series, are missing.
    history = np.maximum(history, np.minimum(now, length - schema.horizon))
    if schema.absent == "zero":  # An item that has not sold lately has no recent rows.
        first_future = np.full(len(anchor), np.iinfo(int).max)
        future = step >= history[series]
        np.minimum.at(first_future, series[future], step[future])
        history = np.maximum(history, np.minimum(now, first_future))
    return np.asarray(history)


def _fill(column: np.ndarray, cells: np.ndarray, numbers: np.ndarray, mean: bool = True) -> None:
    """The two rows of an hour that came twice are merged, so that their order does not matter."""
    column[cells] = numbers
    second = np.flatnonzero(np.diff(cells) == 0) + 1
    low, high = (pick(numbers[second - 1], numbers[second]) for pick in (np.fmin, np.fmax))
    column[cells[second]] = (low + high) / 2 if mean else high
