"""Scores of outputs against references. Nothing here imports Keras."""

from kseq.metrics.brackets import BracketScores, bracket_scores
from kseq.metrics.calibration import Reliability
from kseq.metrics.forecast import ForecastScores, forecast_scores
from kseq.metrics.labels import LabelScores, label_scores, multi_label_scores, span_f1
from kseq.metrics.numbers import NumberScores, number_scores
from kseq.metrics.text import TextScores, text_scores

__all__ = [
    "BracketScores",
    "ForecastScores",
    "LabelScores",
    "NumberScores",
    "Reliability",
    "TextScores",
    "bracket_scores",
    "forecast_scores",
    "label_scores",
    "multi_label_scores",
    "number_scores",
    "span_f1",
    "text_scores",
]
