"""The commands' options for tables, and what a model remembers of them."""

from pathlib import Path

import pandas as pd
import pytest

import kseq
from kseq.testing.number_words import number_words
from tests.helpers import run_command

ENGLISH, GERMAN = number_words(200)
QUICKLY = "--batch-tokens 300 --learning-rate 0.02 --dropout 0 --size tiny --architecture rnn"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        found, out, said = run_command(line, monkeypatch, capsys, b"")
        assert found == status, said
        return out, said

    return run


@pytest.mark.slow
def test_a_classifier_remembers_its_columns_and_answers_each_row(command):
    table = pd.DataFrame({"Review": ENGLISH, "Stars": [5 if "one" in x else 1 for x in ENGLISH]})
    with pd.ExcelWriter("a.xlsx") as book:
        table[:170].to_excel(book, sheet_name="train")
        table[170:].to_excel(book, sheet_name="dev")
    train = f"train classify a.xlsx --columns review,stars --steps 40 {QUICKLY} --out m.keras"
    assert "several splits, such as dev, train" in command(train, status=2)[1]
    assert (
        "170 examples, validating on 30" in command(f"{train} --split train --valid-split dev")[1]
    )
    command("train classify a.xlsx --sheet train --from m.keras --steps 1 --out n.keras")
    command("calibrate n.keras a.xlsx --split dev --out n.keras")
    command("export n.keras n.tflite --quantize none --check a.xlsx")

    Path("new.csv").write_text("id,review\n1,two one\n2,\n3,five\n")
    Path("usual.csv").write_text("text\ntwo one\n\nfive\n")
    for model in ("n.keras", "n.tflite"):
        assert command(f"predict {model} new.csv usual.csv")[0] == "5\n\n1\n" * 2
        assert '"count": 30' in command(f"evaluate {model} a.xlsx --sheet dev --json")[0]
    Path("other.csv").write_text("comment,review\none,five\n")
    assert command("predict n.tflite other.csv --columns comment")[0] == "5\n"


@pytest.mark.slow
def test_a_tagger_is_scored_on_the_tags_that_it_learnt(command):
    sentence = "1\tdogs\t_\tNOUN\tNNS\t_\t_\t_\t_\t_\n2\tbark\t_\tVERB\tVBP\t_\t_\t_\t_\t_\n\n"
    Path("a.conllu").write_text(sentence * 30)
    command(f"train tag a.conllu --columns xpos --steps 20 {QUICKLY} --out m.keras")
    assert '"accuracy": 100' in command("evaluate m.keras a.conllu --json")[0]
    Path("words.csv").write_text("sentence,word\n1,dogs\n1,bark\n2,dogs\n2,bark\n")
    assert command("predict m.keras words.csv")[0] == "NNS VBP\n" * 2


@pytest.mark.slow
def test_a_translator_reads_the_sources_of_a_table(command):
    table = pd.DataFrame({"fr": "rien", "de": GERMAN, "en": ENGLISH})
    table.to_csv("a.csv", sep=";", encoding="cp1252")
    table[:3].to_parquet("few.parquet")
    with pytest.warns(UserWarning, match=r"a\.csv is not UTF-8, and was read as"):
        command(f"train seq2seq a.csv --columns en,de --steps 60 {QUICKLY} --out m.keras")
    expected = kseq.load_model("m.keras").predict(ENGLISH[:3])
    assert command("predict m.keras few.parquet")[0].splitlines() == expected
    assert '"outputs": 3' in command("evaluate m.keras few.parquet --json")[0]
