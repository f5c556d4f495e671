"""The named architectures and sizes that several tasks share."""

from typing import NamedTuple

from kseq.layers import ClockworkCell, DelayCell, EchoStateCell, LiquidCell
from kseq.networks import CellEncoder, Encoder, RecurrentEncoder, TransformerEncoder


class Size(NamedTuple):
    """The widths and depths of a named size. Only Transformers use the last two fields."""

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
CELLS = {
    "delay": DelayCell,
    "clockwork": ClockworkCell,
    "echo": EchoStateCell,
    "liquid": LiquidCell,
}


def encoder_size(architecture: str, size: str) -> Size:
    """Returns the named size for a model with no decoder, which may also use one of `CELLS`."""
    recurrent, sizes = ["lstm", "gru", "rnn", *CELLS], RECURRENT_SIZES | {"tiny": Size(64, 1, 0)}
    choices = {"transformer": TRANSFORMER_SIZES, **dict.fromkeys(recurrent, sizes)}
    return named_size(architecture, size, choices)


def named_size(architecture: str, size: str, choices: dict[str, dict[str, Size]]) -> Size:
    """Returns `choices[architecture][size]`, or raises a `ValueError` that lists the choices."""
    if architecture not in choices:
        raise ValueError(f"architecture is one of {', '.join(choices)}; got {architecture!r}.")
    sizes = choices[architecture]
    if size not in sizes:
        raise ValueError(f"size is one of {', '.join(sizes)}; got {size!r}.")
    return sizes[size]


def encoder(architecture: str, size: Size, layers: int, dropout: float) -> Encoder:
    """Builds an encoder of this architecture. One of `CELLS` ignores `layers` and `dropout`."""
    if architecture == "transformer":
        return TransformerEncoder(size.units, layers, size.num_heads, size.hidden_units, dropout)
    if architecture in CELLS:
        return cell_encoder(architecture, size.units)
    return RecurrentEncoder(size.units, layers, architecture, dropout=dropout)


def cell_encoder(name: str, units: int) -> Encoder:
    """Builds a one-layer encoder around the cell that has this name in `CELLS`."""
    return CellEncoder(CELLS[name](units))
