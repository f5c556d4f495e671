"""Finds a lasting change of level in a context, and moves the steps before it to the new level.

On series whose level never jumped, a network learns to average its whole context. It would ignore
a true change for as long as the old level is in view. A levelled context is like those of training
again. The functions run on NumPy and in a model's graph: see `kseq.text.ops`.
"""

from typing import NamedTuple

import numpy as np

from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.stretches import history_at
from kseq.tasks.forecast.data.series.windows import Span
from kseq.tasks.forecast.data.timing.holidays import step_days
from kseq.tasks.forecast.data.traced.intervals import sum_over_time
from kseq.tasks.forecast.data.traced.known_factors import known_features
from kseq.text import ops
from kseq.text.ops import Tensor

NO_LIMIT = 1e9
"""The limit of a model that has not been trained. No score reaches it."""

_MIN_SPAN, _MIN_REACH = 6, 28  # In steps; see `_lengths`.
_MAX_CHANGES = 2
# A jump is unusual if it is clearer than any in training. But a few true jumps there must not hide
# all later ones, so it is enough to be this many times clearer than this share of the windows.
_MARGIN, _USUAL_SHARE = 2.0, 0.99
_MIN_LIMIT = 4.5  # Noise alone seldom scores more.
_FULL_EXCESS = 0.3  # A score counts fully once it is this share above its limit.
_GRADUAL, _SUDDEN = 0.4, 0.65  # The shares of a change that happen within a span of its step.
_UNDONE = 0.25  # A jump has ended if the last steps show this share of it, and holds at twice that.
_SLIGHT = 0.15  # The share of the level up to which a jump is slight.
_OFFSET = 0.25  # This share of a context's size is added to it, so that a zero has a logarithm.
_MIN_NOISE, _MAX_FACTOR = 0.003, 30.0
_REGRESSION_STEPS = 2
_MAX_WINDOWS, _BATCH_SIZE = 1000, 50
_TINY = 1e-30


class _Moments(NamedTuple):
    """The count, mean and variance of the residuals in some windows."""

    size: Tensor
    mean: Tensor
    variance: Tensor


class _Survey(NamedTuple):
    """How the level of a context moves. The scores are t-statistics (Welch 1947).

    Attributes:
        plain: The context without the effects of its known columns, shape `(batch, steps)`.
        jumps: The score of a sudden and lasting change at each step, in the same shape.
        gap: The score of the latest level against the one before, shape `(batch, 1)`.
    """

    plain: Tensor
    jumps: Tensor
    gap: Tensor


def levelled(
    schema: Schema, context: Tensor, seen: Tensor, known: Tensor | None, limits: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns the context without its unusual jumps, and how steady its level is then.

    Args:
        schema: The model's schema.
        context: The histories, shape `(batch, context)`. They are zero where `seen` is zero.
        seen: One where a value was observed, and zero elsewhere.
        known: The `known_features` of their steps, and perhaps of later ones.
        limits: The result of `find_limits`.

    Returns:
        The histories, of which those with no unusual jump are exactly as they were. And for each,
            shape `(batch, 1)`, 1 if its latest level is as near to the one before as in training,
            or 0 if it is far beyond, as after a gradual change.
    """
    if not _is_long_enough(schema):
        return context, ops.ones_like(context[:, :1])
    first = _survey(schema, context, seen, known)

    def without_jumps() -> tuple[Tensor, Tensor]:
        values, survey = context, first
        for _ in range(_MAX_CHANGES):
            values = _without_largest_jump(schema, values, seen, survey, limits[0])
            survey = _survey(schema, values, seen, known)
        return values, survey.gap

    has_jump = ops.max(first.jumps) > limits[0]
    values, gap = ops.cond(has_jump, without_jumps, lambda: (context, first.gap))
    return values, 1.0 - _excess(gap, limits[1])


def find_limits(schema: Schema, span: Span) -> np.ndarray:
    """Returns the largest scores of a jump and of a gap that are usual in the windows of `span`."""
    if not _is_long_enough(schema):
        return np.full(2, _MIN_LIMIT, "float32")
    picks, jumps, gaps = span.sample(1, _MAX_WINDOWS), [], []
    for start in range(0, len(picks.series), _BATCH_SIZE):
        series, origins, _ = (field[start : start + _BATCH_SIZE] for field in picks)
        steps = origins[:, None] + np.arange(-schema.context, 0)
        values, seen = history_at(span.panel, series, steps)
        survey = _survey(schema, values[..., 0], seen[..., 0], known_features(schema, values, seen))
        jumps.append(survey.jumps[:, -_lengths(schema)[1] :].max(axis=1))
        gaps.append(survey.gap.max())
    usual, clearest = np.quantile(np.concatenate(jumps), [_USUAL_SHARE, 1])
    return np.array([min(_MARGIN * usual, clearest), max(gaps)], "float32").clip(_MIN_LIMIT)


def _lengths(schema: Schema) -> tuple[int, int]:
    """Returns the span, after which a change has lasted, and the reach, over which a level is read.

    The span is a season, unless that is a year. The reach is whole days or weeks.
    """
    is_slow = schema.frequency.dated and step_days(schema.frequency) >= 7
    span = _MIN_SPAN if is_slow else max(_MIN_SPAN, schema.season)
    cycle = max([1, *(season for season in schema.seasons if season <= 8 * schema.season)])
    return span, -(-max(_MIN_REACH, 2 * span) // cycle) * cycle


def _is_long_enough(schema: Schema) -> bool:
    return schema.context > max(2 * _lengths(schema)[0], schema.season)


def _survey(schema: Schema, context: Tensor, seen: Tensor, known: Tensor | None) -> _Survey:
    """Scores the moves of a context's level that its season and known columns do not explain."""
    (span, reach), lag = _lengths(schema), schema.season
    size = _mean(ops.abs(context), seen) + _TINY
    signed = _is_signed(schema, context)
    logs = context / size
    logs = signed * logs + (1.0 - signed) * ops.log(ops.abs(logs) + _OFFSET)
    paired = seen[:, lag:] * seen[:, :-lag]
    if known is not None:
        logs = logs - _known_effects(logs, known[:, : schema.context], paired, lag)
    plain = signed * logs + (1.0 - signed) * (ops.exp(ops.minimum(logs, 20.0)) - _OFFSET)
    roots = ops.sqrt(ops.abs(logs[:, lag:] - logs[:, :-lag]))  # They tame the jump itself.
    noise = ops.square(ops.square(_mean(roots, paired)) + _MIN_NOISE)
    residuals = (logs - _phase_means(logs, seen, lag)[0]) * seen
    powers = ops.stack([seen, residuals, residuals * residuals], axis=1)
    sums = ops.cumsum(ops.pad(powers, [(0, 0), (0, 0), (reach + 1, reach)]), axis=2)

    def between(first: int, end: int, steps: slice = slice(0, schema.context)) -> _Moments:
        """Describes the residuals from `first` up to `end` steps after each of `steps`."""
        low, high = (
            sums[:, :, reach + n + steps.start : reach + n + steps.stop] for n in (first, end)
        )
        totals = high - low
        means = totals / ops.maximum(totals[:, :1], 1.0)
        variance = ops.maximum(means[:, 2] - ops.square(means[:, 1]), noise)
        return _Moments(totals[:, 0], means[:, 1], variance)

    before, after = between(-reach, 0), between(0, reach)
    change, sudden = after.mean - before.mean, between(0, span).mean - between(-span, 0).mean
    share = sudden * change / (change * change + 1e-12)
    jumps = _score(before, after, span) * ops.clip((share - _GRADUAL) / (_SUDDEN - _GRADUAL), 0, 1)
    latest = min(reach, schema.context) // 2
    step = slice(schema.context - latest, schema.context - latest + 1)
    older = min(schema.context, 2 * reach) - latest
    before, after = between(-older, 0, step), between(0, latest, step)
    # A gradual change adds to the variance of the older steps, and must not hide behind it.
    gap = _score(before._replace(variance=after.variance), after, span)
    return _Survey(size * plain, jumps, gap)


def _score(before: _Moments, after: _Moments, span: int) -> Tensor:
    """Returns the t-statistic of a change, or 0 if a side has well under `span` values.

    A burst scores little, as the steps around it add to its side's variance.
    """
    old, new = (side.variance / ops.maximum(side.size, 1.0) for side in (before, after))
    has_lasted = ops.cast(ops.minimum(before.size, after.size) >= 0.9 * span, "float32")
    return has_lasted * ops.abs(after.mean - before.mean) / ops.sqrt(old + new)


def _without_largest_jump(
    schema: Schema, context: Tensor, seen: Tensor, survey: _Survey, limit: Tensor
) -> Tensor:
    """Returns the context with the steps before its largest jump moved, if that is unusual.

    They are multiplied or, in a signed series, shifted.
    """
    _, reach = _lengths(schema)
    best = ops.max(survey.jumps, axis=1, keepdims=True)
    is_earlier = ops.cumsum(ops.cast(survey.jumps >= best, "float32"), axis=1) < 1
    earlier = ops.cast(is_earlier, "float32")
    distances = ops.abs(np.arange(schema.context, dtype="float32") + 0.5 - sum_over_time(earlier))
    near = seen * ops.cast(distances < reach, "float32")
    profile, has_profile = _phase_means(survey.plain, near * earlier, schema.season)
    later = near * (1.0 - earlier) * has_profile
    old, new = _mean(profile, later), _mean(survey.plain, later)
    factor = ops.clip(new, 0.0, _MAX_FACTOR * ops.abs(old)) / (ops.abs(old) + _TINY)
    signed = _is_signed(schema, context)
    shift, growth = signed * (new - old), (1.0 - signed) * (factor - 1.0)
    size = ops.abs(new - old) + _TINY
    actual, expected = (x / size for x in (survey.plain - profile, shift + growth * profile))
    weight = _excess(best, limit) * _holds(schema, actual, expected, seen * has_profile)
    # A long weekend looks like a slight jump, so such a one must last longer.
    is_old = ops.cast(sum_over_time(1.0 - earlier) >= reach // 2, "float32")
    weight = weight * ops.maximum(ops.maximum(signed, is_old), _excess(ops.abs(growth), _SLIGHT))
    is_measured = ops.minimum(sum_over_time(later), 1.0)
    return context + is_measured * weight * earlier * seen * (shift + growth * context)


def _holds(schema: Schema, actual: Tensor, expected: Tensor, seen: Tensor) -> Tensor:
    """Returns 1 if the last steps still show a jump, or 0 if they are back at the old level.

    `actual` and `expected` are each step's distance from that level, in multiples of the jump.
    """
    last = _lengths(schema)[0] // 3
    actual, expected = (ops.clip(x, -100.0, 100.0)[:, -last:] for x in (actual, expected))
    # The 0.1 decides for steps that cannot show a jump, such as those of a closed day.
    shown, whole = (sum_over_time(x * expected * seen[:, -last:]) + 0.1 for x in (actual, expected))
    return ops.clip(shown / whole / _UNDONE - 1.0, 0.0, 1.0)


def _known_effects(logs: Tensor, known: Tensor, paired: Tensor, lag: int) -> Tensor:
    """Returns what the known columns add to `logs`, by regressing their changes over `lag` steps.

    A few steps of steepest descent stand in for a solver, which a file does not have.
    """
    columns = (known[:, lag:] - known[:, :-lag]) * ops.expand_dims(paired, 2)
    errors = ops.expand_dims((logs[:, lag:] - logs[:, :-lag]) * paired, 2)
    norms, slopes = sum_over_time(columns * columns) + 1e-3, 0.0
    for _ in range(min(_REGRESSION_STEPS, known.shape[2])):
        direction = sum_over_time(columns * errors) / norms
        fitted = ops.sum(columns * direction, axis=2, keepdims=True)
        step = sum_over_time(fitted * errors) / (sum_over_time(fitted * fitted) + 1e-9)
        slopes, errors = slopes + step * direction, errors - step * fitted
    return ops.sum((known - ops.mean(known, axis=1, keepdims=True)) * slopes, axis=2)


def _phase_means(values: Tensor, weights: Tensor, season: int) -> tuple[Tensor, Tensor]:
    """Returns for each step the mean of its phase of the season, and 1 if it has one."""
    steps = values.shape[1]
    cycles = -(-steps // season)
    padded = (
        ops.pad(x, [(0, 0), (0, cycles * season - steps)]) for x in (values * weights, weights)
    )
    sums, counts = (ops.sum(ops.reshape(x, (-1, cycles, season)), axis=1) for x in padded)
    means, has_mean = (
        ops.tile(x, (1, cycles))[:, :steps]
        for x in (sums / ops.maximum(counts, 1.0), ops.minimum(counts, 1.0))
    )
    return means, has_mean


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return sum_over_time(values * weights) / ops.maximum(sum_over_time(weights), 1.0)


def _is_signed(schema: Schema, context: Tensor) -> Tensor:
    """Returns 1 if the context or the training data had a negative value, shape `(batch, 1)`."""
    is_negative = ops.cast(ops.min(context, axis=1, keepdims=True) < 0, "float32")
    return ops.maximum(is_negative, float(schema.floor != "all"))


def _excess(score: Tensor, limit: Tensor) -> Tensor:
    """Returns 0 for a score up to `limit`, rising to 1 a little above it."""
    return ops.clip((score / limit - 1.0) / _FULL_EXCESS, 0.0, 1.0)
