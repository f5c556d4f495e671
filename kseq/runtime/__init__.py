"""Run an exported `.tflite` file. Nothing here imports Keras or TensorFlow.

A file runs one input at a time. Its `predict` takes Keras's `batch_size` and `verbose` and ignores
them, so that one script serves both kinds of model.
"""

import importlib
from typing import TYPE_CHECKING, Any

from kseq.data.files import PathLike
from kseq.runtime.file import ModelFile

if TYPE_CHECKING:
    from kseq.runtime.forecaster import Forecaster
    from kseq.runtime.keras_model import KerasModel
    from kseq.runtime.labellers import Classifier, Tagger
    from kseq.runtime.language_model import LanguageModel
    from kseq.runtime.replier import Replier
    from kseq.runtime.seq2seq import Seq2Seq
    from kseq.runtime.speech import AttentionRecognizer, CtcRecognizer, Whisper
    from kseq.runtime.writers import Captioner, Parser

__all__ = [
    "AttentionRecognizer",
    "Captioner",
    "Classifier",
    "CtcRecognizer",
    "Forecaster",
    "KerasModel",
    "LanguageModel",
    "ModelFile",
    "Parser",
    "Replier",
    "Seq2Seq",
    "Tagger",
    "Whisper",
    "load",
]

_TASKS = {
    "seq2seq": ("seq2seq", "Seq2Seq"),
    "reply": ("replier", "Replier"),
    "classify": ("labellers", "Classifier"),
    "tag": ("labellers", "Tagger"),
    "lm": ("language_model", "LanguageModel"),
    "parse": ("writers", "Parser"),
    "caption": ("writers", "Captioner"),
    "forecast": ("forecaster", "Forecaster"),
    "speech_ctc": ("speech", "CtcRecognizer"),
    "speech_attention": ("speech", "AttentionRecognizer"),
    "whisper": ("speech", "Whisper"),
    "keras": ("keras_model", "KerasModel"),
}
_MODULES = {name: module for module, name in _TASKS.values()}


def load(path: PathLike, threads: int = 1) -> Any:
    """The model in a file that `kseq.export.to_tflite` wrote, to run on `threads` CPU threads."""
    file = ModelFile(path, threads)
    task = file.manifest["task"]
    if task not in _TASKS:
        raise ValueError(f"{path} is for {task!r}, a task that this kseq lacks. Upgrade kseq.")
    return __getattr__(_TASKS[task][1])(file)


def __getattr__(name: str) -> Any:
    # On first use, so that a translator does not pay for pandas.
    if name not in _MODULES:
        raise AttributeError(f"module 'kseq.runtime' has no attribute {name!r}")
    return getattr(importlib.import_module(f"kseq.runtime.{_MODULES[name]}"), name)
