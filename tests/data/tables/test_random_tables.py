"""Random tables in random spellings are read exactly. With a fault, exactly or not at all."""

import csv
import datetime
import gzip
import io
import random

import openpyxl
import pandas as pd
import pytest

import kseq
from kseq.data.tables import arrow, delimited

WORDS = ["film", "café", "Grüße", "good,", "so;", 'a "b"', "12", "it's", "text", "x|y", "1,5", "NA"]
pytestmark = pytest.mark.filterwarnings("ignore:.*is not UTF-8")


def sentence(chance):
    return " ".join(["the", *chance.choices(WORDS, k=chance.randint(0, 6))])


def random_rows(chance, kind):
    """Returns the header and the rows of the two columns that a task reads."""
    count = chance.randint(6, 90)
    if kind == "series":
        days = (datetime.date(2024, 1, 1) + datetime.timedelta(day) for day in range(count))
        return ["date", "sales"], [[str(day), str(chance.randint(0, 3000))] for day in days]
    if kind == "pairs":
        return ["source", "target"], [[sentence(chance), sentence(chance)] for _ in range(count)]
    labels = chance.choice([["pos", "neg"], ["0", "1", "007"]])
    if kind == "tags":
        return ["word", "tag"], [
            [chance.choice(WORDS), chance.choice(labels)] for _ in range(count)
        ]
    return ["text", "label"], [[sentence(chance), chance.choice(labels)] for _ in range(count)]


def read(kind, path):
    if kind == "series":
        table = kseq.read_table(path, ["date", "sales"]).rename(columns=str.lower)
        return [row for row in table[["date", "sales"]].to_numpy().tolist() if any(row)]
    if kind == "tags":
        sides = [[cell for row in side for cell in row] for side in kseq.read_tagged(path)]
    else:
        sides = (kseq.read_pairs if kind == "pairs" else kseq.read_labelled)(path)
    return [list(row) for row in zip(*sides, strict=True)]


def with_other_columns(chance, header, rows):
    header = list(map(chance.choice([str, str.upper, str.title]), header))
    grid = [header, *map(list, rows)]
    if chance.random() < 0.5:
        for number, row in enumerate(grid):
            row.append(str(number) if number else "id")
    order = chance.sample(range(len(grid[0])), len(grid[0]))
    return [[row[place] for place in order] for row in grid]


def decorated(chance, grid):
    """Adds a title, empty rows, a repeated header and a footer, each by chance."""
    width, body = len(grid[0]), grid[1:]
    for extra in ([], [""] * width, grid[0]):
        if chance.random() < 0.3:
            body.insert(chance.randint(1, len(body)), extra)
    title = chance.choice(
        [[], [["Our data"]], [["Our data"], []], [["Exported:", "2024-05-01"], []]]
    )
    footer = chance.choice([[], [], [[]], [[], ["Source: a survey (2024)"]]])
    return [*title, grid[0], *body, *footer]


def as_lines(grid, separator, quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(grid)
    return text.getvalue().splitlines()


def save(chance, grid, path):
    form = chance.choice(["text"] * 5 + ["xlsx", "parquet"])
    if form == "parquet":
        pd.DataFrame(grid[1:], columns=grid[0]).to_parquet(path)
    elif form == "xlsx":
        book, cut, margin = openpyxl.Workbook(), len(grid) // 2, [None] * chance.randint(0, 2)
        for part in chance.choice([[grid], [grid[:cut], grid[:1] + grid[cut:]]]):
            sheet = book.create_sheet()
            for row in decorated(chance, part):
                sheet.append(margin + row)
        book.save(path)
    else:
        quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        lines = as_lines(decorated(chance, grid), chance.choice(",;|\t"), quoting)
        end = chance.choice(["\n", "\r\n", "\r"])
        text = end.join(lines) + chance.choice(["", end])
        data = text.encode(chance.choice(["utf-8", "utf-8-sig", "utf-16"]))
        path.write_bytes(gzip.compress(data) if chance.random() < 0.2 else data)


KINDS = pytest.mark.parametrize("kind", ["series", "labels", "pairs", "tags"])
SEEDS = range(50)


@KINDS
def test_a_table_in_any_spelling_is_read_exactly(kind, tmp_path):
    for seed in SEEDS:
        chance = random.Random(f"{kind} {seed}")
        header, rows = random_rows(chance, kind)
        save(chance, with_other_columns(chance, header, rows), tmp_path / "table")
        assert read(kind, tmp_path / "table") == rows, seed


def with_fault(chance, lines, separator):
    """Spoils a table whose last column is an unused one, and empty."""
    first, second = sorted(chance.sample(range(1, len(lines)), 2))
    match chance.choice(["one quote", "two quotes", "separator", "header", "lost line break"]):
        case "one quote":
            lines[first] += '"see below'
        case "two quotes":
            lines[first] += '"see below'
            lines[second] += 'as above"'
        case "separator":
            lines[first] = f"1{separator}{lines[first]}"
        case "header":
            lines.insert(min(first, 50), lines.pop(0))
        case _:
            lines[first] += separator + lines.pop(first + 1)
    return lines


@KINDS
def test_a_table_with_a_fault_is_read_exactly_or_refused_by_its_line(kind, tmp_path):
    refusals = []
    for seed in SEEDS:
        chance = random.Random(f"{kind} {seed}")
        header, rows = random_rows(chance, kind)
        top, *body = with_other_columns(chance, header, rows)
        separator = chance.choice(",;|\t")
        lines = as_lines([[*top, "note"], *([*row, ""] for row in body)], separator)
        (tmp_path / "table").write_text("\n".join(with_fault(chance, lines, separator)), "utf-8")
        try:
            assert read(kind, tmp_path / "table") == rows, seed
        except ValueError as error:
            refusals.append(str(error))
    assert refusals and all("line" in text or "header" in text for text in refusals)


def test_arrow_and_the_row_reader_agree(tmp_path, monkeypatch):
    def outcome(chunk_characters):
        monkeypatch.setattr(arrow, "CHUNK_CHARACTERS", chunk_characters)
        try:
            return kseq.read_table(path, header).to_dict("split")
        except ValueError as error:
            return str(error)

    def counting(sheet, header_line, skip=0):
        skipped.append(skip)
        return blocks(sheet, header_line, skip)

    path, skipped, blocks = tmp_path / "table", [], delimited.Delimited.blocks
    monkeypatch.setattr(delimited.Delimited, "blocks", counting)
    for seed in SEEDS:
        chance = random.Random(seed)
        header, rows = random_rows(chance, chance.choice(["series", "labels"]))
        separator = chance.choice(",;|\t")
        lines = as_lines(decorated(chance, with_other_columns(chance, header, rows)), separator)
        if chance.random() < 0.3:
            lines = with_fault(chance, lines, separator)
        padding = chance.choice(["", "", " "])
        path.write_text("\n".join(lines).replace(separator, separator + padding), "utf-8")
        assert outcome(100) == outcome(1 << 20), seed
    assert sum(map(bool, skipped)) > len(SEEDS) / 3
