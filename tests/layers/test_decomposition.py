"""The classical decomposition behind the pretrained forecaster, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from keras import ops

from kseq.layers.decomposition import RECENT, seasonal_effects, standardize, variogram
from kseq.networks.heads import normal_scores
from kseq.networks.pretrained_forecaster import at_levels

PATTERN = np.array([3, -1, 0, 4, -6], "float32")


def history_of(values, seasons, padding=(7, 0)):
    parts = (np.pad(np.float32(x), padding)[None] for x in (values, np.ones_like(values)))
    return standardize(*map(ops.array, parts), ops.array([seasons], "int32"))


def as_numpy(*tensors):
    return [ops.convert_to_numpy(tensor)[0] for tensor in tensors]


def test_a_season_on_a_line_is_recovered_exactly():
    history = history_of(50 + 0.7 * np.arange(43) + np.resize(PATTERN, 43), (5, 1))
    drift = variogram(history, history.short)[1] / 5
    effects = seasonal_effects(history, drift, ops.arange(12, dtype="int32")[None])
    profiles, spread, drift = as_numpy(effects.profiles, history.spread, drift)
    assert drift * spread == pytest.approx(0.7, rel=1e-2)
    for additive in (1, 2, 3, 7, 8):
        expected = np.resize(np.roll(PATTERN, -43), 12)
        np.testing.assert_allclose(profiles[RECENT:, additive] * spread, expected, atol=0.01)


def test_missing_steps_at_the_end_count_as_a_gap():
    values = np.resize(PATTERN, 12)
    whole, ended = history_of(values, (5, 20)), history_of(values, (5, 20), padding=(4, 3))
    np.testing.assert_allclose(*as_numpy(whole.steps, ended.steps))
    assert [x.item() for x in as_numpy(ended.gap, ended.span, ended.short, ended.long)] == [
        3,
        12,
        5,
        5,
    ]


@pytest.mark.parametrize("cycles", [1, 12, 250])
def test_a_season_outlasts_a_gap(cycles):
    values = 50 + np.resize(PATTERN, 60 + 5 * cycles)
    seen = np.ones_like(values)
    seen[-5 * cycles - 5 : -5] = 0
    parts = (ops.array(part[None]) for part in (values * seen, seen))
    history = standardize(*parts, ops.array([[5, 1]], "int32"))
    effects = seasonal_effects(history, ops.zeros((1, 1)), ops.arange(5, dtype="int32")[None])
    profiles, counts, spread = as_numpy(effects.profiles, effects.cycles, history.spread)
    assert (counts[RECENT:, 0] == 10).all() and (counts[:5, 0] == 10).all()
    np.testing.assert_allclose(profiles[RECENT:, 1] * spread, PATTERN, atol=0.5)


@pytest.mark.parametrize("today", ["2024-02-20", "2024-02-28", "2024-11-30", "2025-03-10"])
def test_a_date_meets_itself_across_a_leap_day(today):
    days = pd.date_range(end=today, periods=1200).union(pd.date_range(today, periods=401))
    is_peak = days.strftime("%m-%d").isin(["01-01", "02-25", "03-01", "12-25"])
    leap = (pd.Timestamp(today) - pd.Timestamp("2020-02-29")).days % 1461
    history = history_of(10.0 + is_peak[:1200], (7, 365, leap))
    effects = seasonal_effects(history, ops.zeros((1, 1)), ops.arange(400, dtype="int32")[None])
    profiles, spread = as_numpy(effects.profiles, history.spread)
    np.testing.assert_allclose(profiles[RECENT:, 7] * spread, is_peak[1200:], atol=0.05)


def test_normal_quantiles_stay_normal_at_other_levels():
    known, wanted = (0.1, 0.3, 0.5, 0.9), (0.01, 0.2, 0.5, 0.975)
    (found,) = as_numpy(at_levels(ops.array([10 + 2 * normal_scores(known)]), known, wanted))
    np.testing.assert_allclose(found, [5.3473, 8.3168, 10, 13.9199], atol=1e-3)
