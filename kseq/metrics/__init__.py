"""Scores of outputs against references. Nothing here imports Keras."""

from kseq.metrics.calibration import Reliability
from kseq.metrics.forecast import ForecastScores, forecast_scores
from kseq.metrics.text import TextScores, text_scores

__all__ = ["ForecastScores", "Reliability", "TextScores", "forecast_scores", "text_scores"]
