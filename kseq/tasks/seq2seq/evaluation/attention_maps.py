"""The attention maps of a model on one pair of source and target."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kseq.data.tokenizers.tokenizer import Tokenizer

if TYPE_CHECKING:
    from kseq.tasks.seq2seq.model.text_generator import TextGenerator


class AttentionMap(NamedTuple):
    """A matrix of attention weights, with a title and a label for each row and column."""

    title: str
    weights: np.ndarray  # (rows, columns)
    rows: list[str]
    columns: list[str]


def attention_maps(
    model: "TextGenerator", source: list[int], target: list[int]
) -> list[AttentionMap]:
    """Returns the decoder's attention on the source, then each encoder layer's mean over heads."""
    from keras import ops

    ((_, pair),) = model.teacher_force([source], [target])
    tokens, maps = _labels(model.codec.source_tokenizer, source), []
    if pair.attention is not None:
        outputs = _labels(model.codec.target_tokenizer, pair.tokens.tolist())
        positions = range(pair.attention.shape[1])  # An encoder may shorten the source.
        columns = tokens if len(tokens) == len(positions) else list(map(str, positions))
        maps.append(AttentionMap("Decoder", pair.attention, outputs, columns))
    member: Any = getattr(model, "members", [model])[0]
    if hasattr(member.encoder, "attention"):
        vectors, _ = member.embed_source(np.array([source]))
        layers = ops.convert_to_numpy(ops.cast(member.encoder.attention(vectors), "float32"))[0]
        for number, heads in enumerate(layers, 1):
            title = f"Encoder, layer {number}"
            maps.append(AttentionMap(title, heads.mean(axis=0), tokens, tokens))
    return maps


def _labels(tokenizer: Tokenizer | None, ids: list[int]) -> list[str]:
    """Returns the text with which a plot labels each of `ids`."""
    pieces = tokenizer.pieces(ids) if tokenizer else map(str, ids)
    return [piece.replace("\N{LOWER ONE EIGHTH BLOCK}", " ") for piece in pieces]
