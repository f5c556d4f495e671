"""Runs an exported `.tflite` file. Nothing here imports Keras or TensorFlow.

A file runs one input at a time. Its `predict` takes Keras's `batch_size` and `verbose` and ignores
them, so that one script serves both kinds of model.
"""

from typing import TYPE_CHECKING

from kseq._lazy import lazy_names

if TYPE_CHECKING:
    from kseq.runtime.file import ModelFile as ModelFile
    from kseq.runtime.model import ExportedModel as ExportedModel
    from kseq.runtime.model import load as load
    from kseq.tasks.caption.runtime import Captioner as Captioner
    from kseq.tasks.embed.data.additions import Additions as Additions
    from kseq.tasks.embed.runtime import Embedder as Embedder
    from kseq.tasks.forecast.runtime import Forecaster as Forecaster
    from kseq.tasks.forecast.runtime import GeneralForecaster as GeneralForecaster
    from kseq.tasks.labels.runtime import Classifier as Classifier
    from kseq.tasks.labels.runtime import MultiLabelClassifier as MultiLabelClassifier
    from kseq.tasks.labels.runtime import Regressor as Regressor
    from kseq.tasks.language.runtime import LanguageModel as LanguageModel
    from kseq.tasks.language.runtime import TransformerLanguageModel as TransformerLanguageModel
    from kseq.tasks.parse.runtime import Parser as Parser
    from kseq.tasks.plain.runtime import KerasModel as KerasModel
    from kseq.tasks.reply.runtime import Replier as Replier
    from kseq.tasks.seq2seq.runtime import Seq2Seq as Seq2Seq
    from kseq.tasks.speech.runtime import AttentionRecognizer as AttentionRecognizer
    from kseq.tasks.speech.runtime import CtcRecognizer as CtcRecognizer
    from kseq.tasks.speech.runtime import EnrolledCommands as EnrolledCommands
    from kseq.tasks.speech.runtime import Whisper as Whisper
    from kseq.tasks.tag.runtime import Tagger as Tagger

_HOMES = {
    "runtime.file": "ModelFile",
    "runtime.model": "ExportedModel load",
    "tasks.caption.runtime": "Captioner",
    "tasks.embed.data.additions": "Additions",
    "tasks.embed.runtime": "Embedder",
    "tasks.forecast.runtime": "Forecaster GeneralForecaster",
    "tasks.labels.runtime": "Classifier MultiLabelClassifier Regressor",
    "tasks.tag.runtime": "Tagger",
    "tasks.language.runtime": "LanguageModel TransformerLanguageModel",
    "tasks.parse.runtime": "Parser",
    "tasks.plain.runtime": "KerasModel",
    "tasks.reply.runtime": "Replier",
    "tasks.seq2seq.runtime": "Seq2Seq",
    "tasks.speech.runtime": "AttentionRecognizer CtcRecognizer EnrolledCommands Whisper",
}
__getattr__, __all__ = lazy_names(__name__, _HOMES)
