"""The building blocks of kseq's networks. Each is an ordinary Keras layer."""

from kseq.layers.attention import (
    Attention,
    BahdanauAttention,
    LocationAwareAttention,
    LuongAttention,
)
from kseq.layers.calendar import Calendar, HolidayCounts
from kseq.layers.cells import ClockworkCell, DelayCell
from kseq.layers.crf import Crf
from kseq.layers.embedding import TokenEmbedding
from kseq.layers.experts import MixtureOfExperts
from kseq.layers.feed_forward import FeedForward
from kseq.layers.gated_convolution import GatedConvolution
from kseq.layers.global_scores import GlobalScores
from kseq.layers.log_mel import LogMel
from kseq.layers.memory import Memory
from kseq.layers.multi_head import CrossAttention, SelfAttention
from kseq.layers.positions import LearnedPositions, RelativePositions, SinusoidalPositions
from kseq.layers.reservoirs import EchoStateCell, LiquidCell
from kseq.layers.spec_augment import SpecAugment
from kseq.layers.spelling import SpeltEmbedding
from kseq.layers.style import TransformerStyle
from kseq.layers.tf_idf import TfIdf
from kseq.layers.transformer_block import TransformerBlock

__all__ = [
    "Attention",
    "BahdanauAttention",
    "Calendar",
    "ClockworkCell",
    "Crf",
    "CrossAttention",
    "DelayCell",
    "EchoStateCell",
    "FeedForward",
    "GatedConvolution",
    "GlobalScores",
    "HolidayCounts",
    "LearnedPositions",
    "LiquidCell",
    "LocationAwareAttention",
    "LogMel",
    "LuongAttention",
    "Memory",
    "MixtureOfExperts",
    "RelativePositions",
    "SelfAttention",
    "SinusoidalPositions",
    "SpecAugment",
    "SpeltEmbedding",
    "TfIdf",
    "TokenEmbedding",
    "TransformerBlock",
    "TransformerStyle",
]
