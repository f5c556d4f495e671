"""Functions that build the right class of tokenizer, from a config or from data."""

from collections.abc import Sequence
from typing import Any

from kseq.data.tokenizers.json_tokenizer import JsonTokenizer
from kseq.data.tokenizers.keras_nlp import as_tokenizer
from kseq.data.tokenizers.pretrained_tokenizer import PretrainedTokenizer
from kseq.data.tokenizers.tokenizer import Tokenizer, infer_tokenizer_kind


def tokenizer_from_config(config: dict[str, Any]) -> Tokenizer:
    """Rebuilds a tokenizer of any class from the result of its `get_config`."""
    classes = {cls.KIND: cls for cls in (PretrainedTokenizer, JsonTokenizer)}
    return classes.get(config["kind"], Tokenizer).from_config(config)


def make_tokenizer(
    rows: Sequence[Any], kind: Any, vocabulary_size: int | None, min_rows: int
) -> Tokenizer:
    """Learns a tokenizer of this `kind` from `rows`. If `kind` is a tokenizer, converts that."""
    if isinstance(kind, str):
        kind = infer_tokenizer_kind(rows) if kind == "auto" else kind
        return Tokenizer.learn(rows, kind, vocabulary_size, min_rows=min_rows)
    if vocabulary_size is not None:
        raise ValueError("vocabulary_size is for a tokenizer to learn, not for one that is given.")
    return as_tokenizer(kind)
