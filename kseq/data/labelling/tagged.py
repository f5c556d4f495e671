"""Read files of tagged words."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from kseq.data.codec import MAX_LENGTH
from kseq.data.files import PathLike
from kseq.data.tables import Row, TableFile, column_names, plain_name

CONLLU_COLUMNS = {"upos": 3, "xpos": 4, "feats": 5, "deprel": 7}
WORD_COLUMNS = ("word", "token", "form", "words", "tokens")
_CONLLU_WIDTH = 10
_CONLLU_ID = re.compile(r"\d+([-.]\d+)?")
_COMMENT = re.compile(r"# (new(doc|par)\b|[\w.]+ ?= ).*")  # But "# SYM" is a word and its tag.
_TAG_COLUMN = re.compile(r"\b((tag|label)s?|ner|[ux]?pos|chunk|entity|bio|iob)\b(?!-)")
_SENTENCE_COLUMNS = ("sentence", "sentence #", "sentence id", "sent id", "sentence idx")
_NO_TAGS = ("", "id", "index", "lemma", "split", *_SENTENCE_COLUMNS)

_Row = tuple[str, str] | None  # A word and its tag, or the end of a sentence.


def read_tagged(
    path: PathLike,
    columns: str | Sequence[str] | None = None,
    *,
    split: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> tuple[list[list[str]], list[list[str]]]:
    """Returns the words and the tags of each sentence. An empty line ends a sentence.

    The file is CoNLL-U; or has on each line a word first and its tag last; or is a table with
    columns such as `word` and `tag`, and perhaps `sentence`.

    Args:
        columns: For CoNLL-U "upos", the default, "xpos", "feats" or "deprel". For a table, the
            names of the two.
        split: Keep a table's rows that have this value in a column `split`.
        sheet: The one sheet of a workbook to read.
    """
    return tagged_sentences(TableFile(path, encoding, sheet), columns, split)


def tagged_sentences(
    file: TableFile, columns: str | Sequence[str] | None = None, split: str | None = None
) -> tuple[list[list[str]], list[list[str]]]:
    groups = itertools.groupby(_rows(file, columns, split), bool)
    sentences = [list(filter(None, group)) for has_words, group in groups if has_words]
    if not sentences:
        raise ValueError(f"{file.path} has no tagged words: it is empty.")
    if len(sentences) == 1 and len(sentences[0]) > MAX_LENGTH // 8:
        raise ValueError(f"{file.path} is one long sentence. Put an empty line after each.")
    return (
        [[word for word, _ in sentence] for sentence in sentences],
        [[tag for _, tag in sentence] for sentence in sentences],
    )


def sentence_rows(
    file: TableFile, names: Sequence[str], split: str | None, all_splits: bool = False
) -> Iterator[Row | None]:
    """Yields a table's rows, and None before each new sheet or value in a column `sentence`."""
    ids = [name for name in _SENTENCE_COLUMNS if file.has_columns([*names, name])][:1]
    sheet, sentence = None, ""
    for row in file.rows([*names, *ids], split, all_splits=all_splits):
        named = row.cells[-1].strip() if ids else ""  # Some name it only at its first word.
        if row.sheet is not sheet or named not in ("", sentence):
            sheet, sentence = row.sheet, named
            yield None
        yield row


def _rows(
    file: TableFile, columns: str | Sequence[str] | None, split: str | None
) -> Iterator[_Row]:
    first = next((line for line in file.lines or () if line.strip() and line[0] != "#"), "")
    is_conllu = first.startswith("1") and len(first.rstrip().split("\t")) == _CONLLU_WIDTH
    if file.lines and is_conllu and not split:
        column = columns if isinstance(columns, str) else ",".join(columns or ())
        return _conllu_rows(file.lines, file.path, column.lower() or "upos")
    names = column_names(columns, ("word", "tag")) if columns else _table_columns(file)
    if file.lines and not split and not (names and file.has_columns(names)):
        return _conll_rows(file.lines, file.path, first, names)
    rows = sentence_rows(file, names or ["word", "tag"], split)
    return (row and _row(row.cells[0], row.cells[1], row.place) for row in rows)


def _table_columns(file: TableFile) -> list[str] | None:
    """Returns the names of the words' and the tags' column, or None if there is no header."""
    for word in WORD_COLUMNS:
        if file.has_columns([word]):
            header = file.tables([word])[0].names
            if names := _choose_columns(header, file.path):
                return names
    return None


def _choose_columns(header: Sequence[str], path: PathLike) -> list[str] | None:
    """The tags are in the column `tag` or `label`, or else in the only one that can hold any."""
    names = [plain_name(name) for name in header]
    word = next((name for name in WORD_COLUMNS if name in names), None)
    others = [name for name in header if plain_name(name) not in (word, *_NO_TAGS)]
    if not word or not any(_TAG_COLUMN.search(plain_name(name)) for name in others):
        return None
    tags = [name for name in others if plain_name(name) in ("tag", "label")] or others
    if len(tags) > 1:
        raise ValueError(
            f"{path}: the tags could be in any of the columns {', '.join(tags)}. "
            f"Name the words' and the tags', as in --columns {word},{tags[-1]}."
        )
    return [word, tags[0]]


def _conllu_rows(lines: Iterable[str], path: PathLike, column: str) -> Iterator[_Row]:
    if column not in CONLLU_COLUMNS:
        raise ValueError(
            f"{path} is CoNLL-U, so --columns is one of {', '.join(CONLLU_COLUMNS)}; "
            f"not {column!r}."
        )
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
            yield _row(
                cells[1], "" if tag == "_" and column != "feats" else tag, f"{path}, line {number}"
            )


def _conll_rows(
    lines: Iterable[str], path: PathLike, first: str, names: Sequence[str] | None
) -> Iterator[_Row]:
    """Reads columns between tabs or spaces. Without a header, the tag is in the last."""
    separator = "\t" if "\t" in first else None
    opening = first.strip().split(separator)
    width, header = max(2, len(opening)), [plain_name(name) for name in opening]
    names = names or _choose_columns(opening, path)
    if names and not set(map(plain_name, names)) <= set(header):
        raise ValueError(f"{path} is not CoNLL-U, and has no header that names {','.join(names)}.")
    word, tag = [header.index(plain_name(name)) for name in names] if names else (0, -1)
    if width > 2 and opening[0] in ("0", "1"):
        raise ValueError(
            f"{path} seems to number its words, but is not CoNLL-U's ten columns between tabs. "
            "Name the columns word and tag in a header."
        )
    for number, line in enumerate(lines, 1):
        cells = line.strip().split(separator)
        is_comment = _COMMENT.match(line) or (line.startswith("# ") and len(cells) != width)
        if not line.strip() or is_comment or (names and line == first) or cells[0] == "-DOCSTART-":
            yield None
        elif len(cells) != width:
            raise ValueError(
                f"{path}, line {number}: expected {width} columns, a word first and its tag last, "
                f"but found {len(cells)}. Separate them by tabs or spaces, or name them word and "
                "tag in a header."
            )
        else:
            yield _row(cells[word], cells[tag], f"{path}, line {number}")


def _row(word: str, tag: str, place: str) -> _Row:
    word, tag = word.strip(), unicodedata.normalize("NFC", tag.strip())
    if bool(word) != bool(tag):
        fault = f"the word {word!r} has no tag" if word else f"the tag {tag!r} has no word"
        raise ValueError(f"{place}: {fault}.")
    if " " in tag or re.fullmatch(r'".+"', tag):
        raise ValueError(
            f"{place}: {tag!r} is not one tag. Give a word and its tag on each line; "
            "cells in quotes need the header word, tag."
        )
    return (word, tag) if word else None
