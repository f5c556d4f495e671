"""What `Forecaster.for_data` finds out from the training table."""

import datetime
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kseq.data.incomplete import IncompleteError
from kseq.data.tables import plain_name
from kseq.tasks.forecast.data.columns import Columns, Names, as_names
from kseq.tasks.forecast.data.dates import DAY
from kseq.tasks.forecast.data.frequency import Frequency
from kseq.tasks.forecast.data.grid import lay_out, left_out
from kseq.tasks.forecast.data.hashing import hashed_label
from kseq.tasks.forecast.data.holidays import Holidays
from kseq.tasks.forecast.data.numbers import is_labels
from kseq.tasks.forecast.data.panel import Panel
from kseq.tasks.forecast.data.rows import Rows
from kseq.tasks.forecast.data.schema import Covariate, Schema
from kseq.tasks.forecast.data.seasons import MAX_CONTEXT, calendar_seasons, measured_seasons
from kseq.tasks.forecast.data.table import Tables, find_column

CALENDAR = ("time_of_day", "weekday", "month")
FEWEST_VALUES = 8
_MOST_EMPTY = 0.9  # With more of the steps empty, the times are probably misread.
_BLANK_SHARE = 0.1  # With more empty cells than this, a known column of labels means them.


@dataclass(frozen=True)
class Wishes:
    """Arguments of `Forecaster.for_data`. What is None is found."""

    categorical: Names = ()
    frequency: str | None = None
    seasons: Sequence[int] | None = None
    context: int | None = None
    calendar: Names | None = None
    country: str | None = None
    holidays_until: int | None = None
    strict: bool = True


def survey(table: pd.DataFrame, columns: Columns, wishes: Wishes, **settings: Any) -> Schema:
    """The schema of a table. `settings` are attributes of `Schema`, such as `horizon`."""
    seasons, context = wishes.seasons, wishes.context
    named = {plain_name(name) for name in as_names(wishes.categorical)}
    if strays := named - set(map(plain_name, columns.covariates)):
        raise ValueError(f"{min(strays)} is called categorical, but is not known, past or static.")
    labelled = {
        name for name in columns.covariates if plain_name(name) in named or name in columns.id
    }
    labelled |= {name for name in columns.covariates if is_labels(find_column(table, name))}
    rows = Rows(Tables({"": table}), columns, labelled)
    for name in sorted(labelled - {*columns.id, *columns.static}):
        if plain_name(name) not in named:
            _check_for_units(rows, name)
    columns = replace(columns, timezone=columns.timezone or _zone(rows))
    if not rows.is_sound().any():
        left_out(rows)
    schema = Schema(
        columns,
        Frequency.named(wishes.frequency) if wishes.frequency else _frequency(rows),
        covariates=_covariates(rows),
        spelling=rows.spelling,
        **settings,
    )
    panel = lay_out(rows, schema, forecasting=False)
    if wishes.strict:  # Otherwise `fit` names the faults.
        refuse_faults(panel)
    series = [panel.target(one) for one in np.flatnonzero(panel.history).tolist()]
    if (count := sum(np.isfinite(one).sum() for one in series)) < FEWEST_VALUES:
        raise ValueError(
            f"The table has {count} values of {', '.join(columns.target)}, too few to learn from. "
            f"It takes at least {FEWEST_VALUES}."
        )
    if (empty := 1 - count / panel.history.sum()) > 0.5:
        message = (
            f"With a row for each {schema.frequency}, {empty:.0%} of the steps have no target. "
            "Check the times for swapped days and months, or set the frequency, or absent to zero."
        )
        if empty > _MOST_EMPTY and not wishes.frequency:
            raise ValueError(message)
        warnings.warn(message, stacklevel=3)
    length = int(np.quantile([len(one) for one in series], 0.75))
    if seasons is not None:
        seasons = np.atleast_1d(seasons).astype(int).tolist()
    else:
        seasons = _seasons(schema.frequency, series, length)
        seasons = [season for season in seasons if season <= (context or season)]
    first, last = panel.anchor.min(), panel.wall(np.arange(len(panel)), panel.length).max()
    return replace(
        schema,
        seasons=tuple(sorted(set(seasons))),
        context=_context(seasons, schema.horizon, length) if context is None else context,
        calendar=_calendar(panel, wishes.calendar),
        holidays=_holidays(wishes.country, schema.frequency, first, last, wishes.holidays_until),
        **target_facts(series),
    )


def refuse_faults(panel: Panel) -> None:
    """Refuses to train on a table of which a part cannot be used."""
    if panel.faults:
        raise IncompleteError(
            f"{' '.join(panel.faults)} To train on the rest, give --no-strict (in Python, "
            "strict=False)."
        )


def _check_for_units(rows: Rows, name: str) -> None:
    """Measurements such as 21.5 kg would become labels that mean nothing to the model."""
    labels = rows.values[name]
    measured = labels.categories[labels.categories.str.fullmatch(r"\D{0,4}\d[\d.,]*\D*")]
    if len(measured) > max(20, labels.notna().sum() / 2):
        row = int(labels.isin(measured).argmax())
        raise ValueError(
            f"In the table, {rows.place(row)}: {rows.quote(row, [name])} is not a number, and most "
            "cells of its column differ. Remove their units, or call the column categorical."
        )


def _zone(rows: Rows) -> str | None:
    """Remembered, so that the same instants in another zone give the same forecast."""
    zone = rows.times.zone
    return getattr(zone, "key", "UTC" if zone is datetime.UTC else None)


def _frequency(rows: Rows) -> Frequency:
    order = rows.sound()
    frequency = Frequency.of(rows.times.wall[order], rows.series[order], rows.times.dated)
    if frequency is None:
        raise ValueError("No series in the table has two different times, so none can be learnt.")
    return frequency


def _covariates(rows: Rows) -> tuple[Covariate, ...]:
    # Future rows must not reach the scaling.
    past = rows.has_target() & rows.is_sound()
    covariates = []
    for role in ("past", "known", "static"):
        for name in getattr(rows.columns, role):
            cells = pd.Series(rows.values[name][past]).dropna()
            if cells.empty and past.any():
                raise ValueError(f"The column {name} is empty wherever the target is not.")
            if isinstance(cells.dtype, pd.CategoricalDtype):
                labels = _stored_labels(rows, name, role, past)
                if role == "known" and len(cells) < (1 - _BLANK_SHARE) * past.sum():
                    labels.add("")
                covariates.append(Covariate(name, role, categories=tuple(sorted(labels))))
            else:
                cells = cells.sort_values()  # So that the sums do not depend on the rows' order.
                deviation = float(np.float32(cells.std(ddof=0) if cells.nunique() > 1 else 1))
                covariates.append(Covariate(name, role, float(np.float32(cells.mean())), deviation))
    return tuple(covariates)


def _stored_labels(rows: Rows, name: str, role: str, past: np.ndarray) -> set[str]:
    """Returns a column's labels, with a hash for each that could identify a row or a series."""
    labels = rows.values[name]
    has_label = past & labels.notna()
    codes = labels.codes[has_label].astype("int64")
    if role == "static" or len(rows.ids) > 1:  # Count the series that hold a label, not the rows.
        codes = pd.unique(codes * len(rows.ids) + rows.series[has_label]) // len(rows.ids)
    holders = np.bincount(codes, minlength=len(labels.categories))
    return {
        label if count > 1 and name not in rows.columns.id else hashed_label(label)
        for label, count in zip(labels.categories, holders, strict=True)
        if count
    }


def _seasons(frequency: Frequency, series: Sequence[np.ndarray], length: int) -> tuple[int, ...]:
    by_calendar = calendar_seasons(frequency.cycles(), length) if frequency.dated else ()
    return by_calendar or measured_seasons(series, length)


def _context(seasons: Sequence[int], horizon: int, length: int) -> int:
    """Whole seasons, enough to average over, but no more than series usually have."""
    shortest, longest = max(1, min(seasons, default=1)), max([1, *seasons])
    wanted = min(max(2 * longest, 8 * shortest, 3 * horizon, 32), max(length // 2, longest))
    return max(longest, min(-(-wanted // shortest), MAX_CONTEXT // shortest) * shortest)


def _calendar(panel: Panel, asked: Names | None) -> tuple[str, ...]:
    frequency = panel.frequency
    if asked is not None:
        if set(as_names(asked)) - set(CALENDAR if frequency.dated else ()):
            raise ValueError(f"calendar takes {', '.join(CALENDAR)}, for dates; got {asked!r}.")
        return as_names(asked)
    if not frequency.dated:
        return ()
    days = (panel.wall(np.arange(len(panel)), panel.history).max() - panel.anchor.min()) / DAY
    # A cycle that was seen only once would pass for a trend, and be learnt by heart.
    useful = (
        frequency.seconds < DAY and days >= 2,
        frequency.seconds < 7 * DAY and days >= 14,
        frequency.seconds < 365 * DAY and days >= 730,
    )
    return tuple(name for name, wanted in zip(CALENDAR, useful, strict=True) if wanted)


def _holidays(
    country: str | None, frequency: Frequency, first: int, last: int, until: int | None
) -> Holidays | None:
    if not country:
        if until:
            raise ValueError("holidays_until needs a country.")
        return None
    if not frequency.dated or frequency.seconds > 31 * DAY:
        raise ValueError(f"Holidays need dates at most a month apart, not a row a {frequency}.")
    first_year, last_year = np.array([first, last], "datetime64[s]").astype("datetime64[Y]")
    return Holidays.of(country, first_year.item().year - 1, last_year.item().year, until)


def target_facts(series: Sequence[np.ndarray]) -> dict[str, Any]:
    """Returns the attributes of `Schema` that describe the targets."""
    values = [one[~np.isnan(one)] for one in series]
    sizes = [abs(one).mean(dtype="float64") for one in values if one.any()]
    unsigned = np.array([not (one < 0).any() for one in values])
    counts = unsigned & [not (one % 1).any() for one in values]
    return {
        "typical": float(np.float32(np.median(sizes or [1]))),
        "counts": bool(counts.all()),
        "floor": "all" if unsigned.all() else "counts" if counts.any() else "none",
    }
