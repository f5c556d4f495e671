"""Scores of outputs against references. Nothing here imports Keras."""

from kseq.metrics.forecast import ForecastScores, forecast_scores
from kseq.metrics.text import TextScores, text_scores

__all__ = ["ForecastScores", "TextScores", "forecast_scores", "text_scores"]
