"""The forecasting model."""

from kseq.tasks.forecast.model.forecaster import Forecaster

__all__ = ["Forecaster"]
