"""Forms of files that could be misread in silence, or refused for the wrong cause."""

import gzip
import unicodedata
import zipfile

import numpy as np
import pytest

import kseq
from kseq.data import text
from kseq.tasks.labels.data.label_set import learn_labels
from tests.tables import LastValue, schema_of, series

APART = unicodedata.normalize("NFD", "café")


def test_an_id_is_one_however_its_accent_is_stored():
    table = series(np.arange(50)).assign(shop=["café"] * 25 + [APART] * 25)
    assert set(LastValue(schema_of(table, id="shop")).predict(table)["shop"]) == {"café"}


def test_a_label_is_one_however_its_accent_is_stored(tmp_path):
    (path := tmp_path / "a.csv").write_text(f"text,label\na,café\nb,{APART}\n", "utf-8")
    assert kseq.read_labelled(path)[1] == ["café", "café"]


@pytest.mark.parametrize("twin", ["neg.", "ｎｅｇ"])
def test_a_label_that_is_typed_in_two_ways_is_one(twin):
    with pytest.warns(UserWarning, match="as the label 'neg'"):
        assert learn_labels(["pos", "neg", twin]) == ["neg", "pos"]


def test_a_message_may_have_several_lines(tmp_path):
    (path := tmp_path / "a.csv").write_text('context,response\n"Hi.\nCome?",yes\n')
    assert ("Hi. Come?", "yes") in zip(*kseq.read_conversations(path), strict=True)


def test_what_is_no_text_is_named_for_what_it_is(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.xlsx", "w") as file:
        file.writestr("sheet.xml", "<a/>")
    with pytest.raises(ValueError, match=r"is a workbook.*Save it as text"):
        kseq.read_lines(path)
    with pytest.raises(ValueError, match=r"not a whole \.xlsx workbook"):
        kseq.read_pairs(path)
    path.write_bytes(b"one dog\tein Hund\ntwo cats\0\tzwei Katzen\n")
    with pytest.raises(ValueError, match="line 2 has a NUL"):
        kseq.read_pairs(path)


@pytest.mark.parametrize("read", [kseq.read_lines, kseq.read_table, kseq.PairFiles])
def test_a_line_over_the_limit_is_refused_before_its_end_is_read(tmp_path, monkeypatch, read):
    monkeypatch.setattr(text, "MAX_LINE_BYTES", 2_000_000)
    without_end = gzip.compress(b"one\ntwo\n" + b"word " * 2_000_000, 1)[:-9]
    (path := tmp_path / "a.gz").write_bytes(without_end)
    with pytest.raises(ValueError, match="line 3 is over the limit of 2 MB"):
        read(path)
