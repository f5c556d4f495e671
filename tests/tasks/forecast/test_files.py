"""A table as people save it gives what the clean one gives."""

import gzip

import numpy as np
import pandas as pd
import pytest

from kseq import read_table
from kseq.tasks.forecast.data.series.grid import checked_panel
from tests.tables import schema_of

DATES = pd.date_range("2024-01-05", periods=12)
TABLE = pd.DataFrame(
    {
        "shop": np.repeat(["007", "7", "NA", "Zürich €"], 12),
        "date": np.tile(DATES, 4),
        "sales": np.arange(48) * 123.25,
        "sky": ["sun", "rain", "fog"] * 16,
    }
)
CLEAN = TABLE.to_csv(index=False)


def panel_of(data):
    return checked_panel(schema_of(data, "date", "sales", id="shop", past="sky"), data)


def grouped(thousands, decimal):
    swap = str.maketrans({",": thousands, ".": decimal})
    return TABLE.assign(sales=[f"{value:,.2f}".translate(swap) for value in TABLE["sales"]])


def dated(form):
    return TABLE.assign(date=TABLE["date"].dt.strftime(form)).to_csv(index=False)


TEXTS = {
    "clean": CLEAN,
    "tabs": TABLE.to_csv(sep="\t", index=False),
    "bars": TABLE.to_csv(sep="|", index=False),
    "index": TABLE.to_csv(),
    "quoted": TABLE.to_csv(index=False, quoting=1),
    "decimal commas": TABLE.to_csv(sep=";", decimal=",", index=False),
    "thousands": grouped(",", ".").to_csv(index=False),
    "german": grouped(".", ",").to_csv(sep=";", index=False),
    "french": grouped("\u202f", ",").to_csv(sep=";", index=False),
    "swiss": grouped("'", ".").to_csv(sep=";", index=False),
    "title": 'Sales, by "shop\nMade 2024-02-01,,,\n\n' + CLEAN,
    "separator hint": "sep=;\n" + TABLE.to_csv(sep=";", index=False),
    "empty rows": CLEAN.replace("fog\n", "fog\n\n,,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("n\n", "n,\n"),
    "letter case": CLEAN.replace("shop,date,sales", "SHOP,Date, Sales").replace("sun", "Sun", 3),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "unsorted": TABLE.sample(frac=1, random_state=0).to_csv(index=False),
    **{
        form: dated(form)
        for form in [
            *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y%m%d", "%Y/%m/%d", "%d-%b-%y"),
            *("%A, %B %d, %Y", "%d %b %Y %I:%M %p", "%Y-%m-%dT%H:%M:%S.000", "%Y年%m月%d日"),
        ]
    },
}


def assert_clean(path):
    panel = panel_of(path)
    assert panel.names == ["007", "7", "NA", "Zürich €"]
    np.testing.assert_array_equal(panel.values[:, 0], TABLE["sales"])
    np.testing.assert_array_equal(panel.values[:, 1], [3, 2, 1] * 16)
    assert (panel.anchor == DATES[0].timestamp()).all()


@pytest.mark.parametrize("name", TEXTS)
def test_spellings(name, tmp_path):
    (tmp_path / "t.csv").write_bytes(TEXTS[name].encode())
    assert_clean(tmp_path / "t.csv")


def test_containers(tmp_path):
    for encoding in ("cp1252", "utf-16", "utf-8-sig"):
        (tmp_path / encoding).write_bytes(CLEAN.encode(encoding))
    (tmp_path / "t.gz").write_bytes(gzip.compress(CLEAN.encode()))
    TABLE.set_index("date").to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"About": ["Our sales"]}).to_excel(book, sheet_name="Notes")
        TABLE.to_excel(book, sheet_name="Data", startrow=3, startcol=1, index=False)
    for path in tmp_path.iterdir():
        assert_clean(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("246.5", "lots", r"line 5: sales 'lots' is not a number.*\(series 007\)"),
        ("246.5", "inf", "line 5: sales 'inf' is not a number"),
        ("246.5", "2,465", "line 5 has more cells than the header"),
        ("246.5", "2,465,0,0", "line 5 has more cells than the header"),
        ("246.5", '"246.5', "quotation mark is never closed"),
        ("2024-01-07", "2024-01-06", "line 5: date '2024-01-06' repeats the time of line 4"),
        ("2024-01-07", "2024-02-30", "line 5: date '2024-02-30' is not a time"),
        ("2024-01-07", "2042-01-07", "line 5: .* check its year"),
        ("2024-01-07", "2004-01-07", "line 5: .* check its year"),
        ("2024-01-07", "2024-01-07 12:00", "line 5: .* is out of step"),
        ("007,2024-01-07", ",2024-01-07", r"line 5: the id \(shop\) is empty"),
        ("sales", "sale", "no column sales. Did you mean sale?"),
        ("sales,sky", "sales,sales", "2 columns named sales"),
    ],
)
def test_a_mistake_is_named_by_its_line(old, new, message, tmp_path):
    (tmp_path / "t.csv").write_text("Title\n" + CLEAN.replace(old, new, 1), "utf-8")
    with pytest.raises(ValueError, match=message):
        schema_of(tmp_path / "t.csv", "date", "sales", id="shop", strict=True)


@pytest.mark.parametrize("content", [b"", b"\n\n", b"a,b\n", b"PAR1 cut", b"PK\x03\x04 cut"])
def test_a_file_without_a_table_is_named(content, tmp_path):
    (tmp_path / "sales.csv").write_bytes(content)
    with pytest.raises(ValueError, match=r"sales\.csv"):
        read_table(tmp_path / "sales.csv")


def test_several_tables_keep_their_own_spelling_and_may_overlap(tmp_path):
    schema = schema_of(TABLE, "date", "sales", id="shop", past="sky")
    later = TABLE[20:].rename(columns=str.upper)
    later.to_csv(tmp_path / "b.csv", sep=";", decimal=",", date_format="%d.%m.%Y", index=False)
    asking = TABLE[:34].assign(sales=TABLE["sales"][:30])
    found = checked_panel(schema, [asking, tmp_path / "b.csv"], strict=True)
    np.testing.assert_array_equal(found.values, checked_panel(schema, TABLE).values)
    with pytest.raises(
        ValueError, match=r"table 2, row 20: .* repeats the time of table 1, row 20"
    ):
        checked_panel(schema, [asking, later.assign(SALES=1.0)], strict=True)

    future = pd.DataFrame({"shop": ["NA"], "date": ["2024-01-18"]})
    assert (checked_panel(schema, [TABLE, future]).length - 12).tolist() == [0, 0, 2, 0]


@pytest.mark.parametrize("title", ["Sales by shop, 2023", "Exported:,2024-01-01,by,me"])
def test_a_title_is_passed_over_without_the_names_of_columns(title, tmp_path):
    (tmp_path / "t.csv").write_text(f"{title}\n{CLEAN}", "utf-8")
    assert list(read_table(tmp_path / "t.csv")) == list(TABLE)
