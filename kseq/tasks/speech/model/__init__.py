"""The speech recognisers, and their base class."""

from kseq.tasks.speech.model.attention import AttentionRecognizer
from kseq.tasks.speech.model.ctc import CtcRecognizer
from kseq.tasks.speech.model.enrolled import EnrolledCommands
from kseq.tasks.speech.model.recognizer import Recognizer
from kseq.tasks.speech.model.whisper import Whisper

__all__ = ["AttentionRecognizer", "CtcRecognizer", "EnrolledCommands", "Recognizer", "Whisper"]
