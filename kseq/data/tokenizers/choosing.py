"""Chooses the class of a tokenizer that is learnt, given or loaded."""

from collections.abc import Sequence
from typing import Any

from kseq.data.tokenizers.json_tokenizer import JsonTokenizer
from kseq.data.tokenizers.keras_nlp import as_tokenizer
from kseq.data.tokenizers.pretrained_tokenizer import PretrainedTokenizer
from kseq.data.tokenizers.tokenizer import Tokenizer, suitable_kind


def tokenizer_from_config(config: dict[str, Any]) -> Tokenizer:
    kinds: dict[str, type[Tokenizer]] = {
        PretrainedTokenizer.KIND: PretrainedTokenizer,
        JsonTokenizer.KIND: JsonTokenizer,
    }
    return kinds.get(config["kind"], Tokenizer).from_config(config)


def tokenizer_for(
    rows: Sequence[Any], kind: Any, vocabulary_size: int | None, min_rows: int
) -> Tokenizer:
    """One of that `kind`, or `kind` itself if it is a tokenizer."""
    if isinstance(kind, str):
        kind = suitable_kind(rows) if kind == "auto" else kind
        return Tokenizer.learn(rows, kind, vocabulary_size, min_rows=min_rows)
    if vocabulary_size is not None:
        raise ValueError("vocabulary_size is for a tokenizer to learn, not for one that is given.")
    return as_tokenizer(kind)
