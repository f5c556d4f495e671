"""Readings that lie outside the interval that was forecast just before them."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from kseq import IncompleteError
from tests.tables import LastValue, schema_of, series
from tests.tasks.forecast.known_models import Gaussian, history, poisson_quantiles


def walk(steps=3000, **columns):
    y = np.random.default_rng(1).normal(size=steps).cumsum()
    return series(pd.date_range("2020-01-01", periods=steps), **columns).assign(y=y)


def follower(table, **options):
    schema = schema_of(table, seasons=[], context=16, **options)
    return Gaussian(schema, lambda windows: history(schema, windows)[:, -1:])


@pytest.mark.parametrize(("coverage", "z"), [(0.8, 1.2816), (0.98, 2.3263)])
def test_bounds_are_the_interval_of_that_coverage(coverage, z):
    table = walk(200)
    found = follower(table).anomalies(table, coverage=coverage).table(every_reading=True)
    assert list(found) == ["time", "value", "expected", "lower", "upper", "flag"]
    assert list(found["time"]) == list(table["time"][8:])
    np.testing.assert_allclose(found["upper"] - found["expected"], z, rtol=1e-3)
    errors = found["value"] - found["expected"]
    expected = np.select([errors > z, errors < -z], ["high", "low"], "")
    assert list(found["flag"]) == list(expected)


def test_by_default_spikes_are_flagged_but_not_their_echoes_or_noise():
    table = walk()
    noise = np.flatnonzero(abs(table["y"].diff()) > 3.6)
    assert len(noise) <= 2
    table.loc[500, "y"] += 50
    table.loc[900, "y"] -= 8
    found = follower(table).anomalies(table)
    rows = found.table().set_index("time").drop(table["time"][noise], errors="ignore")
    assert dict(rows["flag"]) == {table["time"][500]: "high", table["time"][900]: "low"}
    marks = found.plot(axes=Figure().subplots()).get_lines()[-1]
    assert list(marks.get_ydata()) == list(found.table()["value"])


@pytest.mark.parametrize("rate", [0.005, 0.3])
def test_a_rare_sale_is_no_anomaly_but_a_bulk_order_is(rate):
    table = series(np.arange(1000)).assign(y=np.random.default_rng(0).poisson(rate, 1000))
    table.loc[700, "y"] = 9

    class Poisson(LastValue):
        def run_windows(self, windows):
            rates = np.full((len(windows["day"]), 1), rate)
            return {"quantiles": poisson_quantiles(rates, self.schema.levels)}

    found = Poisson(schema_of(table, seasons=[], context=16)).anomalies(table).table()
    assert found[["time", "lower"]].to_numpy().tolist() == [[700, 0]]


def test_last_steps_missing_readings_and_short_series():
    table = pd.concat([walk(40, id="A"), walk(5, id="B")], ignore_index=True)
    table.loc[38, "y"] = np.nan
    model = follower(table, id="id")
    with pytest.raises(IncompleteError, match=r"needs 8 others .* none such: B") as error:
        model.anomalies(table, last=3)
    assert error.value.result.steps.tolist() == [37, 39]
    with pytest.raises(ValueError, match="the table has none such"):
        model.anomalies(table[40:])
    for bad in ({"coverage": 99}, {"coverage": 1.0}, {"coverage": 0.01}, {"last": 0}):
        with pytest.raises(ValueError, match=f"{next(iter(bad))} is a"):
            model.anomalies(table, **bad)
