"""Estimates how much each holiday scales a series, in closed form and from as few as one."""

import numpy as np
import pandas as pd

from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.windows import Span
from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.holidays import MIN_POSITIVE_SHARE, step_days

_MAX_SERIES, _MAX_CATEGORIES = 200, 32
_WEEKS = np.array([-3, -2, -1, 1, 2, 3])  # A day is compared with its weekday in these weeks.
_MIN_ORDINARY = 14  # With fewer ordinary days, the noise is unknown.
_MAX_FACTOR = 50.0


def holiday_factors(schema: Schema, span: Span) -> tuple[np.ndarray, np.ndarray]:
    """Returns the factor of each kind of step in `Holidays.kinds_at`, and how often it was seen.

    Each day's total is divided by what the same weekday had in the weeks around it. A holiday's
    mean ratio is shrunk towards that of all holidays, and that towards 1, by how it compares with
    the ratios of ordinary days (empirical Bayes: Efron and Morris 1975). The steps before holidays
    are a group of their own, and so are those after. All series share the factors.
    """
    assert schema.holidays
    size = schema.holidays.num_kinds
    series = np.flatnonzero(span.panel.history)
    tables = [_daily(schema, span, n) for n in series[:: -(-len(series) // _MAX_SERIES)].tolist()]
    # Series that share a day share its weather too, so the day is one piece of evidence.
    days = pd.concat(tables).groupby(level=0).sum().query("expected > 0")
    ratios = (days["actual"] / days["expected"]).to_numpy()
    kinds = schema.holidays.kinds_at(days.index.to_numpy(int), step_days(schema.frequency))
    factors, counts = np.ones(size), np.bincount(kinds, minlength=size)
    if counts[0] < _MIN_ORDINARY:
        return factors, np.zeros(size)
    ordinary = ratios[kinds == 0]
    effects = np.bincount(kinds, ratios - ordinary.mean(), size) / np.maximum(counts, 1)
    for group in (slice(first, None, 3) for first in (1, 2, 3)):
        factors[group] += _shrunk(effects[group], counts[group], ordinary.var() + 1e-6)
    return np.clip(factors, 0, _MAX_FACTOR), counts


def _shrunk(effects: np.ndarray, counts: np.ndarray, noise: float) -> np.ndarray:
    """Returns the posterior means of effects that are each the mean of `counts` noisy ratios."""
    seen = counts > 0
    if not seen.any():
        return np.zeros(len(effects))
    errors, values = noise / counts[seen], effects[seen]
    # The variance between holidays counts only as far as it exceeds chance by a standard error.
    chance = errors.mean() * (1 + np.sqrt(2 / max(len(values) - 1, 1)))
    between = max(values.var(ddof=1) - chance, 0) if len(values) > 1 else 0
    # One strong holiday among many weak ones is not chance either, nor typical of the others.
    own = np.maximum(between, (values - np.median(values)) ** 2 - 9 * errors)
    weights = 1 / (errors + own)
    pooled = np.average(values, weights=weights)
    pooled *= max(0, 1 - 2 / (weights.sum() * pooled**2 + 1e-12))
    shrunk = np.full(len(effects), pooled)
    shrunk[seen] += own * weights * (values - pooled)
    return shrunk


def _daily(schema: Schema, span: Span, series: int) -> pd.DataFrame:
    """Returns a series' `actual` and `expected` total by day, as shares of its mean."""
    assert schema.holidays
    panel, period = span.panel, step_days(schema.frequency)
    steps = np.arange(panel.history[series])
    first, end = (np.atleast_2d(edge)[:, series, None] for edge in (span.first, span.end))
    used = ((first <= steps) & (steps < end)).any(axis=0)
    if panel.weights is not None:
        used &= panel.weights[panel.start[series] + steps] > 0
    rows = panel.values[panel.start[series] + steps].astype("float64")
    actual = np.where(used, rows[:, 0], np.nan)
    if np.nansum(actual) <= MIN_POSITIVE_SHARE * np.nansum(abs(actual)):
        return pd.DataFrame({"actual": [], "expected": []})
    wall = panel.wall_times(np.array([series]), steps)
    days = wall // DAY
    is_ordinary = (schema.holidays.kinds_at(days, period) == 0) & ~np.isnan(actual)
    explained = _known_factors(schema, rows, days, is_ordinary)

    times = wall[:, None] + 7 * DAY * _WEEKS
    others = np.rint(panel.frequency.steps(panel.anchor[[series]], times)).astype(int)
    inside = (others >= 0) & (others < len(steps))
    usable = is_ordinary[others * inside] & inside
    nearby = np.where(usable, (actual / explained)[others * inside], 0)
    expected = explained * nearby.sum(axis=1) / np.maximum(usable.sum(axis=1), 1)
    table = pd.DataFrame({"actual": actual, "expected": expected}, days) / np.nanmean(actual)
    return table[usable.any(axis=1)].dropna().groupby(level=0).sum()


def _known_factors(
    schema: Schema, rows: np.ndarray, days: np.ndarray, is_ordinary: np.ndarray
) -> np.ndarray:
    """Returns the factor by which the known columns scale each step's day, by ridge regression.

    It learns from ordinary days, as the networks can. So a holiday's factor leaves out what a
    promotion or a column of working days explains, but includes the effect of a holiday flag.
    """
    columns = []
    for index in range(schema.width)[schema.known_columns or slice(0)]:
        covariate, cells = schema.covariates[index - 1], rows[:, index]
        if covariate.is_numeric:
            columns.append(np.nan_to_num((cells - covariate.mean) / covariate.deviation))
        else:
            codes = pd.Series(cells).value_counts().index[:_MAX_CATEGORIES]
            columns += [(cells == code).astype(float) for code in codes]
    if not columns or not is_ordinary.any():
        return np.ones(len(rows))
    features = pd.DataFrame(np.stack(columns, axis=1), days).groupby(level=0).mean()
    target = pd.Series(rows[is_ordinary, 0], days[is_ordinary]).groupby(level=0).mean()

    def local_mean(table: pd.DataFrame | pd.Series) -> np.ndarray:
        return np.asarray(table.rolling(35, center=True, min_periods=1).mean())

    # Both sides are taken relative to the weeks around them, so that a trend explains nothing.
    level, ordinary = local_mean(target), features.loc[target.index]
    ratios = np.divide(target.to_numpy(), level, out=np.ones(len(level)), where=level > 0) - 1
    means = pd.DataFrame(local_mean(ordinary), target.index)
    changes = ordinary.to_numpy() - means.to_numpy()
    slopes = np.linalg.solve(changes.T @ changes + np.eye(len(columns)), changes.T @ ratios)
    centred = features - means.reindex(features.index, method="nearest")
    return np.asarray(np.maximum(1 + (centred @ slopes).loc[days].to_numpy(), 0.1))
