import pytest

from kseq.data.pairs.reading import read_pairs

PAIRS = (['Say "hi", Tom.', "A dog."], ['Sag "hallo", Tom.', "Ein Hund."])
ROWS = 'Say "hi", Tom.\tSag "hallo", Tom.\nA dog.\tEin Hund.\n'
QUOTED = '"Say ""hi"", Tom."|"Sag ""hallo"", Tom."\nA dog.|Ein Hund.\n'


@pytest.fixture
def read(tmp_path):
    def read(*texts, **options):
        paths = [tmp_path / name for name in ("first.txt", "second.txt")[: len(texts)]]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, "utf-8")
        return read_pairs(*paths, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "\n" + ROWS.replace("\n", "\n\t\n") + "\n",
        ROWS.replace("\n", "\t\n"),
        "My phrases\t\n\t\n" + ROWS,
        "Source\tTARGET \n" + ROWS,
        "My phrases\n\nsource\ttarget\n" + ROWS,
        'id\ttarget\tsource\n1\tSag "hallo", Tom.\tSay "hi", Tom.\n2\tEin Hund.\tA dog.\n',
        "source,target\n" + QUOTED.replace("|", ","),
        '"source";"target"\n' + QUOTED.replace("|", ";"),
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_pairs(read, text):
    assert read(text) == PAIRS


def test_a_spreadsheets_quotes_are_taken_off(read):
    assert read(QUOTED.replace("|", "\t")) == PAIRS


def test_pairs_above_a_header_are_refused(read):
    with pytest.raises(ValueError, match="line 1 looks like a row, but is above the header"):
        read("a\tb\nsource\ttarget\nc\td\n")


def test_a_corpus_keeps_its_quotes(read):
    assert read('"Hi."\t"Hallo.\n') == (['"Hi."'], ['"Hallo.'])


def test_places_can_follow_the_files_lines(read):
    assert read("source\ttarget\n\na\tb\n", keep_empty=True) == (["", "", "a"], ["", "", "b"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\tb\nc d\n", "line 2: expected 2 columns"),
        ("a\tb\n\nc\td\te\n", "line 3: .* found 3"),
        ("a,b\nc,d\n", "line 1: .* header"),
        ('source,target\na,"b\nc,d\n', "line 2: .* Close its quotes"),
        ('source,target\na,"b\nc"\nd\n', "line 4: expected 2 columns"),
        ("\n\n", "no pairs"),
    ],
)
def test_an_ambiguous_table_is_refused_by_line(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_parallel_files_keep_tabs_and_may_differ_in_empty_last_lines(read):
    assert read("a\tb\nc\n\n\n", "x\ny") == (["a\tb", "c"], ["x", "y"])


def test_parallel_files_of_unequal_length_name_both_counts(read):
    with pytest.raises(ValueError, match=r"first\.txt has 3 lines but .*second\.txt has 2"):
        read("a\nb\nc\n", "x\ny\n")
