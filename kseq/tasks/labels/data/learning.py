"""The choice of a reader for a model's training inputs."""

from collections.abc import Sequence
from typing import Any

from kseq.data.inputs import tidy_text
from kseq.data.tokenizers.factory import make_tokenizer
from kseq.tasks.labels.data.readers import (
    MOST_CHARACTERS,
    NumberReader,
    PairReader,
    Reader,
    TextReader,
    texts_of,
)

FEW_ROWS = 2000
"""With fewer rows, a model gains more from training on all than from holding some out."""

_VOCABULARY_SIZE = 10_000  # Whole words tell more of a label than their pieces.
_USUAL_CHARACTERS = 4096


def learn_reader(x: Sequence[Any], kind: Any, vocabulary_size: int | None, min_rows: int) -> Reader:
    """Returns a reader for the texts, pairs or arrays `x`, with room for twice the longest."""
    rows = [[tidy_text(text, "source") for text in texts_of(item)] for item in x]
    if not any(rows):
        if kind not in (None, "subword") or vocabulary_size is not None:
            raise ValueError("tokenizer and vocabulary_size are for texts, but these are numbers.")
        return NumberReader.learn(x).with_room_for(x)
    kind = "subword" if kind is None else kind
    size = vocabulary_size or (_VOCABULARY_SIZE if isinstance(kind, str) else None)
    are_pairs = max(map(len, rows)) == 2
    texts = [row if are_pairs else row[0] for row in rows if row]
    tokenizer = make_tokenizer(texts, kind, size, min_rows)
    return (PairReader if are_pairs else TextReader)(tokenizer).with_room_for(x)


def learn_characters(texts: Sequence[str]) -> TextReader:
    """Returns a reader of characters for n-grams, whose cost grows no faster than a text."""
    tokenizer = make_tokenizer([tidy_text(text, "source") for text in texts], "character", None, 1)
    reader = TextReader(tokenizer, max_length=_USUAL_CHARACTERS)
    return reader.with_room_for(texts, MOST_CHARACTERS)
