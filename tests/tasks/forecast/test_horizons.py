"""Forecasts that are shorter or longer than the model's own."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kseq import IncompleteError
from kseq.evaluation import backtest
from tests.tables import LastValue, schema_of, series
from tests.tasks.forecast.known_models import Gaussian, history, poisson_quantiles

DAYS = pd.date_range("2024-01-01", periods=40)
Z80 = 2 * 1.28155


def asking(future, **columns):
    table = series(DAYS, **columns)
    return table.assign(y=table["y"].where(table.index < 40 - future))


@pytest.mark.parametrize(
    ("future", "horizon", "steps"), [(0, 2, 2), (0, 11, 11), (10, None, 10), (10, 3, 3), (2, 9, 9)]
)
def test_the_horizon_or_else_the_future_rows_say_how_far(future, horizon, steps):
    found = LastValue(schema_of(asking(0))).predict(asking(future), horizon=horizon)
    np.testing.assert_array_equal(found["forecast"], 40.5 - future + np.arange(steps))
    assert list(found["time"]) == list(
        pd.date_range(DAYS[-1], periods=steps + 1)[1:] - pd.Timedelta(days=future)
    )


def test_each_series_goes_as_far_as_its_own_rows():
    table = pd.concat([asking(9, id="A"), asking(9, id="B")[:31], asking(9, id="C")[:32]])
    found = LastValue(schema_of(table, id="id")).predict(table)
    assert "".join(found["id"]) == 9 * "A" + 4 * "B" + "C"


def test_known_columns_come_from_the_future_rows_and_end_with_them():
    table = asking(10, x=np.arange(40.0))
    schema = schema_of(table, known="x")
    model = Gaussian(schema, lambda windows: windows["values"][:, schema.context :, 1])
    assert model.predict(table)["forecast"].tolist() == list(range(30, 40))
    with pytest.raises(IncompleteError, match="give x for only some steps: 10 of 12") as error:
        model.predict(table, horizon=12)
    assert len(error.value.result) == 10
    table.loc[36, "x"] = np.nan
    with pytest.warns(UserWarning, match="6 of 10"):
        assert len(model.predict(table, strict=False)) == 6
    table.loc[32, "x"] = np.nan
    assert len(model.predict(table, horizon=2)) == 2


@pytest.mark.parametrize("horizon", [0, -1, 2.5, True, "7", 200_001])
def test_a_bad_horizon_is_refused(horizon):
    model = LastValue(schema_of(asking(0)))
    for function in (model.predict, lambda *args, **more: backtest(model, *args, **more)):
        with pytest.raises(ValueError, match="from 1 to 200,000"):
            function(asking(0), horizon=horizon)


@pytest.mark.parametrize("size", [1e-20, 1, 1e25])
@pytest.mark.parametrize("walk", [True, False])
def test_intervals_go_on_as_theory_says_though_the_model_trusts_smooth_history(walk, size):
    y = size * np.resize([1.0, 2.0], 40)  # Every change is `size`.
    table = pd.DataFrame({"time": DAYS, "y": y})
    schema = replace(
        schema_of(table, horizon=6, seasons=[], context=18), floor="none", counts=False
    )
    model = Gaussian(
        schema,
        lambda windows: history(schema, windows)[:, -1:],
        lambda windows: abs(np.diff(history(schema, windows))).mean(1, keepdims=True) + size / 1e3,
        walk,
    )
    found, leads = model.forecast(table, horizon=60), np.arange(1, 61)
    steps, total = (
        (found.quantile(0.9, total=total) - found.quantile(0.1, total=total))[0] / size / Z80
        for total in (False, True)
    )
    assert (np.diff(steps) > -1e-4).all()
    np.testing.assert_allclose(found.quantile(0.5, total=True)[0] / size, 2 * leads, rtol=1e-4)
    if walk:
        np.testing.assert_allclose(steps, leads**0.5, rtol=0.03)
        np.testing.assert_allclose(total, (leads**2).cumsum() ** 0.5, rtol=0.05)
    else:  # Some doubt about the level is kept.
        np.testing.assert_allclose(steps, 1, rtol=0.1)
        assert (total >= 0.99 * leads**0.5).all() and (total < 2 * leads**0.5).all()


def test_rare_sales_keep_their_rate_and_stay_whole():
    table = pd.DataFrame({"time": DAYS, "y": np.resize([0, 0, 1, 0, 0], 40)})
    schema = schema_of(table, horizon=2, seasons=[], context=20)

    class Poisson(LastValue):
        def run_windows(self, windows):
            assert not (history(schema, windows) % 1).any()
            rate = history(schema, windows).mean(1, keepdims=True).repeat(2, 1)
            steps, total = (poisson_quantiles(r, schema.levels) for r in (rate, rate.cumsum(1)))
            return {"quantiles": steps, "total": total, "mean": rate, "status": np.zeros(1, int)}

    found = Poisson(schema).forecast(table, horizon=100)
    assert not found.median.any()
    assert found.mean.sum() == pytest.approx(20, rel=0.15)
    assert found.quantile(0.5, total=True)[0, -1] == pytest.approx(20, rel=0.2)
    for quantiles in (found.quantiles, found.total):
        assert not (quantiles % 1).any() and (np.diff(quantiles, prepend=0) >= 0).all()
    assert (np.diff(found.total, axis=1) >= 0).all()


def test_a_long_backtest_reads_no_target_or_past_column_after_its_origin():
    table = asking(0, x=np.arange(40.0))
    schema = schema_of(table, past="x", context=8)
    model = Gaussian(schema, lambda w: w["values"][:, : schema.context].mean((1, 2))[:, None])
    model.trained_until = int(DAYS[27].timestamp())
    changed = table.copy()
    changed.loc[28:, ["x", "y"]] = 999.0
    first, second = (backtest(model, rows, horizon=12) for rows in (table, changed))
    assert first.table()["lead"].tolist() == list(range(1, 13))
    np.testing.assert_array_equal(first.forecasts.quantiles, second.forecasts.quantiles)


def test_steps_past_the_last_year_of_holidays_are_reported():
    table = asking(0)
    model = LastValue(schema_of(table, country="US", holidays_until=2024, horizon=10))
    assert len(model.predict(table, horizon=326)) == 326
    with pytest.raises(IncompleteError, match="outside the years"):
        model.predict(table, horizon=327)


@pytest.mark.parametrize(("wanders", "low", "high"), [(False, 1, 1.5), (True, 3, 8)])
def test_a_long_context_tells_whether_errors_go_on_adding_up(wanders, low, high):
    noise = np.random.default_rng(0).normal(size=(20, 200))
    arrays = noise.cumsum(axis=1) if wanders else noise
    table = pd.concat([series(np.arange(200), id=n).assign(y=y) for n, y in enumerate(arrays)])
    schema = schema_of(table, id="id", horizon=4, seasons=[], context=200)
    model = Gaussian(schema, lambda windows: history(schema, windows)[:, -1:], walk=True)
    found = model.forecast(table, horizon=100)
    widths = np.median(found.quantile(0.9) - found.quantile(0.1), axis=0)
    assert low < widths[-1] / widths[3] < high  # A random walk gives 5.


@pytest.mark.parametrize("side", [-1, 1])
def test_each_side_goes_on_though_later_calls_give_it_no_width(side):
    table = pd.DataFrame({"time": DAYS, "y": np.resize([99.5, 100.5], 40)})

    class Skewed(Gaussian):
        def run_windows(self, windows):
            outputs = super().run_windows(windows)
            if self.calls > 1:
                outputs["quantiles"] = 100 + side * np.minimum(
                    side * (outputs["quantiles"] - 100), 0
                )
            return outputs

    model = Skewed(schema_of(table, horizon=7, context=14), lambda windows: 100.0)
    found = model.forecast(table, horizon=28)
    for level in (0.1, 0.9):
        assert abs(found.quantile(level) - 100) == pytest.approx(Z80 / 2, rel=0.1)
