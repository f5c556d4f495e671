"""Encoders, decoders and heads. Any encoder pairs with any decoder, or any forecasting head."""

from kseq.networks.base import Decoder, Encoder, Step
from kseq.networks.bert import BertEncoder
from kseq.networks.cell_encoder import CellEncoder
from kseq.networks.chronos_bolt import ChronosBolt
from kseq.networks.convolutional import ConvDecoder, ConvEncoder
from kseq.networks.decoder_only import DecoderOnlyTransformer
from kseq.networks.forecasting import ForecastNetwork
from kseq.networks.front_end import SpeechFrontEnd
from kseq.networks.gnmt import GnmtDecoder, GnmtEncoder
from kseq.networks.heads import AutoregressiveHead, DirectHead, Head
from kseq.networks.mlp import MlpEncoder
from kseq.networks.pretrained_forecaster import PretrainedForecaster
from kseq.networks.readout import ridge_readout
from kseq.networks.recurrent import RecurrentDecoder, RecurrentEncoder
from kseq.networks.smoothing import SmoothingNetwork
from kseq.networks.streaming import StreamingConvEncoder, StreamingEncoder
from kseq.networks.streaming_recurrent import StreamingRecurrentEncoder
from kseq.networks.token_encoder import BackboneEncoder, TokenEncoder
from kseq.networks.transformer import TransformerDecoder, TransformerEncoder
from kseq.networks.trees import TreeDecoder
from kseq.networks.vision_transformer import VisionTransformer
from kseq.networks.voice_detector import VoiceDetector
from kseq.networks.whisper_front_end import WhisperFrontEnd

__all__ = [
    "AutoregressiveHead",
    "BackboneEncoder",
    "BertEncoder",
    "CellEncoder",
    "ChronosBolt",
    "ConvDecoder",
    "ConvEncoder",
    "Decoder",
    "DecoderOnlyTransformer",
    "DirectHead",
    "Encoder",
    "ForecastNetwork",
    "GnmtDecoder",
    "GnmtEncoder",
    "Head",
    "MlpEncoder",
    "PretrainedForecaster",
    "RecurrentDecoder",
    "RecurrentEncoder",
    "SmoothingNetwork",
    "SpeechFrontEnd",
    "Step",
    "StreamingConvEncoder",
    "StreamingEncoder",
    "StreamingRecurrentEncoder",
    "TokenEncoder",
    "TransformerDecoder",
    "TransformerEncoder",
    "TreeDecoder",
    "VisionTransformer",
    "VoiceDetector",
    "WhisperFrontEnd",
    "ridge_readout",
]
