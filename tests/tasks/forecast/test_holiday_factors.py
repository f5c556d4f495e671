import numpy as np
import pandas as pd
import pytest

from kseq.tasks.forecast.data.holiday_factors import holiday_factors
from kseq.tasks.forecast.data.series.grid import checked_panel
from kseq.tasks.forecast.data.series.windows import Span
from tests.tables import schema_of

_DAYS = ("01-16", "02-20", "05-29", "06-19", "07-04", "09-04", "11-23", "12-25")
HOLIDAYS_2023 = pd.to_datetime([f"2023-{day}" for day in _DAYS])


def sales(frequency="D", noise=0.05):
    times = pd.date_range("2023-01-09", "2023-12-29", freq=frequency)
    level = np.linspace(100, 200, len(times)) * np.where(times.day_of_week > 4, 0.5, 1)
    level *= 1 + np.random.default_rng(0).normal(0, noise, len(times))
    return pd.DataFrame({"time": times, "y": level})


def scaled(table, days, factor):
    is_chosen = table["time"].dt.normalize().isin(pd.to_datetime(days))
    return table.assign(y=table["y"] * np.where(is_chosen, factor, 1))


def factors_on(days, table, period=1, **options):
    schema = schema_of(table, country="US", **options)
    factors, _ = holiday_factors(schema, Span.whole(checked_panel(schema, table)))
    days = np.array(days, "datetime64[D]").astype(int)
    return factors[schema.holidays.kinds_at(days, period)]


@pytest.mark.parametrize("frequency", ["D", "B", "6h"])
def test_one_holiday_is_enough_and_its_factor_moves_with_its_date(frequency):
    table = scaled(scaled(sales(frequency), ["2023-11-23"], 0.2), ["2023-11-24"], 3)
    days = ["2024-11-28", "2024-11-29", "2024-11-27", "2024-11-23", "2024-07-04"]
    np.testing.assert_allclose(factors_on(days, table), [0.2, 3, 1, 1, 1], rtol=0.1, atol=0.05)


def test_a_holiday_never_seen_is_like_the_others():
    table = scaled(sales(), HOLIDAYS_2023, 0.5)
    christmas = factors_on(["2023-12-25"], table[table["time"] < "2023-10"])
    assert christmas == pytest.approx(0.5, abs=0.07)


def test_noise_and_signed_series_give_no_factors():
    np.testing.assert_allclose(factors_on(HOLIDAYS_2023, sales(noise=0.3)), 1, atol=0.1)
    signed = sales().assign(y=lambda table: table["y"] - 120)
    assert (factors_on(HOLIDAYS_2023, scaled(signed, HOLIDAYS_2023, 0.2)) == 1).all()


def test_a_week_takes_the_factor_of_its_holiday():
    table = scaled(sales("W-MON", noise=0.02), ["2023-11-20"], 2)
    found = factors_on(["2024-11-25", "2024-11-18", "2024-08-05"], table, period=7)
    np.testing.assert_allclose(found, [2, 1, 1], rtol=0.1)


def test_what_a_known_column_explains_is_left_to_it():
    table = scaled(sales(), HOLIDAYS_2023, 0.5)
    is_holiday = table["time"].isin(HOLIDAYS_2023)
    table = table.assign(flag=is_holiday, off=is_holiday | (table["time"].dt.day_of_week > 4))
    # Weekends show that a day off halves sales. A flag of holidays alone shows nothing more.
    assert factors_on(["2024-07-04"], table, known="off") == pytest.approx(1, abs=0.1)
    assert factors_on(["2024-07-04"], table, known="flag") == pytest.approx(0.5, abs=0.1)
