import holidays
import numpy as np
import pandas as pd
import pytest
from keras import ops

from kseq.layers import Calendar, HolidayCounts
from kseq.layers.calendar import month_of
from kseq.layers.scaling import scale_context
from kseq.tasks.forecast.data.timing.holidays import Holidays

DAYS = np.arange(-90_000, 90_000, dtype="int32")  # 1723 to 2216.


def test_weekday_and_month_are_those_of_pandas():
    dates = pd.DatetimeIndex(DAYS.astype("datetime64[D]"))
    np.testing.assert_array_equal(month_of(ops.array(DAYS)), dates.month - 1)
    weekdays = Calendar(["weekday"])(DAYS, DAYS * 0)
    np.testing.assert_array_equal(np.argmax(weekdays, axis=1), dates.day_of_week)


def test_time_of_day_is_a_point_on_a_circle():
    waves = Calendar(["time_of_day"])(np.zeros(2, "int32"), np.array([0, 6 * 3600], "int32"))
    np.testing.assert_allclose(waves[:, :4], [[0, 1, 0, 1], [1, 0, 0, -1]], atol=1e-6)


@pytest.mark.parametrize("period", [1, 7])
def test_holidays_are_those_of_the_holidays_package(period):
    stored = Holidays.for_country("au-vic", 2020, 2021, 2023)
    listed = holidays.country_holidays("AU", "VIC", range(2020, 2024), expand=False)
    days = np.arange(stored.span.start - 400, stored.span.stop + 400, dtype="int32")
    flags = pd.Series([day in listed for day in days.astype("datetime64[D]").tolist()])
    sums = flags.rolling(period, min_periods=1).sum()
    expected = [sums.shift(1 - k * period).fillna(0) for k in range(3)]
    np.testing.assert_array_equal(HolidayCounts(stored.days, period)(days), np.transpose(expected))


def test_scaling_starts_from_the_last_season_and_fills_its_gaps():
    context, seen = np.float32([[1, 10, 3, 20, 8, 0]]), np.float32([[1, 1, 1, 1, 1, 0]])
    scaled = scale_context(
        ops.array(context), ops.array(seen), [2], horizon=3, typical_size=1, min_unit=0
    )
    np.testing.assert_allclose(scaled.base, [[8, 15, 8]], rtol=1e-6)
    np.testing.assert_allclose(scaled.spread, [[26.4 / 5 + 8.4 / 25]], rtol=1e-5)
    np.testing.assert_allclose(scaled.unit, (2 + 10 + 5 + scaled.spread) / 4)
