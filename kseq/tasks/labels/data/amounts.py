"""A regressor's numbers: reading them from cells, and writing them as text in a file."""

import math
import re
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from kseq.text import ops
from kseq.text.ops import Tensor
from kseq.text.unicode import append_end
from kseq.text.vectors import as_int, gather, where_true

_MAX_MAGNITUDE = 1e15  # A squared error of larger numbers would overflow float32.
_DIGITS = 9  # Those that fit in int32.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_GROUPED = r"[-+]?[1-9]\d{{0,2}}({0}\d{{3}})+({1}\d+)?"


def as_amount(value: Any, line: int) -> float:
    """Returns a target as a float, or raises `ValueError` unless it is a number of a usual size."""
    number = (
        value.item() if isinstance(value, np.ndarray | np.generic) and value.size == 1 else value
    )
    if not (isinstance(number, Real) and abs(float(number)) < _MAX_MAGNITUDE):
        raise ValueError(f"Line {line}: expected a number below 1e15, not {value!r:.60}.")
    return float(number)


def parse_amounts(cells: Sequence[str], locations: Sequence[str]) -> list[float]:
    """Parses a column of numbers, which have either a decimal point or a decimal comma.

    >>> parse_amounts(["3,5", "1.200", "4"], "abc")
    [3.5, 1200.0, 4.0]

    Raises:
        ValueError: If a cell is no number, or commas could be either kind of mark.
    """
    with_points = [_parse(cell, ".", ",") for cell in cells]
    with_commas = [_parse(cell, ",", ".") for cell in cells]
    fitting = [column for column in (with_points, with_commas) if not any(map(math.isnan, column))]
    if not fitting:
        column = min(with_points, with_commas, key=lambda column: sum(map(math.isnan, column)))
        row = [*map(math.isnan, column)].index(True)
        raise ValueError(f"{locations[row]}: {cells[row]!r} is not a number like the others.")
    if len(fitting) == 2 and "," in "".join(cells):
        row = ["," in cell for cell in cells].index(True)
        raise ValueError(
            f"{locations[row]}: {cells[row]} could have a decimal comma or a thousands mark. "
            "Save the numbers with a decimal point, and no other mark."
        )
    return fitting[0]


def _parse(cell: str, decimal_mark: str, thousands_mark: str) -> float:
    """Returns the number in a cell that has these marks, or NaN."""
    text = "".join(cell.replace("\N{MINUS SIGN}", "-").split())
    if re.fullmatch(_GROUPED.format(re.escape(thousands_mark), re.escape(decimal_mark)), text):
        text = text.replace(thousands_mark, "")
    is_number = thousands_mark not in text and _NUMBER.fullmatch(text := text.replace(",", "."))
    return float(text) if is_number else math.nan


def longest_amount(decimals: int) -> int:
    """Returns the most bytes that `amount_as_text` gives."""
    return _DIGITS + abs(decimals) + 3


def amount_as_text(value: Tensor, decimals: int) -> Tensor:
    """Returns the bytes of a number with so many decimal places, followed by `END`.

    >>> bytes(amount_as_text(np.float32(-0.256), 2)[:-1].tolist())
    b'-0.26'
    """
    scaled = ops.minimum(ops.abs(value) * np.float32(10.0**decimals), np.float32(9.9e8))
    whole = as_int(ops.round(scaled))
    # The powers of ten in `whole` that are written, from the left. Those beyond it give zeros.
    places = np.arange(max(_DIGITS - 1, decimals), min(0, decimals) - 1, -1)
    powers = (10 ** np.clip(places, 0, _DIGITS)).astype("int32")
    digits = whole // powers % 10 * (places >= 0).astype("int32") + ord("0")
    is_shown = ops.maximum(as_int(whole >= powers), (places <= decimals).astype("int32"))
    point = int((places >= decimals).sum())
    marks = np.array([ord("-"), ord(".")], "int32")
    is_negative = ops.reshape(as_int((value < 0) & (whole > 0)), (1,))
    text = ops.concatenate([marks[:1], digits[:point], marks[1:], digits[point:]])
    has_point = np.array([decimals > 0], "int32")
    shown = ops.concatenate([is_negative, is_shown[:point], has_point, is_shown[point:]])
    return gather(append_end(text), where_true(append_end(shown, 1) > 0))
