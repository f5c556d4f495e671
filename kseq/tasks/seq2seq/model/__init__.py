"""The encoder-decoder model, and ensembles of it."""

from kseq.tasks.seq2seq.model.ensemble import Ensemble
from kseq.tasks.seq2seq.model.seq2seq import Seq2Seq

__all__ = ["Ensemble", "Seq2Seq"]
