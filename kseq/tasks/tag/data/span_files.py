"""Reading of JSON Lines that hold texts and their spans."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from kseq.data.files import PathLike
from kseq.data.tables import TrainingColumns
from kseq.data.tables.cells import parse_column_names
from kseq.data.text import read_lines
from kseq.tasks.tag.data.spans import Span, as_spans

_SUFFIXES = (".jsonl", ".ndjson", ".json")
_EXAMPLE = '{"text": "Hi Ann", "spans": [{"start": 3, "end": 6, "label": "PER"}]}'


def is_json_lines(path: PathLike) -> bool:
    """Returns whether the file's name says that it is JSON Lines."""
    return str(path).lower().removesuffix(".gz").endswith(_SUFFIXES)


def read_spans(
    path: PathLike,
    columns: str | Sequence[str] | None = None,
    *,
    split: str | None = None,
    encoding: str | None = None,
) -> tuple[list[str], list[list[Span]]]:
    """Reads JSON Lines, each with a `text` and a list of `spans`.

    A span has a `start` and an exclusive `end`, which count characters, and a `label`.

    Args:
        path: The file.
        columns: The keys of the text and of the spans, if they are not "text,spans".
        split: Keep only the lines that have this value under a key `split`.
        encoding: The file's text encoding. By default it is detected.

    Returns:
        The texts, and the spans of each, which `Tagger` takes as it takes sentences and tags.
    """
    text_key, spans_key = _keys(columns, 2)
    texts, spans, splits = [], [], set()
    for where, record in _records(path, encoding, text_key):
        if split is not None and str(record.get("split")) != split:
            continue
        if not isinstance(record.get(spans_key), list):
            raise ValueError(
                f"{where} has no list {spans_key!r}; a text without any has []. "
                f"Its keys are {', '.join(record):.80}. Name other keys with --columns."
            )
        texts.append(record[text_key])
        spans.append(as_spans(record[text_key], record[spans_key], where))
        splits.add(str(record.get("split")))
    if not texts:
        raise ValueError(f"{path} has no lines{f' with the split {split!r}' * bool(split)}.")
    if len(splits) > 1:
        raise ValueError(f"{path} has the splits {', '.join(sorted(splits))}. Choose with --split.")
    return texts, spans


def read_texts(path: PathLike, columns: str | None, encoding: str | None) -> list[str]:
    """Returns the text of each line of JSON Lines."""
    key = _keys(columns, 1)[0]
    return [record[key] for _, record in _records(path, encoding, key)]


def _keys(columns: str | Sequence[str] | None, least: int) -> list[str]:
    """Returns the keys of the text and of the spans, of which the first `least` are needed."""
    names = parse_column_names(columns)
    # A model may remember the column of a CoNLL-U file.
    if not names or (isinstance(columns, TrainingColumns) and len(names) != 2):
        return ["text", "spans"]
    if not least <= len(names) <= 2:
        raise ValueError(f"--columns names the keys of the text and the spans; got {columns}.")
    return names


def _records(
    path: PathLike, encoding: str | None, key: str
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields the place and the object of each line, or of each item of one JSON array."""
    lines = read_lines(path, encoding=encoding)
    records = {f"line {n}": _parse(line) for n, line in enumerate(lines, 1) if line.strip()}
    is_first_whole = isinstance(next(iter(records.values()), {}), dict)
    if not is_first_whole and isinstance(array := _parse("\n".join(lines)), list):
        records = {f"item {n}": item for n, item in enumerate(array, 1)}
    for place, record in records.items():
        where = f"{path}, {place}"
        if not isinstance(record, dict):
            raise ValueError(f"{where} is not one whole JSON object, such as {_EXAMPLE}.")
        if not isinstance(record.get(key), str):
            raise ValueError(
                f"{where} has no text under the key {key!r}. Its keys are "
                f"{', '.join(record):.80}. Name other keys with --columns."
            )
        yield where, record


def _parse(text: str) -> object:
    """Returns the JSON value of `text`, or None if it has none."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
