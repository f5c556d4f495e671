"""The building blocks of kseq's networks. Each is an ordinary Keras layer."""

from kseq.layers.attention import Attention, BahdanauAttention, LuongAttention
from kseq.layers.calendar import Calendar, HolidayCounts
from kseq.layers.embedding import TokenEmbedding
from kseq.layers.feed_forward import FeedForward
from kseq.layers.multi_head import CrossAttention, SelfAttention
from kseq.layers.positions import RelativePositions, SinusoidalPositions
from kseq.layers.style import TransformerStyle
from kseq.layers.transformer_block import TransformerBlock

__all__ = [
    "Attention",
    "BahdanauAttention",
    "Calendar",
    "CrossAttention",
    "FeedForward",
    "HolidayCounts",
    "LuongAttention",
    "RelativePositions",
    "SelfAttention",
    "SinusoidalPositions",
    "TokenEmbedding",
    "TransformerBlock",
    "TransformerStyle",
]
