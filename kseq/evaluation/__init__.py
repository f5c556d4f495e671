"""Scores and describes models, whether they are Keras models or exported files."""

from typing import TYPE_CHECKING

from kseq._lazy import lazy_names

if TYPE_CHECKING:
    from kseq.evaluation.description import describe as describe
    from kseq.tasks.caption.evaluation import evaluate_captions as evaluate_captions
    from kseq.tasks.forecast.evaluation.backtesting import Backtest as Backtest
    from kseq.tasks.forecast.evaluation.backtesting import backtest as backtest
    from kseq.tasks.labels.evaluation import evaluate_labels as evaluate_labels
    from kseq.tasks.labels.evaluation import evaluate_numbers as evaluate_numbers
    from kseq.tasks.parse.evaluation import evaluate_trees as evaluate_trees
    from kseq.tasks.reply.evaluation import evaluate_replies as evaluate_replies
    from kseq.tasks.seq2seq.evaluation.diagnosis import Diagnosis as Diagnosis
    from kseq.tasks.seq2seq.evaluation.diagnosis import diagnose as diagnose
    from kseq.tasks.seq2seq.evaluation.scores import evaluate_text as evaluate_text
    from kseq.tasks.speech.evaluation import evaluate_commands as evaluate_commands
    from kseq.tasks.speech.evaluation import evaluate_speech as evaluate_speech

_HOMES = {
    "evaluation.description": "describe",
    "tasks.caption.evaluation": "evaluate_captions",
    "tasks.forecast.evaluation.backtesting": "Backtest backtest",
    "tasks.labels.evaluation": "evaluate_labels evaluate_numbers",
    "tasks.parse.evaluation": "evaluate_trees",
    "tasks.reply.evaluation": "evaluate_replies",
    "tasks.seq2seq.evaluation.diagnosis": "Diagnosis diagnose",
    "tasks.seq2seq.evaluation.scores": "evaluate_text",
    "tasks.speech.evaluation": "evaluate_commands evaluate_speech",
}
__getattr__, __all__ = lazy_names(__name__, _HOMES)
