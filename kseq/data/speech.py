"""`kseq.data.speech`, the public namespace of a recogniser's settings and results."""

from typing import TYPE_CHECKING

from kseq._lazy import lazy_names

if TYPE_CHECKING:
    from kseq.tasks.speech.data.augmentation import Augmentation as Augmentation
    from kseq.tasks.speech.data.stream import Stream as Stream
    from kseq.tasks.speech.data.transcript import Match as Match
    from kseq.tasks.speech.data.transcript import Segment as Segment
    from kseq.tasks.speech.data.transcript import Transcript as Transcript
    from kseq.tasks.speech.data.transcript import Word as Word

_HOMES = {
    "tasks.speech.data.augmentation": "Augmentation",
    "tasks.speech.data.stream": "Stream",
    "tasks.speech.data.transcript": "Match Segment Transcript Word",
}
__getattr__, __all__ = lazy_names(__name__, _HOMES)
