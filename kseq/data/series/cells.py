"""Read a column's cells as numbers or as labels."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

LARGEST = 1e30
"""Of a number. Sums of larger ones would overflow float32."""

_MISSING = ["", "-", "na", "n/a", "#n/a", "nan", "null", "none"]
_TRUTH = {"true": "1", "false": "0"}
_SPACES = " \u00a0\u202f\u2009'\u2019"  # These can only be thousands marks.
_OTHER_MARK = {".": ",", ",": "."}


def as_text(column: pd.Series) -> pd.Series:
    """Trimmed text, "" where there is none. A whole number is spelt alike whatever its type."""
    if not isinstance(column.dtype, pd.StringDtype):
        codes, values = pd.factorize(column)
        whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
        column = pd.Series(pd.array([*map(str, whole), ""], "str").take(codes))
    return column.fillna("").str.strip().reset_index(drop=True)


def as_composed(column: pd.Series) -> pd.Series:
    """`as_text` with accents in one form: macOS may store a letter and its accent apart."""
    codes, texts = pd.factorize(as_text(column))
    return pd.Series(texts.str.normalize("NFC").take(codes), dtype="str")


def is_blank(column: pd.Series) -> np.ndarray:
    is_text = pd.api.types.is_string_dtype(column.dtype)
    return np.asarray(as_text(column) == "" if is_text else column.isna())


def parse_labels(column: pd.Series) -> pd.Categorical:
    """Categories, whatever their letter case."""
    text = as_composed(column).str.casefold().replace(_TRUTH)
    return pd.Categorical(text.where(text != ""))


def is_labels(column: pd.Series) -> bool:
    """Whether a column holds categories, rather than numbers with a few mistakes among them."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if pd.api.types.is_numeric_dtype(column):
        return False
    text = _number_text(column)
    return bool((~text.dropna().str.match(r"[-+(]?[.,]?\d[^a-df-z]*$")).mean() > 0.5)


def parse_numbers(
    columns: Mapping[str, pd.Series], spelling: Mapping[Any, Any]
) -> dict[str, np.ndarray]:
    """Each column as floats: NaN for an empty cell, and infinity for one that is no number.

    `spelling` is a table's `attrs`. A column whose decimal mark is unclear follows the others.
    """
    numbers, texts = {}, {}
    for name, column in columns.items():
        if pd.api.types.is_numeric_dtype(column):
            numbers[name] = column.to_numpy("float64", na_value=np.nan)
        else:
            texts[name] = _number_text(column)
    fits = {name: {mark: _fit(text, mark) for mark in ".,"} for name, text in texts.items()}
    marks = {name: _evident_mark(fit) for name, fit in fits.items()}
    evident = set(marks.values()) - {None}
    for name, text in texts.items():
        mark = spelling.get("decimal") or marks[name]
        if mark is None and pd.api.types.is_object_dtype(columns[name]):  # Typed cells, mostly.
            mark = "." if any(isinstance(cell, float | Decimal) for cell in columns[name]) else None
        if mark is None and len(evident) == 1:
            (mark,) = evident
        mark = mark or _likely_mark(name, text[fits[name]["."]], spelling.get("separator"))
        plain = text.where(fits[name][mark]).str.replace(
            f"[{_OTHER_MARK[mark]}{_SPACES}]", "", regex=True
        )
        values = plain.str.replace(",", ".").astype("float64").to_numpy()
        numbers[name] = np.where(text.notna() & ~fits[name][mark], np.inf, values)
    return {name: np.where(abs(one) > LARGEST, np.inf, one) for name, one in numbers.items()}


def _number_text(column: pd.Series) -> pd.Series:
    text = as_text(column).str.lower().replace(_TRUTH).str.replace("\N{MINUS SIGN}", "-")
    text = text.str.replace(f"^[$€£¥₹][{_SPACES}]*-$", "0", regex=True)  # An accountant's zero.
    text = text.str.replace(f"[{_SPACES}]*[$€£¥₹][{_SPACES}]*", "", regex=True)
    text = text.str.replace(r"^\((.+)\)$", r"-\1", regex=True)  # And minus.
    text = text.str.replace(r"^([0-9.,]+)-$", r"-\1", regex=True)
    return text.where(~text.isin(_MISSING))


def _fit(text: pd.Series, mark: str) -> np.ndarray:
    """Which cells are numbers, if `mark` is the decimal mark."""
    gap = f"[{_OTHER_MARK[mark]}{_SPACES}]"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{2,3}})*{gap}[0-9]{{3}})"
    number = rf"[-+]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[-+]?[0-9]+)?"
    return np.asarray(text.str.fullmatch(number, na=False))


def _evident_mark(fits: Mapping[str, np.ndarray]) -> str | None:
    points, commas = (fits["."] & ~fits[","]).sum(), (fits[","] & ~fits["."]).sum()
    return None if not points and not commas else "." if points >= commas else ","


def _likely_mark(name: str, numbers: pd.Series, separator: str | None) -> str:
    """For a column in which every mark, as in 1,234, could be either kind."""
    marked = numbers[numbers.str.contains("[.,]")]
    if marked.empty:
        return "."
    mark = "," if "," in marked.iloc[0] else "."
    hundreds = numbers.str.fullmatch(r"[-+]?[0-9]{3}").any()
    if separator == "," or (mark == "." and separator != ";" and not hundreds):
        return "."
    if hundreds and marked.str.endswith("0").any():
        return _OTHER_MARK[mark]  # Who writes 985 and 1.230 is not writing decimals.
    raise ValueError(
        f"In the column {name}, {marked.iloc[0]} may have a decimal mark or a thousands mark. "
        "Give --decimal . or --decimal , (in Python, to kseq.read_table)."
    )
