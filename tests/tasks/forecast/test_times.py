import numpy as np
import pandas as pd
import pytest

from kseq.tasks.forecast.data.parsing.formats import TableFormat
from kseq.tasks.forecast.data.parsing.times import parse_times
from kseq.tasks.forecast.data.series.grid import checked_panel
from kseq.tasks.forecast.data.timing.frequency import Frequency
from tests.tables import LastValue, panel_of, schema_of, series


def parsed(cells, hours=None, day_first=None):
    hours = None if hours is None else pd.Series(hours)
    times = parse_times(pd.Series(cells, name="time"), hours, TableFormat(day_first=day_first))
    return [str(time).removesuffix("T00:00") for time in times.wall.astype("M8[s]").astype("M8[m]")]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *[(text, "1998-04-01") for text in ("1998-04", "Apr-98", "4/1998", "1998M04")],
        *[(text, "1998-04-01") for text in ("1998 Q2", "Q2-1998", "April 1st, 1998", "1.4.1998")],
        ("Jan-60", "1960-01-01"),
        ("20230101T073000", "2023-01-01T07:30"),
        (1_700_000_000.25, "2023-11-14T22:13"),
        ("2024-W01", "2024-01-01"),
        ("Sept 3 2021 at 12:05 a.m.", "2021-09-03T00:05"),
        ("3 March 2021 3 PM", "2021-03-03T15:00"),
        ("2021-03-03 24:00", "2021-03-04"),
        (2021030315, "2021-03-03T15:00"),
        (1_700_000_000, "2023-11-14T22:13"),
        ("1700000000000", "2023-11-14T22:13"),
    ],
)
def test_spellings(cell, expected):
    assert parsed([cell]) == [expected]


@pytest.mark.parametrize("cell", ["2021-03-03 25:00", "Total", "13/13/2021", "12:30", "3 May"])
def test_what_is_no_time(cell):
    assert parsed(["2021-03-01", "2021-03-02", cell])[-1] == "NaT"
    with pytest.raises(ValueError, match="no known format of times"):
        parsed([cell])


def test_hours_in_a_column_of_their_own():
    found = parsed(["2024-01-31"] * 4, hours=["0.0", "13:30", 24, "soon"])
    assert found == ["2024-01-31", "2024-01-31T13:30", "2024-02-01", "NaT"]


def test_the_whole_column_settles_day_against_month():
    assert parsed(["01/02/2024", "13/02/2024", "15/02/2024"])[0] == "2024-02-01"
    assert parsed(["01/02/2024", "01/13/2024", "01/15/2024"])[0] == "2024-01-02"
    with pytest.raises(ValueError, match="row 2: time '13/02/2024' is spelt unlike"):
        parsed(["01/02/2024", "05/02/2024", "13/02/2024"])  # One cell may be a mistake.
    monthly = pd.date_range("2020-01-01", periods=14, freq="MS")
    for form in ("%d/%m/%Y", "%m/%d/%Y"):
        assert parsed(monthly.strftime(form)) == list(monthly.strftime("%Y-%m-%d"))
    daily = pd.date_range("2024-01-05", periods=40)
    assert parsed(daily.strftime("%y-%m-%d"))[0] == "2024-01-05"
    with pytest.raises(
        ValueError, match="'24-01-05' has several meanings"
    ):  # Or 24 January of twelve years.
        parsed(daily[:12].strftime("%y-%m-%d"))
    with pytest.raises(ValueError, match="'24/01/05' has several meanings"):
        parsed(daily.delete(5).strftime("%y/%m/%d"))
    assert parsed(daily.delete(5).strftime("%d/%m/%y"))[0] == "2024-01-05"
    with pytest.raises(ValueError, match="'Jan 05' and the dates like it need a year"):
        parsed(daily.strftime("%b %d"))
    assert parsed(monthly.delete(3).strftime("%Y%m"))[-1] == "2021-02-01"
    assert parsed(["2024-01-30", "2024-01-31", "2024-02-01", "02/02/2024"])[-1] == "NaT"
    assert parsed(pd.date_range("2005", periods=30, freq="MS").strftime("%Y%m"))[1] == "2005-02-01"
    assert parsed([202251, 202252, 202301]) == ["2022-12-19", "2022-12-26", "2023-01-02"]
    unclear = ["01/02/2024", "02/02/2024", "03/02/2024"]
    with pytest.raises(ValueError, match=r"'01/02/2024' has .* --day-first or --month-first"):
        parsed(unclear)
    assert parsed(unclear, day_first=True)[0] == "2024-02-01"
    assert parsed(unclear, day_first=False)[0] == "2024-01-02"


@pytest.mark.parametrize(
    ("alias", "name", "seasons"),
    [
        ("15min", "15 minutes", (96,)),
        ("h", "hour", (24, 168)),
        ("D", "day", (7,)),
        ("B", "business day", (5,)),
        ("W-SUN", "week", (52,)),
        ("30D", "30 days", ()),
        ("4W", "4 weeks", (13,)),
        ("MS", "month", (12,)),
        ("ME", "month", (12,)),
        ("QE", "quarter", (4,)),
        ("YS", "year", ()),
    ],
)
def test_frequency_is_found_and_continued_as_pandas_does(alias, name, seasons):
    times = pd.date_range("1850-01-01", periods=404, freq=alias, unit="s")
    table = series(times[:400]).drop([3, 50, 51, 52, 200])
    schema = schema_of(table)
    assert (str(schema.frequency), schema.seasons) == (name, seasons)
    assert Frequency.from_name(name) == schema.frequency
    assert list(LastValue(schema).predict(table)["time"]) == list(times[400:])
    assert np.flatnonzero(np.isnan(checked_panel(schema, table).values)).tolist() == [
        3,
        50,
        51,
        52,
        200,
    ]


def test_step_numbers_and_a_sensor_that_is_a_little_late():
    table = series(np.arange(100, 200, 5))
    assert list(LastValue(schema_of(table)).predict(table)["time"]) == [200, 205, 210, 215]
    for step, most in [("h", 540), ("4h", 40), ("12h", 3000)]:
        late = pd.to_timedelta(np.random.default_rng(0).integers(-most, most, 200), "s")
        table = series(pd.date_range("2024-01-01", periods=200, freq=step) + late)
        np.testing.assert_array_equal(panel_of(table).values[:, 0], table["y"])


def test_the_zone_of_training_is_remembered():
    times = pd.date_range("2024-01-01", periods=50, freq="h", tz="Asia/Kolkata")
    schema = schema_of(series(times))
    assert (
        checked_panel(schema, series(times.tz_convert("UTC"))).anchor
        == checked_panel(schema, series(times)).anchor
    )


def test_a_table_of_another_frequency_is_refused():
    schema = schema_of(series(pd.date_range("2024-01-01", periods=50, freq="h")))
    for times, message in [
        (
            pd.date_range("2024-01-01", periods=50),
            "a row for each day, but the model for each hour",
        ),
        (pd.date_range("2024-01-01", periods=50, freq="30min"), "out of step"),
        (np.arange(50), "holds step numbers, but the model takes dates"),
    ]:
        with pytest.raises(ValueError, match=message):
            checked_panel(schema, series(times))


@pytest.mark.parametrize(("start", "steps"), [("2012-03-31", 98), ("2012-10-06", 102)])
def test_a_clock_change_gives_one_result_however_it_is_written(start, steps):
    zone = "Australia/Melbourne"
    times = pd.date_range(start, periods=100, freq="30min", tz=zone)
    forms = [
        times,
        times.tz_localize(None),
        times.strftime("%d/%m/%Y %H:%M%z"),
        times.tz_convert("UTC"),
        [pd.Timestamp(str(time)) for time in times],
    ]
    panels = []
    for form in forms:
        table = series(form).sample(frac=1, random_state=0)
        table.attrs["day_first"] = True
        panels.append(panel_of(table, timezone=zone).values[:, 0])
    expected = series(times.tz_localize(None)).groupby("time")["y"].mean().asfreq("30min")
    assert len(expected) == steps
    for values in panels:
        np.testing.assert_array_equal(values, expected)


@pytest.mark.parametrize("end", ["2012-04-01 00:00", "2012-10-07 00:00"])
def test_forecast_times_cross_a_clock_change(end):
    past = pd.date_range(end=end, periods=20, freq="h", tz="Australia/Melbourne", unit="s")
    future = pd.date_range(past[-1], periods=4, freq="h", unit="s")[1:]
    model = LastValue(schema_of(series(past), horizon=4))
    table = pd.concat([series(past), series(future).assign(y=np.nan)])
    assert list(model.predict(table)["time"]) == list(future)
    assert model.predict(series(past))["time"].is_monotonic_increasing


def test_an_hour_twice_on_an_ordinary_day_is_a_mistake():
    times = pd.date_range("2012-06-03", periods=30, freq="h")
    with pytest.raises(ValueError, match="repeats the time of row 2"):
        schema_of(series(times.insert(2, times[2])))
