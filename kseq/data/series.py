"""The public names of a forecaster's results: `Forecast`, `Explanation` and `Anomalies`."""

from typing import TYPE_CHECKING

from kseq._lazy import lazy_names

if TYPE_CHECKING:
    from kseq.tasks.forecast.data.results.anomalies import Anomalies as Anomalies
    from kseq.tasks.forecast.data.results.explanation import Explanation as Explanation
    from kseq.tasks.forecast.data.results.forecast import Forecast as Forecast

_HOMES = {
    "tasks.forecast.data.results.anomalies": "Anomalies",
    "tasks.forecast.data.results.explanation": "Explanation",
    "tasks.forecast.data.results.forecast": "Forecast",
}
__getattr__, __all__ = lazy_names(__name__, _HOMES)
