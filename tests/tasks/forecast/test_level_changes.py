"""Forecasts after a lasting change of level, and the known columns of a modest forecast."""

from dataclasses import replace

import keras
import numpy as np
import pandas as pd
import pytest

import kseq
from kseq.tasks.forecast.data.series.grid import read_panel
from kseq.tasks.forecast.data.series.windows import Span
from kseq.tasks.forecast.data.traced.known_factors import find_slopes, known_features
from kseq.tasks.forecast.data.traced.levelling import find_limits, levelled
from tests.tables import schema_of

WEEK = np.array([1, 1, 1, 1, 1.2, 2, 0.5])
DAYS = pd.date_range("2024-01-01", periods=210)
PAST = len(DAYS) - 7
LIMITS = np.float32(4.5).repeat(2)


def sales(shops=3, level=1.0, long_offer=False):
    """An offer doubles sales, and there is one on the third day of the last week."""
    random = np.random.default_rng(shops)
    offer = random.random((shops, len(DAYS))) < 0.1
    offer[:, PAST - 14 : PAST] |= long_offer
    offer[:, PAST:] = np.arange(7) == 2
    rate = 100 * level * WEEK[DAYS.dayofweek] * (1 + offer)
    columns = {"offer": 1 * offer, "rate": rate, "y": random.poisson(rate)}
    table = pd.DataFrame({name: cells.ravel() for name, cells in columns.items()})
    return table.assign(id=np.arange(shops).repeat(len(DAYS)), time=np.tile(DAYS, shops))


def change(factor, days, ended=None):
    ages = PAST - np.arange(len(DAYS))
    return np.where((ages <= days) & (ages > (ended or -np.inf)), factor, 1.0)


def levelling(table, limits=LIMITS, **changes):
    """Returns each shop's last context, the same levelled, and its steadiness."""
    schema = replace(schema_of(sales(), id="id", known="offer", context=56), **changes)
    values = table[["y", "offer"]].to_numpy("float32").reshape(-1, len(DAYS), 2)
    values = values[:, PAST - 56 : PAST]
    known = known_features(schema, values, np.ones_like(values))
    context = values[..., 0]
    return context, *levelled(schema, context, np.ones_like(context), known, limits)


@pytest.mark.parametrize("days", [7, 10, 40])
@pytest.mark.parametrize("factor", [0.2, 0.5, 2, 10])
def test_the_steps_before_a_jump_move_to_the_new_level(factor, days):
    before, after, steadiness = levelling(sales(20, 4 * change(factor, days)))
    old = slice(0, 56 - days)
    assert after[:, old].sum(1) / before[:, old].sum(1) == pytest.approx(factor, rel=0.2)
    assert steadiness.mean() > 0.9


@pytest.mark.parametrize(("days", "factor"), [(7, 1), (14, 0.9)])
def test_a_slight_jump_must_last_longer(days, factor):
    before, after, _ = levelling(sales(10, 100 * change(0.9, days)))
    assert after[:, :40] / before[:, :40] == pytest.approx(factor, abs=0.02)


def test_a_signed_series_is_shifted():
    table = sales(10).assign(offer=0)
    noise = np.random.default_rng(0).normal(size=len(table))
    table["y"] = noise + 5 * WEEK[table["time"].dt.dayofweek] - np.tile(change(9, 10), 10)
    before, after, _ = levelling(table, floor="none")
    assert (after - before)[:, :44] == pytest.approx(-8, abs=1.2)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"long_offer": True},
        {"level": change(2, 3)},
        {"level": change(3, 5, ended=2)},
        {"level": change(0, 17, ended=3)},
        {"level": 0.002},
        {"level": 0},
    ],
)
def test_noise_offers_bursts_and_past_closures_leave_a_context_as_it_is(options):
    before, after, _ = levelling(sales(30, **options))
    assert (before == after).all(axis=1).mean() > 0.95


def test_jumps_like_those_of_training_are_left_to_the_model():
    table = sales(level=np.where(DAYS.month % 2, 1, 2))
    schema = schema_of(table, id="id", known="offer", context=56)
    limits = find_limits(schema, Span.whole(read_panel(schema, table)))
    before, after, steadiness = levelling(sales(10, change(1.5, 14)), limits)
    np.testing.assert_array_equal(before, after)
    assert steadiness.min() == 1


@pytest.mark.parametrize("labels", [None, ["none", "half price"]])
def test_slopes_credit_a_column_with_neither_the_level_nor_the_season(labels):
    table = sales(level=change(3, 100))
    table["saturday"] = 1 * (table["time"].dt.dayofweek == 5)
    if labels:
        table["offer"] = np.take(labels, table["offer"])
    schema = schema_of(table, id="id", known=["offer", "saturday"])
    panel = read_panel(schema, table)
    known = known_features(schema, panel.values[None, PAST : PAST + 7], 1 + np.zeros((1, 7, 3)))
    logs = known[0] @ find_slopes(schema, Span.whole(panel))
    assert np.exp(logs - logs[0]) == pytest.approx([1, 1, 2, 1, 1, 1, 1], rel=0.07)


@pytest.fixture(scope="module", params=[False, pytest.param(True, marks=pytest.mark.slow)])
def model(request):
    keras.utils.set_random_seed(0)
    table, roles = sales(6), {"id": "id", "known": "offer"}
    model = kseq.Forecaster.for_data(
        table, "time", "y", horizon=7, members=1, pretrained=request.param, **roles
    )
    model.fit(table, steps=200, refit=False, verbose=0)
    return model


def ratios(model, table):
    """Returns the mean ratio of the forecast to the truth, for each day of the last week."""
    is_past = table["time"] < DAYS[PAST]
    found = model.forecast(table.assign(y=table["y"].where(is_past))).median
    return (found / table["rate"][~is_past].to_numpy().reshape(-1, 7)).mean(axis=0)


@pytest.mark.parametrize(
    "level",
    [change(2, 14), change(0.5, 14), np.interp(range(len(DAYS)), [PAST - 35, PAST - 7], [1, 2])],
    ids=["doubled", "halved", "gradual"],
)
def test_a_trained_model_follows_a_new_level_and_keeps_its_offers(model, level):
    found = ratios(model, sales(20, level))
    assert found.mean() == pytest.approx(1, abs=0.12)
    assert found == pytest.approx(1, abs=0.3)


def test_a_new_shop_keeps_its_offer(model):
    table = sales(20)
    found = ratios(model, table[table["time"] >= DAYS[PAST - 7]])
    assert found[2] / found[1] == pytest.approx(1, abs=0.1)


def test_an_offer_doubles_the_forecast_from_a_single_week(model):
    table = sales(20)
    week = table[table["time"] >= DAYS[PAST - 7]]
    plain = week.assign(offer=week["offer"].where(week["time"] < DAYS[PAST], 0))
    assert ratios(model, week)[2] / ratios(model, plain)[2] == pytest.approx(2, rel=0.02)


@pytest.mark.slow
def test_the_file_levels_as_keras_does(model, tmp_path):
    kseq.export.to_tflite(model, tmp_path / "model.tflite", "int8")
    table = sales(20, change(2, 14))
    found = ratios(kseq.runtime.load(tmp_path / "model.tflite"), table)
    assert found == pytest.approx(ratios(model, table), abs=0.02)
