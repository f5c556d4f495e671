"""Inputs that a model cannot read. They are named, and the others are still answered."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from kseq.data.tokenizer import Tokenizer

Encoded = TypeVar("Encoded")

_UNKNOWN_SHOWN = 5


def read_each(
    encode: Callable[[Any, int], Encoded], items: Iterable[Any], first_line: int = 1
) -> tuple[list[Encoded | None], list[str | None]]:
    """Returns each item's `encode(item, line)` or None, and beside it why that was refused."""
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


def unknown_text(tokenizer: Tokenizer | None, item: Any, line: int) -> str | None:
    """Returns a sentence on the parts of `item` that an imported vocabulary lacks, if any."""
    if tokenizer is None or not isinstance(item, str):
        return None
    parts = list(dict.fromkeys(part[:12] for part in tokenizer.unknown(item)))
    if not parts:
        return None
    shown = ", ".join(map(repr, parts[:_UNKNOWN_SHOWN]))
    return f"Line {line} was read without {shown}, which the vocabulary cannot spell. Replace that."
