"""Sound on its way into a recogniser, and words on their way out. Nothing here imports Keras."""

from kseq.data.speech.audio import read_audio
from kseq.data.speech.augmentation import Augmentation
from kseq.data.speech.recordings import read_recordings
from kseq.data.speech.streaming import Stream
from kseq.data.speech.transcript import Match, Segment, Transcript, Word

__all__ = [
    "Augmentation",
    "Match",
    "Segment",
    "Stream",
    "Transcript",
    "Word",
    "read_audio",
    "read_recordings",
]
