"""`kseq.data.series.Forecast`, the public name of a forecaster's result."""

from typing import TYPE_CHECKING

from kseq._lazy import lazy_names

if TYPE_CHECKING:
    from kseq.tasks.forecast.data.forecast import Forecast as Forecast

__getattr__, __all__ = lazy_names(__name__, {"tasks.forecast.data.forecast": "Forecast"})
