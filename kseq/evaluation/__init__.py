"""Judge and describe models, whether they are Keras models or exported files."""

from kseq.evaluation.describe import describe
from kseq.evaluation.seq2seq import evaluate_text

__all__ = ["describe", "evaluate_text"]
