"""A column has one spelling: it is read as it was meant, or refused with the place and the flag."""

import datetime
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from kseq import IncompleteError, read_table
from kseq.tasks.forecast.data.parsing.formats import TableFormat
from kseq.tasks.forecast.data.parsing.numbers import parse_numbers
from kseq.tasks.forecast.data.parsing.times import parse_times
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.grid import checked_panel
from tests.tables import LastValue, panel_of, schema_of, series

DAYS = pd.date_range("2023-01-01", periods=40)
SALES = 1200 + 37 * np.arange(40)
US, GERMAN = ([f"{number:,}".replace(",", mark) for number in SALES] for mark in ",.")
DOTTED = DAYS.strftime("%d.%m.%Y")


@pytest.fixture
def saved(tmp_path):
    """Writes columns to a file, and reads that with some flags."""

    def save(sep=",", flags=None, **columns):
        pd.DataFrame(columns).to_csv(tmp_path / "t.csv", sep=sep, index=False)
        table = read_table(tmp_path / "t.csv")
        table.attrs |= flags or {}
        return table

    return save


def workbook(path, rows, date1904=False):
    book = openpyxl.Workbook()
    if date1904:
        book.epoch = openpyxl.utils.datetime.CALENDAR_MAC_1904
    for row in rows:
        book.active.append(list(row))
    book.save(path)
    return path


def read(table, time="time", **options):
    return panel_of(table, time, **options)


def first_time(panel):
    return str(panel.anchor[0].astype("M8[s]").astype("M8[D]"))


def with_cell(cells, place, text):
    return [text if n == place else cell for n, cell in enumerate(cells)]


@pytest.mark.parametrize(
    ("cells", "spelling", "expected"),
    [
        (["1.234", "2.500"], {}, [1.234, 2.5]),
        (["1,234", "2,500"], {"separator": ","}, [1234, 2500]),
        (["985", "1,014"], {"separator": ","}, [985, 1014]),
        (["1.460", "2"], {}, [1.46, 2]),
        (["1.234", "1.234.567", "2.000.000"], {}, [1234, 1234567, 2e6]),
        (["1,234", "0,5", "12,25"], {}, [1.234, 0.5, 12.25]),
        (["1,234"], {"decimal": ","}, [1.234]),
        (["12,34,567", "\N{MINUS SIGN}1e3", "$5", "(7)", "$ -"], {}, [1234567, -1000, 5, -7, 0]),
        (["1.5-", "-", "2"], {}, [-1.5, np.nan, 2]),
        (["TRUE", "false", "#N/A", "", "-"], {}, [1, 0, np.nan, np.nan, np.nan]),
        (["5%", "12.5 %", "0", "5"], {}, [0.05, 0.125, 0, np.inf]),
        (["$5", "$6", "7", "€8"], {}, [5, 6, 7, np.inf]),
        (["1.5", "2.5", "1,5", "1.2.3", "5%", "1e31"], {}, [1.5, 2.5, *[np.inf] * 4]),
        ([1.25, 150, "2.5", "1,234", "1.234"], {}, [1.25, 150, 2.5, np.inf, np.inf]),
        ([17, "2,5", "3,25"], {}, [17, 2.5, 3.25]),
        ([1234, "2,5", "3,25", "4,5", "5,5"], {}, [np.inf, 2.5, 3.25, 4.5, 5.5]),
        ([2075, "2136,25", "2197,5"], {}, [2075, 2136.25, 2197.5]),
        ([850, "2,075", "2,136.25", "2,197.5"], {}, [850, 2075, 2136.25, 2197.5]),
        (["\uff11\uff16\uff0e\uff15", "5²"], {}, [16.5, np.inf]),
        ([1.25, "2,5"], {"decimal": ","}, [1.25, 2.5]),
    ],
)
def test_numbers(cells, spelling, expected):
    numbers, _ = parse_numbers({"y": pd.Series(cells)}, TableFormat(**spelling), TableFormat())
    np.testing.assert_array_equal(numbers["y"], expected)


def test_one_mistyped_cell_never_changes_the_others(saved):
    np.testing.assert_array_equal(read(saved(time=DAYS, y=US)).target(0), SALES)
    with pytest.raises(ValueError, match=r"line 22: y '1,94' is spelt unlike .*--decimal"):
        read(saved(time=DAYS, y=with_cell(US, 20, "1,94")))
    with pytest.raises(ValueError, match="line 9: price '4,5' is not a number like the others"):
        read(saved(time=DAYS, y=US, price=with_cell([5] * 40, 7, "4,5")), past="price")


@pytest.mark.parametrize("places", [(5, 20), (5, 12, 20, 33)])
def test_nor_do_several(saved, places):
    cells = [cell[:-1] if place in places else cell for place, cell in enumerate(US)]
    with pytest.raises(ValueError, match=r"line 7: y '1,38' is spelt unlike"):
        read(saved(time=DAYS, y=cells))


def test_files_that_were_joined_in_two_spellings_are_refused(saved):
    cells = [*US[:10], *(f"{n},5" for n in range(25)), *(f"{n}.5" for n in range(5))]
    with pytest.raises(ValueError, match=r"line 37: y '0.5' is spelt unlike"):
        read(saved(time=DAYS, y=cells))


@pytest.mark.parametrize(
    ("sep", "time", "y", "meant"),
    [
        ("\t", DOTTED, GERMAN, SALES),
        (";", DAYS, GERMAN, SALES),
        (",", DAYS, ["940", *GERMAN[1:]], [940, *SALES[1:]]),
        (",", DOTTED, US, SALES / 1000),
        ("\t", DAYS, US, SALES / 1000),
        (",", DAYS, [f"{cell} €" for cell in GERMAN], SALES),
    ],
)
def test_a_file_that_gives_a_reason_for_doubt_needs_the_flag_once(saved, sep, time, y, meant):
    with pytest.raises(
        ValueError, match=r"line [23]: y '1[.,]2..( €)?' has several .*--decimal ','"
    ):
        read(saved(sep, time=time, y=y))
    trained = schema_of(saved(sep, {"decimal": ","}, time=time, y=y))
    stored = Schema.from_config(json.loads(json.dumps(trained.get_config())))
    np.testing.assert_allclose(
        checked_panel(stored, saved(sep, time=time, y=y)).target(0), meant, 1e-6
    )


def test_another_column_settles_the_mark(saved):
    panel = read(saved(";", time=DAYS, y=GERMAN, price=["4,5", "5"] * 20), past="price")
    np.testing.assert_array_equal(panel.target(0), SALES)


def test_decimal_commas_in_an_unused_column_are_a_reason_for_doubt(saved):
    with pytest.raises(ValueError, match=r"y '1\.200' has several meanings"):
        read(saved(time=DAYS, y=GERMAN, price="4,05"))


def test_a_whole_number_of_the_same_size_is_no_reason_for_doubt(saved):
    found = read(saved(time=DAYS, y=["2", *GERMAN[1:]])).target(0)
    np.testing.assert_allclose(found, [2, *SALES[1:] / 1000], 1e-6)


def test_a_remembered_comma_is_not_forced_on_a_file_from_elsewhere(saved):
    schema = schema_of(saved(";", {"decimal": ","}, time=DAYS, y=GERMAN))
    np.testing.assert_array_equal(
        checked_panel(schema, saved(time=DAYS, y=SALES + 0.5)).target(0), SALES + 0.5
    )
    with pytest.raises(ValueError, match="has several meanings"):
        checked_panel(schema, saved(time=DAYS, y=GERMAN))


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m.%d.%Y"])
def test_the_order_of_day_and_month_is_remembered(saved, form):
    schema = schema_of(saved(time=DAYS.strftime(form), y=SALES))
    short = saved(time=DAYS[32:36].strftime(form), y=SALES[:4])
    assert first_time(checked_panel(schema, short)) == "2023-02-02"


@pytest.mark.parametrize(
    ("name", "first", "flag", "expected"),
    [
        ("week", 202401, None, ("week", "2024-01-01")),
        ("month", 202401, None, ("month", "2024-01-01")),
        ("period", 202401, "weeks", ("week", "2024-01-01")),
        ("period", 202401, "months", ("month", "2024-01-01")),
        ("OrderDate", 45292, None, ("day", "2024-01-01")),
        ("timestamp", 45292, "spreadsheet", ("day", "2024-01-01")),
        ("timestamp", 45292, "steps", ("step", "1970-01-01")),
        ("step", 45292, None, ("step", "1970-01-01")),
        ("day", 0, None, ("step", "1970-01-01")),
    ],
)
def test_times_in_digits_need_a_header_or_a_flag_once(saved, name, first, flag, expected):
    columns = {name: range(first, first + 12), "y": SALES[:12]}
    if flag:
        with pytest.raises(ValueError, match=f"line [23]: {name} .*--time-format {flag}"):
            schema_of(saved(**columns), name)
    schema = schema_of(saved(flags={"time_format": flag}, **columns), name)
    assert (str(schema.frequency), first_time(checked_panel(schema, saved(**columns)))) == expected


@pytest.mark.parametrize(
    ("name", "times", "step"),
    [
        ("quarter", [f"{2024 + n // 4}-{n % 4 + 1}" for n in range(12)], "quarter"),
        ("Quartal", [f"{2024 + n // 4}{n % 4 + 1}" for n in range(12)], "quarter"),
        ("KW", [f"{n:02}/2024" for n in range(1, 13)], "week"),
        ("iso_wk", [f"2024-{n:02}" for n in range(1, 13)], "week"),
    ],
)
def test_a_header_tells_weeks_and_quarters_from_months(saved, name, times, step):
    table = saved(**{name: times, "y": SALES[:12]})
    schema = schema_of(table, name)
    assert (str(schema.frequency), first_time(checked_panel(schema, table))) == (step, "2024-01-01")


def test_a_quarter_with_its_letter_needs_no_header():
    times = parse_times(pd.Series(["2024-Q1", "2024-Q2"], name="quarter"), None, TableFormat())
    assert times.wall.astype("M8[s]").astype("M8[M]").astype(str).tolist() == ["2024-01", "2024-04"]


def test_a_column_of_times_in_no_known_format_says_so_once(saved):
    with pytest.raises(ValueError, match=r"line 2: time 'Tag eins' and the cells under it are"):
        read(saved(time=["Tag eins", "Tag zwei"] * 20, y=SALES))


def test_a_serial_number_has_its_time_of_day():
    times = parse_times(
        pd.Series(["45292,25", "45292,29167", ""], name="time"), None, TableFormat()
    )
    expected = np.array(["2024-01-01T06", "2024-01-01T07", "NaT"], "M8[s]")
    np.testing.assert_array_equal(times.wall.astype("M8[s]"), expected)


def test_serial_numbers_may_count_from_1904(tmp_path):
    rows = [("date", "y"), *zip(range(43830, 43870), SALES, strict=True)]
    assert first_time(read(workbook(tmp_path / "t.xlsx", rows, True), "date")) == "2024-01-01"


def test_dates_that_a_spreadsheet_half_converted_are_refused(tmp_path):
    times = [
        datetime.datetime(day.year, day.day, day.month) if day.day <= 12 else f"{day:%d/%m/%Y}"
        for day in DAYS
    ]
    path = workbook(tmp_path / "t.xlsx", [("time", "y"), *zip(times, SALES, strict=True)])
    with pytest.raises(ValueError, match=r"line 14: time '13/01/2023' is text among dates"):
        read(path)


def test_months_that_a_spreadsheet_turned_into_days_of_january_are_refused():
    swapped = [
        datetime.datetime(year, 1, day) for year in (2021, 2022, 2023) for day in range(1, 13)
    ]
    with pytest.raises(ValueError, match=r"9\d% of the steps have no target.*swapped"):
        read(series(swapped))


@pytest.mark.parametrize("cell", ["#REF!", "=B2+1"])
@pytest.mark.parametrize("column", range(5))
def test_a_cell_without_a_value_is_refused_in_any_column(tmp_path, column, cell):
    rows = [
        with_cell([day, 1.5, "a", "sun", 2], column if day.day > 2 else None, cell) for day in DAYS
    ]
    path = workbook(tmp_path / "t.xlsx", [("time", "y", "id", "sky", "x"), *rows])
    with pytest.raises(ValueError, match=f"line 4: .* '{cell.replace('+', '.')}'"):
        schema_of(path, id="id", past=["sky", "x"])


@pytest.mark.parametrize(
    "last",
    ["Total,a,780", "Grand total,,780", "Total sales,,780", "Average,,19.5", ",Summe:,780", ",,"],
)
def test_a_row_of_totals_is_no_data(tmp_path, last):
    text = pd.DataFrame({"time": DAYS, "id": "a", "y": SALES}).to_csv(index=False)
    (tmp_path / "t.csv").write_text(f"{text}{last}\n")
    np.testing.assert_array_equal(read(tmp_path / "t.csv", id="id").target(0), SALES)


@pytest.mark.parametrize("units", [",EUR", "dd/mm/yyyy,m3"])
def test_a_row_of_units_is_no_data(tmp_path, units):
    text = pd.DataFrame({"time": DAYS, "y": SALES}).to_csv(index=False)
    (tmp_path / "t.csv").write_text(text.replace("\n", f"\n{units}\n", 1))
    np.testing.assert_array_equal(read(tmp_path / "t.csv").target(0), SALES)


@pytest.mark.parametrize("time", ["", "now", "2023-13-01"])
def test_any_other_row_without_a_time_is_refused(saved, time):
    with pytest.raises(ValueError, match=r"line 7: time .* is not a time"):
        read(saved(time=with_cell(DAYS.astype(str), 5, time), y=SALES, note="total outage"))


def test_a_percentage_is_a_share_as_in_a_workbook(saved):
    points = np.arange(40) % 4 * 5
    signs, shares = [f"{point}%" for point in points], points / 100
    schema = schema_of(saved(time=DAYS, y=SALES, off=signs), known="off")
    for cells in (signs, shares):
        found = checked_panel(schema, saved(time=DAYS, y=SALES, off=cells)).values[:, 1]
        np.testing.assert_allclose(found, shares, 1e-6)
    with pytest.raises(ValueError, match=r"off has numbers such as 5, but .* such as 5%"):
        checked_panel(schema, saved(time=DAYS, y=SALES, off=points))
    schema = schema_of(saved(time=DAYS, y=SALES, off=points), known="off")
    with pytest.raises(ValueError, match=r"off has numbers such as 5%, but .* such as 5"):
        checked_panel(schema, saved(time=DAYS, y=SALES, off=signs))


def test_a_space_that_does_not_break_makes_no_new_series():
    assert read(series(DAYS, id=with_cell(["a b"] * 40, 39, "a\u00a0b")), id="id").names == ["a b"]


def test_one_bad_cell_costs_only_its_series_and_is_an_error(saved):
    columns = {"time": [*DAYS] * 2, "shop": np.repeat(["a", "b"], 40)}
    model = LastValue(schema_of(saved(**columns, y=[*SALES] * 2), id="shop"))
    table = saved(**columns, y=with_cell([*SALES] * 2, 43, "closed"))
    with pytest.raises(IncompleteError, match=r"line 45: y 'closed' .*series b") as caught:
        model.forecast(table)
    assert set(caught.value.result.table()["shop"]) == {"a"}
    with pytest.raises(IncompleteError, match=r"line 45: y 'closed' .*--no-strict"):
        schema_of(table, id="shop")


def test_future_rows_before_a_clock_change_come_back_as_they_were_given(saved):
    times = pd.date_range(end="2024-10-27 03:00", periods=40, freq="h", tz="Europe/Berlin")
    table = saved(time=times.astype(str), y=[*SALES[:35], *[""] * 5])
    found = LastValue(schema_of(table, horizon=5)).predict(table)
    assert [str(time)[11:] for time in found["time"]] == [
        *("00:00:00+02:00", "01:00:00+02:00", "02:00:00+02:00", "02:00:00+01:00", "03:00:00+01:00")
    ]
