"""The steps that a file runs on a host's rows, here on NumPy, against Python's own reading."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import kseq
from kseq.tasks.forecast.data.parsing.columns import Columns
from kseq.tasks.forecast.data.results.forecast import Forecast
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.steps.inferred_grid import FREQUENCIES
from kseq.tasks.forecast.data.timing.frequency import Frequency
from kseq.tasks.forecast.data.timing.seasons import calendar_pair
from kseq.tasks.forecast.data.traced.intervals import FLAGS
from kseq.tasks.forecast.stream import Stream
from tests.rows_host import RowsHost, assert_same
from tests.stored.files import FOLDER, NEWEST
from tests.tables import schema_of, series

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

HOURS = pd.date_range("2024-01-01", periods=24 * 22, freq="h")
DAYS = pd.date_range("2024-01-01", periods=60)
FISCAL = pd.Timestamp("2020-01-04") + pd.to_timedelta(np.cumsum([28, 28, 35] * 16), "D")
EVEN_TIMES = {
    "steps": np.arange(-100, 200, 5),
    "large steps": np.arange(60) * 50_000 + 10**10,
    **{
        step: pd.date_range("1969-03-01 07:00", periods=60, freq=step)
        for step in ("s", "7s", "min", "15min", "7min", "h", "5h", "D", "B", "W", "28D", "30D")
    },
    **{step: pd.date_range("1901", periods=60, freq=step) for step in ("MS", "ME", "QE", "YS")},
    "13 weeks": pd.date_range("2001", periods=60, freq="91D"),
    "no Sundays": DAYS[DAYS.weekday < 6],
    "daytime": HOURS[HOURS.hour.isin(range(9, 17))][:60],
    "office hours": HOURS[HOURS.hour.isin(range(9, 17)) & (HOURS.weekday < 5)],
}
TIMES = EVEN_TIMES | {
    "last business days": pd.date_range("2019", periods=60, freq="BME"),
    "fiscal periods": FISCAL,
    "half months": pd.date_range("2022", periods=60, freq="SMS"),
    "clocks go back": pd.date_range("2024-10-25 12:00", periods=60, freq="h", tz="Europe/Berlin"),
}


def stand_in(schema):
    """Returns a model whose outputs depend on every input that a real one may read."""
    now, levels = schema.context, np.array(schema.levels, "float32")
    weights = np.random.default_rng(0).random((now + schema.horizon, schema.width), "float32")
    is_read = np.array([False, *(column.role != "past" for column in schema.covariates)])

    def run(windows, steps=None):
        cells = (windows["values"] + 3 * windows["observed"]) * weights
        times = windows["day"] % 7 + windows["second"] / 9999
        median = cells[:, :now].sum(axis=(1, 2))[:, None] / now + cells[:, now:] @ is_read
        median = (median + times[:, now:] * schema.frequency.dated).astype("float32")
        quantiles = median[..., None] + 10 * (levels - 0.5)
        outputs = {"quantiles": quantiles, "total": quantiles.cumsum(axis=1), "mean": median}
        return {**outputs, "status": np.zeros(len(median), "int32")}

    return run


def assert_as_python(schema, table, horizon=None, size=16):
    run = stand_in(schema)
    expected = Forecast.from_data(schema, table, run, horizon)
    assert_same(RowsHost(schema, run, size).predict(table, horizon=horizon), expected)


def random_table(times, random):
    """Returns three series with gaps and empty cells, which start and end at different times."""
    parts, future = [], random.choice([0, 3, 9])
    for name in "abc":
        rows = series(times, id=name, y=random.normal(9, size=len(times)), size=ord(name))
        rows = rows.assign(z=random.random(len(rows)), kind=random.choice([*"xy"], len(rows)))
        rows.loc[random.random(len(rows)) < 0.1, ["y", "size"]] = np.nan
        rows = rows[random.integers(9) : len(rows) - random.choice([0, 0, 7])]
        rows.loc[rows.index[len(rows) - future :], "y"] = np.nan
        parts.append(rows[(random.random(len(rows)) > 0.1) | (rows.index == rows.index[-1])])
    options = {"id": "id", "absent": random.choice(["missing", "zero"]).item()}
    roles = [{}, {"static": "size", "past": ["z", "kind"]}, {"target": ["y", "size"]}]
    roles += [{"known": ["z", "kind"]}] * 2 * bool(future)
    return pd.concat(parts).sample(frac=1, random_state=0), options | random.choice(roles)


@pytest.mark.parametrize("kind", TIMES)
def test_random_tables_are_forecast_as_by_python(kind):
    frequency = schema_of(series(TIMES[kind])).frequency
    random = np.random.default_rng([1, list(TIMES).index(kind)])
    table, options = random_table(TIMES[kind], random)
    schema = replace(schema_of(table, context=20, **options), frequency=frequency)
    assert_as_python(schema, table, random.choice([None, 2, 11]), random.choice([16, 200]))


def random_log(random, days=40):
    """Returns the sales of three items in a shop's opening hours, up to a random moment."""
    seconds = 86_400 * random.integers(days, size=900) + random.integers(9 * 3600, 18 * 3600, 900)
    seconds = np.sort(seconds)[random.integers(20) : 900 - random.choice([0, 11, 15])]
    times, size = pd.Timestamp("2024-02-28") + pd.to_timedelta(seconds, "s"), len(seconds)
    items = random.choice([*"abc"], size, p=[0.8, 0.17, 0.03])
    log = series(times, y=random.random(size), id=items)
    log.loc[random.random(size) < 0.02, "y"] = np.nan
    return log.assign(z=random.random(size), kind=random.choice([*"xyz"], size))


@pytest.mark.parametrize("aggregate", ["sum", "mean", "last"])
@pytest.mark.parametrize(("frequency", "days"), [("day", 40), ("week", 99), ("month", 400)])
def test_logs_are_aggregated_as_by_python(aggregate, frequency, days):
    for seed in range(2):
        random = np.random.default_rng([seed, days])
        log, options = random_log(random, days), {"aggregate": aggregate, "frequency": frequency}
        schema = schema_of(log, id="id", past=["z", "kind"], context=45, **options)
        assert_as_python(schema, log, size=[64, 999][seed])
        if seed:
            TestGeneralFile().assert_as_python(log, id="id", **options)


def test_a_meter_that_stops_is_forecast_from_its_own_last_whole_day():
    meters = pd.concat([series(HOURS[5:], id="a"), series(HOURS[40:300], id="b")])
    schema = schema_of(meters, id="id", aggregate="sum", frequency="day", context=30)
    assert_as_python(schema, meters, size=99)


@pytest.mark.parametrize("kind", ["MS", "B", "fiscal periods"])
def test_one_row_in_each_period_leaves_none_unfinished(kind):
    assert_as_python(schema_of(series(TIMES[kind]), aggregate="sum"), series(TIMES[kind]))


@pytest.mark.parametrize("size", [7, 999])
@pytest.mark.parametrize("future", [0, 1, 9])
@pytest.mark.parametrize(("end", "closed"), [(56, 6), (55, 6), (53, 6), (57, 0), (56, 0), (9, 6)])
def test_a_weekday_that_is_always_blank_is_closed_as_in_python(end, closed, future, size):
    table = series(pd.date_range("2024-01-01", periods=end + future))
    table.loc[(table.index % 7 == closed) | (table.index >= end) | (table.index == 16), "y"] = None
    options = {"aggregate": "sum", "frequency": "week", "min_values": 0}
    assert_as_python(schema_of(table, context=9, seasons=(), **options), table, size=size)


def test_hours_that_are_always_blank_are_closed_as_in_python():
    table = series(HOURS)
    table.loc[~HOURS.hour.isin(range(9, 18)) | (HOURS.day_of_week == 6), "y"] = None
    options = {"aggregate": "sum", "frequency": "day"}
    assert_as_python(schema_of(table, context=30, **options), table, size=99)
    TestGeneralFile().assert_as_python(table, **options)


def test_the_period_of_a_future_row_is_unfinished():
    table = series(pd.date_range("2024", periods=90), price=np.arange(90.0))
    table.loc[73:, "y"] = np.nan
    assert_as_python(schema_of(table, known="price", aggregate="sum", frequency="week"), table)


def test_a_trained_file_forecasts_rows_as_python_does():
    model = kseq.runtime.load(NEWEST / "forecast.float.tflite")
    table = pd.read_csv(FOLDER / "forecast.csv")
    table.loc[table["date"] > "2024-01-27", "sales"] = np.nan  # That is more than two horizons.
    assert_same(RowsHost(model.schema, file=model.file).predict(table), model.forecast(table))


def test_times_may_jitter():
    jitter = pd.to_timedelta(np.random.default_rng(0).integers(-200, 200, 40), "s")
    table = series(HOURS[:40] + jitter)
    assert_as_python(schema_of(table), table, size=40)


def test_a_series_longer_than_many_chunks_may_have_no_reading():
    table = series(DAYS)
    assert_as_python(schema_of(table), table.assign(y=np.nan), size=5)


def changed(row, **cells):
    table = series(DAYS, size=1.0, price=2.0, y=[*range(56), *[np.nan] * 4])
    table.loc[row, list(cells)] = list(cells.values())
    return table


@pytest.mark.parametrize("size", [5, 99])
@pytest.mark.parametrize(
    ("table", "message"),
    [
        (changed(15, time=DAYS[14]), "Row 15: It repeats"),
        (changed(16, time=DAYS[16] + pd.Timedelta(hours=9)), "Row 16: .* out of step.* each day"),
        (changed(30, time=pd.Timestamp("2042-01-31")), "Row 30: Its time is far"),
        (changed(30, time=pd.Timestamp("2014-01-31")), "Row 30: Its time is far"),
        (changed(59, time=pd.Timestamp("2224-01-31")).tail(8), "Row 7: .* after a gap"),
        (changed(33, size=5.0), "Row 33: size is static"),
        (changed(58, price=np.nan), "Row 58: price must be known"),
        (changed(0)[:56], "Row 55: No future rows"),
        (changed(0)[::3], "too far apart"),
    ],
)
def test_what_python_refuses_is_a_fault_that_names_its_row(table, message, size):
    schema = schema_of(changed(0), static="size", known="price")
    with pytest.raises(ValueError, match="table"):
        Forecast.from_data(schema, table, stand_in(schema))
    with pytest.raises(ValueError, match=message):
        RowsHost(schema, stand_in(schema), size).predict(table)


@pytest.mark.parametrize("horizon", [0, -3, 2.5, 1e12])
def test_a_bad_horizon_is_a_fault(horizon):
    schema = schema_of(series(DAYS))
    with pytest.raises(ValueError, match="The horizon is a whole number"):
        RowsHost(schema, stand_in(schema)).predict(series(DAYS), horizon=horizon)


def test_known_columns_limit_the_horizon_unless_they_may_keep_their_last_values():
    table = changed(slice(55, None), price=7.0)
    schema = schema_of(table, known="price")
    host = RowsHost(schema, stand_in(schema))
    found = host.predict(table, horizon=9)
    assert (len(found), host.table["warnings"]) == (4, 0b10000)
    pd.testing.assert_frame_equal(host.predict(table[:56], hold_known="yes"), found)
    assert host.table["warnings"] == 0b1000


@pytest.mark.parametrize("horizon", [3, 9])
def test_readings_one_at_a_time_are_judged_as_by_a_stream(horizon):
    table = series(DAYS, y=np.random.default_rng(0).normal(9, 4, 60))
    table.loc[[33, 36], "y"] = [80, np.nan]
    schema = schema_of(table, context=12)
    run, host = stand_in(schema), RowsHost(schema, stand_in(schema), 64)
    stream, memory, verdicts = Stream(schema, SimpleNamespace(signatures={}), run, True), 0, []
    for end in (30, 31, 32, 33, 34, 35, 36):
        found = host.predict(table[:end], memory=memory, adapt="yes", horizon=horizon)
        assert_same(found, stream.update(table[:end], horizon=horizon))
        memory, (is_judged, *flags, value, expected) = host.table["memory"], host.table["verdict"]
        rows = [[*FLAGS[np.int32(flags)], value, pytest.approx(expected)]] * int(is_judged)
        assert rows == stream.flags[["outside", "anomaly", "value", "expected"]].to_numpy().tolist()
        verdicts.append(flags)
    assert [1, 1] in verdicts
    for end in (36, 39):  # A reading is judged once, and only by the forecast just before it.
        host.predict(table[:end], memory=memory, adapt="yes")
        assert host.table["verdict"][0] == 0


class TestGeneralFile:
    SCHEMA = Schema(Columns("time", "y"), Frequency("step"), horizon=30, context=100, general=True)

    def predict(self, table, horizon=30, id=(), **chosen):
        """Returns the forecast of a model that reads no times, and the seasons that it got."""
        host = RowsHost(self.SCHEMA, stand_in(self.SCHEMA), size=150)
        found = host.predict(table, Columns("time", "y", id=id), horizon=horizon, **chosen)
        return found, host.table["seasons"].tolist()

    def assert_as_python(self, table, **chosen):
        schema = schema_of(table, horizon=30, context=100, **chosen)
        found, seasons = self.predict(table, **chosen)
        assert_same(found, Forecast.from_data(schema, table, stand_in(self.SCHEMA), 30))
        if schema.frequency.dated:
            assert seasons == [*calendar_pair(schema.frequency), 1, 1][:2]

    @pytest.mark.parametrize("kind", EVEN_TIMES)
    def test_finds_the_frequency_that_python_does(self, kind):
        self.assert_as_python(series(EVEN_TIMES[kind]).drop([3, 20]))

    def test_takes_each_frequency_by_name(self):
        for name in FREQUENCIES[::2]:
            wall = Frequency.from_name(name).time_after(np.array(10**9 + 200_000), np.arange(9))
            self.assert_as_python(series(wall.astype("datetime64[s]")), frequency=name)

    @pytest.mark.parametrize("kind", ["last business days", "fiscal periods", "half months"])
    @pytest.mark.parametrize("rows", [6, 40])
    def test_refuses_a_calendar_that_it_cannot_continue(self, kind, rows):
        with pytest.raises(ValueError, match=r"out of step\. Choose a frequency"):
            self.predict(series(TIMES[kind][:rows]))

    def test_measures_the_season_of_numbered_steps(self):
        steps = np.arange(70)
        assert self.predict(series(steps, y=steps % 9 + 500 * (steps == 31)))[1] == [9, 1]

    @pytest.mark.parametrize("kind", ["steps", "B", "ME", "office hours"])
    def test_the_packaged_file_forecasts_rows_as_python_does(self, kind):
        model, times = kseq.runtime.GeneralForecaster(), EVEN_TIMES[kind]
        table = series(times, y=50 + np.arange(len(times)) % 8 * 3.5).drop(20)
        found = RowsHost(model.schema, file=model.file).predict(
            table, self.SCHEMA.columns, horizon=9
        )
        assert_same(found, model.forecast(table, "time", "y", horizon=9))

    def test_needs_two_times_and_a_horizon(self):
        with pytest.raises(ValueError, match="Choose a frequency"):
            self.predict(series(DAYS[:1]))
        for horizon in (None, 31):
            with pytest.raises(ValueError, match="from 1 to 30"):
                self.predict(series(DAYS), horizon)
