"""One `keras.Model` for each task."""

from kseq.models.base import TaskModel
from kseq.models.forecaster import Forecaster
from kseq.models.loading import load_model
from kseq.models.seq2seq import Seq2Seq

__all__ = ["Forecaster", "Seq2Seq", "TaskModel", "load_model"]
