"""A column's cells as text, and as labels."""

import datetime
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from kseq.data.tables.cells import SPREADSHEET_ERROR, Unreadable, as_text

TRUTH = {"true": "1", "false": "0"}


class Cells:
    """A column as its distinct `values`, so that each is parsed once. `codes` places its cells."""

    def __init__(self, column: pd.Series) -> None:
        self.column = column
        self.codes, self.values = pd.factorize(column, use_na_sentinel=False)
        self.counts = np.bincount(self.codes, minlength=len(self.values))

    @cached_property
    def texts(self) -> pd.Index:
        """The values as trimmed text. A whole number is spelt alike whatever its type."""
        if isinstance(self.values.dtype, pd.StringDtype):
            return self.values.astype("str").fillna("").str.strip()
        values = self.values.astype(object).fillna("")
        texts = [str(v) if isinstance(v, datetime.datetime) else as_text(v) for v in values]
        return pd.Index(texts, dtype="str").str.strip()

    def are(self, kind: Any) -> np.ndarray:
        """Returns which values have a type, as a workbook's cells do. A text file's have none."""
        if self.values.dtype != object:
            return np.zeros(len(self.values), bool)
        typed = np.array([isinstance(value, kind) for value in self.values], bool)
        return np.asarray(typed & (self.texts != ""))

    def errors(self) -> np.ndarray:
        """Returns which values are a spreadsheet's errors, or formulas that it never calculated."""
        unreadable = self.are(Unreadable) & (self.texts != "#N/A")
        return np.asarray(unreadable | self.texts.str.fullmatch(SPREADSHEET_ERROR))

    def categories(self, fold_case: bool) -> pd.Categorical:
        """Returns the cells with spaces and accents in one form: macOS may store accents apart."""
        texts = pd.Series(self.texts).str.normalize("NFC").str.replace("\u00a0", " ")
        if fold_case:
            texts = texts.str.casefold().replace(TRUTH).where(texts != "")
        return pd.Categorical(texts).take(self.codes)

    def quote(self, value: int | np.integer) -> str:
        """Returns the first cell that has this one of the values, with its place."""
        place = place_of(self.column.index, int((self.codes == value).argmax()))
        return f"{place}: {self.column.name} {self.texts[value][:60]!r}"


def place_of(index: pd.Index, row: int) -> str:
    """Returns what a message calls a row: its line in a file, or its label in a DataFrame."""
    if list(index.names) == ["sheet", "line"]:
        return "sheet {}, line {}".format(*index[row])
    return f"{'line' if index.name == 'line' else 'row'} {index[row]}"
