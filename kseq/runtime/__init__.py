"""Run an exported `.tflite` file. Nothing here imports Keras or TensorFlow."""

import importlib
from typing import TYPE_CHECKING, Any

from kseq.data.files import PathLike
from kseq.runtime.file import ModelFile

if TYPE_CHECKING:
    from kseq.runtime.forecaster import Forecaster
    from kseq.runtime.seq2seq import Seq2Seq

__all__ = ["Forecaster", "ModelFile", "Seq2Seq", "load"]

_TASKS = {"seq2seq": "Seq2Seq", "forecast": "Forecaster"}


def load(path: PathLike, threads: int = 1) -> Any:
    """The model in a file that `kseq.export.to_tflite` wrote, to run on `threads` CPU threads."""
    file = ModelFile(path, threads)
    task = file.manifest["task"]
    if task not in _TASKS:
        raise ValueError(f"{path} is for {task!r}, a task that this kseq lacks. Upgrade kseq.")
    return __getattr__(_TASKS[task])(file)


def __getattr__(name: str) -> Any:
    # On first use, so that a translator does not pay for pandas.
    if name not in _TASKS.values():
        raise AttributeError(f"module 'kseq.runtime' has no attribute {name!r}")
    return getattr(importlib.import_module(f"kseq.runtime.{name.lower()}"), name)
