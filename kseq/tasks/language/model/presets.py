"""The sizes, vocabularies and dropout of language models that start from nothing."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from kseq.data.inputs import as_items, normalize_spaces
from kseq.data.privacy import STORE_ALL_HINT
from kseq.data.tokenizers.factory import make_tokenizer
from kseq.data.tokenizers.tokenizer import NUM_RESERVED_IDS, Tokenizer, infer_tokenizer_kind
from kseq.models.presets import Size
from kseq.networks import DecoderOnlyTransformer
from kseq.tasks.language.data.lines import are_lines, as_lines
from kseq.tasks.language.data.messages import as_messages

_VOCABULARY_RANGE = (1000, 20_000)
_RECURRENT_SIZES = {
    "tiny": Size(128, 1, 0),
    "small": Size(256, 1, 0),
    "base": Size(512, 2, 0),
    "big": Size(1024, 3, 0),
}
_TRANSFORMER_SIZES = {
    "tiny": Size(128, 0, 2, num_heads=2, hidden_units=384),
    "small": Size(256, 0, 4, num_heads=4, hidden_units=640),
    "base": Size(512, 0, 8, num_heads=8, hidden_units=1408),
    "big": Size(768, 0, 12, num_heads=12, hidden_units=2048),
}
ARCHITECTURES = {
    **dict.fromkeys(["lstm", "gru", "rnn"], _RECURRENT_SIZES),
    "transformer": _TRANSFORMER_SIZES,
}

Rows = Sequence[Sequence[str]]
"""The texts of each line or conversation."""


def rows_of(items: Iterable[Any]) -> Rows:
    """Returns the texts of each line, or of each conversation."""
    items = as_items(items, "The lines")
    if are_lines(items):
        return [[text] for text in as_lines(items)]
    return [[one.content for one in as_messages(x, line)] for line, x in enumerate(items, 1)]


def learn_tokenizer(rows: Rows, kind: Any, size: int | None, min_rows: int) -> Tokenizer:
    """Returns a tokenizer of this kind, or `kind` itself if that is a tokenizer."""
    texts = [text for row in rows for text in row]
    kind = infer_tokenizer_kind(texts) if kind == "auto" else kind
    if kind == "word" and size is None:
        words = Counter(word for text in texts for word in text.split())
        repeated = sum(count > 1 for count in words.values())
        size = NUM_RESERVED_IDS + int(np.clip(repeated, *_VOCABULARY_RANGE))
    tidy = [[normalize_spaces(text, kind) for text in row] for row in rows]
    tokenizer = make_tokenizer(tidy, kind, size, min_rows)
    if kind == "word" and tokenizer.vocabulary_size == NUM_RESERVED_IDS:
        raise ValueError(
            f"No word is in {min_rows} lines, so there would be none to suggest. Put each "
            f"sentence on a line, or store words that may be private with {STORE_ALL_HINT}."
        )
    return tokenizer


def dropout_for(rows: Rows, units: int) -> float:
    """Returns the dropout rate, which is higher for less text."""
    words = sum(len(text.split()) for row in rows for text in row)
    return 0.25 if words < 20_000 * units else 0.1


def transformer(size: Size, vocabulary_size: int, dropout: float) -> DecoderOnlyTransformer:
    """Builds a Transformer in Llama's style."""
    shape = size.units, size.decoder_layers, size.num_heads, size.hidden_units
    return DecoderOnlyTransformer(vocabulary_size, *shape, dropout)


def with_limits(arguments: dict[str, Any]) -> dict[str, Any]:
    """Adds limits that fit in a given `window`, as a network fails at distances it never saw."""
    if (window := arguments.get("window")) is None:
        return arguments
    target = max(1, window // 4)
    return {"max_source_length": max(1, window - target), "max_target_length": target, **arguments}
