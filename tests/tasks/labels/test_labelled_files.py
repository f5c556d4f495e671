import pandas as pd
import pytest

from kseq.tasks.labels.data.tables import read_labelled
from kseq.tasks.labels.data.tagged import read_tagged

LABELLED = ["Good, really", "Café"], ["007", "NA"]
TAGGED = [["We", "do", "n't"], ["#", "1"]], [["PRON", "AUX", "PART"], ["SYM", "NUM"]]


def conllu(*rows):
    return "".join(
        "\t".join([number, word, "_", tag, *"______"]) + "\n" for number, word, tag in rows
    )


CONLLU = (
    "# sent_id = 1\n"
    + conllu(("1", "We", "PRON"), ("2-3", "don't", "_"), ("2", "do", "AUX"), ("3", "n't", "PART"))
    + conllu(("3.1", "go", "VERB"))
    + "\n"
    + conllu(("1", "#", "SYM"), ("2", "1", "NUM"))
)


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "file").write_text(text)
        return tmp_path / "file"

    return save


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
    "text",
    [
        CONLLU,
        CONLLU.replace("\n\n", "\n"),
        "We\tPRON\ndo\tAUX\nn't\tPART\n\n\n#\tSYM\n1\tNUM",
        "# id = 1\nWe PRON\ndo  AUX\nn't PART \n \n# SYM\n1 NUM\n",
        "-DOCSTART- -X- O\n\nWe x PRON\ndo x AUX\nn't x PART\n\n# x SYM\n1 x NUM\n",
        CONLLU.replace("_\n", "_\t\n"),
        "# newdoc\ntoken label\nWe PRON\ndo AUX\nn't PART\n\n# SYM\n1 NUM\n",
        "Sentence #,Word,Tag\n1,We,PRON\n,do,AUX\n1,n't,PART\n2,#,SYM\n,1,NUM\n",
        "Tag;Word\nPRON;We\nAUX;do\nPART;n't\n;\nSYM;#\nNUM;1\n",
    ],
)
def test_tagged_words_in_every_usual_form(saved, text):
    assert read_tagged(saved(text)) == TAGGED


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_labelled, "text,label\na,1\nb,\n", "file, line 3: the label is empty"),
        (read_labelled, "a,1\nb,2\n", "no header that names the columns text and label"),
        (read_tagged, "We PRON\n\ndo\n", "file, line 3: expected 2 columns"),
        (read_tagged, "We PRON\nNew York PROPN\n", "file, line 2: .* found 3"),
        (read_tagged, "We,PRON\n", "file, line 1: .* header"),
        (read_tagged, CONLLU.replace("AUX", "_"), "file, line 4: the word 'do' has no tag"),
        (read_tagged, CONLLU.replace("\tAUX", ""), "file, line 4: .* ten columns"),
        (read_labelled, "text,label,label\na,1,2\n", "2 columns named label"),
        (read_tagged, "1 We PRON\n2 do AUX\n", "number its words"),
        (read_tagged, "We do\tPRON AUX\n", "line 1: 'PRON AUX' is not one tag"),
        (read_tagged, '"We"\t"PRON"\n', "cells in quotes"),
        (read_tagged, 'word,tag\n",PUNCT\nWe,PRON\n",PUNCT\n', "line 2: quotation marks join"),
        (read_tagged, "We PRON\n" * 600, "one long sentence"),
        (read_tagged, "\n", "empty"),
    ],
)
def test_a_fault_is_named_with_its_line(saved, read, text, message):
    with pytest.raises(ValueError, match=message):
        read(saved(text))
