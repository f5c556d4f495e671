"""Judge and describe models, whether they are Keras models or exported files."""

import importlib
from typing import TYPE_CHECKING, Any

from kseq.evaluation.describe import describe
from kseq.evaluation.seq2seq import evaluate_text
from kseq.evaluation.speech import evaluate_commands, evaluate_speech

if TYPE_CHECKING:
    from kseq.evaluation.backtesting import Backtest, backtest

__all__ = [
    "Backtest",
    "backtest",
    "describe",
    "evaluate_commands",
    "evaluate_speech",
    "evaluate_text",
]


def __getattr__(name: str) -> Any:
    # On first use, as a device that translates has no pandas.
    if name not in __all__:
        raise AttributeError(f"module 'kseq.evaluation' has no attribute {name!r}")
    return getattr(importlib.import_module("kseq.evaluation.backtesting"), name)
