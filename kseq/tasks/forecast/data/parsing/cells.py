"""Converts a column's cells to text and to category labels."""

import datetime
from functools import cached_property

import numpy as np
import pandas as pd

from kseq.data.tables.cells import SPREADSHEET_ERROR, UnreadableCell, as_text

BOOLEANS = {"true": "1", "false": "0"}


class Cells:
    """A column stored as its distinct values, so that each value is parsed only once.

    Attributes:
        column: The original column.
        values: The distinct values.
        codes: The index in `values` of each cell.
        counts: The number of cells that have each value.
    """

    def __init__(self, column: pd.Series) -> None:
        self.column = column
        self.codes, self.values = pd.factorize(column, use_na_sentinel=False)
        self.counts = np.bincount(self.codes, minlength=len(self.values))

    @cached_property
    def texts(self) -> pd.Index:
        """The distinct values as stripped text. A whole number looks the same in any type."""
        if isinstance(self.values.dtype, pd.StringDtype):
            return self.values.astype("str").fillna("").str.strip()
        values = self.values.astype(object).fillna("")
        texts = [str(v) if isinstance(v, datetime.datetime) else as_text(v) for v in values]
        return pd.Index(texts, dtype="str").str.strip()

    def has_type(self, kind: type) -> np.ndarray:
        """Returns a mask of the non-empty values of type `kind`, in a column of mixed types.

        Only such columns, like those of a workbook, have typed cells. A text file's have none.
        """
        if self.values.dtype != object:
            return np.zeros(len(self.values), bool)
        typed = np.array([isinstance(value, kind) for value in self.values], bool)
        return np.asarray(typed & (self.texts != ""))

    def errors(self) -> np.ndarray:
        """Returns a mask of the values that are spreadsheet errors or uncalculated formulas.

        `#N/A` is not among them, because in a time series it marks a missing value.
        """
        unreadable = self.has_type(UnreadableCell) & (self.texts != "#N/A")
        return np.asarray(unreadable | self.texts.str.fullmatch(SPREADSHEET_ERROR))

    def categories(self, fold_case: bool) -> pd.Categorical:
        """Returns the cells as labels, with no-break spaces and accents normalised.

        macOS may store accents as separate characters. With `fold_case`, labels are also
        case-folded, true and false become 1 and 0, and empty cells become missing.
        """
        texts = pd.Series(self.texts).str.normalize("NFC").str.replace("\u00a0", " ")
        if fold_case:
            texts = texts.str.casefold().replace(BOOLEANS).where(texts != "")
        return pd.Categorical(texts).take(self.codes)

    def cite(self, index: int | np.integer) -> str:
        """Returns the location and text of the first cell that holds `values[index]`."""
        location = row_location(self.column.index, int((self.codes == index).argmax()))
        return f"{location}: {self.column.name} {self.texts[index][:60]!r}"


def row_location(index: pd.Index, row: int) -> str:
    """Returns how messages refer to a row: by its line in a file, or its label in a DataFrame."""
    if list(index.names) == ["sheet", "line"]:
        return "sheet {}, line {}".format(*index[row])
    return f"{'line' if index.name == 'line' else 'row'} {index[row]}"
