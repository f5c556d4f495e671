"""The forecasting model."""

from kseq.tasks.forecast.model.forecaster import Forecaster
from kseq.tasks.forecast.model.general import GeneralForecaster

__all__ = ["Forecaster", "GeneralForecaster"]
