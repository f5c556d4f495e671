"""Named architectures and sizes."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from kseq.layers import ClockworkCell, DelayCell, EchoStateCell, LiquidCell, TransformerStyle
from kseq.layers.types import Config
from kseq.networks import (
    AutoregressiveHead,
    CellEncoder,
    ConvDecoder,
    ConvEncoder,
    Decoder,
    DirectHead,
    Encoder,
    ForecastNetwork,
    GnmtDecoder,
    GnmtEncoder,
    MlpEncoder,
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
LANGUAGE_SIZES = {
    "tiny": Size(128, 1, 0),
    "small": Size(256, 1, 0),
    "base": Size(512, 2, 0),
    "big": Size(1024, 3, 0),
}
ARCHITECTURES = {
    "transformer": TRANSFORMER_SIZES,
    **dict.fromkeys(["lstm", "gru", "rnn"], RECURRENT_SIZES),
    "gnmt": GNMT_SIZES,
    "convs2s": CONVOLUTIONAL_SIZES,
}
CELLS = {
    "delay": DelayCell,
    "clockwork": ClockworkCell,
    "echo": EchoStateCell,
    "liquid": LiquidCell,
}


def encoder_size(architecture: str, size: str) -> Size:
    """For a model with no decoder, which has more architectures to choose from."""
    recurrent, sizes = ["lstm", "gru", "rnn", *CELLS], RECURRENT_SIZES | {"tiny": Size(64, 1, 0)}
    choices = {"transformer": TRANSFORMER_SIZES, **dict.fromkeys(recurrent, sizes)}
    return named_size(architecture, size, choices)


def reply_size(architecture: str, size: str) -> Size:
    names = ("transformer", "lstm", "gru", "rnn")
    return named_size(architecture, size, {name: ARCHITECTURES[name] for name in names})


def caption_size(architecture: str, size: str) -> Size:
    return named_size(architecture, size, dict.fromkeys(["lstm", "gru", "rnn"], RECURRENT_SIZES))


def language_size(architecture: str, size: str) -> Size:
    return named_size(architecture, size, dict.fromkeys(["lstm", "gru", "rnn"], LANGUAGE_SIZES))


def named_size(
    architecture: str, size: str, choices: dict[str, dict[str, Size]] = ARCHITECTURES
) -> Size:
    if architecture not in choices:
        raise ValueError(f"architecture is one of {', '.join(choices)}; got {architecture!r}.")
    sizes = choices[architecture]
    if size not in sizes:
        raise ValueError(f"size is one of {', '.join(sizes)}; got {size!r}.")
    return sizes[size]


def encoder(architecture: str, size: Size, layers: int, dropout: float) -> Encoder:
    if architecture == "transformer":
        return TransformerEncoder(size.units, layers, size.num_heads, size.hidden_units, dropout)
    if architecture in CELLS:
        return _cell_encoder(architecture, size.units)
    return RecurrentEncoder(size.units, layers, architecture, dropout=dropout)


def _cell_encoder(name: str, units: int) -> Encoder:
    return CellEncoder(CELLS[name](units))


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


FORECAST_UNITS = {"tiny": 64, "small": 128, "base": 256}
DEFAULT_MEMBERS = 2
_HEADS = {"direct": DirectHead, "autoregressive": AutoregressiveHead}
_FORECAST_ENCODERS: dict[str, Callable[[int], Encoder]] = {
    "mlp": lambda units: MlpEncoder(units, units // 2, dropout=0.5),
    "lstm": lambda units: RecurrentEncoder(units, cell="lstm", bidirectional=False),
    "gru": lambda units: RecurrentEncoder(units, cell="gru", bidirectional=False),
    "rnn": lambda units: RecurrentEncoder(units, cell="rnn", bidirectional=False),
    **{name: partial(_cell_encoder, name) for name in CELLS},
    "transformer": lambda units: TransformerEncoder(units, 2, hidden_units=2 * units),
}


def forecast_networks(
    architectures: Sequence[str], head: str, size: str, members: int | None
) -> list[ForecastNetwork]:
    for kind, names, choices in [
        ("architecture", architectures or [""], list(_FORECAST_ENCODERS)),
        ("head", [head], list(_HEADS)),
        ("size", [size], list(FORECAST_UNITS)),
    ]:
        if unknown := [name for name in names if name not in choices]:
            raise ValueError(f"{kind} is one of {', '.join(choices)}; got {unknown[0]!r}.")
    if members is None:
        members = len(architectures) if len(architectures) > 1 else DEFAULT_MEMBERS
    if members < len(architectures):
        raise ValueError(f"members must be at least {len(architectures)}, not {members}.")
    units = FORECAST_UNITS[size]
    return [
        ForecastNetwork(_FORECAST_ENCODERS[name](units // 2), _HEADS[head](), units)
        for name in itertools.islice(itertools.cycle(architectures), members)
    ]
