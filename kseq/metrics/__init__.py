"""Scores of outputs against references. Nothing here imports Keras."""

from kseq.metrics.text import TextScores, text_scores

__all__ = ["TextScores", "text_scores"]
