"""The packaged forecaster, on series whose future is known by construction."""

import subprocess
import sys
from io import StringIO

import numpy as np
import pandas as pd
import pytest

import kseq
from kseq.tasks.forecast.data.general import PACKAGED


@pytest.fixture(scope="module")
def model():
    return kseq.runtime.GeneralForecaster()


def dated(values, frequency="D"):
    return pd.Series(values, pd.date_range("2021-01-01", periods=len(values), freq=frequency))


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def test_the_package_holds_at_most_2_mb():
    assert sum(path.stat().st_size for path in PACKAGED.iterdir()) <= 2_000_000


@pytest.mark.parametrize(
    ("frequency", "season", "length"),
    [
        ("15min", 96, 700),
        ("h", 24, 300),
        ("D", 7, 60),
        ("B", 5, 60),
        ("W", 52, 200),
        ("MS", 12, 50),
        ("QS", 4, 20),
    ],
)
def test_a_trend_and_a_season_go_on(model, frequency, season, length):
    time = np.arange(length + season)
    truth = 100 + 10 * time / length + 20 * np.sin(2 * np.pi * time / season + 1)
    series = dated(truth, frequency)
    found = model.predict(series[:length] + 0.3 * noise(length), horizon=season)
    assert found["time"].tolist() == series.index[length:].tolist()
    assert abs(found["forecast"] - truth[length:]).mean() < 1.5


@pytest.mark.parametrize(("length", "step"), [(36, -500), (40, -350), (20, 500), (120, 25)])
def test_a_loan_or_savings_go_on_in_a_straight_line(model, length, step):
    truth = 30_000 + step * np.arange(length + 12)
    found = model.predict(dated(truth[:length], "MS"), horizon=12)
    assert abs(found["forecast"] - truth[length:]).max() < 1.5 * abs(step)
    assert found["q10"].iloc[-1] <= truth[-1] <= found["q90"].iloc[-1]


@pytest.mark.parametrize(("frequency", "season", "gap"), [("D", 7, 150), ("h", 24, 1000)])
def test_a_season_goes_on_after_a_long_break(model, frequency, season, gap):
    before, length = 20 * season, 21 * season + gap
    truth = 100 + 30 * np.sin(2 * np.pi * np.arange(length + season) / season)
    series = dated(truth[:length] + noise(length), frequency)
    series.iloc[before : before + gap] = np.nan
    found = model.forecast(series, horizon=season)
    assert abs(found.median - truth[length:]).mean() < 4  # A flat forecast errs by 19.


def test_the_intervals_of_a_solar_panel_hold_the_zeros_of_the_night(model):
    sun = np.maximum(np.sin(2 * np.pi * np.arange(744) / 24 + 0.1), 0)
    power = sun * np.exp(0.3 * noise(31).repeat(24) + 0.1 * noise(744))
    found = model.forecast(dated(power[:720], "h"), horizon=24)
    assert (found.quantile(0.1)[0, sun[720:] == 0] == 0).all()


def test_each_series_without_dates_gets_its_own_season(model):
    waves = np.array([50.5 + 10 * np.sin(2 * np.pi * np.arange(140) / n) for n in (5, 11, 17)])
    found = model.forecast(list(waves[:, :120] + 0.3 * noise(3, 120)), horizon=20)
    assert abs(found.median - waves[:, 120:]).max() < 2


@pytest.mark.parametrize("factor", [1e-20, 1e-3, 1e3, 1e20])
def test_units_do_not_matter(model, factor):
    series = dated(np.exp(7 + 0.03 * noise(90).cumsum() + 0.2 * (np.arange(90) % 7 > 4)))
    plain, scaled = (model.forecast(series * f, horizon=9) for f in (1, factor))
    np.testing.assert_allclose(scaled.quantiles / factor, plain.quantiles, rtol=1e-3)
    np.testing.assert_allclose(scaled.total / factor, plain.total, rtol=1e-3)


@pytest.mark.parametrize("is_walk", [False, True])
def test_intervals_cover_steps_and_totals(model, is_walk):
    values = 500 + (noise(300, 120).cumsum(axis=1) if is_walk else noise(300, 120))
    found, future = model.forecast(values[:, :100], horizon=20), values[:, 100:]
    # The model hedges between the two kinds, so it covers more of noise and less of a walk.
    for total, truth, most in [(False, future, 0.92), (True, future.cumsum(axis=1), 0.98)]:
        low, high = (found.quantile(level, total=total) for level in (0.1, 0.9))
        coverage = ((low <= truth) & (truth <= high)).mean(axis=0)
        assert 0.72 < coverage[0] < 0.88 and 0.65 < coverage[-1] < most


def test_intervals_widen_with_the_level(model):
    months = np.arange(36)
    sales = 20_000 * (1 + 0.8 * (months % 12 == 11)) * (1 + 0.05 * noise(36))
    found = model.predict(dated(sales, "MS"), horizon=12)
    widths = (found["q90"] - found["q10"]).to_numpy()
    assert found["forecast"].iloc[-1] == pytest.approx(36_000, rel=0.1)
    assert widths[-1] > 1.3 * widths[:-1].max()


@pytest.mark.parametrize("length", [1, 2, 3, 10])
def test_a_short_history_gets_a_modest_forecast(model, length):
    values = [503.5, 494, 508, 499, 491, 506, 497, 510, 492, 501][:length]
    found = model.predict(values, horizon=12)
    assert found["forecast"].to_numpy() == pytest.approx(500, rel=0.1)
    assert (found["q10"] < 496).all() and (found["q90"] > 504).all()


def test_a_spike_is_named_and_a_new_level_is_followed(model):
    clean = dated(1000.5 + 30 * noise(100))
    spiked, shifted = clean.copy(), clean.copy()
    spiked.iloc[90], shifted.iloc[90:] = 350_000, clean.iloc[90:] + 1000
    with pytest.warns(UserWarning, match="350000"):
        assert model.forecast(spiked, horizon=7).median == pytest.approx(1000, rel=0.03)
    kept = model.forecast(spiked, horizon=7, glitches=False)
    assert kept.glitches.empty and kept.quantile(0.99).max() > 2000
    assert model.forecast(shifted, horizon=7).median == pytest.approx(2000, rel=0.1)


def test_a_yearly_peak_of_daily_sales_comes_again(model):
    series = dated(100.5 + 5 * noise(4 * 365))
    series[(series.index.month == 3) & (series.index.day == 14)] *= 2.5
    found = model.predict(series[: 3 * 365 + 50], horizon=40).set_index("time")["forecast"]
    assert found["2024-03-14"] > 170
    assert found.drop(pd.Timestamp("2024-03-14")).median() == pytest.approx(100, rel=0.05)


@pytest.mark.parametrize(
    ("frequency", "period", "length"), [("min", 1440, 5000), ("D", 10, 200), ("D", 28, 200)]
)
def test_a_long_cycle_or_one_that_is_not_the_calendars_goes_on(model, frequency, period, length):
    truth = 100 + 40 * np.sin(2 * np.pi * np.arange(length + period) / period)
    found = model.forecast(dated(truth[:length] + 2 * noise(length), frequency), horizon=period)
    assert abs(found.median - truth[length:]).mean() < 10  # A flat forecast errs by 25.


@pytest.mark.parametrize("rows", [range(170, 175), np.random.default_rng(0).choice(190, 14, False)])
def test_a_stuck_sensor_and_frequent_sentinels_are_ignored(model, rows):
    series = dated(100.5 + 10 * (np.arange(200) % 7) + noise(200))
    expected = model.forecast(series, horizon=14).median
    series.iloc[list(rows)] = -999
    with pytest.warns(UserWarning, match="-999"):
        assert model.forecast(series, horizon=14).median == pytest.approx(expected, rel=0.02)


def test_rare_sales_stay_whole_and_rare(model):
    sales = np.random.default_rng(0).poisson(0.3, (20, 200))
    found = model.forecast(sales, horizon=30)
    assert not (found.quantiles % 1).any() and found.quantiles.min() == 0
    assert found.mean.mean() == pytest.approx(0.3, rel=0.25)
    totals = [found.quantile(level, total=True)[:, -1].mean() for level in (0.1, 0.5, 0.9)]
    assert totals == pytest.approx([5, 9, 13], abs=2.5)  # Those of a Poisson count of mean 9.


def test_a_step_does_not_depend_on_the_horizon(model):
    series = dated(100.5 + noise(400).cumsum())
    short, long = (model.predict(series, horizon=steps, total=True) for steps in (3, 2100))
    pd.testing.assert_frame_equal(short, long[:3], rtol=1e-4, check_dtype=False)
    assert len(long) == 2100 and np.isfinite(long["total_q90"]).all()
    widths = (long["q90"] - long["q10"]).to_numpy()
    assert widths[2048:2076].mean() > 0.9 * widths[2020:2048].mean()  # The second call starts.


def test_a_series_with_no_value_is_refused(model):
    table = pd.DataFrame(
        {"shop": list("aaabbb"), "day": [1, 2, 3] * 2, "y": [4, 5, 6, *[None] * 3]}
    )
    with pytest.raises(kseq.IncompleteError, match="no target"):
        model.predict(table, "day", "y", id="shop", horizon=2)


def test_a_weekly_series_among_daily_ones_does_not_vanish_in_silence(model):
    days = pd.date_range("2024-01-01", periods=280)
    table = pd.DataFrame({"shop": ["daily"] * 280 + ["weekly"] * 40, "day": days.append(days[::7])})
    with pytest.raises(kseq.IncompleteError, match=r"no forecast.*weekly"):
        model.predict(table.assign(y=9.5 + noise(320)), "day", "y", id="shop", horizon=3)


def test_the_command_sums_a_log_without_keras(tmp_path):
    random = np.random.default_rng(0)
    times = pd.Timestamp("2024-03-01") + pd.to_timedelta(
        random.integers(60 * 86_400, size=900), "s"
    )
    log = pd.DataFrame({"sold at": times, "amount": random.uniform(2, 9, 900).round(2)})
    log.to_csv(tmp_path / "log.csv", index=False)
    script = (
        "import sys; from kseq.cli.main import run; status = run(sys.argv[1:]); "
        "assert not {'keras', 'tensorflow'} & set(sys.modules); sys.exit(status)"
    )
    flags = ["--time", "sold at", "--target", "amount", "--horizon", "4"]
    command = [sys.executable, "-c", script, "forecast", tmp_path / "log.csv", *flags]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 2 and "--aggregate" in refused.stderr
    written = subprocess.check_output(
        [*command, "--aggregate", "sum", "--frequency", "day"], text=True
    )
    daily = log.set_index("sold at").resample("D").sum()
    found = pd.read_csv(StringIO(written), parse_dates=["sold at"])
    pd.testing.assert_frame_equal(
        found, kseq.forecast(daily, horizon=4), check_dtype=False, rtol=1e-4
    )


def test_a_backtest_needs_the_columns_and_gives_no_warning(model, recwarn):
    series = dated(100.5 + 10 * (np.arange(120) % 7) + noise(120))
    with pytest.raises(ValueError, match="for_table"):
        kseq.evaluation.backtest(model, series)
    result = kseq.evaluation.backtest(model.for_table(series, horizon=7), series)
    assert result.scores.mae < result.naive_scores.mae and not result.caution
    assert not [warning for warning in recwarn if warning.category is UserWarning]


def test_a_stream_flags_an_odd_reading(model):
    series = dated(100.5 + noise(61))
    stream = model.stream(series[:60], horizon=3)
    stream.update(series[:60])
    stream.update(series[60:] + 12)
    assert stream.flags["anomaly"].tolist() == ["high"]
