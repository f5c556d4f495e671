"""The one reader of every task's tables, in CSV, TSV, xlsx and Parquet.

A format (`delimited`, `workbook`, `parquet`) gives the raw rows of a `Sheet`. A `Table` is the
part of a sheet between its header and its footnotes. A `TableFile` finds the tables that have the
columns which a task asks for. What the cells mean is the task's business.
"""

from kseq.data.tables.cells import UsualColumns, find_name, plain_name
from kseq.data.tables.file import Row, TableFile, cells_by_line, has_table_suffix

__all__ = [
    "Row",
    "TableFile",
    "UsualColumns",
    "cells_by_line",
    "find_name",
    "has_table_suffix",
    "plain_name",
]
