"""Encoders and decoders. Any encoder pairs with any decoder."""

from kseq.networks.base import Decoder, Encoder, Step
from kseq.networks.recurrent import RecurrentDecoder, RecurrentEncoder
from kseq.networks.transformer import TransformerDecoder, TransformerEncoder

__all__ = [
    "Decoder",
    "Encoder",
    "RecurrentDecoder",
    "RecurrentEncoder",
    "Step",
    "TransformerDecoder",
    "TransformerEncoder",
]
