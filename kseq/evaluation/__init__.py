"""Judge and describe models, whether they are Keras models or exported files."""

import importlib
from typing import TYPE_CHECKING, Any

from kseq.evaluation.description import describe
from kseq.evaluation.replies import evaluate_replies
from kseq.evaluation.seq2seq import evaluate_text
from kseq.evaluation.speech import evaluate_commands, evaluate_speech

if TYPE_CHECKING:
    from kseq.evaluation.backtesting import Backtest, backtest
    from kseq.evaluation.diagnosis import Diagnosis, diagnose
    from kseq.evaluation.labels import evaluate_labels
    from kseq.evaluation.writers import evaluate_captions, evaluate_trees

__all__ = [
    "Backtest",
    "Diagnosis",
    "backtest",
    "describe",
    "diagnose",
    "evaluate_captions",
    "evaluate_commands",
    "evaluate_labels",
    "evaluate_replies",
    "evaluate_speech",
    "evaluate_text",
    "evaluate_trees",
]


def __getattr__(name: str) -> Any:
    # On first use, as a device has neither pandas nor the libraries of scores.
    if name not in __all__:
        raise AttributeError(f"module 'kseq.evaluation' has no attribute {name!r}")
    homes = {"backtest": "backtesting", "evaluate_labels": "labels"}
    homes |= {"evaluate_captions": "writers", "evaluate_trees": "writers"}
    module = homes.get(name.lower(), "diagnosis")
    return getattr(importlib.import_module(f"kseq.evaluation.{module}"), name)
