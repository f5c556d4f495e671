"""Where a model looks, on one pair."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kseq.data.tokenizers.tokenizer import Tokenizer

if TYPE_CHECKING:
    from kseq.tasks.seq2seq.model.text_generator import TextGenerator


class AttentionMap(NamedTuple):
    title: str
    weights: np.ndarray  # (rows, columns)
    rows: list[str]
    columns: list[str]


def attention_maps(
    model: "TextGenerator", source: list[int], target: list[int]
) -> list[AttentionMap]:
    """The decoder's on the source, then each encoder layer's, as the mean of its heads."""
    from keras import ops

    ((_, pair),) = model.follow([source], [target])
    read, maps = _labels(model.codec.source_tokenizer, source), []
    if pair.attention is not None:
        written = _labels(model.codec.target_tokenizer, pair.tokens.tolist())
        places = range(pair.attention.shape[1])  # An encoder may shorten the source.
        columns = read if len(read) == len(places) else list(map(str, places))
        maps.append(AttentionMap("Decoder", pair.attention, written, columns))
    first: Any = getattr(model, "members", [model])[0]
    if hasattr(first.encoder, "attention"):
        vectors = (first.source_embedding or first.decoder.embedding)(np.array([source]))
        layers = ops.convert_to_numpy(ops.cast(first.encoder.attention(vectors), "float32"))[0]
        for number, heads in enumerate(layers, 1):
            maps.append(AttentionMap(f"Encoder, layer {number}", heads.mean(axis=0), read, read))
    return maps


def _labels(tokenizer: Tokenizer | None, ids: list[int]) -> list[str]:
    pieces = tokenizer.pieces(ids) if tokenizer else map(str, ids)
    return [piece.replace("\N{LOWER ONE EIGHTH BLOCK}", " ") for piece in pieces]
