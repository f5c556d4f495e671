"""Checks and normalisation of the inputs that users give to `fit` and `predict`."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from kseq.data.batching import datasets
from kseq.data.tokenizers.tokenizer import Tokenizer

Encoded = TypeVar("Encoded")

Item: TypeAlias = str | Sequence[int] | np.ndarray
"""One source or target: text, or ids."""

MAX_LENGTH = 4096
"""The most tokens that a model may be given as its limit for a source or a target."""

_UNKNOWN_SHOWN = 5


def encode_each(
    encode: Callable[[Any, int], Encoded], items: Iterable[Any], first_line: int = 1
) -> tuple[list[Encoded | None], list[str | None]]:
    """Encodes each item, and returns the results and the error messages as parallel lists.

    Where `encode(item, line)` raises `ValueError`, the result is None. Elsewhere the error is.
    """
    encoded: list[Encoded | None] = []
    errors: list[str | None] = []
    for line, item in enumerate(items, first_line):
        try:
            encoded.append(encode(item, line))
            errors.append(None)
        except ValueError as error:
            encoded.append(None)
            errors.append(str(error))
    return encoded, errors


def unknown_text_message(tokenizer: Tokenizer | None, item: object, line: int) -> str | None:
    """Returns a message that names the parts of `item` which the vocabulary lacks, or None."""
    if tokenizer is None or not isinstance(item, str):
        return None
    unknown = tokenizer.unknown_parts(item)
    if not unknown or len(unknown) <= tokenizer.max_unknown_share * len(tokenizer.encode(item)):
        return None
    parts = list(dict.fromkeys(part[:12] for part in unknown))
    shown = ", ".join(map(repr, parts[:_UNKNOWN_SHOWN]))
    return f"Line {line} was read without {shown}, which the vocabulary cannot spell. Replace that."


def tidy_text(text: str, side: str) -> str:
    """Strips `text`. For a source, it also applies NFC and replaces no-break spaces.

    Nobody can see those differences, but they would give the network unknown tokens.
    """
    if side == "source":
        text = unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")
    return text.strip()


def is_wordless(text: str) -> bool:
    """Returns whether `text` has no letter or digit."""
    return not any(character.isalnum() for character in text)


def as_items(items: Any, name: str) -> list[Item]:
    """Returns a list, array, pandas column or dataset as a list. Errors call it `name`."""
    if datasets.is_dataset(items):
        return datasets.prediction_inputs(items)
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise ValueError(f"{name} must be a list, such as ['A dog runs.'], not {items!r:.60}.")
    if hasattr(items, "columns") or isinstance(items, Mapping):  # Iterating gives only the names.
        raise ValueError(f"{name} must be one column, such as table['text'], not a whole table.")
    return list(items)


def as_pairs(sources: Any, targets: Any) -> list[tuple[Item, Item]]:
    """Returns `(source, target)` pairs. Raises `ValueError` if the two sides differ in length."""
    sources, targets = as_items(sources, "sources"), as_items(targets, "targets")
    if len(sources) != len(targets):
        raise ValueError(
            f"There are {len(sources)} sources but {len(targets)} targets; each needs its partner."
        )
    return list(zip(sources, targets, strict=True))


def normalize_spaces(text: str, kind: object) -> str:
    """Collapses each run of white space to one space, if the tokenizer's `kind` is "word"."""
    return " ".join(text.split()) if kind == "word" else text
