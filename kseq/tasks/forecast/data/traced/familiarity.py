"""Judges whether a series is like those that a model was trained on.

The functions run on NumPy and in a model's graph: see `kseq.text.ops`.
"""

import numpy as np

from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.windows import Span
from kseq.tasks.forecast.data.traced.intervals import sum_over_time
from kseq.text import ops
from kseq.text.ops import Tensor

NUM_LANDMARKS, NUM_TRAITS = 96, 3

_MAX_WINDOWS = 2000
_NEAR, _FAR = 2.0, 3.5  # From a landmark, the distances at which trust starts and ends its fall.
_TOO_SHORT, _LONG_ENOUGH = 0.25, 0.65  # Likewise, the shares of a full history.


def traits(schema: Schema, context: Tensor, seen: Tensor) -> Tensor:
    """Returns each context's drift, seasonality and roughness, shape `(batch, NUM_TRAITS)`.

    They are free of units, and scaled so that a difference of 1 is slight.
    """
    size = sum_over_time(ops.abs(context)) / ops.maximum(sum_over_time(seen), 1.0) + 1e-30
    _, step = mean_change(context / size, seen, 1)
    drift, seasonal = mean_change(context / size, seen, schema.season)
    step, seasonal = step + 1e-4, seasonal + 1e-4
    # The size of a signed series depends on where its zero happens to lie.
    roughness = ops.log(step) * float(schema.floor != "none")
    return ops.concatenate([5.0 * drift / seasonal, 1.5 * ops.log(seasonal / step), roughness], 1)


def mean_change(context: Tensor, seen: Tensor, lag: int) -> tuple[Tensor, Tensor]:
    """Returns the mean change and the mean absolute change over `lag` steps, each `(batch, 1)`."""
    lag = min(lag, context.shape[1] - 1) or 1
    paired = seen[:, lag:] * seen[:, :-lag]
    changes = (context[:, lag:] - context[:, :-lag]) * paired
    pairs = ops.maximum(sum_over_time(paired), 1.0)
    return sum_over_time(changes) / pairs, sum_over_time(ops.abs(changes)) / pairs


def trust(schema: Schema, context: Tensor, seen: Tensor, landmarks: Tensor, full: Tensor) -> Tensor:
    """Returns 1 for a history like those of training, and 0 for a short or strange one.

    Args:
        schema: The model's schema.
        context: The histories, shape `(batch, context)`. They are zero where `seen` is zero.
        seen: One where a value was observed, and zero elsewhere.
        landmarks: The `traits` of some training windows.
        full: The number of values in a full history. It is 0 before training, which trusts all.

    Returns:
        The trust in the model for each history, shape `(batch, 1)`.
    """
    offsets = traits(schema, context, seen)[:, None] - landmarks
    distance = ops.sqrt(ops.min(ops.sum(offsets * offsets, axis=2), axis=1, keepdims=True))
    count = sum_over_time(seen)
    length = (count / ops.maximum(full, 1.0) - _TOO_SHORT) / (_LONG_ENOUGH - _TOO_SHORT)
    # One season shows no seasonal change, so it is scaled unlike the longer histories of training.
    is_comparable = ops.maximum(count - schema.season, 2.0 * schema.season + 1.0 - full)
    length = ops.minimum(length, is_comparable)
    known = ops.clip(ops.minimum((_FAR - distance) / (_FAR - _NEAR), length), 0.0, 1.0)
    # With no history at all, only the model can say anything, from a new item's other columns.
    return ops.maximum(known, 1.0 - ops.minimum(count, ops.minimum(full, 1.0)))


def find_landmarks(schema: Schema, span: Span, earlier: np.ndarray) -> tuple[np.ndarray, float]:
    """Returns landmarks for the windows of `span` and for `earlier` ones, and a full length.

    Each landmark is the window farthest from those before it, so that rare kinds get one too.
    """
    panel, picks = span.panel, span.sample(1, _MAX_WINDOWS)
    lengths = panel.history[panel.history > 0]
    ends = np.flatnonzero(panel.history)[:: -(-len(lengths) // _MAX_WINDOWS)]
    series = np.concatenate([ends, picks.series])
    origins = np.concatenate([panel.history[ends], picks.origins])
    values = panel.cut(series, origins[:, None] + np.arange(-schema.context, 0), 0)
    seen = np.isfinite(values)
    counts = seen.sum(axis=1)
    full = min(float(np.median(counts[: len(ends)])), max(24, 3 * schema.season))
    kept = counts >= _TOO_SHORT * full
    points = traits(schema, np.nan_to_num(values[kept]), seen[kept].astype("float32"))
    points = np.concatenate([points, earlier])
    chosen, distances = [0], np.full(len(points), np.inf)
    while len(chosen) < NUM_LANDMARKS:
        distances = np.minimum(distances, np.square(points - points[chosen[-1]]).sum(axis=1))
        chosen.append(int(distances.argmax()))
    return points[chosen], full
