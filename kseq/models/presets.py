"""Named architectures and sizes."""

from typing import NamedTuple

from kseq.networks import (
    Decoder,
    Encoder,
    RecurrentDecoder,
    RecurrentEncoder,
    TransformerDecoder,
    TransformerEncoder,
)


class Size(NamedTuple):
    units: int
    encoder_layers: int
    decoder_layers: int
    num_heads: int = 0
    hidden_units: int = 0


TRANSFORMER_SIZES = {
    "tiny": Size(128, 4, 3, num_heads=4, hidden_units=256),
    "small": Size(256, 4, 3, num_heads=4, hidden_units=1024),
    "base": Size(512, 6, 6, num_heads=8, hidden_units=2048),  # Vaswani et al. (2017), table 3.
    "big": Size(1024, 6, 6, num_heads=16, hidden_units=4096),
}
RECURRENT_SIZES = {
    "tiny": Size(192, 1, 1),
    "small": Size(256, 2, 2),
    "base": Size(512, 2, 2),
    "big": Size(1024, 4, 4),
}
ARCHITECTURES = {"transformer": TRANSFORMER_SIZES, "lstm": RECURRENT_SIZES, "gru": RECURRENT_SIZES}


def named_size(architecture: str, size: str) -> Size:
    if architecture not in ARCHITECTURES:
        raise ValueError(
            f"architecture is one of {', '.join(ARCHITECTURES)}; got {architecture!r}."
        )
    sizes = ARCHITECTURES[architecture]
    if size not in sizes:
        raise ValueError(f"size is one of {', '.join(sizes)}; got {size!r}.")
    return sizes[size]


def networks(
    architecture: str, size: Size, vocabulary_size: int, dropout: float, attention: str | None
) -> tuple[Encoder, Decoder]:
    if architecture == "transformer":
        block = (size.num_heads, size.hidden_units, dropout)
        return (
            TransformerEncoder(size.units, size.encoder_layers, *block),
            TransformerDecoder(vocabulary_size, size.units, size.decoder_layers, *block),
        )
    return (
        RecurrentEncoder(size.units, size.encoder_layers, architecture, dropout=dropout),
        RecurrentDecoder(
            vocabulary_size,
            size.units,
            size.decoder_layers,
            architecture,
            attention,
            dropout=dropout,
        ),
    )
