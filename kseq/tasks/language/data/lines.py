"""Lines of text as one stream of tokens, and their perplexity."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from kseq.data.batching.examples import InputSubset
from kseq.data.inputs import as_items, normalize_spaces, tidy_text
from kseq.data.tokenizers.tokenizer import Tokenizer

CLOSING_MARKS = tuple(".,;:!?)'\N{RIGHT SINGLE QUOTATION MARK}")
"""A text that starts with one of these follows the text before it with no space."""


def check_text(item: object, line: int) -> None:
    """Raises `ValueError` unless `item` is text."""
    if not isinstance(item, str):
        raise ValueError(
            f"A language model reads text, but line {line} holds {item!r:.60}. "
            "Only the architecture 'transformer' takes conversations."
        )


def as_numbered_items(items: Iterable[Any], name: str) -> list[Any]:
    """Returns the items as `as_items` does, but keeps the line numbers that a file gave them."""
    return items if isinstance(items, InputSubset) else as_items(items, name)


def are_lines(items: Sequence[object]) -> bool:
    """Returns whether a language model's data is lines, and not conversations."""
    return not items or isinstance(items[0], str)


def as_lines(lines: Iterable[Any]) -> list[str]:
    """Returns the tidied lines that are not blank. Raises `ValueError` if there are none."""
    items = as_items(lines, "The lines")
    for number, line in enumerate(items, 1):
        check_text(line, number)
    if not (texts := [text for line in items if (text := tidy_text(str(line), "source"))]):
        raise ValueError("There is no text: every line is empty.")
    return texts


def encode_text(tokenizer: Tokenizer, text: str) -> list[int]:
    """Returns the ids of a tidied line or message, in training and in use alike."""
    return tokenizer.encode(normalize_spaces(text, tokenizer.kind))


def as_stream(tokenizer: Tokenizer, lines: Iterable[str]) -> np.ndarray:
    """Returns the tokens of all the lines, with the end token after each line."""
    end = tokenizer.special_ids.end
    encoded = (encode_text(tokenizer, line) for line in as_lines(lines))
    return np.fromiter((token for ids in encoded for token in (*ids, end)), "int32")


def check_unit(per: str) -> None:
    """Raises `ValueError` unless `per` names a unit of perplexity."""
    if per not in ("word", "token"):
        raise ValueError(f"per is word or token, not {per!r}.")


def perplexity_of(log_probability: float, texts: Sequence[str], tokens: int, per: str) -> float:
    """Returns the perplexity for each of so many tokens, or for each word and end of `texts`."""
    count = tokens if per == "token" else sum(len(text.split()) + 1 for text in texts)
    nats = -log_probability / count
    return math.inf if nats >= 700 else math.exp(nats)
