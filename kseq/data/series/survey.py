"""What `Forecaster.for_data` finds out from the training table."""

import datetime
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kseq.data.series.cells import is_labels
from kseq.data.series.columns import Columns, Names, as_names
from kseq.data.series.frequency import Frequency
from kseq.data.series.grid import lay_out, settle
from kseq.data.series.holidays import Holidays
from kseq.data.series.panel import Panel
from kseq.data.series.rows import Rows
from kseq.data.series.schema import Covariate, Schema
from kseq.data.series.seasons import MAX_CONTEXT, calendar_seasons, measured_seasons
from kseq.data.series.table import Tables, find_column, plain_name
from kseq.data.series.times import DAY, SERIAL_DAYS

CALENDAR = ("time_of_day", "weekday", "month")
FEWEST_VALUES = 8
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
    strict: bool = False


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
    columns = replace(columns, timezone=columns.timezone or _zone(rows))
    if not rows.is_sound().any():
        settle(rows, wishes.strict)
    schema = Schema(
        columns,
        Frequency.named(wishes.frequency) if wishes.frequency else _frequency(rows),
        covariates=_covariates(rows),
        **settings,
    )
    with warnings.catch_warnings(action="ignore"):  # `fit` names the faulty series.
        panel = lay_out(rows, schema, forecasting=False, strict=wishes.strict)
    series = [panel.target(one) for one in np.flatnonzero(panel.history).tolist()]
    if (count := sum(np.isfinite(one).sum() for one in series)) < FEWEST_VALUES:
        raise ValueError(
            f"The table has {count} values of {', '.join(columns.target)}, too few to learn from. "
            f"It takes at least {FEWEST_VALUES}."
        )
    if 2 * count < panel.history.sum():
        warnings.warn(
            f"With a row for each {schema.frequency}, {1 - count / panel.history.sum():.0%} of the "
            "steps have no target. Check the times, or set the frequency, or absent to zero.",
            stacklevel=3,
        )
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
        **_target_facts(series),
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
    steps, name = rows.times.wall[order], rows.columns.time[0]
    may_be_dates = SERIAL_DAYS[0] <= steps.min() and steps.max() < SERIAL_DAYS[1]
    if may_be_dates and not rows.times.dated and "step" not in name.lower():
        warnings.warn(
            f"In the column {name}, numbers such as {steps[0]} are taken for step numbers. If they "
            "are a spreadsheet's dates, name the column date; if not, name it step.",
            stacklevel=1,
        )
    return frequency


def _covariates(rows: Rows) -> tuple[Covariate, ...]:
    # Future rows must not reach the scaling.
    past = np.any([np.isfinite(rows.values[name]) for name in rows.columns.target], axis=0)
    past &= rows.is_sound()
    covariates = []
    for role in ("past", "known", "static"):
        for name in getattr(rows.columns, role):
            cells = pd.Series(rows.values[name][past]).dropna()
            if cells.empty and past.any():
                raise ValueError(f"The column {name} is empty wherever the target is not.")
            if isinstance(cells.dtype, pd.CategoricalDtype):
                labels = set(cells)
                if role != "static" and len(labels) > max(20, len(cells) / 2):
                    warnings.warn(
                        f"The column {name} is taken for labels, but most differ, such as "
                        f"{min(labels)!r}. If they are numbers, remove their units.",
                        stacklevel=4,
                    )
                if role == "known" and len(cells) < (1 - _BLANK_SHARE) * past.sum():
                    labels.add("")
                covariates.append(Covariate(name, role, categories=tuple(sorted(labels))))
            else:
                cells = cells.sort_values()  # So that the sums do not depend on the rows' order.
                deviation = float(np.float32(cells.std(ddof=0) if cells.nunique() > 1 else 1))
                covariates.append(Covariate(name, role, float(np.float32(cells.mean())), deviation))
    return tuple(covariates)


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


def _target_facts(series: Sequence[np.ndarray]) -> dict[str, Any]:
    values = [one[~np.isnan(one)] for one in series]
    sizes = [abs(one).mean(dtype="float64") for one in values if one.any()]
    unsigned = np.array([not (one < 0).any() for one in values])
    counts = unsigned & [not (one % 1).any() for one in values]
    return {
        "typical": float(np.float32(np.median(sizes or [1]))),
        "counts": bool(counts.all()),
        "floor": "all" if unsigned.all() else "counts" if counts.any() else "none",
    }
