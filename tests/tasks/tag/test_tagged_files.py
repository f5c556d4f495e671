import pytest

from kseq.tasks.tag.data.tagged import read_tagged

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
    ("text", "message"),
    [
        ("We PRON\n\ndo\n", "file, line 3: expected 2 columns"),
        ("We PRON\nNew York PROPN\n", "file, line 2: .* found 3"),
        ("We,PRON\n", "file, line 1: .* header"),
        (CONLLU.replace("AUX", "_"), "file, line 4: the word 'do' has no tag"),
        (CONLLU.replace("\tAUX", ""), "file, line 4: .* ten columns"),
        ("1 We PRON\n2 do AUX\n", "number its words"),
        ("We do\tPRON AUX\n", "line 1: 'PRON AUX' is not one tag"),
        ('"We"\t"PRON"\n', "cells in quotes"),
        ('word,tag\n",PUNCT\nWe,PRON\n",PUNCT\n', "line 2: quotation marks join"),
        ("We PRON\n" * 600, "one long sentence"),
        ("\n", "empty"),
    ],
)
def test_a_fault_is_named_with_its_line(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read_tagged(saved(text))
