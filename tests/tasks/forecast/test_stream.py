"""Readings that arrive one at a time: their flags, and intervals that follow their errors."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest

from kseq.tasks.forecast.data.traced import tracking
from tests.tables import schema_of, series
from tests.tasks.forecast.known_models import Gaussian, history, poisson_quantiles

SCHEMA = replace(schema_of(series(np.arange(40)), horizon=1, context=6, seasons=[]), floor="none")
NORMAL = np.array([NormalDist().inv_cdf(level) for level in SCHEMA.levels])
Q10, Q90 = (SCHEMA.levels.index(level) for level in (0.1, 0.9))


def track(readings, quantiles, schema=SCHEMA):
    """The outputs of `update` for each reading, when the model always forecasts `quantiles`."""
    state, calls, forecast = tracking.empty_tracker(schema), [], np.float32(quantiles)[None, None]
    for reading in np.float32(readings)[:, None]:
        calls.append(tracking.update(schema, reading, np.ones(1, int), forecast, forecast, state))
        state = calls[-1]["next_state"]
    return {name: np.concatenate([call[name] for call in calls]) for name in calls[0]}


@pytest.mark.parametrize(("noise", "unit"), [(3, 1e-9), (1 / 3, 1e9), (1, 1)])
def test_coverage_returns_when_the_noise_changes(noise, unit):
    readings = unit * np.random.default_rng(0).normal(50, np.repeat([1, noise], [100, 700]))
    found = track(readings, unit * (50 + NORMAL))
    low, high = found["quantiles"][199:-1, 0, [Q10, Q90]].T
    inside = (low <= readings[200:]) & (readings[200:] <= high)
    assert inside.mean() == pytest.approx(0.8, abs=0.02)
    assert np.mean(high - low) / unit == pytest.approx(noise * 2 * NORMAL[Q90], rel=0.1)
    np.testing.assert_array_equal(found["outside"][200:] == 0, inside)
    assert np.count_nonzero(found["anomaly"][200:]) <= 3


def test_a_glitch_is_one_miss_and_a_missing_reading_is_none():
    mild, wild = (track([0, reading, np.nan, 1e35], NORMAL) for reading in (-2, -1e20))
    np.testing.assert_array_equal(mild["quantiles"], wild["quantiles"])
    np.testing.assert_array_equal(wild["quantiles"][1], wild["quantiles"][3])
    assert mild["outside"].tolist() == wild["anomaly"].tolist() == [0, -1, 0, 0]
    assert not mild["anomaly"].any()


@pytest.mark.parametrize(("model", "truth"), [(0.05, 0.05), (0.05, 0.4), (4, 4)])
def test_counts_neither_collapse_nor_stick_at_zero(model, truth):
    schema = replace(SCHEMA, counts=True, floor="all")
    readings = np.random.default_rng(0).poisson(truth, 600)
    found = track(readings, poisson_quantiles(model, schema.levels), schema)
    assert not (found["quantiles"] % 1).any() and found["quantiles"].min() == 0
    assert (found["outside"][100:] == 0).mean() >= 0.8
    assert (found["anomaly"][100:] != 0).mean() < 0.01
    right = poisson_quantiles(truth, schema.levels)[Q90]
    assert np.median(found["quantiles"][100:, 0, Q90]) == pytest.approx(right, abs=0.5 + truth / 8)


@pytest.mark.parametrize("absent", ["missing", "zero"])
def test_a_stream_that_does_not_adapt_equals_predict(absent):
    table = series(np.arange(60)).drop([20, 21, *range(30, 45)])
    schema = replace(SCHEMA, horizon=2, absent=absent)
    model = Gaussian(schema, lambda w: (w["values"] + w["observed"])[:, :6, 0] @ np.eye(6, 2, -2))
    stream = model.stream(adapt=False)
    for first, end in [(0, 2), (2, 3), (1, 20), (22, 23), (23, 30), (45, 47), (47, 60)]:
        rows = table[table["time"] < end]
        found = stream.update(rows[rows["time"] >= first], horizon=5).table(total=True)
        pd.testing.assert_frame_equal(found, model.predict(rows, horizon=5, total=True))


def test_a_stream_flags_readings_and_widens_each_series_alone():
    model = Gaussian(
        replace(schema_of(series(np.arange(40), id="A"), id="id", context=6), floor="none"),
        lambda windows: history(SCHEMA, windows)[:, -1:],
    )

    def readings(first, **values):
        parts = [series(first + np.arange(len(y)), id=n).assign(y=y) for n, y in values.items()]
        return pd.concat(parts)

    stream = model.stream()
    stream.update(readings(0, A=[5.0, 99, 5], B=[7.0, 7, 7]))
    assert stream.flags.empty
    found = stream.update(readings(3, A=[5.5, 3.5, np.nan, 50, 60], B=[7.1] * 5), horizon=9)
    flags = stream.flags[stream.flags["id"] == "A"]
    assert flags["time"].tolist() == [3, 4, 6, 7]
    assert flags["expected"].tolist() == [5, 5.5, 0, 50]
    assert flags["outside"].tolist() == ["", "low", "high", "high"]
    assert flags["anomaly"].tolist() == ["", "", "high", "high"]
    widths = found.quantile(0.9) - found.quantile(0.1)
    assert (widths[0] > 1.1 * 2 * NORMAL[Q90]).all() and widths[1, 0] < 2 * NORMAL[Q90]
