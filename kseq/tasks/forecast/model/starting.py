"""The forecast that a forecaster's networks correct: a seasonal naive or a pretrained one."""

from typing import NamedTuple

import numpy as np
from keras import ops

from kseq.layers.decomposition import LEAP_CYCLE
from kseq.layers.scaling import soft_clip
from kseq.layers.types import Tensor
from kseq.networks.forecasting import Window
from kseq.networks.heads import normal_scores
from kseq.networks.pretrained_forecaster import PretrainedForecaster, at_levels
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.model.window_reader import ScaledWindow

_LEAP_DAY = 789  # 29 February 1972, in days since 1970.


class Start(NamedTuple):
    """The networks' inputs, and what their outputs `x` stand for: `base + unit * x`.

    Attributes:
        window: The networks' inputs.
        base: For steps and then totals, shape `(batch, 2, horizon, levels or 1)`.
        unit: The same, with shape `(batch, 2, horizon, 1)`.
    """

    window: Window
    base: Tensor
    unit: Tensor


def naive_start(schema: Schema, scaled: ScaledWindow) -> Start:
    """Returns the start from the seasonal naive forecast."""
    counts = np.arange(1, schema.horizon + 1, dtype="float32")
    unit = scaled.unit[..., None] * np.stack([np.ones_like(counts), counts])
    return Start(scaled.window, _with_totals(scaled.base), unit[..., None])


def pretrained_start(schema: Schema, scaled: ScaledWindow, prior: Tensor) -> Start:
    """Returns a start at which untrained networks give `prior`, from `pretrained_quantiles`.

    Each step's unit is its own standard deviation there.
    """
    low, median, high = (prior[:, 0, :, schema.levels.index(q)] for q in (0.1, 0.5, 0.9))
    spread = ops.maximum((high - low) / 2.563, 0.1 * scaled.unit)
    shift, ratio = (median - scaled.base) / scaled.unit, scaled.unit / spread
    height = ops.clip(median / spread, 0.0, 100.0) * ops.cast(scaled.floored, "float32")
    window, features = scaled.window, [shift, ops.log(ratio), ops.log1p(height)]
    # A pull in proportion to the forecast lets a known column multiply it.
    pulls = [(window.pulls - shift[..., None]) * ratio[..., None], 0.2 * height[..., None]]
    window = window._replace(
        future=ops.concatenate([window.future, soft_clip(ops.stack(features, axis=2))], axis=2),
        changes=window.changes[:, -schema.season :],
        pulls=ops.concatenate(pulls, axis=2),
        lowest=(window.lowest - shift) * ratio,
        targets=(window.targets - shift) * ratio * window.seen,
    )
    unit, counts = _with_totals(spread), np.arange(1, schema.horizon + 1, dtype="float32")
    untrained = np.stack([np.ones_like(counts), counts**-0.25])[..., None]
    return Start(window, prior - unit * (untrained * normal_scores(schema.levels)), unit)


def pretrained_quantiles(
    network: PretrainedForecaster,
    schema: Schema,
    history: tuple[Tensor, Tensor],
    seasons: Tensor,
    steps: Tensor,
    training: bool = False,
) -> Tensor:
    """Returns the quantiles of steps and of totals, shape `(batch, 2, steps, schema.levels)`.

    `history` is the context and its mask.
    """
    context, seen = (part[:, -network.context :] for part in history)
    leads = ops.expand_dims(ops.arange(steps, dtype="int32"), 0)
    quantiles, means = network(context, seen, seasons, leads, training=training)
    totals = means * ops.cast(ops.expand_dims(leads, 2) + 1, "float32")
    return at_levels(ops.stack([quantiles, totals], axis=1), network.levels, schema.levels)


def with_leap_day(seasons: Tensor, day: Tensor, context: int) -> Tensor:
    """Adds to `seasons` the column that places 29 February, from the windows' `day` input."""
    today, tomorrow = day[:, context - 1 : context], day[:, context : context + 1]
    is_daily = ops.equal(tomorrow - today, 1) & ops.equal(seasons[:, :1], 7)
    leap = ops.where(is_daily, (today - _LEAP_DAY) % LEAP_CYCLE, -1)
    return ops.concatenate([seasons + ops.zeros_like(leap), leap], axis=1)


def _with_totals(steps: Tensor) -> Tensor:
    """Returns `steps` `(batch, horizon)` beside their running sums, `(batch, 2, horizon, 1)`."""
    return ops.stack([steps, ops.cumsum(steps, axis=1)], axis=1)[..., None]
