"""Forms of files that could be misread in silence, or refused for the wrong cause."""

import gzip
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pytest

import kseq
from kseq.data import text
from kseq.data.labelling.label_set import learn_labels
from kseq.data.series.cells import parse_numbers
from kseq.data.series.times import parse_times
from tests.tables import LastValue, schema_of, series

APART = unicodedata.normalize("NFD", "café")


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("date", ["45292", "45293", ""], ["2024-01-01T00", "2024-01-02T00", "NaT"]),
        ("OrderDate", [45292, 45299], ["2024-01-01T00", "2024-01-08T00"]),
        ("Datum", ["45292,25", "45292,29167"], ["2024-01-01T06", "2024-01-01T07"]),
    ],
)
def test_a_spreadsheets_serial_numbers_are_dates(name, cells, expected):
    times = parse_times(pd.Series(cells, name=name), None, None, None)
    assert times.dated
    np.testing.assert_array_equal(times.wall.astype("M8[s]"), np.array(expected, "M8[s]"))


@pytest.mark.parametrize(("name", "first"), [("day", 0), ("update", 45292), ("time", 45292)])
def test_other_numbers_stay_steps(name, first):
    assert not parse_times(pd.Series(range(first, first + 50), name=name), None, None, None).dated


def test_training_warns_of_steps_that_may_be_dates():
    with pytest.warns(UserWarning, match="45292 are taken for step numbers.*name the column date"):
        schema_of(series(np.arange(45292, 45342)))


def test_a_minus_may_follow_its_number():
    numbers = parse_numbers({"y": pd.Series(["1.5-", "-", "2"])}, {})["y"]
    np.testing.assert_array_equal(numbers, [-1.5, np.nan, 2])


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
