"""Read tables of labelled texts, and files of tagged words."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from kseq.data.files import PathLike
from kseq.data.pairs import has_header, read_columns
from kseq.data.text import read_lines

CONLLU_COLUMNS = {"upos": 3, "xpos": 4, "feats": 5, "deprel": 7}
_CONLLU_WIDTH = 10
_CONLLU_ID = re.compile(r"\d+([-.]\d+)?")
_COMMENT = re.compile(r"# \S[^\t]*( [^\t]*|=)[^\t]*\t*|# new(doc|par)\t*")  # "# SYM" is a word.

_Row = tuple[str, str] | None  # A word and its tag, or the end of a sentence.


def read_labelled(
    path: PathLike, encoding: str | None = None, columns: Sequence[str] = ("text", "label")
) -> tuple[list[str], list[str]]:
    """The texts and labels of a CSV, TSV, xlsx or Parquet file. Labels stay text, as `007` does."""
    texts, labels = [], []
    for line, (text, label) in _table_rows(path, encoding, columns):
        if bool(text.strip()) != bool(label.strip()):
            missing = columns[1] if text.strip() else columns[0]
            raise ValueError(f"{path}, line {line}: the {missing} is empty. Fill or drop the row.")
        if text.strip():
            texts.append(text)
            labels.append(label.strip())
    if not texts:
        raise ValueError(f"{path} has no rows under its header.")
    return texts, labels


def _table_rows(
    path: PathLike, encoding: str | None, columns: Sequence[str]
) -> Iterator[tuple[int, Sequence[str]]]:
    if Path(path).suffix.lower() in (".xlsx", ".parquet"):
        from kseq.data.series.table import find_column, read_table  # Only these need pandas.

        table = read_table(path, columns)
        cells = [find_column(table, name).astype("string").fillna("") for name in columns]
        return zip(table.index, zip(*cells, strict=True), strict=True)
    lines, names = read_lines(path, encoding), [name.lower() for name in columns]
    if not has_header(lines, names):
        raise ValueError(f"{path} has no header that names the columns {' and '.join(columns)}.")
    return enumerate(read_columns(lines, names, path), 1)


def read_tagged(
    path: PathLike, encoding: str | None = None, column: str | None = None
) -> tuple[list[list[str]], list[list[str]]]:
    """The words and the tags of each sentence. An empty line ends a sentence.

    The file is CoNLL-U; or has on each line a word first and its tag last; or is a table with
    the columns `word` and `tag`.

    Args:
        column: For CoNLL-U: "upos", the default, "xpos", "feats" or "deprel".
    """
    lines = read_lines(path, encoding)
    first = next((one for one in lines if one.strip() and not one.startswith("#")), "")
    if first.startswith("1") and len(first.split("\t")) == _CONLLU_WIDTH:
        rows = _conllu_rows(lines, path, (column or "upos").lower())
    elif column:
        raise ValueError(f"{path} is not CoNLL-U, so it has no column {column} to choose.")
    elif has_header(lines[:3], ("word", "tag")):
        cells = enumerate(read_columns(lines, ("word", "tag"), path), 1)
        rows = (_row(word, tag, path, number) for number, (word, tag) in cells)
    else:
        rows = _conll_rows(lines, path, first)
    groups = itertools.groupby(rows, bool)
    sentences = [list(filter(None, group)) for has_words, group in groups if has_words]
    if not sentences:
        raise ValueError(f"{path} has no tagged words: it is empty.")
    return (
        [[word for word, _ in sentence] for sentence in sentences],
        [[tag for _, tag in sentence] for sentence in sentences],
    )


def _conllu_rows(lines: Sequence[str], path: PathLike, column: str) -> Iterator[_Row]:
    if column not in CONLLU_COLUMNS:
        raise ValueError(f"column is one of {', '.join(CONLLU_COLUMNS)}; got {column!r}.")
    for number, line in enumerate(lines, 1):
        cells = line.split("\t")
        if not line.strip() or line.startswith("#"):
            yield None
        elif len(cells) != _CONLLU_WIDTH or not _CONLLU_ID.fullmatch(cells[0]):
            raise ValueError(f"{path}, line {number}: expected CoNLL-U's ten columns, from an id.")
        elif cells[0].isdigit():  # The others are contractions, and words left unsaid.
            tag = cells[CONLLU_COLUMNS[column]]
            if cells[0] == "1":
                yield None
            yield _row(cells[1], "" if tag == "_" and column != "feats" else tag, path, number)


def _conll_rows(lines: Sequence[str], path: PathLike, first: str) -> Iterator[_Row]:
    separator = "\t" if "\t" in first else None
    width = max(2, len(first.strip().split(separator)))
    for number, line in enumerate(lines, 1):
        cells = line.strip().split(separator)
        is_comment = _COMMENT.fullmatch(line) and (len(cells) != width or "=" in line)
        if not line.strip() or is_comment or cells[0] == "-DOCSTART-":
            yield None
        elif len(cells) != width:
            raise ValueError(
                f"{path}, line {number}: expected {width} columns, a word first and its tag last, "
                f"but found {len(cells)}. Separate them by tabs or spaces, or name them word and "
                "tag in a header."
            )
        else:
            yield _row(cells[0], cells[-1], path, number)


def _row(word: str, tag: str, path: PathLike, number: int) -> _Row:
    word, tag = word.strip(), tag.strip()
    if bool(word) != bool(tag):
        fault = f"the word {word!r} has no tag" if word else f"the tag {tag!r} has no word"
        raise ValueError(f"{path}, line {number}: {fault}.")
    return (word, tag) if word else None
