"""kseq's own pretrained forecaster, which learns how far to trust each classical estimate."""

from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from kseq.layers import FeedForward
from kseq.layers.decomposition import (
    PROPORTIONAL,
    RECENT,
    History,
    Seasons,
    average,
    block_means,
    gather,
    recency,
    recent_part,
    seasonal_effects,
    standardize,
    variogram,
)
from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.heads import Quantiles, normal_scores
from kseq.networks.pretrained_forecaster import PretrainedForecaster

_AGES = np.arange(RECENT, dtype="float32")
# Each row weighs the recent steps as exponential smoothing does, but with a tail to bridge gaps.
_KERNELS = (1 + _AGES / np.array([[0.3], [2.5], [8], [20], [60], [400]], "float32")) ** -4
_BLOCK_EDGES = np.unique(np.geomspace(4, 2052, 24).astype("int32")) - 4
_LEVELS, _SLOPES, _PROFILES = len(_KERNELS) + 4, 8, len(PROPORTIONAL)


class _Estimates(NamedTuple):
    """What the past says about a series without its seasons. Amounts are standardised."""

    levels: Tensor  # Rival estimates of the level, `(batch, _LEVELS)`.
    ages: Tensor  # The mean age of the steps behind each level.
    slopes: Tensor  # Rival estimates of the change in a step, `(batch, _SLOPES)`.
    unit: Tensor  # The usual change in a step, `(batch, 1)`.
    features: Tensor  # The encoder's input.


@keras.saving.register_keras_serializable("kseq")
class SmoothingNetwork(PretrainedForecaster):
    """A small network that forecasts any series by weighing classical estimates of its parts.

    Decomposition gives a dozen rival profiles of the seasons, and a first network weighs them by
    how well they fit. Exponential smoothing of the rest gives rival levels and slopes. A second
    network reads that rest, and a third, for each future step alone, weighs all the rivals, adds a
    correction and sets the quantiles. So any step can be forecast without those before it, and a
    series' units do not matter.

    A new network is untrained. `Forecaster.for_data` loads the weights that come with kseq.

    Args:
        units: The width of the network that reads the past.
        step_units: The width of the other two.
        dropout: The dropout rate in the network that reads the past.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.
    """

    context = 2048
    horizon = 2048
    levels = (0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.975, 0.99)

    def __init__(
        self, units: int = 224, step_units: int = 80, dropout: float = 0.1, **kwargs: Any
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.units = units
        self.step_units = step_units
        dense = partial(keras.layers.Dense, dtype="float32")
        self.read_fit = dense(step_units, "relu")
        self.choose_profile = dense(_PROFILES + 1, kernel_initializer="zeros")
        self.read_past = dense(units)
        self.past_blocks = [FeedForward(units, dtype="float32") for _ in range(2)]
        self.dropout = keras.layers.Dropout(dropout, dtype="float32")
        self.summarize = dense(2 * step_units)
        self.read_lead = dense(step_units)
        self.read_step = dense(step_units)
        self.step_blocks = [FeedForward(step_units, dtype="float32") for _ in range(2)]
        outputs = _LEVELS + _SLOPES + _PROFILES + 4 + len(self.levels) - 1
        self.decide = dense(outputs, kernel_initializer="zeros")

    def build(self, context_shape: Shape | None = None) -> None:
        fit, past, lead, step = 107, 370, 16, 33  # The number of features in each input.
        for layer, width in [
            *((self.read_fit, fit), (self.read_past, past)),
            *((self.read_lead, lead), (self.read_step, lead + step)),
            *((layer, self.units) for layer in (*self.past_blocks, self.summarize)),
            *((layer, self.step_units) for layer in (self.choose_profile, *self.step_blocks)),
            (self.decide, self.step_units),
        ]:
            layer.build((None, width))

    def call(
        self, context: Tensor, seen: Tensor, seasons: Tensor, leads: Tensor, training: bool = False
    ) -> Quantiles:
        """Forecasts raw series. See `PretrainedForecaster.call`."""
        history = standardize(context, seen, seasons)
        leads = leads + history.gap
        facts, drifts, least_change = _describe(history)
        effects = seasonal_effects(history, drifts[:, :1], leads)
        recent = gather(history.steps, _AGES.astype("int32") + ops.zeros_like(history.gap))
        values, seen = recent[..., 0], recent[..., 1]

        misfit, fit = _profile_fit(values, seen, effects)
        facts = ops.concatenate([facts, fit], axis=1)
        choice = self.choose_profile(self.read_fit(facts))
        preference = choice[:, 1:] - (4.0 + 4.0 * choice[:, :1]) * misfit
        shares = ops.softmax(preference)[:, None]
        season = _weigh(shares, effects.profiles)
        rest = values - recent_part(season)[..., 0]
        past = _estimate(history, values, rest, seen, effects.trend, drifts, least_change)

        hidden = self.read_past(ops.concatenate([facts, shares[:, 0], past.features], axis=1))
        for block in self.past_blocks:
            hidden = hidden + self.dropout(block(_normalize(hidden)), training=training)
        shift, gain = ops.split(self.summarize(_normalize(hidden))[:, None], 2, axis=2)
        lead = _describe_leads(history, leads)
        step = _describe_steps(history, effects, season, past)
        hidden = self.read_step(ops.concatenate([lead, step], 2)) + shift
        hidden = hidden + gain * self.read_lead(lead)
        for block in self.step_blocks:
            hidden = hidden + block(_normalize(hidden))
        sections = np.cumsum([_LEVELS, _SLOPES, _PROFILES, 1, 1, 1, 1]).tolist()
        outputs = ops.split(self.decide(_normalize(hidden)), sections, axis=2)
        levels, slopes, profiles, damping, offset, scale, correlation, shape = outputs

        ahead = ops.cast(ops.expand_dims(leads, 2), "float32") + 1.0
        width = past.unit[:, None] * ops.exp(ops.clip(scale + 0.25 * ops.log(ahead), -9.0, 9.0))
        levels = ops.softmax(levels + np.linspace(1, -2, _LEVELS, dtype="float32"))
        distance = ahead + _weigh(levels, past.ages[:, None])
        reach = 2.0 * distance * ops.sigmoid(damping - ops.log1p(distance / 12.0))
        level = _weigh(levels, past.levels[:, None])
        trend = level + reach * _weigh(ops.softmax(slopes), past.slopes[:, None])
        now = ops.relu(effects.trend[:, :1] - history.zero)[:, None] + 0.05
        growth = ops.clip((trend - history.zero[:, None]) / now, 0.2, 4.0) - 1.0
        grown = effects.profiles[:, RECENT:] * (1.0 + growth * PROPORTIONAL)
        median = trend + _weigh(ops.softmax(preference[:, None] + profiles), grown)
        quantiles = median + width * (offset + self._standard_quantiles(shape))
        quantiles = history.mean[:, None] + history.spread[:, None] * quantiles
        floored = ops.maximum(quantiles, (history.unsigned[:, None] - 1.0) * 1e38)
        return Quantiles(quantiles, self.with_running_mean(floored, correlation).running)

    def _standard_quantiles(self, shape: Tensor) -> Tensor:
        """Returns rising quantiles around a median of 0. A `shape` of zeros gives normal ones."""
        gaps = np.diff(normal_scores(self.levels)) * ops.exp(ops.clip(shape, -9.0, 5.0))
        rising = ops.pad(ops.cumsum(gaps, axis=2), ((0, 0), (0, 0), (1, 0)))
        middle = len(self.levels) // 2
        return rising - rising[..., middle : middle + 1]

    def get_config(self) -> Config:
        sizes = {"units": self.units, "step_units": self.step_units, "dropout": self.dropout.rate}
        return {**super().get_config(), **sizes}


def _describe(history: History) -> tuple[Tensor, Tensor, Tensor]:
    """Returns features of a whole series, its drift over each season, and its least change."""
    short, long, (values, seen) = history.short, history.long, ops.unstack(history.steps, axis=2)
    fixed = np.array([1, 2, 4, 9], "int32") + ops.zeros_like(short)
    seasonal = [short, long, short + 1, 2 * short, short // 2 + 1, long + short]
    lags = ops.concatenate([*seasonal, fixed], axis=1)
    changes, drifts, pairs = variogram(history, lags)
    changes = changes + 1e-4
    least = ops.min(changes, axis=1, keepdims=True)
    is_zero = ops.relu(1.0 - 1e3 * ops.abs(values - history.zero))
    weights = [seen * recency(values.shape[1], memory) for memory in (6.0, 100.0)]
    count = ops.sum(seen, axis=1, keepdims=True)
    sizes = ops.cast(ops.concatenate([short, long, history.span], axis=1), "float32")
    features = [
        *(ops.log(changes / least), 0.5 * ops.log(least), drifts / changes, 1.0 / (1.0 + pairs)),
        *(0.3 * ops.log(sizes), ops.minimum(sizes[:, :2] / sizes[:, 2:], 1.0)),
        *(2.0 * ops.rsqrt(1.0 + count), count / sizes[:, 2:]),
        ops.cast(ops.minimum(ops.concatenate([short - 1, long % short], axis=1), 1), "float32"),
        *(history.unsigned, _compress(history.zero)),
        *(average(is_zero, weight) for weight in weights),
        *(_compress(pick(values, axis=1, keepdims=True)) for pick in (ops.min, ops.max)),
        *(average(ops.tanh(3.0 * values), weights[1]), average(_compress(values) ** 2, weights[1])),
    ]
    slopes = drifts[:, :2] / ops.cast(lags[:, :2], "float32")
    return ops.concatenate(features, axis=1), slopes, least


def _profile_fit(values: Tensor, seen: Tensor, effects: Seasons) -> tuple[Tensor, Tensor]:
    """Returns how rough the recent steps are without each profile, and more features of that."""
    profiles = ops.transpose(recent_part(effects.profiles), (0, 2, 1))
    rests = values[:, None] - profiles
    # A step whose profile comes from its own cycle would fit by construction.
    weights = (seen * ops.minimum(recent_part(effects.cycles)[..., 0], 1.0) * _KERNELS[-1])[:, None]

    def roughness(lag: int, power: int) -> Tensor:
        pairs = weights[..., lag:] * weights[..., :-lag]
        changes = ops.abs(rests[..., lag:] - rests[..., :-lag]) ** power
        size = ops.log(average(changes, pairs)[..., 0] + 1e-4**power) / power
        return size - size[:, 1:2]

    misfits = [roughness(1, 1), roughness(1, 2), roughness(3, 1), roughness(10, 1)]
    sizes = average(ops.abs(profiles[:, 1:]), seen[:, None])[..., 0]
    return 0.5 * (misfits[0] + misfits[2]), ops.concatenate(
        [_compress(2.0 * m) for m in misfits] + [sizes], axis=1
    )


def _estimate(
    history: History,
    values: Tensor,
    rest: Tensor,
    seen: Tensor,
    trend: Tensor,
    drifts: Tensor,
    least_change: Tensor,
) -> _Estimates:
    """Smooths `rest`, the recent `values` without their seasons, and describes it."""
    paired = seen[:, 1:] * seen[:, :-1]
    changes = (rest[:, :-1] - rest[:, 1:]) * paired
    unit = ops.stop_gradient(average(ops.abs(changes), paired * _KERNELS[-1, 1:]))
    unit = unit + 0.25 * least_change
    levels, ages, slopes = _fit_lines(rest[:, None], seen[:, None] * _KERNELS)
    old_values, old_seen = ops.unstack(history.steps, axis=2)
    weights = ops.stack([old_seen * recency(old_seen.shape[1], 150.0), old_seen], axis=1)
    old_levels, old_ages, old_slopes = _fit_lines(old_values[:, None], weights)
    levels = ops.concatenate([levels, trend, old_levels], axis=1)
    ages = ops.concatenate([ages, ops.zeros_like(trend), old_ages], axis=1)
    slopes = [ops.zeros_like(unit), slopes[:, 1:5], drifts[:, :1], old_slopes]
    slopes = ops.concatenate(slopes, axis=1)

    level = levels[:, 1:2]
    cycle_edges = np.arange(17, dtype="int32") * ops.maximum(history.short, 3)
    cycles, cycles_seen = block_means(history, cycle_edges)
    blocks, blocks_seen = block_means(history, _BLOCK_EDGES[None])
    amounts = [
        *((rest - level) * seen, (values[:, :16] - level) * seen[:, :16], changes[:, :24]),
        *(levels - level, 4.0 * slopes[:, 1:], level - history.zero),
        (cycles - level) * cycles_seen * 0.5,
    ]
    sizes = ops.sum(ops.abs(changes)[:, None] * _KERNELS[1:, 1:], axis=2) / _KERNELS[1:].sum(axis=1)
    repeats = [
        average(ops.tanh(changes[:, lag:] / unit) * ops.tanh(changes[:, :-lag] / unit), pairs)
        for lag in (1, 2, 3, 4)
        for pairs in [paired[:, lag:] * _KERNELS[-1, 1 + lag :]]
    ]
    features = [
        _compress(ops.concatenate([*amounts, sizes], axis=1) / unit),
        *(ops.abs(ops.tanh(0.3 * changes[:, :24] / unit)), seen[:, :24]),
        *((blocks - level) * blocks_seen * 0.5, blocks_seen, cycles_seen[:, 1::2]),
        *(0.5 * ops.log(unit), _compress(level), 3.0 * ops.concatenate(repeats, axis=1)),
    ]
    features = ops.clip(ops.concatenate(features, axis=1), -8.0, 8.0)
    return _Estimates(levels, ages, slopes, unit, features)


def _fit_lines(values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the weighted mean, mean age and slope of `values`, for each row of `weights`."""
    ages = np.arange(values.shape[-1], dtype="float32")
    mean, age = average(values, weights), average(ages, weights)
    slope = average((age - ages) * (values - mean), weights)
    slope = slope / (average(ops.square(ages - age), weights) + 1e-3)
    return mean[..., 0], age[..., 0], slope[..., 0]


def _describe_leads(history: History, leads: Tensor) -> Tensor:
    """Returns features of how far ahead each step is, in steps, seasons and lengths of history."""
    ahead = ops.cast(ops.expand_dims(leads, 2), "float32") + 1.0
    sizes = ops.cast(ops.concatenate([history.short, history.long, history.span], 1), "float32")
    relative = ahead / sizes[:, None]
    fading = ops.exp(-ahead / np.array([1, 2, 4, 8, 16, 48, 200], "float32"))
    angle = 2 * np.pi * relative[..., :1]
    waves = [ops.sin(angle), ops.cos(angle)]
    features = [0.3 * ops.log(ahead), 2.0 * fading, ops.tanh(relative), 0.3 * ops.log(relative)]
    return ops.concatenate([*features, *waves], axis=2)


def _describe_steps(history: History, effects: Seasons, season: Tensor, past: _Estimates) -> Tensor:
    """Returns features of what earlier cycles did at each future step's point in the seasons."""
    profiles, scatter, cycles, latest = (part[:, RECENT:] for part in effects[:4])
    now, season, unit = season[:, :1], season[:, RECENT:], past.unit[:, None]
    amounts = [profiles - season, latest - season, scatter, season - now]
    height = past.levels[:, 1:2] - history.zero
    heights = ops.relu(height[:, None] + season) + unit
    features = [
        _compress(ops.concatenate(amounts, axis=2) / unit),
        *(_compress(season), _compress(latest[..., 3:]), 1.0 / (1.0 + cycles)),
        *(ops.log(heights / (ops.relu(height[:, None]) + unit)), unit / heights),
        0.5 * ops.log(scatter / unit + 0.02),
        ops.tanh(ops.abs(profiles[..., 1:2]) / (2.0 * scatter[..., :1] + 0.1 * unit)),
        ops.tanh(ops.abs(profiles[..., -1:] - season) / (3.0 * scatter[..., 1:] + unit)),
    ]
    return ops.concatenate(features, axis=2)


def _weigh(shares: Tensor, rivals: Tensor) -> Tensor:
    return ops.sum(shares * rivals, axis=2, keepdims=True)


def _compress(values: Tensor) -> Tensor:
    """Leaves small values as they are, and turns large ones into about their fourth root."""
    return (
        values * ops.rsqrt(1.0 + ops.abs(values)) * ops.rsqrt(ops.sqrt(1.0 + 0.1 * ops.abs(values)))
    )


def _normalize(vectors: Tensor) -> Tensor:
    return vectors * ops.rsqrt(ops.mean(ops.square(vectors), axis=-1, keepdims=True) + 1e-6)
