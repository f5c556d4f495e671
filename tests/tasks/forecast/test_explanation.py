"""Explanations of a model whose effects are known by construction."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from tests.tables import schema_of
from tests.tasks.forecast.known_models import Gaussian, history

WEEK = np.array([-3.0, -2, -1, 0, 1, 4, 1])


def shop(future):
    """Days to just after Christmas 2024, with a usual price of 5 and usually no event."""
    days = pd.date_range(end="2024-12-21", periods=60).union(
        pd.date_range("2024-12-22", periods=future)
    )
    price = np.where(np.arange(len(days)) % 5 == 0, 3.0, 5.0)
    event = np.where(np.arange(len(days)) % 3 == 0, None, "fair")
    y = np.where(days <= "2024-12-21", 1.5, np.nan)
    return pd.DataFrame({"time": days, "y": y, "price": price, "weekly": event})


@pytest.mark.parametrize(("trained", "future"), [(2, 1), (2, 5), (14, 14), (3, 20)])
def test_each_part_is_the_effect_that_was_built_in(trained, future):
    table = shop(future)
    options = {"known": ["price", "weekly"], "country": "US", "seasons": [7], "context": 14}
    schema = schema_of(table, horizon=trained, **options)
    fair = schema.covariates[1].categories.index("fair") + 1

    def centre(windows):
        day, values = windows["day"][:, 14:], windows["values"][:, 14:]
        discount, is_fair = 5 - values[..., 1], values[..., 2] == fair
        effects = 10 * discount + 6 * is_fair + 4 * discount * is_fair
        level = 100 + 0.5 * ((day - 20_000) % 146_097)  # The calendar repeats after these days.
        return level + WEEK[(day + 3) % 7] - 30 * np.isin(day, schema.holidays.days) + effects

    model = Gaussian(schema, centre)
    found, rows = model.explain(table).table(), table[60:].reset_index()
    discount, is_fair = 5 - rows["price"], rows["weekly"] == "fair"
    expected = {
        "baseline": 100 + 0.5 * (rows["time"] - pd.Timestamp(20_000, unit="D")).dt.days,
        "weekly": WEEK[rows["time"].dt.day_of_week],
        "holidays": -30 * rows["time"].isin(pd.to_datetime(["2024-12-25", "2025-01-01"])),
        "price": 10 * discount + 2 * discount * is_fair,
        "weekly_column": 6 * is_fair + 2 * discount * is_fair,
    }
    assert list(found) == ["time", "forecast", *expected]
    for name, effect in expected.items():
        np.testing.assert_allclose(found[name], effect, atol=1e-3)
    np.testing.assert_array_equal(found["forecast"], model.predict(table)["forecast"])
    np.testing.assert_allclose(found[list(expected)].sum(axis=1), found["forecast"], rtol=1e-5)


@pytest.mark.parametrize("horizon", [3, 200])
def test_two_seasons_are_told_apart_from_the_history_alone(horizon):
    times = pd.date_range("2024-01-01", periods=400 + horizon, freq="h")
    daily, weekly = 10 * np.sin(times.hour / 24 * 2 * np.pi), 3 * WEEK[times.day_of_week]
    table = pd.DataFrame({"time": times, "y": 50 + daily + weekly})[:400]
    schema = schema_of(table, horizon=24, context=168, seasons=[24, 168])
    model = Gaussian(schema, lambda windows: history(schema, windows)[:, :24])
    explanation = model.explain(table, horizon=horizon)
    expected = np.stack([np.full(len(times), 50), daily, weekly], axis=1)[400:]
    found = explanation.table()[["baseline", "daily", "weekly"]]
    np.testing.assert_allclose(found, expected, atol=1e-3)
    legend = explanation.plot(axes=Figure().subplots()).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["forecast", *found]


def test_a_number_is_compared_with_its_own_series_recent_values():
    x = np.arange(41.0)
    y = np.where(x < 40, 1.5, np.nan)
    parts = [pd.DataFrame({"id": n, "time": x, "y": y, "x": x + 1000 * n}) for n in range(2)]
    schema = schema_of(pd.concat(parts), horizon=1, id="id", known="x", seasons=[], context=9)
    model = Gaussian(schema, lambda windows: 2 * windows["values"][:, 9:, 1])
    found = model.explain(pd.concat(parts)).table()
    assert found[["baseline", "x"]].to_numpy().tolist() == [[70, 10], [2070, 10]]
    assert model.calls == 2
