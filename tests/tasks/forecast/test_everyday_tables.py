"""Tables as offices and shops keep them are read as they were meant, or refused with the cause."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

import kseq
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.grid import checked_panel
from kseq.tasks.forecast.data.timing.frequency import Frequency
from tests.tables import LastValue, panel_of, schema_of, series

DAYS = pd.date_range("2024-01-01", periods=56)  # From a Monday to a Sunday.
MONTHS = pd.date_range("2022-01-01", periods=30, freq="MS")


def forecast_of(table, time="time", **options):
    """Returns the forecast of a stand-in whose schema has been stored."""
    config = json.dumps(schema_of(table, time, **options).get_config())
    return LastValue(Schema.from_config(json.loads(config))).predict(table)


class TestFiscalYears:
    @pytest.mark.parametrize("first", [1994, 2003, 2015])
    @pytest.mark.parametrize(
        "form", ["{0}/{3:02}", "{0}-{3:02}", "{0}/{1}", "FY{0}", "FY{2:02}", "FY {2:02}-{3:02}"]
    )
    def test_go_on_as_they_are_spelt(self, first, form):
        years = [form.format(n, n + 1, n % 100, (n + 1) % 100) for n in range(first, first + 13)]
        table = series(years[:9]).drop(4)
        assert forecast_of(table)["time"].tolist() == years[9:]
        np.testing.assert_array_equal(np.isnan(panel_of(table).target(0)), np.arange(9) == 4)

    def test_a_model_of_them_takes_a_single_one_and_names_a_slip(self):
        years = [f"{n}-{n + 1 - 2000:02}" for n in range(2003, 2012)]
        model = LastValue(schema_of(series(years), horizon=1))
        assert model.predict(series(years[-1:]))["time"].tolist() == ["2012-13"]
        with pytest.raises(ValueError, match="'2012-12' is not a time"):
            model.predict(series([*years, "2012-12"]))

    @pytest.mark.parametrize("alias", ["MS", "12MS"])
    def test_months_are_none(self, alias):
        months = pd.date_range("2003-04", periods=6, freq=alias)
        table = series(months[:2].strftime("%Y-%m"))
        assert forecast_of(table, min_values=1)["time"].tolist() == months[2:].tolist()


class TestDatesInParts:
    @pytest.mark.parametrize(
        ("columns", "following"),
        [
            ({"Year": MONTHS.year, "Month": MONTHS.month}, [2024, 7]),
            ({"a": MONTHS.strftime("%B"), "b": MONTHS.strftime("%Y")}, [7, 2024]),
            ({"Year": MONTHS.year, "Period": MONTHS.strftime("%m")}, [2024, 7]),
            ({"Year": MONTHS.year[::3], "Qtr": MONTHS.quarter[::3]}, [2024, 3]),
            ({"Year": MONTHS.year[::3], "p": [f"Q{n}" for n in MONTHS.quarter[::3]]}, [2024, 3]),
            ({"Year": [2020] * 9 + [2021], "Week": [*range(45, 54), 1]}, [2021, 2]),
            ({"a": DAYS.year, "b": DAYS.month, "c": DAYS.day}, [2024, 2, 26]),
            ({"Tag": DAYS.day, "Monat": DAYS.month, "Jahr": DAYS.year}, [26, 2, 2024]),
            ({"year": 2024, "month": 2, "day": 29, "hour": range(24)}, [2024, 3, 1, 0]),
        ],
    )
    def test_are_joined_and_split_again(self, columns, following):
        table = pd.DataFrame(columns)
        table["y"] = np.arange(len(table)) + 0.5
        table = table.sample(frac=1, random_state=0)
        np.testing.assert_array_equal(panel_of(table, [*columns]).target(0), np.sort(table["y"]))
        assert forecast_of(table, [*columns])[[*columns]].iloc[0].tolist() == following

    def test_a_total_is_skipped_and_a_slip_is_named(self):
        table = pd.DataFrame({"Year": MONTHS.year, "Month": MONTHS.strftime("%b"), "y": 1.0})
        table.loc[30] = [2024, "Total", 6]
        assert panel_of(table, ["Year", "Month"]).target(0).tolist() == [1] * 30
        table.loc[30, "Month"] = "13"
        with pytest.raises(ValueError, match="row 30: Year '2024', Month '13' is not a time"):
            panel_of(table, ["Year", "Month"])

    @pytest.mark.parametrize(
        ("year", "part", "message"),
        [
            (MONTHS.year, MONTHS.month % 2 + 1, "Give --time-format months, quarters or weeks"),
            (MONTHS.year % 100, MONTHS.month, "make no date.* four-digit year"),
            (MONTHS.shift(-3).year, MONTHS.month, "row 12: a stays the same .* fiscal year"),
        ],
    )
    def test_unclear_ones_are_refused(self, year, part, message):
        with pytest.raises(ValueError, match=message):
            schema_of(pd.DataFrame({"a": year, "b": part, "y": 1.0}), ["a", "b"])


class TestTotals:
    def sales(self, **amounts):
        parts = [series(DAYS, item=item.replace("_", " "), y=y) for item, y in amounts.items()]
        return pd.concat(parts).sort_values("time", kind="stable", ignore_index=True)

    @pytest.mark.parametrize("shuffled", [False, True])
    @pytest.mark.parametrize(
        "amounts",
        [
            {"a": 50, "b": 20, "Total": 70},
            {"Grand_total": 70.1, "a": 50, "b": 20},
            {"a": 30, "b": 20, "North_Total": 50, "c": 9, "d": 11, "South_Total": 20, "Total": 70},
            {"a": 50, "b": 12, "Dim_sum": 8},
        ],
    )
    def test_count_once(self, amounts, shuffled):
        table = self.sales(**amounts)
        table = table.sample(frac=1, random_state=0) if shuffled else table
        assert panel_of(table, aggregate="sum").target(0).tolist() == [70] * 56

    def test_of_each_week_among_the_days(self):
        totals = series(DAYS[6::7], y=35.0, note="Total of the week")
        table = pd.concat([series(DAYS, y=5.0, note=""), totals]).sort_values("time", kind="stable")
        assert panel_of(table, aggregate="sum").target(0).tolist() == [5] * 56

    def test_may_be_a_series_of_their_own(self):
        table = self.sales(a=50, b=20, Total=70).assign(name=lambda t: t["item"])
        assert panel_of(table, aggregate="sum", id="item").names == ["Total", "a", "b"]

    def test_that_do_not_add_up_are_refused(self):
        with pytest.raises(ValueError, match="row 2: 'Total' seems to mark a total"):
            schema_of(self.sales(a=50, b=20, Total=95), aggregate="sum")


class TestClosedTimes:
    @pytest.mark.filterwarnings("error")
    @pytest.mark.parametrize("closed", [[6], [0], [5, 6]])
    def test_a_weekday_that_is_always_blank_leaves_its_weeks_whole(self, closed):
        table = series(DAYS, y=np.where(DAYS.day_of_week.isin(closed), np.nan, 10))
        table.loc[16, "y"] = np.nan
        options, week = (
            {"aggregate": "sum", "frequency": "week", "min_values": 1},
            70 - 10 * len(closed),
        )
        found = panel_of(table, forecasting=True, **options).target(0)
        np.testing.assert_array_equal(found, [week, week, np.nan, *[week] * 5])

    def lido(self, start, end, months=range(5, 10)):
        days = pd.date_range(start, end)
        days = days[days.month.isin(months)]
        level = 100 + 40 * (days.day_of_week >= 5) + 60 * np.sin((days.day_of_year - 121) / 49)
        return series(days, y=level + np.random.default_rng(0).normal(0, 3, len(days)))

    @pytest.mark.filterwarnings("error")
    @pytest.mark.parametrize("end", ["2024-09-30", "2024-09-25"])
    def test_a_summer_business_goes_on_in_may(self, end):
        table = self.lido("2021", "2025-05-31")
        history, truth = table[table["time"] <= end], table[table["time"] > end][:14]
        found = kseq.forecast(history, horizon=14, total=True)
        assert found["time"].tolist() == truth["time"].tolist()
        assert abs(found["forecast"] - truth["y"].to_numpy()).mean() < 20
        np.testing.assert_allclose(found["total_q50"], found["forecast"].cumsum(), rtol=0.05)

    def test_a_model_that_cannot_see_past_the_winter_says_so(self):
        table = self.lido("2021", "2024-09-28")
        with pytest.raises(kseq.IncompleteError, match="never has a reading") as caught:
            forecast_of(table)
        assert caught.value.result["time"].dt.day.tolist() == [29, 30]
        asked = pd.concat([table, series(pd.date_range("2024-09-29", periods=4), y=np.nan)])
        assert forecast_of(asked)["time"].dt.day.tolist() == [29, 30, 1, 2]

    def test_a_winter_season_has_its_leap_day(self):
        table = self.lido("2020-11", "2024-02-27", months=[11, 12, 1, 2, 3])
        assert forecast_of(table)["time"].dt.day.tolist() == [28, 29, 1, 2]

    @pytest.mark.parametrize("back", ["2020-01", "2022-01"])
    def test_one_outage_is_no_closure(self, back):
        table = self.lido("2019", "2022-06-30", months=range(1, 13))
        table = table[(table["time"] < "2019-07") | (table["time"] >= back)]
        with warnings.catch_warnings(record=True, action="always") as caught:
            assert forecast_of(table)["time"][0] == pd.Timestamp("2022-07-01")
        assert any("only once" in str(one.message) for one in caught) == (back == "2022-01")

    @pytest.mark.filterwarnings("ignore:With a row")
    def test_random_gaps_are_no_closure(self):
        random, days = np.random.default_rng(0), pd.date_range("2021", "2023-12-31")
        parts = [series(days[random.random(len(days)) < 0.03 * n], id=n) for n in range(1, 30)]
        assert len(forecast_of(pd.concat(parts), id="id", horizon=366)) == 29 * 366


class TestUnits:
    @pytest.mark.parametrize("form", ["{} kg", "{}kWh", "{} °C", "CHF {}", "{} m3", "{} km/h"])
    def test_one_that_all_cells_share_is_left_off(self, form):
        numbers = np.arange(56) * 1.5 - 9
        cells = [form.format(number) for number in numbers]
        values = panel_of(series(DAYS, y=cells, x=cells), past="x").values
        np.testing.assert_array_equal(values, np.stack([numbers, numbers], axis=1))

    @pytest.mark.parametrize("cell", ["170.5 lb", "900"])
    def test_another_is_a_mistake(self, cell):
        with pytest.raises(ValueError, match=f"row 55: y '{cell}' is not a number like the others"):
            schema_of(series(DAYS, y=["80.5 kg"] * 55 + [cell]))

    def test_a_few_whole_amounts_are_labels(self):
        schema = schema_of(series(DAYS, x=["1 bed", "2 beds"] * 28), past="x")
        assert schema.covariates[0].categories == ("1 bed", "2 beds")


def test_quarters_with_short_years_and_frequencies_as_adjectives():
    for form in ("Q{1}-{0}", "{1}Q{0}", "{0}Q{1}", "Q{1} '{0}"):
        table = series([form.format(20 + n // 4, n % 4 + 1) for n in range(9)])
        assert forecast_of(table, frequency="quarterly")["time"][0] == pd.Timestamp("2022-04-01")
    assert [str(Frequency.from_name(name)) for name in ("Daily", "monthly")] == ["day", "month"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (series(DAYS, y="7:46"), "'7:46' is a duration or a time of day"),
        (series(DAYS, y="high"), "'high' is not a number, nor are most cells"),
        (series(DAYS).iloc[[*range(56), 9]], "and its values: remove the copy, which a sum"),
        (pd.concat([series(DAYS)] * 2), "remove the 56 copies"),
        (series(DAYS.insert(9, DAYS[9])), "mend or remove one of the two"),
        (series(DAYS.repeat(3), y=1), "name their id column.* for a log"),
    ],
)
def test_a_refusal_names_its_cause(table, message):
    with pytest.raises(ValueError, match=message):
        schema_of(table)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (
            series(DAYS[::5][:9]),
            {"aggregate": "last"},
            "about 5 steps apart.* longer --frequency.$",
        ),
        (series(DAYS[::5][:9]), {}, "--absent zero"),
        (series(DAYS.insert(0, DAYS[0] - pd.Timedelta(days=99))), {}, "one gap, before row 1"),
        (series(DAYS, y=[1, None, None, 2] * 7 + [None, None, None, 2] * 7), {}, "cells of y are"),
    ],
)
def test_a_warning_of_empty_steps_names_its_cause(table, options, message):
    with pytest.warns(UserWarning, match=message):
        checked_panel(schema_of(table, frequency="day", **options), table)


@pytest.mark.parametrize("twin", ["NORTH", "North.", "\uff2eorth"])
def test_ids_that_may_be_one_are_named(twin):
    with pytest.warns(UserWarning, match=rf"'North' \(row 0\) and id '{twin}' \(row 55\)"):
        panel_of(series(DAYS, id=["North"] * 55 + [twin]), id="id")
    with warnings.catch_warnings(action="error"):
        panel_of(series(DAYS.repeat(2), id=["North", twin] * 56), id="id")


@pytest.mark.parametrize("option", ["country", "known"])
def test_what_takes_training_says_so(option):
    with pytest.raises(ValueError, match=f"To use {option}=, train a model"):
        kseq.forecast(series(DAYS), horizon=3, **{option: "US"})
