"""The networks of a student that starts as its teacher, with fewer decoder layers."""

from typing import Any

import keras
import numpy as np

from kseq.networks import Decoder, Encoder, TransformerDecoder, TransformerEncoder


def is_transformer(teacher: object) -> bool:
    """Returns whether `teacher` is one Transformer, which a student can start as."""
    encoder, decoder = getattr(teacher, "encoder", None), getattr(teacher, "decoder", None)
    return isinstance(encoder, TransformerEncoder) and isinstance(decoder, TransformerDecoder)


def shrink_networks(
    encoder: Any, decoder: Any, decoder_layers: int, dropout: float
) -> tuple[Encoder, Decoder]:
    """Returns new networks like a teacher's, but for the decoder's depth and the dropout."""
    if not 1 <= decoder_layers <= (most := len(decoder.stack.blocks)):
        raise ValueError(f"decoder_layers must be 1 to the teacher's {most}, not {decoder_layers}.")
    changes = {"dropout": dropout, "num_layers": decoder_layers, "alignment_heads": None}
    return (
        type(encoder).from_config(encoder.get_config() | {"dropout": dropout}),
        type(decoder).from_config(decoder.get_config() | changes),
    )


def copy_weights(teacher: Any, student: Any) -> None:
    """Gives `student` the teacher's weights, with evenly spaced layers of its decoder."""
    blocks = list(teacher.decoder.stack.blocks)
    kept = np.linspace(0, len(blocks) - 1, len(student.decoder.stack.blocks)).round()
    dropped = {id(w) for i, block in enumerate(blocks) if i not in kept for w in block.weights}

    def weights(model: Any) -> list[keras.Variable]:
        parts = filter(None, [model.source_embedding, model.encoder, model.decoder])
        return [weight for part in parts for weight in part.weights if id(weight) not in dropped]

    for weight, original in zip(weights(student), weights(teacher), strict=True):
        weight.assign(original)
