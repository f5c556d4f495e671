"""Units, glitches and holidays in the graph. Random weights make every input count."""

import numpy as np
import pandas as pd
import pytest
from keras import ops

import kseq
from kseq.networks import ForecastNetwork, MlpEncoder
from kseq.tasks.forecast.data.series.grid import checked_panel
from kseq.tasks.forecast.data.series.windows import Span
from kseq.tasks.forecast.model.restoring import with_holidays

DAYS = pd.date_range("2023-01-01", "2024-06-30")


@pytest.fixture(scope="module")
def table():
    counts = np.random.default_rng(0).poisson(np.where(DAYS.day_of_week > 4, 60, 100))
    return pd.DataFrame({"time": DAYS, "y": np.where(DAYS == "2023-07-04", 10, counts)})


def untrained(table, **options):
    network = ForecastNetwork(MlpEncoder(8), units=8, num_layers=1)
    model = kseq.Forecaster.for_data(
        table, "time", "y", horizon=7, networks=network, pretrained=False, **options
    )
    random = np.random.default_rng(0)
    for weight in network.trainable_weights:
        weight.assign(weight.numpy() + random.normal(0, 0.05, weight.shape))
    return model


@pytest.fixture(scope="module")
def model(table):
    return untrained(table, country="US")


def with_reading(table, row, value):
    return table.assign(y=table["y"].mask(table.index == table.index[row], value))


def test_only_counts_depend_on_their_unit(model, table):
    def forecast(unit):
        return model.forecast(table.assign(y=table["y"] * unit)).quantiles

    assert not (forecast(1) % 1).any()
    small = forecast(0.001) / 0.001
    np.testing.assert_allclose(forecast(1e-9) / 1e-9, small, rtol=1e-4)
    np.testing.assert_allclose(forecast(1e6) / 1e6, small, rtol=1e-4)


def test_a_glitch_is_a_missing_value(model, table):
    missing = model.predict(with_reading(table, -5, np.nan), total=True)
    with pytest.warns(UserWarning, match="-999 in row 542"):
        pd.testing.assert_frame_equal(
            model.predict(with_reading(table, -5, -999), total=True), missing
        )


def test_glitches_can_be_kept(table):
    forecast = untrained(table, glitches=False).forecast(with_reading(table, -5, 10_000))
    assert forecast.median.max() > 1000
    assert forecast.glitches.empty


@pytest.mark.filterwarnings("ignore:The latest readings")
def test_an_odd_last_reading_stretches_only_its_side(model, table):
    high, low = (model.forecast(with_reading(table, -1, value)) for value in (5000, 0))
    np.testing.assert_array_equal(high.median, low.median)
    np.testing.assert_array_equal(high.mean, low.mean)
    before = table["y"].iloc[-2]
    np.testing.assert_allclose(high.quantile(0.9) - low.quantile(0.9), 5000 - before, atol=1)
    np.testing.assert_allclose(
        low.quantile(0.1), np.maximum(high.quantile(0.1) - before, 0), atol=1
    )


def test_a_holiday_dips_in_the_forecast_and_is_not_repeated(table):
    model = untrained(table, country="US")
    before = model.forecast(table).median[0]
    model.reader.fit_holidays(Span.whole(checked_panel(model.schema, table)))
    ratios = model.forecast(table).median[0] / before
    assert ratios[3] < 0.3  # 4 July
    np.testing.assert_allclose(np.delete(ratios, 3), 1, atol=0.15)
    assert model.forecast(table[table["time"] <= "2023-07-09"]).median[0, 1] > 70

    factors = model.reader.holiday_scaling.factors.numpy()
    model.reader.fit_holidays(Span.whole(checked_panel(model.schema, table[-40:])))
    np.testing.assert_array_equal(model.reader.holiday_scaling.factors.numpy(), factors)


def test_totals_follow_the_holiday_factors():
    steps = np.float32([[[8, 10, 12], [16, 20, 24]]])
    totals = np.float32([[[8, 10, 12], [26, 30, 34]]])
    steps, totals = with_holidays(*map(ops.array, (steps, totals, np.float32([[1, 0.5]]))))
    np.testing.assert_allclose(steps, [[[8, 10, 12], [8, 10, 12]]])
    np.testing.assert_allclose(totals, [[[8, 10, 12], [17, 20, 23]]])
