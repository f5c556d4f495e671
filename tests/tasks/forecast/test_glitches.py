import warnings

import numpy as np
import pandas as pd
import pytest

from kseq.tasks.forecast.data.cleaning import panel_glitches, without_glitches
from kseq.tasks.forecast.data.series.grid import checked_panel
from kseq.tasks.forecast.data.timing.seasons import season_pair
from kseq.tasks.forecast.data.traced.glitches import GLITCH, ODD_LAST, find_glitches
from tests.tables import LastValue, schema_of


def wave(steps=56, season=7, seed=0):
    """From about 700 to 1,300."""
    noise = np.random.default_rng(seed).normal(0, 20, steps)
    return 1000 + 300 * np.sin(2 * np.pi * np.arange(steps) / season) + noise


def weights(steps=60):
    return np.random.default_rng(1).normal(80, 0.3, steps).round(1)


def meter(steps=60):
    return 45_000 + 10.0 * np.arange(steps)


def changed(values, changes):
    values = np.array(values, float)
    values[list(changes)] = list(changes.values())
    return values


def search(contexts, *seasons):
    contexts = np.atleast_2d(np.float32(contexts))
    seen = np.float32(~np.isnan(contexts))
    return find_glitches(np.nan_to_num(contexts), seen, season_pair(seasons))


def marked(values, *seasons):
    marks = search(values, *seasons).marks[0]
    return {int(step): marks[step] for step in np.flatnonzero(marks)}


def daily(values, **columns):
    times = pd.date_range("2021-01-01", periods=len(values))
    return pd.DataFrame({"time": times, "y": values, **columns})


def found_in(table, **options):
    schema = schema_of(table, **options)
    return panel_glitches(schema, checked_panel(schema, table))[1].tolist()


@pytest.mark.parametrize("unit", [1, 1e-12, -1e12])
@pytest.mark.parametrize(
    "glitches",
    [
        {20: 1e5},
        {0: 1e5},
        {54: 1e5},
        {20: -999},
        {20: 9999},
        {20: 0},
        {20: 1e5, 21: 9e4},
        {20: 0, 21: 0, 22: 0},
        {5: 1e5, 18: -999, 30: 0, 41: 2e4, 50: 1e9},
    ],
)
def test_glitches_are_found_in_any_unit(glitches, unit):
    assert marked(unit * changed(wave(), glitches), 7) == dict.fromkeys(glitches, GLITCH)


def test_a_short_history_in_a_long_context():
    values = np.r_[np.full(2000, np.nan), changed(wave(48), {3: np.nan, 20: 1e5, 21: np.nan})]
    assert marked(values) == {2020: GLITCH}
    assert marked(np.r_[np.full(2042, np.nan), 5, 5, 500, 5, 5, 5]) == {2044: GLITCH}


@pytest.mark.parametrize("steps", [5, 8, 12, 16, 24])
@pytest.mark.parametrize("kind", ["poisson", "normal", "exponential"])
def test_a_few_ordinary_readings_seldom_have_a_glitch(kind, steps):
    random = np.random.default_rng(0)
    for parameter in (1, 3):
        marks = search(getattr(random, kind)(parameter, size=(500, steps))).marks
        assert (marks == GLITCH).any(axis=1).mean() < 0.025


def test_a_few_readings_show_only_a_stark_glitch():
    assert marked([100, 102, 10_100, 99, 101, 103], 12) == {2: GLITCH}
    assert marked([100, 120, 10_100, 85, 110], 12) == {2: GLITCH}
    assert marked([80.1, 79.9, 80.2, 8, 80], 7, 365) == {3: GLITCH}
    for values in ([100, 120, 600, 85, 110], [6, 5, 0, 7, 6], [1, 2, 4, 9, 30], [5, 5, 500, 5]):
        assert not marked(values)


@pytest.mark.parametrize("unit", [1, 1e-12, -1e12])
@pytest.mark.parametrize(
    ("values", "typos"),
    [
        (weights(), {58: 8}),
        (weights(), {58: 176}),
        (weights(), {58: 88}),
        (weights(), {0: 8}),
        (weights(), {10: 176, 30: 88, 50: 8}),
        (weights(), {30: 8, 32: 8}),
        (weights().round(), {58: 8}),
        (weights(2048), {2046: 88}),
        (changed(weights(), dict.fromkeys([51, 52, 54, 55, 56], np.nan)), {53: 8}),
        (np.full(60, 49.99), {58: 4.99}),
        (meter(), {58: 4558}),
        (meter(), {15: 45_510}),  # It is within the range of the other readings.
        (meter(12), {9: 4509}),
        (meter() % 45_300, {58: 2800}),  # The meter was replaced.
    ],
)
def test_a_typo_in_a_steady_series_is_found(values, typos, unit):
    assert marked(unit * changed(values, typos), 7, 365) == dict.fromkeys(typos, GLITCH)


@pytest.mark.parametrize("last", [8, 88, 176])
def test_a_typo_in_the_last_reading_is_odd(last):
    values = changed(weights(), {59: last})
    assert marked(values, 7) == {59: ODD_LAST}
    assert search(values, 7).jump.item() == pytest.approx(last - values[58], rel=1e-4)


@pytest.mark.parametrize(
    "values",
    [
        weights() + 20 * (np.arange(60) >= 58),
        weights() + 20 * (np.arange(60) >= 30) + 20 * (np.arange(60) == 30),
        changed(weights(), {29: 90, 30: 100, 31: 90}),
        weights() + 20 * (np.arange(60) % 7 == 3),
        (weights() + 20 * (np.arange(60) % 7 == 3))[-21:],
        weights(800) - 40 * (np.arange(800) % 365 == 60),
        meter() + 3000 * (np.arange(1, 61) // 30),  # The last reading is the second such jump.
        changed(meter(300), dict.fromkeys(range(60, 299), np.nan)),
        changed(np.full(60, 49.99), {50: 39.99, 59: 59.99}),
        changed(np.random.default_rng(0).poisson(400, 60), {20: 100, 50: 1000}),
    ],
)
def test_true_changes_of_a_steady_series_stay(values):
    assert not marked(values, 7, 365)


def test_a_yearly_peak_or_dip_stays_though_seen_once():
    months = np.random.default_rng(0).normal(100, 2, 18)
    for values, month in ((months, 400), (months, 30), (np.full(18, 100), 800)):
        assert not marked(changed(values, {11: month}), 12)


def test_ordinary_noise_has_no_lone_readings():
    random = np.random.default_rng(0)
    for steps in (5, 7, 12, 60):
        noise = random.normal(0, 0.3, (1000, steps))
        for values in (80 + noise, 80 + noise.cumsum(axis=1), (80 + noise).round()):
            assert search(values, 7).marks.any(axis=1).mean() < 0.002
    assert search(1000 + random.standard_t(3, (300, 300)), 7).marks.any(axis=1).mean() < 0.02


def test_a_quiet_hour_is_judged_by_other_quiet_hours():
    values = np.tile(np.r_[np.full(6, 30.0), np.full(18, 1000)], 14)
    assert marked(changed(values, {98: 3000}), 24, 168) == {98: GLITCH}
    assert not marked(changed(values, {108: 3000}), 24, 168)


@pytest.mark.parametrize(
    "values",
    [
        wave() * np.where(np.arange(56) < 53, 1, 100),
        wave() * np.where(np.arange(56) < 53, 1, 0),
        wave() * np.where(np.arange(56) < 4, 100, 1),
        changed(wave(), {step: 1e5 + step for step in range(20, 24)}),
        changed(wave(), {19: 4000, 20: 15_000, 21: 4000}),
        changed(wave(), {20: 4000}),
        changed(np.zeros(56), {20: 1000}),
        changed(np.zeros(56), {3: 1, 9: 2, 14: 1, 22: 1, 30: 3, 37: 1, 44: 1, 55: 400}),
        changed(np.ones(56), {20: 0} | dict.fromkeys(range(2, 56, 8), 2)),
        2.0 ** np.arange(56),
        np.full(56, np.nan),
    ],
)
def test_true_changes_stay(values):
    assert not marked(values, 7)


def test_heavy_tails_stay():
    random, shape = np.random.default_rng(0), (300, 100)
    sparse = (random.random(shape) < 0.1) * random.lognormal(1, 1.5, shape)
    for values in (random.lognormal(0, 2, shape), random.pareto(1.5, shape), sparse):
        assert search(values, 7).marks.any(axis=1).mean() < 0.01


def test_a_seasonal_peak_stays_but_not_a_glitch_beside_it_or_on_it():
    months = wave(36, 12)
    assert not marked(changed(months[:14], {5: 20_000}), 12)
    assert not marked(changed(months[:24], {11: 1e5, 23: 1.3e5}), 12)
    assert marked(changed(months, {11: 2e4, 23: 2e6, 35: 2e4}), 12) == {23: GLITCH}
    assert marked(changed(months, {15: 2e4}), 12) == {15: GLITCH}
    assert not marked(changed(wave(156, 52), {50: 2e4, 103: 2e4, 155: 2e4}), 52)
    days = changed(wave(300), {20: 2e4, 50: -999, 280: 2e4})  # Only the first is due again soon.
    assert marked(days, 7, 365) == {50: GLITCH, 280: GLITCH}
    hours = wave(336, 24)
    assert not marked(changed(hours, {30: 2e4, 198: 2e4}), 24, 168)
    # Among other glitches, a pair that is a week apart is chance.
    assert len(marked(changed(hours, dict.fromkeys([30, 198, 7, 90, 250], 2e4)), 24, 168)) == 5


@pytest.mark.parametrize("last", [{55: 1e5}, {55: 3500}, {55: 0}, {54: 5000, 55: 5000}])
def test_odd_last_readings_give_the_jump_to_their_level(last):
    values = changed(wave(), last)
    assert marked(values, 7) == dict.fromkeys(last, ODD_LAST)
    assert search(values, 7).jump.item() == pytest.approx(last[55] - values[min(last) - 1])


def test_training_keeps_what_the_year_a_holiday_or_a_known_column_explains():
    yearly = changed(wave(800), {44: 2e4, 409: 3e4, 774: 2e4, 500: 1e5})
    assert found_in(daily(yearly)) == [500]
    table = daily(changed(wave(300), {100: 1e5, 184: 2e4, 200: 2e4}), sale=np.arange(300) == 100)
    assert found_in(table) == [100, 184, 200]
    assert found_in(table, known="sale", country="US") == [200]  # Step 184 is 4 July.


def test_training_tells_a_typo_from_a_holiday_and_from_the_level_of_another_year():
    table = daily(changed(weights(300), {100: 40, 184: 40}), sale=np.arange(300) == 100)
    assert found_in(table) == [100, 184]
    assert found_in(table, known="sale", country="US") == []
    assert found_in(daily(changed(meter(800), {400: 52_000}))) == [400]


def test_the_schema_is_that_of_the_clean_series(tmp_path):
    clean = wave(400, 10).round()
    table = pd.DataFrame({"time": range(400), "y": changed(clean, {50: 1e7, 77: -999, 150: 1e7})})
    schema = schema_of(table)
    assert (schema.seasons, schema.counts, schema.floor) == ((10,), True, "all")
    assert schema.typical == pytest.approx(clean.mean(), rel=0.01)
    table.to_csv(tmp_path / "y.csv", index=False)
    with pytest.warns(UserWarning, match=r"in line 52; -999 in line 79; 1e\+07 in line 152\."):
        panel = without_glitches(schema, checked_panel(schema, tmp_path / "y.csv"))
    assert np.flatnonzero(np.isnan(panel.target(0))).tolist() == [50, 77, 150]


class Marking(LastValue):
    def run_windows(self, windows):
        values, seen = (
            windows[name][:, : self.schema.context, 0] for name in ("values", "observed")
        )
        marks = find_glitches(values, np.float32(seen), season_pair(self.schema.seasons)).marks
        return super().run_windows(windows) | {"glitches": marks.astype("int32")}


def test_a_forecast_names_what_it_set_aside():
    shops = {"a": {790: 1e5}, "b": {799: 0}, "yearly": {415: 2e4, 780: 2e4}}
    parts = [daily(changed(wave(800), changes), id=shop) for shop, changes in shops.items()]
    table = pd.concat(parts, ignore_index=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        forecast = Marking(schema_of(table, id="id", context=56)).forecast(table)
    glitch, last = (str(warning.message) for warning in caught)
    assert "missing: 100000 in row 790 (series a)." in glitch
    assert last.endswith("forecast: 0 in row 1599 (series b).")
    expected = table.loc[[790, 1599], ["id", "time", "y"]]
    assert forecast.glitches.to_numpy().tolist() == expected.to_numpy().tolist()


def test_a_context_may_begin_with_a_typo_or_with_the_end_of_an_earlier_level():
    shops = {"typo": changed(weights(100), {44: 95}), "level": weights(100)}
    shops["level"][:45] += 15
    table = pd.concat([daily(values, id=shop) for shop, values in shops.items()], ignore_index=True)
    with pytest.warns(UserWarning, match=r"missing: 95 in row 44 \(series typo\)\."):
        Marking(schema_of(table, id="id", context=56)).forecast(table)
