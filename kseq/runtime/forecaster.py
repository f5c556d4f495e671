"""`kseq.runtime.forecaster.Stream`, the public name of an exported forecaster's stream."""

from typing import TYPE_CHECKING

from kseq._lazy import lazy_names

if TYPE_CHECKING:
    from kseq.tasks.forecast.stream import Stream as Stream

_HOMES = {"tasks.forecast.stream": "Stream"}
__getattr__, __all__ = lazy_names(__name__, _HOMES)
