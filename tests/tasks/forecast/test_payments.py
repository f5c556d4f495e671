"""Amounts that come on one day of each month, in series whose future is known by construction."""

import numpy as np
import pandas as pd
import pytest

import kseq
from kseq.tasks.forecast.data.cleaning import panel_glitches
from kseq.tasks.forecast.data.parsing.columns import Columns
from kseq.tasks.forecast.data.series.grid import checked_panel
from kseq.tasks.forecast.data.traced.month_days import find_payments
from tests.rows_host import RowsHost
from tests.tables import schema_of

DAYS = pd.date_range("2023-01-02", periods=900)
WEEK = np.array([1, 1, 1, 1, 1.2, 2, 0.5])


def on(date, roll=None, days=DAYS):
    """One on that date of each month, or on its last day, or on the business day beside it."""
    months = np.arange("2020-01", "2030-01", dtype="datetime64[M]")
    due = np.minimum(months + np.timedelta64(date - 1, "D"), months + 1 - np.timedelta64(1, "D"))
    return (
        np.isin(days.to_numpy("datetime64[D]"), np.busday_offset(due, 0, roll) if roll else due)
        * 1.0
    )


def spending(*shape, seed=0):
    return np.random.default_rng(seed).gamma(4, 10, shape or len(DAYS))


def table(values, length, days=DAYS):
    return pd.DataFrame({"time": days[:length], "y": values[:length]})


def found(values, length, days=DAYS):
    values = np.atleast_2d(values)[:, :length].astype("float32")
    day = np.tile(days.to_numpy("datetime64[D]").astype("int32"), (len(values), 1))
    return find_payments(values, np.ones_like(values), day)


@pytest.fixture(scope="module")
def general():
    return kseq.GeneralForecaster()


PAYMENTS = {
    "rent": 1200 * on(1),
    "the last day": 1200 * on(31),
    "the 30th": 1200 * on(30),
    "on to Monday": 1200 * on(1, "forward"),
    "back to Friday": 1200 * on(25, "backward"),
    "back into the month before": 1200 * on(1, "backward"),
    "the last business day": 1200 * on(31, "backward"),
    "twice a month": 1200 * (on(1) + on(15)),
    "an account": 3000 * on(25, "backward") - 1200 * on(1) - 300 * on(5, "forward") - 400 * on(15),
    "three days in a row": 300 * (on(1) + on(2) + on(3)),
    "a small one": 100 * on(10),
    "raised": on(1) * np.where(DAYS >= "2023-12-01", 1600, 1200),
    "new": 1200 * on(1) * (DAYS >= "2023-11-01"),
    "stopped": 1200 * on(1) * (DAYS < "2023-12-01"),
    "moved": 1200 * np.where(DAYS < "2023-11-01", on(1), on(10)),
}


@pytest.mark.parametrize("name", PAYMENTS)
@pytest.mark.parametrize("length", [380, 750])
def test_each_payment_is_set_aside_and_goes_on(name, length):
    truth = PAYMENTS[name]
    paid, ahead = found(truth + spending(), length)
    assert paid[0, truth[:length] != 0].all()
    np.testing.assert_allclose(ahead[0, :, 0], truth[length:], atol=30)


@pytest.mark.parametrize("name", ["on to Monday", "back to Friday", "the last business day"])
@pytest.mark.parametrize("length", [75, 300])
def test_business_days_have_payments_too(name, length):
    is_open = DAYS.weekday < 5
    truth = PAYMENTS[name][is_open]
    ahead = found(truth + spending()[is_open], length, DAYS[is_open]).ahead
    np.testing.assert_allclose(ahead[0, :, 0], truth[length:], atol=40)


@pytest.mark.parametrize("factor", [1e-20, 1e20])
def test_units_do_not_matter(factor):
    values = PAYMENTS["rent"] + spending()
    expected = found(values, 200).ahead
    np.testing.assert_allclose(found(factor * values, 200).ahead / factor, expected, atol=0.1)


def test_one_odd_month_stretches_the_interval_and_leaves_the_amount():
    values = np.tile(PAYMENTS["rent"] + spending(), (2, 1))
    values[:, DAYS == "2024-01-01"] += [[-1200], [400]]
    amount, down, up = found(values, 380).ahead[:, DAYS[380:] == "2024-02-01"][:, 0].T
    np.testing.assert_allclose(amount, 1200, atol=30)
    np.testing.assert_allclose(1.28 * np.stack([down, up]), [[1200, 0], [0, 400]], atol=60)


@pytest.mark.parametrize("length", [75, 200, 750])
def test_ordinary_series_have_none(length):
    random, shape, steps = np.random.default_rng(0), (40, len(DAYS)), np.arange(len(DAYS))
    kinds = [
        random.normal(size=shape).cumsum(axis=1),
        random.lognormal(0, 1.5, shape),
        random.poisson(50 * WEEK[DAYS.weekday], shape),
        random.poisson(0.05, shape),
        spending(*shape) * (random.random(shape) < 0.1),
        spending(*shape) + 1000 * (random.random(shape) < 0.02),
        spending(*shape) + 1000 * ((steps + np.arange(40)[:, None]) % 14 == 0),
        spending(*shape) + 1000 * on(1) * (DAYS.month % 3 == 0),
        np.cumsum(3000 * on(25) - 1200 * on(1) - 1.5 * spending(*shape), axis=1),  # A balance.
    ]
    assert found(np.concatenate(kinds), length).paid.any(axis=1).mean() < 0.01


@pytest.mark.parametrize("cycle", [28, 30])
def test_a_cycle_of_days_is_no_payment(cycle):
    peaks = (np.arange(len(DAYS)) + np.arange(cycle)[:, None]) % cycle == 0
    assert not found(1000 * peaks + spending(), 400).paid.any()


@pytest.mark.parametrize("step", ["h", "2D", "W"])
def test_other_steps_have_none(step):
    times = pd.date_range("2021-01-01", periods=len(DAYS), freq=step)[:440]
    assert not found(1200 * on(1, days=times) + spending(440), 400, times).paid.any()


@pytest.mark.parametrize("length", [75, 135, 380, 750])
def test_rent_is_forecast_on_its_day_without_training(general, length):
    values = PAYMENTS["rent"] + spending()
    forecast = general.forecast(table(values, length), horizon=62)
    assert forecast.glitches.empty
    rows = forecast.table(total=True, mean=True)
    truth = PAYMENTS["rent"][length:][:62] + 40
    np.testing.assert_allclose(rows[["forecast", "mean"]].T, [truth, truth], atol=35)
    np.testing.assert_allclose(rows["total_q50"], truth.cumsum(), rtol=0.15, atol=60)


def test_the_interval_has_the_scatter_of_the_amounts(general):
    amounts = np.random.default_rng(1).normal(-1000, 150, (60, len(DAYS)))
    values = amounts * on(5) + spending(*amounts.shape)
    rows = pd.concat(table(y, 380).assign(id=f"{n:02}") for n, y in enumerate(values))
    rows = general.predict(rows, "time", "y", id="id", horizon=20, total=True)
    last = rows[rows["time"] == "2024-02-05"]
    for name, truth in {"q": values[:, 399], "total_q": values[:, 380:400].sum(axis=1)}.items():
        low, high = last[f"{name}10"], last[f"{name}90"]
        assert 0.65 < np.mean((low < truth) & (truth < high)) < 0.95


def test_payments_do_not_hide_the_week_or_pass_for_a_season(general):
    values = PAYMENTS["rent"] + spending() / 10 + 20 * WEEK[DAYS.weekday]
    seasons = []

    def run(windows):
        seasons.append(windows["seasons"].tolist())
        return general.run_windows(windows)

    rows = table(values, 750)
    RowsHost(general.schema, run, 2048).predict(rows, Columns("time", "y"), horizon=62)
    assert seasons == [[[7, 365]]]
    parts = general.for_table(rows, horizon=62).explain(rows).table()
    assert list(parts) == ["time", "forecast", "baseline", "weekly", "monthly"]
    np.testing.assert_allclose(parts["monthly"], PAYMENTS["rent"][750:812], atol=30)
    np.testing.assert_allclose(parts["weekly"], 20 * (WEEK - 1.1)[DAYS[750:812].weekday], atol=5)
    np.testing.assert_allclose(parts.iloc[:, 2:].sum(axis=1), parts["forecast"], rtol=1e-5)


def test_rent_is_no_anomaly_but_a_missed_one_is(general):
    values = PAYMENTS["rent"] * (DAYS != "2023-06-01") + np.random.default_rng(0).normal(40, 5, 900)
    rows = table(values, 160)
    flagged = general.for_table(rows, horizon=1).anomalies(rows).table()
    flagged = flagged[flagged["time"].dt.day == 1]
    assert flagged[["time", "flag"]].to_numpy().tolist() == [[pd.Timestamp("2023-06-01"), "low"]]


def test_training_keeps_payments_and_drops_glitches():
    values = PAYMENTS["rent"] + spending()
    values[100] = 50_000
    schema = schema_of(table(values, 500))
    assert schema.monthly
    assert panel_glitches(schema, checked_panel(schema, table(values, 500)))[1].tolist() == [100]
    assert not schema_of(table(spending(), 500)).monthly


@pytest.mark.parametrize("pretrained", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_trained_model_goes_on_paying_past_its_horizon(pretrained):
    """New Year's Day has the rent, which must not pass for the holiday's effect."""
    truth = PAYMENTS["rent"] - 500 * on(15, "forward")
    rows = table(truth + spending(), 700)
    options = {"horizon": 10, "members": 1, "country": "US", "pretrained": pretrained}
    model = kseq.Forecaster.for_data(rows, **options)
    model.fit(rows, steps=30, verbose=0)
    forecast = model.predict(rows, horizon=200, total=True)
    np.testing.assert_allclose(forecast["forecast"], truth[700:] + 40, atol=70)
    np.testing.assert_allclose(forecast["total_q50"].iloc[-1], sum(truth[700:] + 40), rtol=0.2)
    monthly = model.explain(rows, horizon=45).parts["monthly"]
    np.testing.assert_allclose(monthly[0], truth[700:745], atol=30)


@pytest.mark.slow
def test_a_file_finds_the_payments_too(tmp_path):
    truth = PAYMENTS["an account"]
    rows = table(truth + spending(), 400)
    model = kseq.Forecaster.for_data(rows, horizon=10, members=1, pretrained=False)
    kseq.export.to_tflite(model, tmp_path / "account.tflite", "int8", check=rows)
    forecast = kseq.runtime.load(tmp_path / "account.tflite").predict(rows, horizon=45)
    np.testing.assert_allclose(forecast["forecast"], truth[400:445] + 40, atol=100)
