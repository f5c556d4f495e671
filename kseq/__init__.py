"""Train a sequence model with `model.fit`; ship it as one `.tflite` file.

Everything is imported on first use, so that `kseq.runtime` works without Keras.
"""

import pkgutil
from typing import TYPE_CHECKING

from kseq._lazy import lazy_names
from kseq._registration import register_with_keras
from kseq._version import __version__ as __version__

if TYPE_CHECKING:
    from kseq.data.incomplete import IncompleteError as IncompleteError
    from kseq.data.pairs.files import PairFiles as PairFiles
    from kseq.data.pairs.reading import read_pairs as read_pairs
    from kseq.data.text import read_lines as read_lines
    from kseq.data.tokenizers.tokenizer import SpecialIds as SpecialIds
    from kseq.data.tokenizers.tokenizer import Tokenizer as Tokenizer
    from kseq.models.loading import load_model as load_model
    from kseq.pretrained import import_model as import_model
    from kseq.registry import register_task as register_task
    from kseq.tasks.caption.data import read_captions as read_captions
    from kseq.tasks.caption.data import read_image as read_image
    from kseq.tasks.caption.model import Captioner as Captioner
    from kseq.tasks.embed.model import Embedder as Embedder
    from kseq.tasks.forecast.data.parsing.table import read_table as read_table
    from kseq.tasks.forecast.model import Forecaster as Forecaster
    from kseq.tasks.forecast.model import GeneralForecaster as GeneralForecaster
    from kseq.tasks.forecast.runtime import forecast as forecast
    from kseq.tasks.labels.data.tables import read_labelled as read_labelled
    from kseq.tasks.labels.model import Classifier as Classifier
    from kseq.tasks.labels.model import MultiLabelClassifier as MultiLabelClassifier
    from kseq.tasks.labels.model import Regressor as Regressor
    from kseq.tasks.language.data.messages import read_messages as read_messages
    from kseq.tasks.language.model import LanguageModel as LanguageModel
    from kseq.tasks.language.model import TransformerLanguageModel as TransformerLanguageModel
    from kseq.tasks.parse.data.trees import read_trees as read_trees
    from kseq.tasks.parse.model import Parser as Parser
    from kseq.tasks.reply.data.replies import read_conversations as read_conversations
    from kseq.tasks.reply.model import Replier as Replier
    from kseq.tasks.seq2seq.model import Ensemble as Ensemble
    from kseq.tasks.seq2seq.model import Seq2Seq as Seq2Seq
    from kseq.tasks.speech.data.audio import read_audio as read_audio
    from kseq.tasks.speech.data.recordings import read_recordings as read_recordings
    from kseq.tasks.speech.model import AttentionRecognizer as AttentionRecognizer
    from kseq.tasks.speech.model import CtcRecognizer as CtcRecognizer
    from kseq.tasks.speech.model import EnrolledCommands as EnrolledCommands
    from kseq.tasks.speech.model import Recognizer as Recognizer
    from kseq.tasks.speech.model import Whisper as Whisper
    from kseq.tasks.tag.data.span_files import read_spans as read_spans
    from kseq.tasks.tag.data.tagged import read_tagged as read_tagged
    from kseq.tasks.tag.model import Tagger as Tagger

_HOMES = {
    "data.incomplete": "IncompleteError",
    "data.pairs.files": "PairFiles",
    "data.pairs.reading": "read_pairs",
    "data.text": "read_lines",
    "data.tokenizers.tokenizer": "SpecialIds Tokenizer",
    "models.loading": "load_model",
    "pretrained": "import_model",
    "registry": "register_task",
    "tasks.caption.data": "read_captions read_image",
    "tasks.caption.model": "Captioner",
    "tasks.embed.model": "Embedder",
    "tasks.forecast.data.parsing.table": "read_table",
    "tasks.forecast.model": "Forecaster GeneralForecaster",
    "tasks.forecast.runtime": "forecast",
    "tasks.labels.data.tables": "read_labelled",
    "tasks.labels.model": "Classifier MultiLabelClassifier Regressor",
    "tasks.tag.data.span_files": "read_spans",
    "tasks.tag.data.tagged": "read_tagged",
    "tasks.tag.model": "Tagger",
    "tasks.language.data.messages": "read_messages",
    "tasks.language.model": "LanguageModel TransformerLanguageModel",
    "tasks.parse.data.trees": "read_trees",
    "tasks.parse.model": "Parser",
    "tasks.reply.data.replies": "read_conversations",
    "tasks.reply.model": "Replier",
    "tasks.seq2seq.model": "Ensemble Seq2Seq",
    "tasks.speech.data.audio": "read_audio",
    "tasks.speech.data.recordings": "read_recordings",
    "tasks.speech.model": "AttentionRecognizer CtcRecognizer EnrolledCommands Recognizer Whisper",
}
__getattr__, __all__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    modules = (module.name for module in pkgutil.iter_modules(__path__) if module.ispkg)
    return [*__all__, *modules]


register_with_keras()
