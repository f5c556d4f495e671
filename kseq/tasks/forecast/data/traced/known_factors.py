"""A log-linear model of how the known columns scale a series, for a forecast without networks.

`known_features` and `log_factors` run on NumPy and in a model's graph: see `kseq.text.ops`.
"""

import numpy as np

from kseq.tasks.forecast.data.schema import Covariate, Schema
from kseq.tasks.forecast.data.series.windows import Span
from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.holidays import step_days
from kseq.text import ops
from kseq.text.ops import Tensor

_MAX_CATEGORIES = 12
_MAX_DEVIATIONS, _MAX_LOG_FACTOR = 10.0, 3.0
_MAX_PAIRS, _NEWTON_STEPS, _RIDGE = 20_000, 8, 1.0


def num_features(schema: Schema) -> int:
    """Returns the number of `known_features`."""
    return sum(_width(column) for column in schema.covariates if column.role == "known")


def known_features(schema: Schema, values: Tensor, seen: Tensor) -> Tensor | None:
    """Returns the known columns, standardised or one-hot, shape `(batch, steps, features)`."""
    columns = {i: column for i, column in enumerate(schema.covariates, 1) if column.role == "known"}
    features = []
    if numeric := [i for i, column in columns.items() if column.is_numeric]:
        mean = np.array([columns[i].mean for i in numeric], "float32")
        deviation = np.array([columns[i].deviation for i in numeric], "float32")
        cells, is_seen = (x[:, :, numeric[0] : numeric[-1] + 1] for x in (values, seen))
        standard = ops.clip((cells - mean) / deviation, -_MAX_DEVIATIONS, _MAX_DEVIATIONS)
        features.append(standard * is_seen)
    for i in (i for i in columns if i not in numeric):
        codes = np.arange(1, _width(columns[i]) + 1, dtype="float32")
        features.append(ops.maximum(1.0 - ops.abs(values[:, :, i : i + 1] - codes), 0.0))
    return ops.concatenate(features, axis=2) if features else None


def log_factors(known: Tensor, slopes: Tensor) -> Tensor:
    """Returns the log of the factor that `known_features` give each step, `(batch, steps)`."""
    return ops.clip(ops.sum(known * slopes, axis=2), -_MAX_LOG_FACTOR, _MAX_LOG_FACTOR)


def find_slopes(schema: Schema, span: Span) -> np.ndarray:
    """Returns the slope of the log of the target on each of the `known_features`.

    It fits how a step and the one a season earlier share their sum, so that neither the level nor
    the season is credited to a column (conditional Poisson regression: Hausman et al. 1984).
    Holidays have their own factors, and are left out.
    """
    panel, (series, origins, _) = span.panel, span.sample(1, _MAX_PAIRS)
    steps = origins[:, None] - np.array([0, schema.season])
    rows = panel.cut(series, steps)
    known = known_features(schema, np.nan_to_num(rows), np.isfinite(rows))
    assert known is not None
    usable = rows[..., 0].min(axis=1) >= 0  # It is false if one is missing.
    if schema.holidays:
        days = panel.wall_times(series[:, None], steps).ravel() // DAY
        kinds = schema.holidays.kinds_at(days, step_days(schema.frequency))
        usable &= ~kinds.reshape(steps.shape).any(axis=1)
    targets = np.where(usable[:, None], rows[..., 0], 0).astype("float64")
    sizes = np.bincount(series, targets.sum(axis=1)) / np.maximum(np.bincount(series, usable), 1)
    targets /= sizes[series, None] + 1e-30  # So each series counts by its length alone.
    changes, sums = known[:, 0] - known[:, 1], targets.sum(axis=1)
    slopes = np.zeros(changes.shape[1])
    for _ in range(_NEWTON_STEPS):
        shares = 0.5 + 0.5 * np.tanh(0.5 * changes @ slopes)
        gradient = changes.T @ (targets[:, 0] - shares * sums) - _RIDGE * slopes
        curvature = (changes.T * sums * shares * (1 - shares)) @ changes
        slopes += np.linalg.solve(curvature + _RIDGE * np.eye(len(slopes)), gradient)
    return slopes


def _width(column: Covariate) -> int:
    return (
        1 if column.is_numeric else int(np.clip(len(column.categories or ()), 1, _MAX_CATEGORIES))
    )
