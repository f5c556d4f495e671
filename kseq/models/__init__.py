"""One `keras.Model` for each task."""

from kseq.models.attention_recognizer import AttentionRecognizer
from kseq.models.base import TaskModel
from kseq.models.captioner import Captioner
from kseq.models.classifier import Classifier
from kseq.models.ctc_recognizer import CtcRecognizer
from kseq.models.ensemble import Ensemble
from kseq.models.forecaster import Forecaster
from kseq.models.language_model import LanguageModel
from kseq.models.loading import load_model
from kseq.models.parser import Parser
from kseq.models.recognizer import Recognizer
from kseq.models.replier import Replier
from kseq.models.seq2seq import Seq2Seq
from kseq.models.tagger import Tagger
from kseq.models.whisper import Whisper

__all__ = [
    "AttentionRecognizer",
    "Captioner",
    "Classifier",
    "CtcRecognizer",
    "Ensemble",
    "Forecaster",
    "LanguageModel",
    "Parser",
    "Recognizer",
    "Replier",
    "Seq2Seq",
    "Tagger",
    "TaskModel",
    "Whisper",
    "load_model",
]
