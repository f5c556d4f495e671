"""Gathers the rows of a log, or uneven readings, into one row for each period."""

import datetime
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from kseq.tasks.forecast.data.parsing.times import Times
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.panel import sentence_listing, series_names
from kseq.tasks.forecast.data.series.rows import Rows
from kseq.tasks.forecast.data.timing.frequency_inference import starts_a_run
from kseq.tasks.forecast.data.timing.opening_hours import always_blank
from kseq.tasks.forecast.data.timing.periods import Periods
from kseq.tasks.forecast.data.timing.unfinished import coverage

ADVICE = (
    "for a log or uneven readings, give --aggregate sum, mean or last "
    '(in Python, aggregate="sum" and so on)'
)
"""The end of each refusal that `aggregate` would mend."""

UNFINISHED = "The rows end before the last"
"""The start of the warning of an unfinished period."""

_MAX_BLANK_SHARE = 0.1  # With more of its cells empty, a period's sum is missing.
_MIN_ROW_SHARE = 0.85  # A short month has this share of the usual rows, with no outage.
_SORTED_SHARE = 0.9


def aggregated(rows: Rows, schema: Schema, forecasting: bool = False) -> Rows:
    """Returns a row for each period in which a usable series has rows.

    The targets are combined as `schema.aggregate` says. Other numbers are averaged, or with "last"
    the last is taken. Labels give way to the commonest.
    """
    how, periods = schema.aggregate, Periods.of(schema.frequency, schema.due)
    order = _in_time_order(rows, periods) if how == "last" else rows.usable_order()
    if not len(order):
        return rows
    number, series = periods.number(rows.times.wall[order]), rows.series[order]
    is_first = starts_a_run(number, series)
    group, number = is_first.cumsum() - 1, number[is_first]

    values: dict[str, Any] = {}
    for name, cells in rows.values.items():
        if isinstance(cells, pd.Categorical):
            values[name] = _commonest(cells[order], group)
        else:
            method = how if how == "last" or name in rows.columns.target else "mean"
            method = "last" if name in rows.columns.static else method
            grouped = pd.Series(cells[order], dtype="float64").groupby(group)
            values[name] = np.where(grouped.count() > 0, grouped.agg(method), np.nan)

    kept, now = np.ones(len(number), bool), None
    if how == "sum" and rows.has_target()[order].any():
        kept, last = _mend_sums(rows, schema, order, group, number, values, forecasting)
        now = periods.time(last)
    firsts = order[is_first][kept]
    merged_into = np.full(len(rows), -1)
    merged_into[order] = np.where(kept, kept.cumsum() - 1, -1)[group]
    times = _period_times(rows.times.take(firsts), periods.time(number[kept]))
    values = {name: cells[kept] for name, cells in values.items()}
    return rows.merged(firsts, times, values, merged_into, now)


def _mend_sums(
    rows: Rows,
    schema: Schema,
    order: np.ndarray,
    group: np.ndarray,
    number: np.ndarray,
    sums: dict[str, np.ndarray],
    forecasting: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Empties the `sums` that lack a part of their period, so that none reads as a slump.

    `group` has the index in `sums` of each row in `order`, and `number` each group's period.

    Returns:
        A mask of the groups to keep, and the number of each series' last finished period.
    """
    periods, size = Periods.of(schema.frequency, schema.due), len(rows.ids)
    wall, series, filled = rows.times.wall[order], rows.series[order], rows.has_target()[order]
    first, last, regular = coverage(periods, wall[filled], series[filled], size)
    latest = np.full(size, np.iinfo(int).min)
    np.maximum.at(latest, series[filled], wall[filled])
    had_target = np.bincount(group, filled) > 0
    is_closed = always_blank(wall, series, filled) & had_target[group] & rows.times.dated
    # Empty rows after a series' last target are future rows, so their period is still going on.
    is_future = ~filled & ~is_closed & (wall > latest[series])
    np.minimum.at(last, series[is_future], number[group[is_future]] - 1)

    owner = series[np.append(True, np.diff(group) > 0)]
    unfinished = number > last[owner]
    counts = pd.Series(np.bincount(group))
    is_short = (counts < _MIN_ROW_SHARE * counts.groupby(owner).transform("median")).to_numpy()
    has_outage = is_short & regular[owner] & (schema.absent == "missing")
    for name in rows.columns.target:
        is_blank = np.isnan(rows.values[name][order]) & ~is_closed
        blank = np.bincount(group, is_blank) / np.bincount(group, ~is_closed)
        patchy = ((blank > _MAX_BLANK_SHARE) | has_outage) & (number < last[owner])
        sums[name][unfinished | patchy | (number < first[owner])] = np.nan
    # An unfinished period is forecast. As a row, it would ask for no other period to be.
    kept = ~unfinished | np.isin(owner, series[is_future])
    is_new = ~np.isin(owner, owner[kept])
    if schema.absent == "zero" and kept.any():  # A new item had no sales the period before.
        number[is_new], kept[is_new] = last[owner[is_new]], True
        for name in rows.columns.target:
            sums[name][is_new] = 0
    else:
        fault = f"its series has no finished {periods.frequency} to sum. Give more rows"
        rows.mark_faulty(order[is_new[group]], lambda row: fault)
    if forecasting and len(cut := np.unique(owner[unfinished & had_target])):
        lead = (
            f"{UNFINISHED} {periods.frequency} does, so it is forecast and not "
            "read. If it is over, add a row with 0 at its end"
        )
        warnings.warn(sentence_listing(lead, series_names(rows.ids.iloc[cut])), stacklevel=2)
    return kept, last


def _in_time_order(rows: Rows, periods: Periods) -> np.ndarray:
    """Returns the usable rows by series and time, and those of one time in the table's direction.

    If that decides which row of a period is last, a series in no order is marked as faulty.
    """
    usable = np.flatnonzero(rows.is_usable())
    usable = usable[np.argsort(rows.series[usable], kind="stable")]
    series, wall, size = rows.series[usable], rows.times.wall[usable], len(rows.ids)
    instant = wall - (0 if rows.times.utc_offset is None else rows.times.utc_offset[usable])
    moves = np.sign(np.diff(instant)) * (np.diff(series) == 0)
    up, down = (np.bincount(series[1:], moves == sign, size) for sign in (1, -1))
    number = periods.number(wall)
    by_time = np.lexsort((np.where((down > up)[series], -usable, usable), instant, number, series))
    order, series, instant, number = (a[by_time] for a in (usable, series, instant, number))

    is_last = np.append((np.diff(number) != 0) | (np.diff(series) != 0), True)
    last = np.flatnonzero(is_last)[is_last.cumsum() - is_last]
    targets = (rows.values[name] for name in rows.columns.target)
    differs = [abs(y[order] - y[order[last]]) > 0 for y in targets]
    shuffled = np.maximum(up, down) < _SORTED_SHARE * (up + down)
    rows.mark_faulty(
        order[(instant == instant[last]) & np.any(differs, axis=0) & shuffled[series]],
        lambda row: (
            f"{rows.cite(row, rows.columns.time)} is the time of another row too, and the rows are "
            "not in order of time, so the last is unknown: sort them"
        ),
    )
    return np.asarray(order[rows.is_usable()[order]])


def _commonest(labels: pd.Categorical, group: np.ndarray) -> pd.Categorical:
    """Returns each group's commonest label, and of several the first in the alphabet."""
    labels = labels.reorder_categories(labels.categories.sort_values())
    size, codes = len(labels.categories), np.full(group[-1] + 1, -1)
    pairs, counts = np.unique((group * size + labels.codes)[labels.notna()], return_counts=True)
    pairs = pairs[np.argsort(-counts, kind="stable")]
    groups, best = np.unique(pairs // max(size, 1), return_index=True)
    codes[groups] = pairs[best] % max(size, 1)
    return pd.Categorical.from_codes(codes, labels.categories)


def _period_times(times: Times, wall: np.ndarray) -> Times:
    """Returns the times of periods' first rows, moved to the periods' own times `wall`."""
    if times.zone is None or isinstance(times.zone, datetime.timezone):
        return replace(times, wall=wall)
    # The clocks may have changed between the start of a period and its first row.
    local = pd.DatetimeIndex(wall.astype("datetime64[s]"))
    local = local.tz_localize(times.zone, np.ones(len(wall), bool), nonexistent="shift_forward")
    offsets = local.tz_localize(None).asi8 - local.asi8
    return replace(times, wall=wall, utc_offset=None if times.utc_offset is None else offsets)
