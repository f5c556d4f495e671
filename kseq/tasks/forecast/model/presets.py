"""The named architectures and sizes of `Forecaster.for_data`."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

from kseq.models.presets import CELLS, cell_encoder
from kseq.networks import (
    AutoregressiveHead,
    DirectHead,
    Encoder,
    ForecastNetwork,
    MlpEncoder,
    RecurrentEncoder,
    TransformerEncoder,
)

FORECAST_UNITS = {"tiny": 64, "small": 128, "base": 256}
DEFAULT_MEMBERS = 2
_HEADS = {"direct": DirectHead, "autoregressive": AutoregressiveHead}
_ENCODERS: dict[str, Callable[[int], Encoder]] = {
    "mlp": lambda units: MlpEncoder(units, units // 2, dropout=0.5),
    **{c: partial(RecurrentEncoder, cell=c, bidirectional=False) for c in ("lstm", "gru", "rnn")},
    **{name: partial(cell_encoder, name) for name in CELLS},
    "transformer": lambda units: TransformerEncoder(units, 2, hidden_units=2 * units),
}


def forecast_networks(
    architectures: Sequence[str], head: str, size: str, members: int | None
) -> list[ForecastNetwork]:
    """Builds the members of an ensemble, which take the `architectures` in turn."""
    for kind, names, choices in [
        ("architecture", architectures or [""], list(_ENCODERS)),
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
    names = list(itertools.islice(itertools.cycle(architectures), members))
    return [ForecastNetwork(_ENCODERS[name](units // 2), _HEADS[head](), units) for name in names]
