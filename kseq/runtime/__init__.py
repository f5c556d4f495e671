"""Run an exported `.tflite` file. Nothing here imports Keras or TensorFlow."""

from kseq.data.files import PathLike
from kseq.runtime.file import ModelFile
from kseq.runtime.seq2seq import Seq2Seq

__all__ = ["ModelFile", "Seq2Seq", "load"]

_TASKS = {"seq2seq": Seq2Seq}


def load(path: PathLike, threads: int = 1) -> Seq2Seq:
    """The model in a file that `kseq.export.to_tflite` wrote, to run on `threads` CPU threads."""
    file = ModelFile(path, threads)
    task = file.manifest["task"]
    if task not in _TASKS:
        raise ValueError(f"{path} is for {task!r}, a task that this kseq lacks. Upgrade kseq.")
    return _TASKS[task](file)
