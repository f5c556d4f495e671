"""What the one reader of tables makes of sheets, quotes, footers and headers."""

import datetime
import re
import zipfile

import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

import kseq
from kseq.data import Glossary
from kseq.data.tables import TableFile, TrainingColumns
from kseq.tasks.tag.data.tagged import words_to_tag
from tests.tables import schema_of

DAYS = [str(day.date()) for day in pd.date_range("2024-03-01", periods=20)]
SALES = [[day, str(990 + 3 * number)] for number, day in enumerate(DAYS)]
HEADER = ["text", "label"]


@pytest.fixture
def text_file(tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_text(text, "utf-8")
        return tmp_path / "table.csv"

    return save


@pytest.fixture
def workbook(tmp_path):
    def save(change=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            sheet.sheet_state = "hidden" if name == "hidden" else "visible"
            for row in rows:
                sheet.append(row)
        if change:
            change(book)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def csv_of(rows):
    return "".join(",".join(row) + "\n" for row in rows)


def sales_in(path):
    table = kseq.read_table(path, ["date", "sales"])
    return [row for row in table[["date", "sales"]].to_numpy().tolist() if any(row)]


def test_every_visible_sheet_with_the_columns_is_read(workbook):
    path = workbook(
        hidden=[HEADER, ["draft", "pos"]],
        About=[["Author", "Ann"], ["Purpose", "A survey"]],
        Jan=[HEADER, ["good", "pos"]],
        Empty=[],
        Feb=[["February"], [], ["id", "Label", "Text"], [7, "neg", "bad"]],
    )
    assert kseq.read_labelled(path) == (["good", "bad"], ["pos", "neg"])
    assert kseq.read_labelled(path, sheet="feb") == (["bad"], ["neg"])
    assert kseq.read_labelled(path, sheet="hidden") == (["draft"], ["pos"])
    table = kseq.read_table(path, HEADER)
    assert table["text"].to_dict() == {("Jan", 2): "good", ("Feb", 4): "bad"}
    with pytest.raises(ValueError, match=r"no sheet 'Mar'\. Its sheets are .*'Jan'"):
        kseq.read_labelled(path, sheet="Mar")


@pytest.mark.parametrize("top", [[["text", "class"]], [["review", "class"]], []])
def test_a_sheet_of_more_rows_under_another_header_is_refused(workbook, top):
    rows = [["good", "pos"], ["bad", "neg"]]
    with pytest.raises(ValueError, match=r"'Feb' looks like more rows of 'Jan'.*--sheet"):
        kseq.read_labelled(workbook(Jan=[HEADER, *rows], Feb=[*top, *rows]))


@pytest.mark.parametrize("cell", ["#REF!", "#DIV/0!", "=B2+1"])
def test_a_cell_without_a_value_is_refused_only_where_it_is_needed(workbook, cell):
    rows = [[*HEADER, "note"], ["good", "pos", cell]]
    assert kseq.read_labelled(workbook(Data=rows)) == (["good"], ["pos"])
    with pytest.raises(ValueError, match=f"'Data', row 3: the cell {re.escape(cell)} has no value"):
        kseq.read_labelled(workbook(Data=[*rows, ["bad", cell]]))
    path = workbook(Data=[["date", "sales"], *SALES[:-1], [DAYS[-1], cell]])
    with pytest.raises(ValueError, match=f"21.*{re.escape(cell)}"):
        schema_of(path, "date", "sales", strict=True)


def test_a_formula_gives_its_stored_value(workbook, tmp_path):
    source = zipfile.ZipFile(workbook(Data=[HEADER, ["good", "=2+3"]]))
    with source, zipfile.ZipFile(tmp_path / "calculated.xlsx", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, re.sub(rb"</f><v ?(/|></v)>", b"</f><v>5</v>", source.read(name)))
    assert kseq.read_labelled(tmp_path / "calculated.xlsx") == (["good"], ["5"])


def test_a_far_cell_does_not_fill_its_sheet(workbook):
    def add_far_cells(book):
        book["Notes"]["XFD1048576"] = book["Data"]["XFD3000"] = "x"

    assert sales_in(workbook(add_far_cells, Notes=[], Data=[["date", "sales"], *SALES])) == SALES


def test_a_merged_label_belongs_to_each_of_its_rows(workbook):
    rows = [HEADER, ["good", "pos"], ["fine"], ["bad", "neg"]]
    path = workbook(lambda book: book["Data"].merge_cells("B2:B3"), Data=rows)
    assert kseq.read_labelled(path)[1] == ["pos", "pos", "neg"]


def test_a_workbook_may_count_days_from_1904(workbook):
    day = datetime.datetime(2024, 3, 1)
    path = workbook(
        lambda book: setattr(book, "epoch", CALENDAR_MAC_1904), Data=[["date", "sales"], [day, 1]]
    )
    assert b"<v>43890</v>" in zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")
    assert sales_in(path) == [[day, 1]]
    assert kseq.read_table(path).attrs["date1904"]


def test_stray_quotes_in_an_unused_column_swallow_no_rows(text_file):
    rows = [["date", "sales", "note"], *([*row, ""] for row in SALES)]
    rows[4][2] = '"sale on\ntwo days"'
    assert sales_in(text_file(csv_of(rows))) == SALES
    rows[4][2], rows[14][2] = '"big sale', 'ended"'
    with pytest.raises(ValueError, match="line 5: quotation marks join the lines up to 15"):
        sales_in(text_file(csv_of(rows)))


@pytest.mark.parametrize("rows", [4, 20])
def test_nor_where_rows_omit_their_empty_cells(text_file, rows):
    first, *middle, last = SALES[:rows]
    table = [["date", "sales", "note"], [*first, '"big sale'], *middle, [*last, 'ended"']]
    with pytest.raises(ValueError, match="line 2: quotation marks join the lines"):
        sales_in(text_file(csv_of([*table, ["2024-04-01", "5"]])))


@pytest.mark.parametrize("note", [[], [""]])
def test_unquoted_thousands_are_refused(text_file, note):
    rows = [[day, f"{int(sales):,}", *note] for day, sales in SALES]
    with pytest.raises(ValueError, match=r"line 6 has more cells.*Put quotes"):
        sales_in(text_file(csv_of([["date", "sales", *["note"] * len(note)], *rows])))


@pytest.mark.parametrize(
    "footer", ["\nSource: the tills\n", "Source: the tills,\n", ",\nNotes,\nProvisional,\n", "```"]
)
def test_a_footer_and_a_repeated_header_are_no_rows(text_file, footer):
    rows = [["date", "sales"], *SALES[:9], ["\N{BYTE ORDER MARK}Date", "Sales"], *SALES[9:]]
    assert sales_in(text_file(csv_of(rows) + footer)) == SALES


def test_a_comma_that_shifts_a_label_into_an_omitted_cell_is_refused(text_file):
    rows = "text,label,note\nfine,pos\nbad,neg,sure\n"
    assert kseq.read_labelled(text_file(f"{rows}Total,2\n"))[1] == ["pos", "neg"]
    with pytest.raises(ValueError, match="line 4 has 'pos' one column further"):
        kseq.read_labelled(text_file(f"{rows}good, really,pos\n"))


def test_a_last_date_in_another_spelling_is_no_footer(text_file):
    rows = [*SALES, ["Mar 21 2024", ""]]
    assert sales_in(text_file(csv_of([["date", "sales"], *rows]))) == rows


def test_joined_files_with_other_columns_are_refused(text_file):
    with pytest.raises(ValueError, match="line 3 is a header with other columns"):
        kseq.read_labelled(text_file("text,label\ngood,pos\nlabel,text\nneg,bad\n"))


def test_rows_far_above_the_header_are_no_title(text_file):
    with pytest.raises(ValueError, match="line 1 looks like a row, but is above the header"):
        kseq.read_labelled(text_file("good,pos\nbad,neg\n\ntext,label\nfine,pos\n"))


@pytest.mark.parametrize("gap", ["", "\n"])
def test_a_last_text_is_no_footer(text_file, gap):
    rows = f"text,label\n10 of 10,pos\n2 stars,neg\nfine,pos\n{gap}"
    with pytest.raises(ValueError, match=f"line {5 + len(gap)}: the label is empty"):
        kseq.read_labelled(text_file(f"{rows}so dull,\n"))
    assert kseq.read_labelled(text_file(f"{rows}Verdict: dull,neg\n"))[0][-1] == "Verdict: dull"
    assert kseq.read_labelled(text_file(f"{rows}\nSource: our shop,\n"))[0][-1] == "fine"


@pytest.mark.parametrize(
    "text",
    [
        "term\ttranslation\ndog\tHund\n",
        "English\tGerman\ndog\tHund\n",
        "tgt\tsrc\nHund\tdog\n",
        "id;en-GB;de_DE\n1;dog;Hund\n",
        "Target text,Notes,Source text\nHund,,dog\n",
        "Target term\tSource term\nHund\tdog\n",
        "Source term\tTarget term\ndog\tHund\n",
        "source_lang,source_text,target_lang,target_text\nen,dog,de,Hund\n",
        "My words\t\n\t\ndog\tHund\n",
    ],
)
def test_a_header_is_neither_a_pair_nor_a_term(text_file, text):
    assert kseq.read_pairs(text_file(text)) == (["dog"], ["Hund"])
    assert vars(Glossary.read(text_file(text))) == vars(Glossary({"dog": "Hund"}))


@pytest.mark.parametrize("first", [("German", "Deutsch"), ("text", "Text"), ("Hi, it, too", "Es")])
def test_a_first_pair_is_no_header(text_file, first):
    assert kseq.read_pairs(text_file("\t".join(first))) == ([first[0]], [first[1]])


@pytest.mark.parametrize("first", ["source\tQuelle", "English\tKlingon"])
def test_a_first_row_that_could_be_either_is_refused(text_file, first):
    with pytest.raises(ValueError, match=r"a header, or a pair\? Give --columns"):
        kseq.read_pairs(text_file(f"{first}\ndog\tHund\n"))


def test_a_first_source_without_its_target_is_no_title(text_file):
    with pytest.raises(ValueError, match="line 1"):
        kseq.read_pairs(text_file("cat\ndog\tHund\ncow\tKuh\n"))


def test_where_two_columns_could_be_meant_the_user_chooses(text_file):
    path = text_file("en\tde\tfr\ndog\tHund\tchien\n")
    with pytest.raises(ValueError, match=r"any two of the columns en, de, fr.*--columns en,de"):
        kseq.read_pairs(path)
    assert kseq.read_pairs(path, columns="fr,en") == (["chien"], ["dog"])
    path = text_file("word\tpos\tner_tag\nOslo\tNNP\tB-LOC\n")
    with pytest.raises(ValueError, match=r"pos, ner_tag.*--columns word,ner_tag"):
        kseq.read_tagged(path)
    assert kseq.read_tagged(path, "word,ner_tag") == ([["Oslo"]], [["B-LOC"]])
    for header in ("Wort\tTag", "word\tclass"):
        with pytest.raises(ValueError, match=r"starts with a header.*--columns"):
            kseq.read_tagged(text_file(f"{header}\nOslo\tB-LOC\n"))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("1,a,X\n\n1,b,X\n2,c,X\n", ["ab", "c"]),
        ("\N{FULLWIDTH DIGIT ONE},a,X\n1,b,X\n2,c,X\n", ["ab", "c"]),
        ("1,a,X\n\n2,b,X\n\n2,c,X\n", ["a", "b", "c"]),
        (",a,X\n\n,b,X\n,c,X\n", ["a", "bc"]),
    ],
)
def test_sentences_follow_their_column(text_file, rows, expected):
    sentences, _ = kseq.read_tagged(text_file(f"sentence,word,tag\n{rows}"))
    assert list(map("".join, sentences)) == expected


def test_each_document_may_count_its_sentences_anew(text_file):
    path = text_file("doc_id,sent_no,word,tag\n1,1,a,X\n1,1,b,X\n2,1,c,X\n2,2,d,X\n")
    assert kseq.read_tagged(path)[0] == [["a", "b"], ["c"], ["d"]]


@pytest.mark.parametrize("cell", ["", "#N/A"])
def test_a_bad_sentence_number_is_refused(text_file, cell):
    with pytest.raises(ValueError, match=r"line 2: .* is not a sentence's number"):
        kseq.read_tagged(text_file(f"sentence,word,tag\n{cell},a,X\n1,b,X\n1,c,X\n"))


@pytest.mark.parametrize(
    "text",
    [
        "word\nform\nit\n\ntext\n",
        "token,pos,ner\nform,V,O\nit,P,O\n,,\ntext,N,O\n",
        "form\tO\nit\tO\n\ntext\tO\n",
        "".join(f"{row}" + "\t_" * 8 + "\n" for row in ["1\tform", "2\tit", "1\ttext"]),
    ],
)
def test_words_to_tag_need_no_tags(text_file, text):
    path = text_file(text.replace("text", "word"))
    assert words_to_tag(TableFile(path), None) == [["form", "it"], ["word"]]


@pytest.mark.parametrize(
    ("read", "names"),
    [
        (kseq.read_labelled, "text,label"),
        (kseq.read_pairs, "source,target"),
        (kseq.read_conversations, "context,response"),
        (kseq.read_recordings, "path,text"),
    ],
)
def test_held_out_rows_are_never_mixed_in_unasked(text_file, workbook, read, names):
    header = names.split(",")
    by_column = text_file(f"{names},split\na,one,train\nb,two,dev\nc,three,Test\n")
    rows = {"train": ["a", "one"], "dev": ["b", "two"], "Test": ["c", "three"]}
    for path in (by_column, workbook(**{name: [header, row] for name, row in rows.items()})):
        with pytest.raises(ValueError, match=r"several splits.*--split train"):
            read(path)
        assert list(filter(None, read(path, split="train,test")[1])) == ["one", "three"]
    by_column = text_file(f"{names},split\na,one,train\nb,two,tests\n")
    for path in (by_column, workbook(train=[header, ["a", "one"]], Tests=[header, ["b", "two"]])):
        with pytest.raises(ValueError, match=r"several splits.*--split train"):
            read(path)
    path = workbook(**{"Valencia": [header, ["a", "one"]], "Blood tests": [header, ["b", "two"]]})
    assert list(filter(None, read(path)[1])) == ["one", "two"]


def test_a_models_columns_give_way_to_a_tables_own(text_file):
    usual = TrainingColumns("review,stars")
    assert kseq.read_labelled(text_file("text,review,label,stars\na,b,c,d\n"), usual)[1] == ["d"]
    assert kseq.read_labelled(text_file("text,label\na,c\n"), usual)[1] == ["c"]
    assert kseq.read_tagged(text_file("a X\n"), TrainingColumns("xpos")) == ([["a"]], [["X"]])
