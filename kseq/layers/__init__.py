"""The building blocks of kseq's networks. Each is an ordinary Keras layer."""

from kseq.layers.attention import (
    Attention,
    BahdanauAttention,
    LocationAwareAttention,
    LuongAttention,
)
from kseq.layers.calendar import Calendar, HolidayCounts
from kseq.layers.embedding import TokenEmbedding
from kseq.layers.feed_forward import FeedForward
from kseq.layers.global_scores import GlobalScores
from kseq.layers.log_mel import LogMel
from kseq.layers.multi_head import CrossAttention, SelfAttention
from kseq.layers.positions import LearnedPositions, RelativePositions, SinusoidalPositions
from kseq.layers.spec_augment import SpecAugment
from kseq.layers.style import TransformerStyle
from kseq.layers.transformer_block import TransformerBlock

__all__ = [
    "Attention",
    "BahdanauAttention",
    "Calendar",
    "CrossAttention",
    "FeedForward",
    "GlobalScores",
    "HolidayCounts",
    "LearnedPositions",
    "LocationAwareAttention",
    "LogMel",
    "LuongAttention",
    "RelativePositions",
    "SelfAttention",
    "SinusoidalPositions",
    "SpecAugment",
    "TokenEmbedding",
    "TransformerBlock",
    "TransformerStyle",
]
