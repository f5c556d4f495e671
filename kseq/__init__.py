"""Train a sequence model with `model.fit`; ship it as one `.tflite` file.

Everything is imported on first use, so that `kseq.runtime` works without Keras.
"""

import importlib
from typing import TYPE_CHECKING, Any

from kseq._registration import register_with_keras

if TYPE_CHECKING:
    from kseq.data import (
        IncompleteError,
        PairFiles,
        SpecialIds,
        Tokenizer,
        read_captions,
        read_conversations,
        read_image,
        read_labelled,
        read_lines,
        read_pairs,
        read_tagged,
        read_trees,
    )
    from kseq.data.series import read_table
    from kseq.data.speech import read_audio, read_recordings
    from kseq.models import (
        AttentionRecognizer,
        Captioner,
        Classifier,
        CtcRecognizer,
        Ensemble,
        Forecaster,
        LanguageModel,
        Parser,
        Recognizer,
        Replier,
        Seq2Seq,
        Tagger,
        Whisper,
        load_model,
    )
    from kseq.pretrained import import_model

__version__ = "0.1.0"
__all__ = [
    "AttentionRecognizer",
    "Captioner",
    "Classifier",
    "CtcRecognizer",
    "Ensemble",
    "Forecaster",
    "IncompleteError",
    "LanguageModel",
    "PairFiles",
    "Parser",
    "Recognizer",
    "Replier",
    "Seq2Seq",
    "SpecialIds",
    "Tagger",
    "Tokenizer",
    "Whisper",
    "import_model",
    "load_model",
    "read_audio",
    "read_captions",
    "read_conversations",
    "read_image",
    "read_labelled",
    "read_lines",
    "read_pairs",
    "read_recordings",
    "read_table",
    "read_tagged",
    "read_trees",
]

_HOMES = {
    "AttentionRecognizer": "models",
    "Captioner": "models",
    "Classifier": "models",
    "CtcRecognizer": "models",
    "Ensemble": "models",
    "Forecaster": "models",
    "IncompleteError": "data",
    "LanguageModel": "models",
    "PairFiles": "data",
    "Parser": "models",
    "Recognizer": "models",
    "Replier": "models",
    "Seq2Seq": "models",
    "SpecialIds": "data",
    "Tagger": "models",
    "Tokenizer": "data",
    "Whisper": "models",
    "import_model": "pretrained",
    "load_model": "models",
    "read_audio": "data.speech",
    "read_captions": "data",
    "read_conversations": "data",
    "read_image": "data",
    "read_labelled": "data",
    "read_lines": "data",
    "read_pairs": "data",
    "read_recordings": "data.speech",
    "read_table": "data.series",
    "read_tagged": "data",
    "read_trees": "data",
}
_PACKAGES = (
    "calibration",
    "data",
    "evaluation",
    "export",
    "layers",
    "metrics",
    "models",
    "networks",
    "objectives",
    "pretrained",
    "runtime",
    "search",
    "testing",
    "training",
)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"kseq.{_HOMES[name]}"), name)
    if name in _PACKAGES:
        return importlib.import_module(f"kseq.{name}")
    raise AttributeError(f"module 'kseq' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]


register_with_keras()
