"""The table reader that all tasks share, for CSV, TSV, xlsx and Parquet files.

Each format (`delimited`, `workbook`, `parquet`) provides the raw rows of a `Sheet`. A `Table` is
the part of a sheet between its header and its footnotes. A `TableFile` finds the tables that have
the columns which a task asks for. Interpreting the cells is left to the task.
"""

from kseq.data.tables.cells import TrainingColumns, find_column_index, normalize_column_name
from kseq.data.tables.file import Row, TableFile, cells_by_line, has_table_suffix

__all__ = [
    "Row",
    "TableFile",
    "TrainingColumns",
    "cells_by_line",
    "find_column_index",
    "has_table_suffix",
    "normalize_column_name",
]
