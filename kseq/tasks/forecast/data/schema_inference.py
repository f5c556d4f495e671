"""Infers a forecaster's schema from its training table, for `Forecaster.for_data`."""

import datetime
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kseq.data.incomplete import IncompleteError
from kseq.data.tables import normalize_column_name
from kseq.tasks.forecast.data.cleaning import cleaned_targets
from kseq.tasks.forecast.data.hashing import hashed_label
from kseq.tasks.forecast.data.parsing.columns import Columns, Names, as_names
from kseq.tasks.forecast.data.parsing.numbers import is_categorical
from kseq.tasks.forecast.data.parsing.table import (
    ARRAY_COLUMNS,
    Tables,
    as_table,
    find_column,
    is_arrays,
)
from kseq.tasks.forecast.data.payments import has_payments
from kseq.tasks.forecast.data.schema import Covariate, Schema
from kseq.tasks.forecast.data.series.aggregation import aggregated
from kseq.tasks.forecast.data.series.datasets import in_memory
from kseq.tasks.forecast.data.series.empty_steps import (
    MOSTLY_EMPTY,
    cause_of_empty_steps,
    empty_share,
)
from kseq.tasks.forecast.data.series.grid import (
    build_panel,
    describe_faulty_series,
    mark_outlying_times,
)
from kseq.tasks.forecast.data.series.panel import Panel
from kseq.tasks.forecast.data.series.rows import Rows
from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.frequency import Frequency
from kseq.tasks.forecast.data.timing.frequency_inference import infer_frequency
from kseq.tasks.forecast.data.timing.holidays import Holidays
from kseq.tasks.forecast.data.timing.periods import Periods, infer_periods
from kseq.tasks.forecast.data.timing.seasons import (
    MAX_CONTEXT,
    calendar_pair,
    calendar_seasons,
    measured_seasons,
)
from kseq.tasks.forecast.data.traced.month_days import AMPLE_CONTEXT, SHORTEST_CONTEXT

CALENDAR = ("time_of_day", "weekday", "month")
MIN_TARGET_VALUES = 8
SMALL_TABLE = 10_000
"""With fewer targets than this, a model starts from the pretrained forecaster by default."""

_MAX_EMPTY_SHARE = 0.9  # With more of the steps empty, the times are probably misread.
_BLANK_SHARE = 0.1  # With more empty cells than this, "" is a category of a known column.


@dataclass(frozen=True)
class SchemaOptions:
    """The arguments of `Forecaster.for_data` that guide how a schema is inferred.

    `frequency`, `seasons`, `context` and `calendar` are inferred from the table if left as `None`.
    `min_values` is the fewest targets that a table must have. Without training, 1 is enough.
    `pretrained` says whether the model starts from a pretrained network, which gains from a longer
    context. With `None`, it does so if the table is small.
    """

    categorical: Names = ()
    frequency: str | None = None
    seasons: Sequence[int] | None = None
    context: int | None = None
    calendar: Names | None = None
    country: str | None = None
    holidays_until: int | None = None
    strict: bool = True
    min_values: int = MIN_TARGET_VALUES
    pretrained: bool | None = False


def schema_for_data(
    data: object,
    roles: Mapping[str, Names | None],
    formats: Mapping[str, object],
    timezone: str | None,
    options: SchemaOptions,
    **settings: Any,
) -> Schema:
    """Infers the schema of a table, a path, arrays or a dataset.

    `roles` names the columns, `formats` holds options of `read_table`, and the rest is as for
    `infer_schema`.
    """
    data, _ = in_memory(data)
    if is_arrays(data):
        roles = {**roles, **ARRAY_COLUMNS}
    names = {role: as_names(columns) for role, columns in roles.items()}
    table = as_table(data, [name for role in names for name in names[role]])
    table = table.copy(deep=False)  # The caller's `attrs` stay as they are.
    table.attrs |= {name: flag for name, flag in formats.items() if flag is not None}
    return infer_schema(table, Columns.from_table(table, names, timezone), options, **settings)


def infer_schema(
    table: pd.DataFrame, columns: Columns, options: SchemaOptions, **settings: Any
) -> Schema:
    """Infers the schema of a training table. `settings` are `Schema` fields, such as `horizon`."""
    seasons, context = options.seasons, options.context
    declared = {normalize_column_name(name) for name in as_names(options.categorical)}
    if unknown := declared - set(map(normalize_column_name, columns.covariates)):
        raise ValueError(f"{min(unknown)} is called categorical, but is not known, past or static.")
    categorical = {name for name in columns.covariates if normalize_column_name(name) in declared}
    categorical |= set(columns.covariates) & set(columns.id)
    categorical |= {name for name in columns.covariates if is_categorical(find_column(table, name))}
    aggregate = settings.get("aggregate")
    rows = Rows(Tables({"": table}), columns, categorical, is_log=bool(aggregate))
    for name in sorted(categorical - {*columns.id, *columns.static}):
        if normalize_column_name(name) not in declared:
            _check_for_units(rows, name)
    columns = replace(columns, timezone=columns.timezone or _infer_timezone(rows))
    mark_outlying_times(rows)
    if not rows.is_usable().any():
        describe_faulty_series(rows)
    settings["absent"] = settings.get("absent") or ("zero" if aggregate == "sum" else "missing")
    frequency, due = _steps(rows, options.frequency, aggregate, settings["absent"])
    schema = Schema(columns, frequency, due=due, spelling=rows.spelling, **settings)
    steps = aggregated(rows, schema) if aggregate and columns.covariates else rows
    schema = replace(schema, covariates=_infer_covariates(steps))
    panel = build_panel(rows, schema, forecasting=False)
    schema = replace(schema, frequency=panel.frequency)
    if options.strict:  # Otherwise `fit` warns of the faults.
        require_no_faults(panel)
    series = [panel.target(i) for i in np.flatnonzero(panel.history).tolist()]
    if (count := sum(np.isfinite(y).sum() for y in series)) < options.min_values:
        if not count:
            raise ValueError(f"The table has no values of {', '.join(columns.target)}.")
        raise ValueError(
            f"The table has {count} values of {', '.join(columns.target)}, too few to learn from. "
            f"It takes at least {options.min_values}."
        )
    if (empty := empty_share(panel, count)) > MOSTLY_EMPTY:
        message = (
            f"With a row for each {schema.frequency}, {empty:.0%} of the steps have no target. "
            + cause_of_empty_steps(rows, schema, panel)
        )
        if empty > _MAX_EMPTY_SHARE and not options.frequency:
            raise ValueError(f"{message} To take the table as it is, name its --frequency.")
        warnings.warn(message, stacklevel=3)
    length = int(np.quantile([len(y) for y in series], 0.75))
    monthly = (context or AMPLE_CONTEXT) >= SHORTEST_CONTEXT and has_payments(schema, panel)
    schema = replace(schema, monthly=monthly)
    if seasons is not None:
        seasons = np.atleast_1d(seasons).astype(int).tolist()
    else:
        # Glitches can hide a season or feign one, but a season's own peaks must not pass for them.
        guess = _seasons(schema.frequency, series, length)
        guessed = replace(schema, seasons=guess, context=max(guess, default=1))
        seasons = _seasons(schema.frequency, cleaned_targets(guessed, panel), length)
        seasons = [season for season in seasons if season <= (context or season)]
    first, last = panel.anchor.min(), panel.wall_times(np.arange(len(panel)), panel.length).max()
    pretrained = bool(count < SMALL_TABLE) if options.pretrained is None else options.pretrained
    if context is None:
        context = _default_context(seasons, schema.horizon, length)
        context = max(context, pretrained * _pretrained_context(schema, seasons, length))
        context = max(context, monthly * AMPLE_CONTEXT)
    schema = replace(
        schema,
        seasons=tuple(sorted(set(seasons))),
        context=context,
        pretrained=pretrained,
        calendar=_calendar_features(panel, options.calendar),
        holidays=_holidays(options.country, schema.frequency, first, last, options.holidays_until),
    )
    return replace(schema, **target_statistics(cleaned_targets(schema, panel)))


def require_no_faults(panel: Panel) -> None:
    """Raises `IncompleteError` if a part of the training table cannot be used."""
    if panel.faults:
        raise IncompleteError(
            f"{' '.join(panel.faults)} To train on the rest, give --no-strict (in Python, "
            "strict=False)."
        )


def _check_for_units(rows: Rows, name: str) -> None:
    """Raises `ValueError` if a column of labels looks like measurements, such as 21.5 kg.

    As labels, they would mean nothing to the model.
    """
    labels = rows.values[name]
    measured = labels.categories[labels.categories.str.fullmatch(r"\D{0,4}\d[\d.,]*\D*")]
    if len(measured) > max(20, labels.notna().sum() / 2):
        row = int(labels.isin(measured).argmax())
        raise ValueError(
            f"In the table, {rows.location(row)}: {rows.cite(row, [name])} is not a number, and "
            "most cells of its column differ. Remove their units, or call the column categorical."
        )


def _infer_timezone(rows: Rows) -> str | None:
    """Returns the name of the times' zone, or `None` if they have no named zone.

    The schema stores it, so that the same instants in another zone give the same forecast.
    """
    zone = rows.times.zone
    return getattr(zone, "key", "UTC" if zone is datetime.UTC else None)


def _steps(rows: Rows, name: str | None, aggregate: str | None, absent: str) -> Periods:
    """Returns the frequency with that name or else that of the rows, and when rows are due."""
    frequency = Frequency.from_name(name) if name else None
    order = rows.usable_order()
    wall, series, dated = rows.times.wall[order], rows.series[order], rows.times.dated
    if aggregate:
        periods = infer_periods(wall, series, dated, aggregate, frequency)
    else:
        frequency = frequency or infer_frequency(wall, series, dated, absent == "zero")
        periods = Periods(frequency) if frequency else None
    if periods is None and not dated:
        return Periods(Frequency("step"))
    if periods is None:
        raise ValueError(
            "No series in the table has two different times, so its time step is unknown. "
            'Give --frequency (in Python, frequency=), such as "day".'
        )
    return periods


def _infer_covariates(rows: Rows) -> tuple[Covariate, ...]:
    """Returns each covariate with its mean and deviation, or with its categories."""
    # Future rows must not leak into the scaling statistics.
    past = rows.has_target() & rows.is_usable()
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
    """Returns the calendar's seasons or, if none apply, those found by autocorrelation."""
    by_calendar = calendar_seasons(frequency.seasonal_periods(), length) if frequency.dated else ()
    return by_calendar or measured_seasons(series, length)


def _default_context(seasons: Sequence[int], horizon: int, length: int) -> int:
    """Returns a context of whole seasons: enough to average over, but short for short series."""
    shortest, longest = max(1, min(seasons, default=1)), max([1, *seasons])
    steps = min(max(2 * longest, 8 * shortest, 3 * horizon, 32), max(length // 2, longest))
    return max(longest, min(-(-steps // shortest), MAX_CONTEXT // shortest) * shortest)


def _pretrained_context(schema: Schema, seasons: Sequence[int], length: int) -> int:
    """Returns a context of a few of the longest seasons, or of the series with room to grow."""
    by_calendar = calendar_pair(schema.frequency) if schema.frequency.dated else ()
    longest = max([*by_calendar, *seasons], default=1)
    return min(max(128, 3 * length // 2), max(256, 4 * longest), 2048)


def _calendar_features(panel: Panel, requested: Names | None) -> tuple[str, ...]:
    """Returns the `requested` calendar features, or by default those that the data can teach."""
    frequency = panel.frequency
    if requested is not None:
        if set(as_names(requested)) - set(CALENDAR if frequency.dated else ()):
            raise ValueError(f"calendar takes {', '.join(CALENDAR)}, for dates; got {requested!r}.")
        return as_names(requested)
    if not frequency.dated:
        return ()
    days = (panel.wall_times(np.arange(len(panel)), panel.history).max() - panel.anchor.min()) / DAY
    # A cycle that was seen only once would pass for a trend, and be learnt by heart.
    useful = (
        frequency.seconds < DAY and days >= 2,
        frequency.seconds < 7 * DAY and days >= 14,
        frequency.seconds < 365 * DAY and days >= 730,
    )
    return tuple(name for name, is_useful in zip(CALENDAR, useful, strict=True) if is_useful)


def _holidays(
    country: str | None, frequency: Frequency, first: int, last: int, until: int | None
) -> Holidays | None:
    """Returns a country's holidays for data from time `first` to `last`, or `None` without one."""
    if not country:
        if until:
            raise ValueError("holidays_until needs a country.")
        return None
    if not frequency.dated or frequency.seconds > 31 * DAY:
        raise ValueError(f"Holidays need dates at most a month apart, not a row a {frequency}.")
    first_year, last_year = np.array([first, last], "datetime64[s]").astype("datetime64[Y]")
    return Holidays.for_country(country, first_year.item().year - 1, last_year.item().year, until)


def target_statistics(series: Sequence[np.ndarray]) -> dict[str, Any]:
    """Returns the `Schema` fields that describe the targets: `typical`, `counts` and `floor`."""
    values = [y[~np.isnan(y)] for y in series]
    sizes = [abs(y).mean(dtype="float64") for y in values if y.any()]
    unsigned = np.array([not (y < 0).any() for y in values])
    counts = unsigned & [not (y % 1).any() for y in values]
    return {
        "typical": float(np.float32(np.median(sizes or [1]))),
        "counts": bool(counts.all()),
        "floor": "all" if unsigned.all() else "counts" if counts.any() else "none",
    }
