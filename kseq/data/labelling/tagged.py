"""Read files of tagged words."""

import itertools
import re
from collections.abc import Iterator, Sequence

from kseq.data.codec import MAX_LENGTH
from kseq.data.files import PathLike
from kseq.data.labelling.tables import is_binary_table, table_rows, two_names
from kseq.data.pairs import has_header, read_columns
from kseq.data.text import read_lines

CONLLU_COLUMNS = {"upos": 3, "xpos": 4, "feats": 5, "deprel": 7}
_CONLLU_WIDTH = 10
_CONLLU_ID = re.compile(r"\d+([-.]\d+)?")
_COMMENT = re.compile(r"# (new(doc|par)\b|[\w.]+ ?= ).*")  # But "# SYM" is a word and its tag.
_HEADERS = list(
    itertools.product(["word", "token", "form"], ["tag", "label", "ner", "upos", "pos"])
)
_SENTENCE_COLUMNS = ("sentence", "sentence #", "sentence_id", "sentence id", "sent_id")

_Row = tuple[str, str] | None  # A word and its tag, or the end of a sentence.


def read_tagged(
    path: PathLike, columns: str | Sequence[str] | None = None, *, encoding: str | None = None
) -> tuple[list[list[str]], list[list[str]]]:
    """The words and the tags of each sentence. An empty line ends a sentence.

    The file is CoNLL-U; or has on each line a word first and its tag last; or is a table with
    columns such as `word` and `tag`, and perhaps `sentence`.

    Args:
        columns: For CoNLL-U "upos", the default, "xpos", "feats" or "deprel". For a table, the
            names of the two.
    """
    groups = itertools.groupby(_rows(path, encoding, columns), bool)
    sentences = [list(filter(None, group)) for has_words, group in groups if has_words]
    if not sentences:
        raise ValueError(f"{path} has no tagged words: it is empty.")
    if len(sentences) == 1 and len(sentences[0]) > MAX_LENGTH // 8:
        raise ValueError(f"{path} is one long sentence. Put an empty line after each.")
    return (
        [[word for word, _ in sentence] for sentence in sentences],
        [[tag for _, tag in sentence] for sentence in sentences],
    )


def _rows(
    path: PathLike, encoding: str | None, columns: str | Sequence[str] | None
) -> Iterator[_Row]:
    if is_binary_table(path):
        cells = table_rows(path, encoding, two_names(columns or "word,tag"))
        return (_row(word, tag, path, number) for number, (word, tag) in cells)
    lines = read_lines(path, encoding=encoding)
    first = next((one for one in lines if one.strip() and not one.startswith("#")), "")
    if first.startswith("1") and len(first.rstrip().split("\t")) == _CONLLU_WIDTH:
        return _conllu_rows(lines, path, str(columns or "upos").lower())
    for names in [two_names(columns)] if columns else _HEADERS:
        if has_header(lines[:3], names):
            return _table_rows(lines, path, list(names))
    if columns:
        raise ValueError(f"{path} is not CoNLL-U, and has no header that names {columns}.")
    return _conll_rows(lines, path, first)


def _table_rows(lines: Sequence[str], path: PathLike, names: list[str]) -> Iterator[_Row]:
    names += [one for one in _SENTENCE_COLUMNS if has_header(lines[:3], [*names, one])][:1]
    present: list[str] = []
    for number, (word, tag, *sentence) in enumerate(read_columns(lines, names, path), 1):
        if any(sentence) and sentence != present:  # Some name it only at its first word.
            present = sentence
            yield None
        yield _row(word, tag, path, number)


def _conllu_rows(lines: Sequence[str], path: PathLike, column: str) -> Iterator[_Row]:
    if column not in CONLLU_COLUMNS:
        raise ValueError(f"column is one of {', '.join(CONLLU_COLUMNS)}; got {column!r}.")
    for number, line in enumerate(lines, 1):
        cells = line.rstrip().split("\t")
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
    opening = first.strip().split(separator)
    width = max(2, len(opening))
    if width > 2 and opening[0] in ("0", "1"):
        raise ValueError(
            f"{path} seems to number its words, but is not CoNLL-U's ten columns between tabs. "
            "Name the columns word and tag in a header."
        )
    for number, line in enumerate(lines, 1):
        cells = line.strip().split(separator)
        is_comment = _COMMENT.match(line) or (line.startswith("# ") and len(cells) != width)
        is_header = line == first and tuple(map(str.lower, cells)) in _HEADERS
        if not line.strip() or is_comment or is_header or cells[0] == "-DOCSTART-":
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
    if " " in tag or re.fullmatch(r'".+"', tag):
        raise ValueError(
            f"{path}, line {number}: {tag!r} is not one tag. Give a word and its tag on each line; "
            "cells in quotes need the header word, tag."
        )
    return (word, tag) if word else None
