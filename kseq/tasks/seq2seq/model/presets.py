"""The named architectures and sizes of `Seq2Seq.for_data`."""

from kseq.layers import TransformerStyle
from kseq.layers.types import Config
from kseq.models.presets import RECURRENT_SIZES, TRANSFORMER_SIZES, Size
from kseq.networks import (
    ConvDecoder,
    ConvEncoder,
    Decoder,
    Encoder,
    GnmtDecoder,
    GnmtEncoder,
    RecurrentDecoder,
    RecurrentEncoder,
    TransformerDecoder,
    TransformerEncoder,
)

GNMT_SIZES = {
    "tiny": Size(128, 2, 2),
    "small": Size(256, 3, 3),
    "base": Size(512, 4, 4),
    "big": Size(1024, 8, 8),  # Wu et al. (2016).
}
CONVOLUTIONAL_SIZES = {
    "tiny": Size(128, 4, 3),
    "small": Size(256, 4, 3),
    "base": Size(512, 10, 7),
    "big": Size(768, 15, 15),
}
ARCHITECTURES = {
    "transformer": TRANSFORMER_SIZES,
    **dict.fromkeys(["lstm", "gru", "rnn"], RECURRENT_SIZES),
    "gnmt": GNMT_SIZES,
    "convs2s": CONVOLUTIONAL_SIZES,
}


def check_options(architecture: str, attention: str | None, dilated: bool, experts: int) -> None:
    for name, is_given, takers in [
        ("attention", attention != "luong", ("lstm", "gru", "rnn")),
        ("dilated", dilated, ("convs2s",)),
        ("experts", experts != 1, ("transformer",)),
    ]:
        if is_given and architecture not in takers:
            raise ValueError(f"{name} is a choice for {', '.join(takers)}; not for {architecture}.")


def networks(
    architecture: str,
    size: Size,
    vocabulary_size: int,
    dropout: float,
    attention: str | None = "luong",
    dilated: bool = False,
    experts: int = 1,
) -> tuple[Encoder, Decoder]:
    reads = (size.units, size.encoder_layers)
    writes = (vocabulary_size, size.units, size.decoder_layers)
    if architecture == "transformer":
        blocks: Config = {"num_heads": size.num_heads, "hidden_units": size.hidden_units}
        blocks |= {"dropout": dropout, "style": TransformerStyle(experts=experts)}
        return TransformerEncoder(*reads, **blocks), TransformerDecoder(*writes, **blocks)
    if architecture == "gnmt":
        return GnmtEncoder(*reads, dropout), GnmtDecoder(*writes, dropout)
    if architecture == "convs2s":
        return (
            ConvEncoder(*reads, dilated=dilated, dropout=dropout),
            ConvDecoder(*writes, dilated=dilated, dropout=dropout),
        )
    return (
        RecurrentEncoder(*reads, architecture, dropout=dropout),
        RecurrentDecoder(*writes, architecture, attention, dropout=dropout),
    )
