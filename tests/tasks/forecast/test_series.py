"""From rows to windows, and from a model's arrays back to rows."""

import itertools
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from kseq import IncompleteError
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.grid import checked_panel
from kseq.tasks.forecast.data.series.windows import RandomWindows, Span
from tests.tables import LastValue, panel_of, schema_of, series

DAYS = pd.date_range("2024-01-01", periods=30)


def shops(**columns):
    return pd.concat([series(DAYS, id=name, **columns) for name in "AB"], ignore_index=True)


def emptied(table, name, days):
    hidden = (table["id"] == name) & table["time"].isin(DAYS[days])
    return table.assign(y=table["y"].mask(hidden))


def test_future_rows_choose_the_forecast_and_none_give_the_horizon():
    table = emptied(shops(), "A", slice(27, None)).drop(28)
    found = LastValue(schema_of(table, id="id")).predict(table)
    assert list(found) == ["id", "time", "forecast", *(f"q{10 * n}" for n in range(1, 10))]
    assert list(found["id"]) == list("AABBBB")
    assert list(found["time"].dt.day) == [28, 30, 31, 1, 2, 3]
    assert list(found["forecast"]) == [27.5, 29.5, 30.5, 31.5, 32.5, 33.5]


def test_a_series_that_went_silent_is_forecast_with_the_others():
    table = emptied(emptied(shops(), "A", slice(26, None)), "B", slice(None))
    found = LastValue(schema_of(table, id="id")).predict(table)
    assert list(found["time"].dt.day) == [27, 28, 29, 30] * 2


def test_one_bad_series_does_not_block_the_rest():
    table = emptied(emptied(shops(x=1.0), "A", slice(27, None)), "B", slice(27, None))
    model = LastValue(schema_of(table, id="id", known="x"))
    for bad, fault in [
        (table.assign(x=table["x"].mask(table.index == 58)), "row 58: x is empty"),
        (table[:57], "row 56: no future rows follow"),
        (pd.concat([table, table[40:41]]), "row 40: .* repeats"),
        (table.assign(y=table["y"].astype(object).mask(table.index == 33, "?")), "row 33: y"),
    ]:
        with pytest.warns(UserWarning, match=f"Cannot use 1 of 2 series: {fault}.*series B"):
            assert list(model.predict(bad, strict=False)["id"]) == list("AAA")
        with pytest.raises(IncompleteError, match=fault):
            model.predict(bad)
        with pytest.raises(ValueError, match=fault):
            model.predict(bad[bad["id"] == "B"])


@pytest.mark.parametrize(("absent", "filler", "length"), [("missing", np.nan, 25), ("zero", 0, 28)])
def test_absent_rows(absent, filler, length):
    table = emptied(shops(), "B", [5]).drop([30, 31, 34, 57, 58, 59])
    values = panel_of(table, id="id", absent=absent).target(1)
    expected = [2.5, 3.5, filler, np.nan, *np.arange(6, 27) + 0.5, 0, 0, 0]
    np.testing.assert_array_equal(values, expected[:length])


def test_several_targets_are_series_of_their_own():
    table = shops(z=np.arange(30.0) * 10)
    found = LastValue(schema_of(table, target=["y", "z"], id="id", horizon=1)).predict(table)
    rows = found[["id", "target", "forecast"]].to_numpy().tolist()
    assert rows == [["A", "y", 30.5], ["B", "y", 30.5], ["A", "z", 291], ["B", "z", 291]]


def test_a_window_holds_its_rows_in_the_order_of_the_schema():
    table = shops(k=list("ab") * 15, p=np.arange(30.0) * 2, s=[np.nan] * 29 + [7])
    schema = schema_of(table, id="id", known="k", past="p", static="s")
    with pytest.warns(UserWarning, match="row 31, k 'c' is new to the model"):
        panel = checked_panel(
            schema, table.assign(k=table["k"].mask(table.index == 31, "c")), strict=False
        )
    window = panel.windows(np.array([1]), np.array([1]), context=2, horizon=2)
    assert window["values"][0].tolist() == [
        [0, 0, 0, 7],
        [0.5, 0, 1, 7],
        [1.5, 2, 0, 7],
        [2.5, 4, 1, 7],
    ]
    assert window["observed"][0].tolist() == [[0, 0, 0, 1], *[[1] * 4] * 3]
    assert window["day"][0].tolist() == [19722, 19723, 19724, 19725]
    assert Schema.from_config({**json.loads(json.dumps(schema.get_config())), "new": 1}) == schema


def test_a_blank_is_a_label_where_training_had_many():
    table = series(DAYS, event=["fair", None, None] * 10).assign(y=lambda t: t["y"][:27])
    panel = panel_of(table, known="event", forecasting=True)
    assert panel.values[-3:, 1].tolist() == [2, 1, 1]


def test_a_table_that_is_likely_misread_is_warned_of_or_refused():
    with pytest.warns(UserWarning, match=r"9\d% of the steps have no target"):
        schema_of(series(pd.date_range("2020-01-01", periods=40, freq="SMS")), frequency="day")
    with pytest.raises(ValueError, match=r"row 0: x '0.5 C' .* Remove their units"):
        schema_of(series(DAYS, x=[f"{n}.5 {'CF'[n % 2]}" for n in range(30)]), past="x")


def test_a_static_column_that_changes_is_refused():
    with pytest.raises(ValueError, match=r"row 20: s '2' differs .* static"):
        schema_of(series(DAYS, s=[1] * 20 + [2] * 10), static="s")


def test_future_rows_do_not_reach_the_scaling():
    table = series(DAYS, x=np.arange(30.0)).assign(y=lambda t: t["y"].where(t.index < 26))
    changed = table.assign(x=table["x"].where(table.index < 26, 1e6))
    assert schema_of(changed, known="x") == schema_of(table, known="x")


@pytest.mark.parametrize("length", [48, 500])
def test_a_spike_hides_no_season(length):
    steps = np.arange(length)
    values = 100 + steps / 4 + 9 * np.sin(2 * np.pi * steps / 12)
    values[17::100] *= 100
    assert schema_of(series(steps, y=values)).seasons == (12,)


@pytest.mark.parametrize("season", [None, 4, 7, 12, 50])
def test_seasons_are_measured_where_there_are_no_dates(season):
    random, steps = np.random.default_rng(0), np.arange(600)
    shape = random.normal(size=season or 1)
    for noise in (random.normal(0, 0.5, 600), random.normal(0, 0.05, 600).cumsum()):
        table = pd.DataFrame({"time": steps, "y": steps / 50 + np.resize(shape, 600) + noise})
        assert schema_of(table).seasons == ((season,) if season else ())


def test_quantiles_between_levels_the_mean_and_totals():
    forecast = LastValue(schema_of(series(DAYS), horizon=2)).forecast(series(DAYS))
    table = forecast.table([0.25, 0.975], mean=True, total=True)
    expected = {
        "mean": [30.5, 31.5],
        "q25": [28, 29],
        "q97.5": [35.25, 36.25],
        "total_q25": [28, 57],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(table[name], values)
    with pytest.raises(ValueError, match=r"from 0.01 to 0.99, not 0.999"):
        forecast.quantile(0.999)


def test_training_windows_stop_where_the_held_out_steps_begin():
    table = shops()
    earlier, later = Span.whole(panel_of(table, id="id")).split(horizon=3)
    assert (later.first.tolist(), later.end.tolist()) == ([[24, 24]], [[30, 30]])
    feed = RandomWindows([earlier], context=5, horizon=3, rows=500, steps=1, seed=0)
    inputs, targets = next(feed.repeat())
    assert set(targets[~np.isnan(targets)]) == set(np.arange(24) + 0.5)
    assert (inputs["values"] * inputs["observed"]).max() == 23.5
    fourth = next(itertools.islice(feed.repeat(), 3, None))
    np.testing.assert_array_equal(next(feed.repeat(3))[1], fourth[1])


def test_a_long_series_is_held_out_in_blocks_that_training_never_scores():
    table = pd.concat([series(np.arange(n), id=name) for name, n in [("A", 2000), ("B", 40)]])
    table["y"] = np.arange(2040.0)
    panel = panel_of(table, id="id")
    targets = [
        span.sample(horizon, 10**6).batch(panel, 5, 3)[1]
        for span, horizon in zip(Span.whole(panel).split(horizon=3), (1, 3), strict=True)
    ]
    held = {
        *(500 * block + step for block in range(4) for step in range(450, 500)),
        *range(2034, 2040),
    }
    assert set(targets[1].ravel()) == held
    assert set(targets[0][~np.isnan(targets[0])]) == set(range(2040)) - held


def test_a_batch_takes_the_same_memory_however_many_windows_there_are():
    peaks = []
    for length in (2000, 200_000):
        table = series(np.arange(length))
        span = Span.whole(panel_of(table, seasons=[]))
        tracemalloc.start()
        next(RandomWindows([span], 100, 10, rows=64, steps=1, seed=0).repeat())
        span.sample(10, 100)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "horizon is a number of steps from 1 to 2,048"),
        ({"context": 10**6}, "context is a number of steps"),
        ({"seasons": [40], "context": 20}, "A season lasts"),
        ({"country": "Narnia"}, "No holidays for 'Narnia'"),
        ({"frequency": "often"}, "A frequency is"),
        ({"calendar": "moon"}, "calendar takes"),
        ({"known": "y"}, "y is given two parts"),
        ({"timezone": "Mars"}, "not a time zone"),
    ],
)
def test_wrong_settings(options, message):
    with pytest.raises(ValueError, match=message):
        schema_of(series(DAYS), **options)
