"""The public names of a forecaster's results: `Forecast`, `Explanation` and `Anomalies`."""

from typing import TYPE_CHECKING

from kseq._lazy import lazy_names

if TYPE_CHECKING:
    from kseq.tasks.forecast.data.anomalies import Anomalies as Anomalies
    from kseq.tasks.forecast.data.explanation import Explanation as Explanation
    from kseq.tasks.forecast.data.forecast import Forecast as Forecast

_HOMES = {
    "tasks.forecast.data.anomalies": "Anomalies",
    "tasks.forecast.data.explanation": "Explanation",
    "tasks.forecast.data.forecast": "Forecast",
}
__getattr__, __all__ = lazy_names(__name__, _HOMES)
