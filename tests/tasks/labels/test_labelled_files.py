import pandas as pd
import pytest

from kseq.tasks.labels.data.tables import read_labelled

LABELLED = ["Good, really", "Café"], ["007", "NA"]


@pytest.mark.parametrize(
    "text",
    [
        "label\ttext\n007\tGood, really\nNA\tCafé\n",
        'Reviews\n\nid,Text,LABEL\n1,"Good, really", 007\n,,\n2,Café,NA',
        'text,label\n"Good, really", "007"\ntext,label\nCafé,NA\n',
        'text;label\r\n"Good,\r\nreally";007\r\nCafé;NA\r\n',
    ],
)
def test_tables_as_people_save_them(saved, text):
    assert read_labelled(saved(text)) == LABELLED


def test_a_cell_that_may_have_swallowed_rows_is_refused(saved):
    with pytest.raises(ValueError, match="line 3: quotation marks join the lines up to 4"):
        read_labelled(saved('text,label\na,1\n"b,1\nc",2\n'))


def test_a_workbook_with_other_names(tmp_path):
    table = pd.DataFrame({"Review": ["Good", None, "Bad"], "Stars": ["007", None, 5]})
    table.to_excel(tmp_path / "a.xlsx", index=False)
    found = read_labelled(tmp_path / "a.xlsx", columns=["review", "stars"])
    assert found == (["Good", "Bad"], ["007", "5"])


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_labelled, "text,label\na,1\nb,\n", "file, line 3: the label is empty"),
        (read_labelled, "a,1\nb,2\n", "no header that names the columns text and label"),
        (read_labelled, "text,label,label\na,1,2\n", "2 columns named label"),
    ],
)
def test_a_fault_is_named_with_its_line(saved, read, text, message):
    with pytest.raises(ValueError, match=message):
        read(saved(text))
