"""The named architectures and sizes of `Forecaster.for_data`."""

import itertools
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from kseq.models.loading import load_model
from kseq.models.presets import CELLS, cell_encoder
from kseq.networks import (
    AutoregressiveHead,
    DirectHead,
    Encoder,
    ForecastNetwork,
    MlpEncoder,
    PretrainedForecaster,
    RecurrentEncoder,
    SmoothingNetwork,
    TransformerEncoder,
)
from kseq.pretrained import import_model
from kseq.tasks.forecast.data.general import PACKAGED

FORECAST_UNITS = {"tiny": 64, "small": 128, "base": 256}
DEFAULT_MEMBERS = 2
_HEADS = {"direct": DirectHead, "autoregressive": AutoregressiveHead}
_ENCODERS: dict[str, Callable[[int], Encoder]] = {
    "mlp": lambda units: MlpEncoder(units, units // 2, dropout=0.5),
    **{c: partial(RecurrentEncoder, cell=c, bidirectional=False) for c in ("lstm", "gru", "rnn")},
    **{name: partial(cell_encoder, name) for name in CELLS},
    "transformer": lambda units: TransformerEncoder(units, 2, hidden_units=2 * units),
}


def packaged_network() -> SmoothingNetwork:
    """Returns kseq's own pretrained network, with its weights."""
    network = SmoothingNetwork()
    network.build()
    with np.load(PACKAGED / "general.npz") as arrays:
        network.set_weights([array.astype("float32") for array in arrays.values()])
    return network


def pretrained_network(source: object) -> PretrainedForecaster:
    """Returns a copy of the network of a `GeneralForecaster`, or of one in a file or on the hub."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        source = (
            load_model(path, compile=False) if path.suffix == ".keras" else import_model(source)
        )
    network = getattr(source, "pretrained", None)
    if not isinstance(network, PretrainedForecaster):
        raise ValueError(
            "pretrained is True, False, a GeneralForecaster, its .keras file, or a name such as "
            f"amazon/chronos-bolt-tiny; got {source!r:.60}."
        )
    copy = type(network).from_config({**network.get_config(), "name": None, "trainable": True})
    copy.build()
    copy.set_weights(network.get_weights())
    return copy  # type: ignore[no-any-return]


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
