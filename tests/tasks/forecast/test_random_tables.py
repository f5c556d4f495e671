"""Random tables in random spellings are read exactly or refused, and never read wrongly."""

import numpy as np
import pandas as pd
import pytest

from kseq import read_table
from kseq.tasks.forecast.data.series.grid import read_panel
from tests.tables import schema_of

# A place's separator, decimal mark, thousands marks, and ways to write a day.
STANDARD = (",", ".", [""], ["%Y-%m-%d"])
PLACES = [
    STANDARD,
    (",", ".", ["", ","], ["%m/%d/%Y", "%m/%d/%y", "%b %d, %Y", "%Y-%m-%d", "%Y%m%d"]),
    (",", ".", ["", ","], ["%d/%m/%Y", "%d/%m/%y", "%d-%b-%y", "%d %B %Y"]),
    ("\t", ".", ["", ","], ["%Y/%m/%d", "%m/%d/%Y", "%y-%m-%d", "%Y年%m月%d日"]),
    (";", ",", ["", ".", "\u202f"], ["%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%Y-%m-%d", "%d%m%Y"]),
    ("\t", ",", ["", "."], ["%d.%m.%Y", "%d-%m-%Y"]),
    (",", ",", ["", "."], ["%d.%m.%Y", "%d/%m/%Y"]),
    (";", ".", ["", "'"], ["%d.%m.%Y"]),
]
PERIODS = {"MS": ["%Y-%m", "%Y%m", "%b %Y"], "W-MON": ["%G-W%V", "%G%V"]}
BAD_CELLS = {
    "y": ["closed", "1.2.3", "12,3,4", "5%", "#REF!", "1O0"],
    "when": ["31/31/2024", "2024-02-30", "soon", "", "13/13/13"],
}


class RandomTable:
    def __init__(self, seed, place=None):
        random = self.random = np.random.default_rng(seed)
        self.separator, self.decimal, gaps, forms = place or self.pick(PLACES)
        step, gap = self.pick(["D", "D", "B", "h", "W-MON", "MS"]), self.pick(gaps)
        # Without semicolons, only a local date tells that 1.234 may not be in the standard form.
        has_periods = not place and (self.decimal == "." or self.separator == ";")
        form = self.pick(forms + PERIODS.get(step, []) * has_periods)
        form += " %H:%M" * (step == "h")
        if form == "%d%m%Y %H:%M":
            form = "%d.%m.%Y %H:%M"
        start = pd.Timestamp("2005-01-01") + pd.Timedelta(days=int(random.integers(6500)))
        times = pd.date_range(start, periods=self.pick([10, 12, 14, 30, 70]), freq=step)
        times = times.delete(random.integers(2, len(times) - 2, self.pick([0, 0, 1])))
        self.flags = {
            "decimal": self.decimal,
            "day_first": {"%d": True, "%m": False}.get(form[:2]),
            "time_format": {"%y-%": "year-first", "%G%V": "weeks", "%Y%m": "months"}.get(
                form[:4] if form != "%Y%m%d" else None
            ),
        }
        shops = self.pick([1, 3])
        self.times = np.tile(times.as_unit("s").asi8, shops)
        self.cells = {"shop": np.repeat(list("abc"[:shops]), len(times)).tolist()}
        self.cells["when"] = list(times.strftime(form)) * shops
        self.numbers, marks = {}, str.maketrans({",": gap, ".": self.decimal})
        for name in ("y", "x"):
            digits, low = self.pick([0, 0, 2, 3]), self.pick([1, 1, 500, 1000, 10**6])
            numbers = self.numbers[name] = random.uniform(low, 9 * low, len(self.times)).round(
                digits
            )
            self.cells[name] = [f"{number:,.{digits}f}".translate(marks) for number in numbers]

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def read(self, path, flags=False):
        """Returns the panel of the sound series, after checking it against the truth."""
        pd.DataFrame(self.cells).to_csv(path, sep=self.separator, index=False)
        table = read_table(path, list(self.cells))
        table.attrs |= self.flags if flags else {}
        panel = read_panel(schema_of(table, "when", id="shop", past="x", strict=False), table)
        rows = panel.positions
        assert panel.frequency.dated
        np.testing.assert_array_equal(
            panel.wall_times(rows.series, rows.step), self.times[rows.row]
        )
        truth = np.stack([self.numbers[name][rows.row] for name in ("y", "x")], axis=1)
        found = panel.values[panel.start[rows.series] + rows.step]
        np.testing.assert_array_equal(found, truth.astype("float32"))
        return panel

    def is_whole(self, panel):
        return not panel.faults and len(panel.positions.row) == len(self.times)


@pytest.mark.parametrize("seed", range(10))
def test_the_standard_form_needs_no_flag(seed, tmp_path):
    table = RandomTable(seed, STANDARD)
    assert table.is_whole(table.read(tmp_path / "t.csv"))


@pytest.mark.parametrize("seed", range(60))
def test_a_clean_table_is_read_exactly_or_asks_for_a_flag_that_works(seed, tmp_path):
    table = RandomTable(seed)
    try:
        panel = table.read(tmp_path / "t.csv")
    except ValueError as error:
        assert any(flag in str(error) for flag in ("--decimal", "-first", "--time-format"))
        panel = table.read(tmp_path / "t.csv", flags=True)
    assert table.is_whole(panel)


@pytest.mark.parametrize("seed", range(100, 160))
def test_a_bad_cell_is_named_and_changes_no_other(seed, tmp_path):
    table = RandomTable(seed)
    name, row = table.pick(["y", "y", "when"]), table.random.integers(len(table.times))
    other_mark = "1,94" if table.decimal == "." else "1.94"
    cell = table.cells[name][row] = table.pick(BAD_CELLS[name] + [other_mark] * 4 * (name == "y"))
    if cell == other_mark:
        table.numbers["y"][row] = 1.94  # Among whole numbers, this is all that it can mean.

    def complaint(flags):
        try:
            return " ".join(table.read(tmp_path / "t.csv", flags).faults)
        except ValueError as error:
            return str(error)

    assert complaint(flags=False) or cell == other_mark
    assert f"line {row + 2}: {name} {cell!r}" in complaint(flags=True)
