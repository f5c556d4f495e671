"""Users' tables on their way into and out of a forecaster.

A file becomes a table (`table`), its cells are parsed (`rows`), and each series is laid on a grid
of steps (`panel`), from which windows are cut. `Schema` is what a model knows of all this.
"""

from kseq.data.series.columns import Columns
from kseq.data.series.forecast import Forecast
from kseq.data.series.frequency import Frequency
from kseq.data.series.schema import Schema
from kseq.data.series.table import read_table

__all__ = ["Columns", "Forecast", "Frequency", "Schema", "read_table"]
