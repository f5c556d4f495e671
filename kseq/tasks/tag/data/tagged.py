"""Reading of files of tagged words: CoNLL-U, CoNLL and tables."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from kseq.data.files import PathLike
from kseq.data.inputs import MAX_LENGTH
from kseq.data.tables import Row, TableFile, TrainingColumns, normalize_column_name
from kseq.data.tables.cells import ColumnNames, is_blank, parse_column_names

CONLLU_COLUMNS = {"upos": 3, "xpos": 4, "feats": 5, "deprel": 7}
WORD_COLUMNS = ("word", "token", "form", "words", "tokens")
_INPUT_COLUMNS = (*WORD_COLUMNS, "text")
_CONLLU_WIDTH = 10
_CONLLU_ID = re.compile(r"\d+([-.]\d+)?")
_COMMENT = re.compile(r"# (new(doc|par)\b|[\w.]+ ?= ).*")  # But "# SYM" is a word and its tag.
_TAG_COLUMN = re.compile(r"(?<!-)\b((tag|label)s?|ner|[ux]?pos|chunk|entity|bio|iob)\b(?!-)")
_SENTENCE_COLUMNS = [
    f"{unit} {number}".strip()
    for unit in ("sentence", "sent")
    for number in ("", "#", "id", "idx", "no", "nr", "num", "number")
]
_DOCUMENT_COLUMNS = ("doc id", "document id", "doc", "document")
_NON_TAG_COLUMNS = ("", "id", "index", "lemma", "split", *_SENTENCE_COLUMNS, *_DOCUMENT_COLUMNS)

_TaggedWord = tuple[str, str] | None  # A word and its tag, or the end of a sentence.


def read_tagged(
    path: PathLike,
    columns: str | Sequence[str] | None = None,
    *,
    split: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> tuple[list[list[str]], list[list[str]]]:
    """Reads the words and the tags of each sentence of a file. An empty line ends a sentence.

    The file is CoNLL-U; or has on each line a word first and its tag last; or is a table with
    columns such as `word` and `tag`, and perhaps `sentence`.

    Args:
        path: The file.
        columns: For CoNLL-U, the column of tags: "upos" (the default), "xpos", "feats" or "deprel".
            For a table, the names of the words' and the tags' columns.
        split: Keep only the rows that have this value in a column `split`.
        encoding: The file's text encoding. By default it is detected.
        sheet: The one sheet of a workbook to read.

    Returns:
        The words of each sentence, and the tags of each sentence.
    """
    return _read_sentences(TableFile(path, encoding, sheet), columns, split)


def _read_sentences(
    file: TableFile, columns: ColumnNames, split: str | None = None, needs_tags: bool = True
) -> tuple[list[list[str]], list[list[str]]]:
    """Returns the words and the tags of each sentence of an opened file."""
    groups = itertools.groupby(_read_tagged_words(file, columns, split, needs_tags), bool)
    sentences = [list(filter(None, group)) for has_words, group in groups if has_words]
    if not sentences:
        raise ValueError(f"{file.path} has no tagged words: it is empty.")
    if len(sentences) == 1 and len(sentences[0]) > MAX_LENGTH // 8:
        raise ValueError(f"{file.path} is one long sentence. Put an empty line after each.")
    words = [[word for word, _ in sentence] for sentence in sentences]
    return words, [[tag for _, tag in sentence] for sentence in sentences]


def words_to_tag(file: TableFile, columns: ColumnNames) -> list[list[str]] | list[str]:
    """Returns the sentences of a file whose tags are not needed: as words, or as whole texts."""
    if not _is_conllu(file):
        names = file.requested_columns(columns, 1) or _input_column(file)
        if names and normalize_column_name(names[0]) == "text":
            return [row.cells[0] for row in file.rows(names[:1], all_splits=True)]
        if names and file.has_columns(names[:1]):
            rows = _sentence_rows(file, names[:1], None, all_splits=True)
            words = (row.cells[0].strip() if row else "" for row in rows)
            return [list(group) for filled, group in itertools.groupby(words, bool) if filled]
    return _read_sentences(file, columns, needs_tags=False)[0]


def _input_column(file: TableFile) -> list[str]:
    """Returns a list with the name of the column of words or texts, or an empty list."""
    tables = {name: file.tables([name])[0] for name in _INPUT_COLUMNS if file.has_columns([name])}
    if not tables:
        return []
    name = min(tables, key=lambda name: tables[name].header_line)
    table = tables[name]
    # In a tab-separated file, the "header" may be a CoNLL word. Its tag then occurs again.
    is_word = table.sheet.separator == "\t" and (
        table.header_line > 1
        or any(row[-1] == table.names[-1] for row in table.first_rows if len(row) > 1)
    )
    return [] if is_word else [name]


def _sentence_rows(
    file: TableFile, names: Sequence[str], split: str | None, all_splits: bool = False
) -> Iterator[Row | None]:
    """Yields a table's filled rows, and None between sentences.

    A sentence ends with its sheet, at a new value in a column `sentence`, and at an empty row. But
    where that column alone has ended sentences so far, an empty row inside one is a slip.
    """
    header = file.tables(names)[0].normalized_names
    documents = [name for name in _DOCUMENT_COLUMNS if name in header][:1]
    ids = [name for name in _SENTENCE_COLUMNS if name in header][:1]
    rows = list(file.rows([*names, *documents, *ids], split, all_splits=all_splits))
    named = _sentence_ids(rows) if ids else [""] * len(rows)
    if documents and ids:  # Each document may count its sentences anew.
        named = [name and f"{row.cells[-2]} {name}" for row, name in zip(rows, named, strict=True)]
    sheet, sentence, after_gap, gaps_separate = None, "", False, False
    for row, name in zip(rows, named, strict=True):
        if is_blank(row.cells[: len(names)]):
            after_gap = row.sheet is sheet
            continue
        is_new = name not in ("", sentence)  # Some files fill it only at the first word.
        gaps_separate |= after_gap and (is_new or not name)
        if is_new or row.sheet is not sheet or (after_gap and gaps_separate):
            yield None
        sheet, sentence, after_gap = row.sheet, name or sentence, False
        yield row


def _sentence_ids(rows: Sequence[Row]) -> list[str]:
    """Returns each row's last cell, which names its sentence.

    An id that is unlike the others raises `ValueError`, as it would cut its sentence in two.
    """
    ids = [unicodedata.normalize("NFKC", row.cells[-1].strip()) for row in rows]
    are_numbers = 2 * sum(map(str.isdigit, ids)) > sum(map(bool, ids))
    filled = [(row, name) for row, name in zip(rows, ids, strict=True) if not is_blank(row.cells)]
    for index, (row, name) in enumerate(filled if any(ids) else ()):
        if (name and are_numbers and not name.isdigit()) or not (name or index):
            raise ValueError(f"{row.location}: {name!r} is not a sentence's number. Mend the cell.")
    return ids


def _first_line(file: TableFile) -> str:
    """Returns the first line that is neither blank nor a comment, or ""."""
    return next((line for line in file.lines or () if line.strip() and line[0] != "#"), "")


def _is_conllu(file: TableFile) -> bool:
    first = _first_line(file)
    return first.startswith("1") and len(first.rstrip().split("\t")) == _CONLLU_WIDTH


def _read_tagged_words(
    file: TableFile, columns: ColumnNames, split: str | None, needs_tags: bool
) -> Iterator[_TaggedWord]:
    """Detects the file's format, and yields `(word, tag)` pairs with None between sentences."""
    if file.lines and not split and _is_conllu(file):
        column = ",".join(parse_column_names(columns)).lower()
        if not column or (isinstance(columns, TrainingColumns) and column not in CONLLU_COLUMNS):
            column = "upos"
        # When no tags are needed, "feats" is read, as it is the only column that may hold "_".
        return _conllu_rows(file.lines, file.path, column if needs_tags else "feats")
    names = file.requested_columns(columns) or _table_columns(file)
    if file.lines and not split and not (names and file.has_columns(names)):
        return _conll_rows(file.lines, file.path, _first_line(file), columns)
    rows = _sentence_rows(file, names or ["word", "tag"], split)
    return (row and _tagged_word(row.cells[0], row.cells[1], row.location) for row in rows)


def _table_columns(file: TableFile) -> list[str] | None:
    """Returns the names of the words' and the tags' column, or None if there is no header."""
    for word in WORD_COLUMNS:
        if file.has_columns([word]):
            header = file.tables([word])[0].names
            if names := _choose_columns(header, file.path):
                return names
    return None


def _choose_columns(header: Sequence[str], path: PathLike) -> list[str] | None:
    """Returns the names of the words' and the tags' columns, or None if `header` lacks either.

    The tags are in the column `tag` or `label`, or else in the only one that can hold any.
    """
    names = [normalize_column_name(name) for name in header]
    word = next((name for name in WORD_COLUMNS if name in names), None)
    others = [header[i] for i, name in enumerate(names) if name not in (word, *_NON_TAG_COLUMNS)]
    if not word or not any(_TAG_COLUMN.search(normalize_column_name(name)) for name in others):
        return None
    tags = [name for name in others if normalize_column_name(name) in ("tag", "label")] or others
    if len(tags) > 1:
        raise ValueError(
            f"{path}: the tags could be in any of the columns {', '.join(tags)}. "
            f"Name the words' and the tags', as in --columns {word},{tags[-1]}."
        )
    return [word, tags[0]]


def _conllu_rows(lines: Iterable[str], path: PathLike, column: str) -> Iterator[_TaggedWord]:
    """Yields each CoNLL-U word with its tag from `column`, and None between sentences."""
    if column not in CONLLU_COLUMNS:
        names = ", ".join(CONLLU_COLUMNS)
        raise ValueError(f"{path} is CoNLL-U, so --columns is one of {names}; not {column!r}.")
    for number, line in enumerate(lines, 1):
        cells = line.rstrip().split("\t")
        if not line.strip() or line.startswith("#"):
            yield None
        elif len(cells) != _CONLLU_WIDTH or not _CONLLU_ID.fullmatch(cells[0]):
            raise ValueError(f"{path}, line {number}: expected CoNLL-U's ten columns, from an id.")
        elif cells[0].isdigit():  # The others are contractions, and empty nodes.
            tag = cells[CONLLU_COLUMNS[column]]
            if cells[0] == "1":
                yield None
            is_missing = tag == "_" and column != "feats"
            yield _tagged_word(cells[1], "" if is_missing else tag, f"{path}, line {number}")


def _conll_rows(
    lines: Iterable[str], path: PathLike, first: str, columns: ColumnNames
) -> Iterator[_TaggedWord]:
    """Yields `(word, tag)` pairs from columns between tabs or spaces, and None between sentences.

    Without a header, the tag is in the last column.
    """
    separator = "\t" if "\t" in first else None
    first_cells = first.strip().split(separator)
    width, header = max(2, len(first_cells)), [normalize_column_name(name) for name in first_cells]
    names: list[str] | None = parse_column_names(columns)
    if not (names and len(names) == 2 and set(map(normalize_column_name, names)) <= set(header)):
        if names and not isinstance(columns, TrainingColumns):
            raise ValueError(f"{path} is not CoNLL-U, and has no header that names {columns}.")
        names = _choose_columns(first_cells, path)
    tags = (line.split()[-1] for line in lines if line.strip() and line != first)
    is_header = header and (header[0] in WORD_COLUMNS or _TAG_COLUMN.search(header[-1]))
    if not names and is_header and first_cells[-1] not in tags:
        raise ValueError(
            f"{path} starts with a header, but {', '.join(first_cells)} are not the usual names. "
            "Name the words' column and the tags' with --columns."
        )
    word, tag = [header.index(normalize_column_name(name)) for name in names] if names else (0, -1)
    if width > 2 and first_cells[0] in ("0", "1"):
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
            yield _tagged_word(cells[word], cells[tag], f"{path}, line {number}")


def _tagged_word(word: str, tag: str, location: str) -> _TaggedWord:
    """Returns the checked `(word, tag)`, or None if both are blank."""
    word, tag = word.strip(), unicodedata.normalize("NFC", tag.strip())
    if bool(word) != bool(tag):
        fault = f"the word {word!r} has no tag" if word else f"the tag {tag!r} has no word"
        raise ValueError(f"{location}: {fault}.")
    if " " in tag or re.fullmatch(r'".+"', tag):
        raise ValueError(
            f"{location}: {tag!r} is not one tag. Give a word and its tag on each line; "
            "cells in quotes need the header word, tag."
        )
    return (word, tag) if word else None
