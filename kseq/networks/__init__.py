"""Encoders, decoders and heads. Any encoder pairs with any decoder, or any forecasting head."""

from kseq.networks.base import Decoder, Encoder, Step
from kseq.networks.forecasting import ForecastNetwork
from kseq.networks.heads import AutoregressiveHead, DirectHead, Head
from kseq.networks.mlp import MlpEncoder
from kseq.networks.recurrent import RecurrentDecoder, RecurrentEncoder
from kseq.networks.transformer import TransformerDecoder, TransformerEncoder

__all__ = [
    "AutoregressiveHead",
    "Decoder",
    "DirectHead",
    "Encoder",
    "ForecastNetwork",
    "Head",
    "MlpEncoder",
    "RecurrentDecoder",
    "RecurrentEncoder",
    "Step",
    "TransformerDecoder",
    "TransformerEncoder",
]
