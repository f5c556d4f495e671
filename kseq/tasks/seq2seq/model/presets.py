"""The named architectures and sizes of `Seq2Seq.for_data`."""

from kseq import networks
from kseq.layers import TransformerStyle
from kseq.layers.types import Config
from kseq.models.presets import RECURRENT_SIZES, TRANSFORMER_SIZES, Size

GNMT_SIZES = {
    "tiny": Size(160, 2, 2),
    "small": Size(256, 3, 3),
    "base": Size(512, 4, 4),
    "big": Size(1024, 8, 8),  # Wu et al. (2016).
}
DEEP_SHALLOW_SIZES = {
    "tiny": Size(128, 6, 1, num_heads=4, hidden_units=256),
    "small": Size(256, 6, 1, num_heads=4, hidden_units=1024),
    "base": Size(512, 12, 1, num_heads=8, hidden_units=2048),  # Kasai et al. (2021).
    "big": Size(1024, 12, 1, num_heads=16, hidden_units=4096),
}
"""Transformers made for speed. An encoder runs once for a source, and a decoder for each token."""
CONVOLUTIONAL_SIZES = {
    "tiny": Size(128, 4, 3),
    "small": Size(256, 4, 3),
    "base": Size(512, 10, 7),
    "big": Size(768, 15, 15),
}
ARCHITECTURES = {
    "transformer": TRANSFORMER_SIZES,
    "deep-shallow": DEEP_SHALLOW_SIZES,
    **dict.fromkeys(["lstm", "gru", "rnn"], RECURRENT_SIZES),
    "gnmt": GNMT_SIZES,
    "convs2s": CONVOLUTIONAL_SIZES,
}


def check_options(architecture: str, attention: str | None, dilated: bool, experts: int) -> None:
    """Raises `ValueError` if an option is given that `architecture` does not take."""
    for name, is_given, names in [
        ("attention", attention != "luong", ("lstm", "gru", "rnn")),
        ("dilated", dilated, ("convs2s",)),
        ("experts", experts != 1, ("transformer", "deep-shallow")),
    ]:
        if is_given and architecture not in names:
            raise ValueError(f"{name} is a choice for {', '.join(names)}; not for {architecture}.")


def build_networks(
    architecture: str,
    size: Size,
    vocabulary_size: int,
    dropout: float,
    attention: str | None = "luong",
    dilated: bool = False,
    experts: int = 1,
) -> tuple[networks.Encoder, networks.Decoder]:
    """Builds the encoder and the decoder of a named architecture."""
    encoding = (size.units, size.encoder_layers)
    decoding = (vocabulary_size, size.units, size.decoder_layers)
    if architecture in ("transformer", "deep-shallow"):
        # A token's two experts are together as wide as the one network that they replace.
        hidden_units = size.hidden_units // 2 if experts > 1 else size.hidden_units
        blocks: Config = {"num_heads": size.num_heads, "hidden_units": hidden_units}
        blocks |= {"dropout": dropout, "style": TransformerStyle(experts=experts)}
        encoder: networks.Encoder = networks.TransformerEncoder(*encoding, **blocks)
        return encoder, networks.TransformerDecoder(*decoding, **blocks)
    if architecture == "gnmt":
        return networks.GnmtEncoder(*encoding, dropout), networks.GnmtDecoder(*decoding, dropout)
    if architecture == "convs2s":
        encoder = networks.ConvEncoder(*encoding, dilated=dilated, dropout=dropout)
        return encoder, networks.ConvDecoder(*decoding, dilated=dilated, dropout=dropout)
    encoder = networks.RecurrentEncoder(*encoding, architecture, dropout=dropout)
    return encoder, networks.RecurrentDecoder(*decoding, architecture, attention, dropout=dropout)
