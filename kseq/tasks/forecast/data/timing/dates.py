"""Parsers for the common date formats.

Each returns seconds since 1970, with NaN for a value that does not fit its format.
"""

import datetime
import re
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd

DAY = 86_400
ORDERS = ("day-first", "month-first", "year-first")

_FILLER = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\b(of|at)\b")
_YEAR, _QUARTER = r"(?P<year>\d{4}|\d\d)", r"0?(?P<number>[1-4])"
_QUARTERS = (f"{_YEAR} q {_QUARTER}", f"q {_QUARTER} {_YEAR}", f"{_QUARTER} q {_YEAR}")
_UNIX = (6e8, 4.1e9)  # Seconds, from 1989 to 2099.
_SERIAL_DAYS = (20_000, 60_000)  # A spreadsheet's numbers for the days from 1954 to 2064.
_SERIAL_OF_1970 = 25_569


def normalize_date(date: str) -> str:
    """Returns a date as numbers and three-letter words separated by spaces.

    A quarter's number is replaced by its first month, so "q2 2024" becomes "2024 q 4". A date
    of only one part becomes "".
    """
    date = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", _FILLER.sub("", date))
    parts = re.findall(r"[0-9]+|[^\W\d_]+", re.sub("[年月日년월일]", " ", date))
    words = " ".join(part if part.isdigit() else part[:3] for part in parts)
    for pattern in _QUARTERS:
        if quarter := re.fullmatch(pattern, words):
            return f"{quarter['year']} q {3 * int(quarter['number']) - 2}"
    return words if len(parts) > 1 else ""


def _parse_text(formats: str, texts: pd.Index) -> np.ndarray:
    """Parses normalised dates with any of several `strptime` formats, separated by `|`."""
    return np.asarray(np.fmax.reduce([_parse_format(texts, fmt) for fmt in formats.split("|")]))


def _parse_digits(formats: str, numbers: np.ndarray) -> np.ndarray:
    """Parses numbers such as 20240131 with any of several `strptime` formats, separated by `|`."""
    seconds = np.full(len(numbers), np.nan)
    for fmt in formats.split("|"):
        width = len(datetime.date(2000, 1, 1).strftime(fmt))
        # A spreadsheet drops the zero before 01022024.
        fits = (numbers % 1 == 0) & (numbers >= 10 ** (width - 2)) & (numbers < 10**width)
        texts = pd.Index(numbers[fits].astype("int64")).astype("str").str.zfill(width)
        seconds[fits] = _parse_format(texts, fmt)
    return _within(seconds, -70 * 365.25 * DAY, _UNIX[1])  # From 1900.


def _parse_quarters(numbers: np.ndarray) -> np.ndarray:
    """Parses numbers made of a year and a quarter, such as 20241."""
    year, quarter = np.divmod(numbers, 10)
    first_month = np.where(np.isin(quarter, [1, 2, 3, 4]), 3 * quarter - 2, np.nan)
    return _parse_digits("%Y%m", 100 * year + first_month)


def _parse_text_quarters(texts: pd.Index) -> np.ndarray:
    """Parses normalised dates made of a year and a quarter, such as "2024 1"."""
    digits = texts.where(texts.str.fullmatch(r"[0-9]{4} [1-4]")).str.replace(" ", "")
    return _parse_quarters(digits.astype("float64").to_numpy())


def _parse_format(texts: pd.Index, fmt: str) -> np.ndarray:
    """Parses texts with one `strptime` format. A two-digit year is at most ten years from now."""
    if "%V" in fmt and "%u" not in fmt:  # A week stands for its Monday.
        texts, fmt = texts + " 1", f"{fmt} %u"
    dates = pd.to_datetime(texts, format=fmt, errors="coerce")
    if "%y" in fmt:
        too_late = dates.year > datetime.date.today().year + 10
        dates = dates.where(~too_late, dates - pd.DateOffset(years=100))
    return np.where(dates.isna(), np.nan, dates.as_unit("s").asi8)


def _within(numbers: np.ndarray, low: float, high: float) -> np.ndarray:
    """Returns `numbers` with NaN in place of those outside `[low, high)`."""
    return np.where((low <= numbers) & (numbers < high), numbers, np.nan)


Formats = Mapping[str, Callable[..., np.ndarray]]

TEXT_FORMATS: Formats = {
    "iso": partial(_parse_text, "%Y %m %d"),
    "day-first": partial(_parse_text, "%d %m %Y|%d %m %y"),
    "month-first": partial(_parse_text, "%m %d %Y|%m %d %y"),
    "year-first": partial(_parse_text, "%y %m %d"),
    "month-names": partial(_parse_text, "%d %b %Y|%b %d %Y|%Y %b %d|%d %b %y|%b %d %y"),
    "months": partial(_parse_text, "%Y %m|%m %Y|%Y m %m|%Y %b|%b %Y|%b %y|%Y q %m|%y q %m"),
    "weeks": partial(_parse_text, "%G w %V %u|%G w %V|%G %V|%V %G"),
    "quarters": _parse_text_quarters,
}
NUMBER_FORMATS: Formats = {
    "iso": partial(_parse_digits, "%Y%m%d|%Y%m%d%H|%Y%m%d%H%M|%Y%m%d%H%M%S"),
    "months": partial(_parse_digits, "%Y%m"),
    "weeks": partial(_parse_digits, "%G%V"),
    "quarters": _parse_quarters,
    "unix": lambda numbers: np.fmax(_within(numbers, *_UNIX), _within(numbers / 1000, *_UNIX)),
    "spreadsheet": lambda numbers: (_within(numbers, *_SERIAL_DAYS) - _SERIAL_OF_1970) * DAY,
    "day-first": partial(_parse_digits, "%d%m%y|%d%m%Y"),
    "month-first": partial(_parse_digits, "%m%d%y|%m%d%Y"),
    "year-first": partial(_parse_digits, "%y%m%d"),
    "steps": lambda numbers: np.where(numbers % 1 == 0, _within(numbers, -1e15, 1e15), np.nan),
}
