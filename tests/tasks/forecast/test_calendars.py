"""Calendars and timetables go on as pandas' offsets do, and chance is not taken for one."""

import json

import numpy as np
import pandas as pd
import pytest
from pandas import offsets

from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.grid import checked_panel
from kseq.tasks.forecast.data.timing import timetable
from kseq.tasks.forecast.data.timing.frequency import Frequency
from kseq.tasks.forecast.data.timing.frequency_inference import infer_frequency
from tests.tables import LastValue, schema_of, series


def every(offset, periods=120, start="2009-01-01"):
    return pd.date_range(start, periods=periods, freq=offset, unit="s")


def fiscal(weeks, year, first_days=False):
    """Returns the periods' last or first days. A 53rd week goes to the year's last period."""
    ends = every(year, 16)
    days = [end + pd.Timedelta(weeks=n) for end in ends for n in np.cumsum([0, *weeks[:-1]])]
    return pd.DatetimeIndex(days) + pd.Timedelta(days=int(first_days))


def opening(hours, step="h", weeks=8):
    """Returns the times of a week whose weekdays have `hours`, each a first and a last hour."""
    times = pd.date_range("2024-01-03", periods=weeks * 7 + 1, unit="s")
    times = pd.date_range(times[0], times[-1], freq=step, unit="s")
    first, last = np.array(hours)[times.day_of_week].T
    clock = times.hour + times.minute / 60
    return times[(clock >= first) & (clock <= last)]


def daily_at(*clocks, days="D"):
    return pd.DatetimeIndex([d + pd.Timedelta(f"{c}:00") for d in every(days, 60) for c in clocks])


RETAIL = offsets.FY5253(weekday=5, startingMonth=1, variation="nearest")
AUGUST = offsets.FY5253(weekday=6, startingMonth=8, variation="last")
SHUT = (1, 0)
CASES = {
    "last business day": (every("BME"), [12]),
    "first business day": (every("BMS"), [12]),
    "last business day of a quarter": (every("BQE-FEB"), [4]),
    "first business day of a year": (every("BYS", 60), []),
    "last of Sunday to Thursday": (every(offsets.CBMonthEnd(weekmask="1111001")), [12]),
    "third business day": (every("BMS") + offsets.BDay(2), [12]),
    "the 25th or the Friday before": (every("MS").shift(25, "D") - offsets.BDay(), [12]),
    "the 30th": (
        every("MS", start="2009-04-01").map(lambda day: day + offsets.DateOffset(day=30)),
        [12],
    ),
    "third Friday": (every("WOM-3FRI"), [12]),
    "third Friday of a quarter": (every("WOM-3FRI", 240)[2::3], [4]),
    "last Thursday": (every(offsets.LastWeekOfMonth(weekday=3)), [12]),
    "first and third Tuesday": (every("WOM-1TUE").union(every("WOM-3TUE")), [24]),
    "1st and 15th": (every("SMS"), [24]),
    "15th and last": (every("SME"), [24]),
    "4-4-5 of 52 weeks": (every("W-SAT", 520)[np.isin(np.arange(520) % 13, [3, 7, 12])], [12]),
    "13 weeks": (every("13W", 60), [4]),
    "4-5-4": (fiscal([4, 5, 4] * 4, RETAIL), [12]),
    "4-4-5": (fiscal([4, 4, 5] * 4, AUGUST), [12]),
    "5-4-4 by first days": (fiscal([5, 4, 4] * 4, RETAIL, True), [12]),
    "13 periods": (fiscal([4] * 13, AUGUST), [13]),
    "fiscal years": (every(RETAIL, 60), []),
    "a long first quarter": (every(offsets.FY5253Quarter(1, False, 5, 9, 1, "last")), [4]),
    "a long last quarter": (every(offsets.FY5253Quarter(1, False, 4, 12, 4, "nearest")), [4]),
    "May to September": (every("MS", 240)[np.isin(np.arange(240) % 12, range(4, 9))], [5]),
    "shut on Sundays": (every(offsets.CDay(weekmask="1111110")), [6]),
    "Sunday to Thursday": (every(offsets.CDay(weekmask="1111001")), [5]),
    "classes": (every(offsets.CDay(weekmask="Mon Wed Fri"), start="2009-01-02 18:00"), [3]),
    "weekends": (every(offsets.CDay(weekmask="Sat Sun")), [2]),
    "office hours": (every("bh", 400), [8, 40]),
    "a lunch break": (
        every(offsets.CustomBusinessHour(start=["08:30", "14:00"], end=["12:30", "17:00"]), 400),
        [7, 35],
    ),
    "every day from 9 to 17": (opening([(9, 17)] * 7), [9, 63]),
    "a short Saturday": (opening([(9, 17)] * 5 + [(10, 13), SHUT]), [49]),
    "trading": (opening([(9.5, 15.99)] * 5 + [SHUT] * 2, "5min"), [78, 390]),
    "three meals": (daily_at("07:10", "12:30", "19:05"), [3, 21]),
    "twice on business days": (daily_at("08:00", "20:30", days="B"), [2, 10]),
    "evening and morning classes": (
        every("W-MON").shift(18, "h").union(every("W-SAT").shift(10, "h")),
        [2],
    ),
}


def inferred(times, **options):
    wall = pd.DatetimeIndex(times).as_unit("s").asi8
    return infer_frequency(wall, np.zeros(len(wall), int), True, **options)


@pytest.mark.parametrize("name", CASES)
def test_a_calendar_goes_on_as_it_went(name):
    times, seasons = CASES[name]
    known = len(times) * 2 // 3
    table = series(times[:known]).drop([5, 17])
    schema = schema_of(table, horizon=len(times) - known)
    schema = Schema.from_config(json.loads(json.dumps(schema.get_config())))
    assert schema.frequency.seasonal_periods() == seasons
    assert list(LastValue(schema).predict(table)["time"]) == list(times[known:])
    assert np.flatnonzero(np.isnan(checked_panel(schema, table).values)).tolist() == [5, 17]


@pytest.mark.parametrize("name", ["4-5-4", "trading", "hour", "week", "quarter", "business day"])
def test_the_arithmetic_stays_within_int32(name):
    frequency = inferred(CASES[name][0]) if name in CASES else Frequency.from_name(name)
    table, anchor = frequency.timetable, np.array([1_700_006_400])
    steps = (np.linspace(-150, 150, 999) * 365 * 86_400 / frequency.seconds).astype("int32")
    narrow = tuple(part.astype("int32") for part in np.divmod(anchor, 86_400))
    day, second = timetable.time_after(table, narrow, steps)
    assert day.dtype == second.dtype == "int32"
    wide = frequency.time_after(anchor, steps.astype(int))
    np.testing.assert_array_equal(day.astype(int) * 86_400 + second, wide)
    found, late = timetable.steps_between(table, narrow, (day, second))
    np.testing.assert_array_equal(found, steps)
    assert not late.any()


def test_months_are_those_of_numpy():
    days = np.arange(-150_000, 150_000)
    months = days.astype("datetime64[D]").astype("datetime64[M]")
    np.testing.assert_array_equal(timetable.month_of(days), months.astype(int))
    firsts = months.astype("datetime64[D]").astype(int)
    np.testing.assert_array_equal(timetable.first_day(months.astype(int)), firsts)


@pytest.mark.parametrize("alias", ["D", "h", "MS", "2W"])
def test_random_gaps_are_no_timetable(alias):
    random, cycles = np.random.default_rng(0), 0
    for _ in range(100):
        times = every(alias, random.choice([15, 30, 60, 400]))
        kept = random.random(len(times)) < random.choice([0.5, 0.7, 0.9])
        cycles += bool(inferred(times[kept]).slots)
    assert cycles <= 1


def test_holidays_and_late_rows_do_not_hide_a_timetable():
    random = np.random.default_rng(0)
    times = opening([(9, 17)] * 6 + [SHUT])
    rough = times[(random.random(len(times)) < 0.9) & (times.day != 15)]
    rough += pd.to_timedelta(random.integers(-100, 100, len(rough)), "s")
    assert inferred(rough) == inferred(times)
    new_years = [f"{year}-01-01" for year in range(2009, 2020)]
    assert inferred(every(offsets.CBMonthBegin(holidays=new_years))) == inferred(every("BMS"))


def test_a_day_without_sales_is_a_step_if_absent_rows_are_zero():
    table = series(CASES["shut on Sundays"][0])
    assert str(schema_of(table).frequency) == "day but Sunday"
    assert str(schema_of(table, absent="zero").frequency) == "day"
    assert str(schema_of(table, frequency="day").frequency) == "day"
    few = pd.to_datetime(["2024-01-02", "2024-01-03", "2024-01-11", "2024-01-12", "2024-01-18"])
    assert str(inferred(few, sparse=True)) == "day"
    assert str(inferred(every("B"), sparse=True)) == "business day"


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        ("the 30th", "last business day"),
        ("last business day", "first business day"),
        ("4-4-5 of 52 weeks", "4-4-5"),
        ("13 weeks", "a long last quarter"),
    ],
)
def test_a_model_takes_up_the_calendar_of_a_table(trained, given):
    model, times = LastValue(schema_of(series(CASES[trained][0]))), CASES[given][0]
    assert list(model.predict(series(times[:-4]))["time"]) == list(times[-4:])


@pytest.mark.parametrize(
    ("name", "extra"), [("shut on Sundays", "2009-01-11"), ("office hours", "2009-01-02 17:00")]
)
def test_a_row_outside_the_timetable_is_named(name, extra):
    times = CASES[name][0]
    for others in (times, times[times > extra]):
        with pytest.raises(ValueError, match=f"{extra}.* is out of step"):
            checked_panel(schema_of(series(times)), series(others.insert(0, pd.Timestamp(extra))))


def test_a_series_gets_no_forecast_for_a_day_that_only_others_have():
    days = every("D", 70)
    sundays, random = days.day_of_week == 6, np.random.default_rng(0).random(70)
    shops = {
        "mall": days,
        "shop": days[~sundays],
        "stall": days[(random < 0.7) | (days == days[-1])],
    }
    table = pd.concat(series(times, id=name) for name, times in shops.items())
    with pytest.warns(UserWarning, match="never have a row at some times .*: shop.$"):
        forecast = LastValue(schema_of(table, id="id", horizon=7)).predict(table)
    weekdays = forecast.groupby("id")["time"].agg(lambda times: sorted(times.dt.day_of_week))
    assert weekdays.tolist() == [list(range(7)), list(range(6)), list(range(7))]
