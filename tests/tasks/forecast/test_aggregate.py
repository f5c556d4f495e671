"""Logs and uneven readings are gathered into periods as pandas resamples them."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.grid import checked_panel
from kseq.tasks.forecast.stream import Stream
from tests.tables import LastValue, panel_of, schema_of, series

START = pd.Timestamp("2024-01-01")  # A Monday.


def log(days=60, a_day=30, hours=(9, 18), seed=0):
    """Returns a shop's sales, at random times of its opening hours."""
    random = np.random.default_rng(seed)
    size = int(days * a_day)
    seconds = 86_400 * random.integers(days, size=size)
    seconds += random.integers(3600 * hours[0], 3600 * hours[1], size)
    times = START + pd.to_timedelta(np.sort(seconds), "s")
    return pd.DataFrame({"time": times, "y": random.integers(100, 5000, size) / 100})


def hourly(start, end, **options):
    return series(pd.date_range(start, end, freq="h", **options))


def resampled(table, alias, how="sum"):
    return table.resample(alias, on="time", label="left", closed="left")["y"].agg(how)


def assert_steps(panel, expected, series=0):
    steps = np.arange(panel.history[series])
    times = panel.wall_times(np.array([series]), steps).astype("datetime64[s]")
    np.testing.assert_array_equal(times, expected.index.tz_localize(None))
    np.testing.assert_allclose(panel.target(series), expected, rtol=1e-7)


@pytest.mark.parametrize("how", ["sum", "mean", "last"])
@pytest.mark.parametrize(
    ("name", "alias"), [(None, "D"), ("6 hours", "6h"), ("week", "W-MON"), ("month", "MS")]
)
def test_a_log_in_any_order_is_resampled(how, name, alias):
    table = log(days=364 if name == "week" else 366, a_day=12).drop_duplicates("time")
    table = table[table["time"].dt.day != 10]
    if name is None and how != "sum":
        name = "day"
    options = {"aggregate": how, "frequency": name, "absent": "zero" if how == "sum" else None}
    schema = schema_of(table, **options)
    schema = Schema.from_config(json.loads(json.dumps(schema.get_config())))
    panel = checked_panel(schema, table.sample(frac=1, random_state=0))
    assert_steps(panel, resampled(table, alias, how))


def test_a_log_of_dates_is_summed_by_day_and_a_closed_day_is_zero():
    table = log(a_day=3).assign(time=lambda t: t["time"].dt.normalize())
    table = table[table["time"].dt.day_of_week < 5]
    assert_steps(panel_of(table, aggregate="sum"), resampled(table, "D"))
    assert np.isnan(panel_of(table, aggregate="sum", absent="missing").target(0)[5:7]).all()
    assert str(schema_of(table, aggregate="mean").frequency) == "business day"


@pytest.mark.parametrize(
    ("days", "a_day", "name"), [(3, 500, "hour"), (400, 0.5, "day"), (900, 0.05, "week")]
)
def test_the_period_of_a_sum_suits_the_log(days, a_day, name):
    assert str(schema_of(log(days, a_day), aggregate="sum").frequency) == name


@pytest.mark.parametrize("alias", ["W-SUN", "ME", "BME", "4W", "SMS"])
def test_repeated_times_of_a_calendar_keep_it(alias):
    times = pd.date_range(START, periods=44, freq=alias)
    table = series(times[:40].repeat(2))
    forecast = LastValue(schema_of(table, aggregate="sum")).predict(table)
    assert list(forecast["time"]) == list(times[40:])
    assert forecast["forecast"][0] == 78.5 + 79.5 + 1


@pytest.mark.parametrize("how", ["sum", "mean"])
def test_a_sensor_that_straddles_the_hour_loses_no_step(how):
    table = hourly(START, "2024-01-09")
    early = np.random.default_rng(0).integers(-1000, 1000, len(table))
    rough = table.assign(time=table["time"] + pd.to_timedelta(early, "s"))
    assert_steps(panel_of(rough, aggregate=how), table.set_index("time")["y"])


def test_drift_a_reboot_and_a_weighing_at_any_hour():
    random = np.random.default_rng(0)
    drift, days = np.arange(500) * 603, np.flatnonzero(random.random(90) < 0.7)
    for seconds, alias in [
        (drift, "10min"),
        (np.arange(500) * 600 + 100 + 1333 * (np.arange(500) > 200), "10min"),
        (days * 86_400 + random.integers(5 * 3600, 23 * 3600, len(days)), "D"),
    ]:
        table = series(START + pd.to_timedelta(seconds, "s"))
        assert_steps(panel_of(table, aggregate="mean"), resampled(table, alias, "mean"))


@pytest.mark.parametrize(
    ("table", "name", "alias", "cuts"),
    [
        (hourly(START, "2024-01-20 23:00"), "day", "D", ("01-01 01:00", "01-20 22:00")),
        (series(pd.date_range(START, "2024-12-31")), "month", "MS", ("01-02", "12-30")),
        (series(pd.bdate_range(START, "2024-11-29")), "month", "MS", ("01-02", "11-28")),
        (log(), "day", "D", ("01-01 12:00", "02-29 15:00")),
        (log(days=140, a_day=3), "week", "W-MON", ("01-03", "05-17")),
    ],
)
def test_an_unfinished_period_is_no_slump(table, name, alias, cuts):
    schema, expected = schema_of(table, aggregate="sum", frequency=name), resampled(table, alias)
    assert_steps(checked_panel(schema, table), expected)
    cut = table[table["time"].between(*(f"2024-{time}" for time in cuts))]
    assert_steps(checked_panel(schema, cut), expected[:-1].mask(expected.index[:-1] == START))
    with pytest.warns(UserWarning, match=f"The rows end before the last {name} does"):
        times = LastValue(schema).predict(cut)["time"]
    assert list(times) == list(pd.date_range(expected.index[-1], periods=4, freq=alias))


def test_items_end_with_their_log_and_meters_by_themselves():
    sales = log().assign(id="bread")
    rare = series(pd.to_datetime(["2024-01-05 10:00", "2024-02-29 11:00"]), id=["cake", "tart"])
    table = pd.concat([sales[sales["time"] < "2024-02-29 12:00"], rare])
    panel = panel_of(table, id="id", aggregate="sum")
    assert [panel.target(n).tolist() for n in (1, 2)] == [[0.5] + [0] * 54, [0]]
    meters = [hourly(START, end).assign(id=end) for end in ("2024-01-12 09:00", "2024-01-20 23:00")]
    panel = panel_of(pd.concat(meters), id="id", aggregate="sum", frequency="day")
    assert panel.history.tolist() == [11, 20]


def test_empty_cells_make_a_sum_missing_unless_they_are_few():
    table = hourly(START, "2024-01-20 23:00").assign(y=1.0)
    table.loc[[30, *range(50, 60)], "y"] = np.nan
    found = panel_of(table, aggregate="sum", frequency="day").target(0)
    np.testing.assert_array_equal(found[:4], [24, 23, np.nan, 24])
    for absent, outage in {"zero": 14, "missing": np.nan}.items():
        panel = panel_of(table.dropna(), aggregate="sum", frequency="day", absent=absent)
        np.testing.assert_array_equal(panel.target(0)[:4], [24, 23, outage, 24])


@pytest.mark.filterwarnings("ignore:The rows end")
def test_other_columns_future_rows_and_local_days():
    table = hourly("2024-03-15", "2024-04-02 23:00", tz="Europe/Paris")
    hour = table["time"].dt.hour
    table = table.assign(price=hour, sky=np.where(hour < 9, "fog", "sun"), size=0.1)
    table.loc[table["time"] > "2024-03-30 22:00+01:00", "y"] = np.nan
    options = {"known": ["price", "sky"], "static": "size", "timezone": "Europe/Paris"}
    in_utc = table.assign(time=table["time"].dt.tz_convert("UTC"))
    schema = schema_of(in_utc, aggregate="sum", frequency="day", **options)
    assert (schema.covariates[0].mean, schema.covariates[1].categories) == (11.5, ("sun",))
    panel = checked_panel(schema, in_utc)
    assert_steps(panel, resampled(table, "D")[:15])
    np.testing.assert_allclose(panel.values[16, 1:3], [(276 - 2) / 23, 1])
    expected = pd.date_range("2024-03-30", periods=4, tz="Europe/Paris")
    assert list(LastValue(schema).predict(in_utc)["time"]) == list(expected)


def test_the_last_of_one_time_follows_the_direction_of_the_table():
    table = series(pd.date_range(START, periods=20).repeat(3))
    schema, expected = schema_of(table, aggregate="last"), resampled(table, "D", "last")
    assert_steps(checked_panel(schema, table), expected)
    assert_steps(checked_panel(schema, table[::-1]), expected)
    with pytest.raises(ValueError, match="the last is unknown: sort them"):
        checked_panel(schema, table.sample(frac=1, random_state=0))


def test_logs_that_overlap_count_once_and_two_tills_twice():
    table = log(a_day=5).assign(time=lambda t: t["time"].dt.normalize(), y=lambda t: t["y"] // 25)
    schema, expected = schema_of(table, aggregate="sum"), resampled(table, "D")
    assert_steps(checked_panel(schema, [table[:200], table[150:]]), expected)
    with pytest.warns(UserWarning, match="In table 2, .* rows equal rows of an earlier table"):
        assert_steps(checked_panel(schema, [table[::2], table[1::2]]), expected)


def test_a_period_has_the_mean_weight_of_its_rows_and_small_parts_add_up():
    table = series(pd.date_range(START, periods=10 * 1440 + 5, freq="min")).assign(y=0.1)
    table.loc[::1440, "y"] = 1e6
    panel = panel_of(table, aggregate="sum", frequency="day")
    assert set(panel.target(0)) == {np.float32(1e6 + 143.9)}
    weights = panel.with_weights(np.arange(len(table), dtype="float32")).weights
    np.testing.assert_allclose(weights, np.arange(10) * 1440 + 719.5)


@pytest.mark.parametrize(
    "table",
    [
        log(),
        log(a_day=1, hours=(0, 24)),
        log().assign(time=lambda t: t["time"].dt.normalize()),
        log().assign(time=lambda t: t["time"].dt.floor("min")).drop_duplicates("time"),
        series(START + pd.to_timedelta(np.arange(500) * 603, "s")),
    ],
)
def test_a_refusal_suggests_aggregate(table):
    with pytest.raises(ValueError, match=r'--aggregate sum, mean or last .*aggregate="sum"'):
        schema_of(table)


@pytest.mark.parametrize("how", [None, "sum", "mean", "last"])
@pytest.mark.parametrize("alias", ["h", "D", "MS"])
def test_a_schema_needs_only_one_value_without_training(how, alias):
    times = pd.date_range(START, periods=11, freq=alias)
    name = {"h": "hour", "D": "day", "MS": "month"}[alias]
    for size in (1, 2, 3, 7):
        table = series(times[:size])
        schema = schema_of(table, aggregate=how, min_values=1, frequency=name * (size == 1))
        assert list(LastValue(schema).predict(table)["time"]) == list(times[size:][:4])
    with pytest.raises(ValueError, match="Give --frequency"):
        schema_of(table[:1], aggregate=how, min_values=1)


@pytest.mark.filterwarnings("ignore:The rows end")
@pytest.mark.parametrize("how", ["sum", "mean", "last"])
def test_a_stream_of_raw_rows_forecasts_as_the_whole_log_does(how):
    table = log(days=40, a_day=10).assign(time=lambda t: t["time"].dt.floor("h"), id="007")
    table = table.assign(y=table["y"] // 25 + 0.5, time=table["time"].dt.tz_localize("Asia/Tokyo"))
    schema = schema_of(table, id="id", aggregate=how, frequency="day", context=35)
    model = LastValue(schema)
    model.run_windows = lambda windows: LastValue.run_windows(
        model, windows | {"values": windows["values"].cumsum(axis=1)}
    )
    stream, judged = Stream(schema, SimpleNamespace(signatures={}), model.run_steps, False), []
    for start, end in [(0, 330), (330, 331), (331, 332), (332, 345), (300, 370), (370, 400)]:
        found = stream.update(table[start:end]).table()
        pd.testing.assert_frame_equal(found, model.predict(table[:end]), check_dtype=False)
        judged += stream.flags["value"].tolist()
    expected = resampled(table, "D", how)[table["time"][329].normalize() :][:-1]
    np.testing.assert_allclose(judged, expected, rtol=1e-6)
