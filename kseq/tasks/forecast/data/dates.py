"""Read dates in each of the usual spellings, as seconds since 1970 with NaN for a misfit."""

import datetime
import re
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd

DAY = 86_400
ORDERS = ("day-first", "month-first", "year-first")

_NOISE = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\b(of|at)\b")
_UNIX = (6e8, 4.1e9)  # Seconds, from 1989 to 2099.
_SERIAL_DAYS = (20_000, 60_000)  # A spreadsheet's numbers for the days from 1954 to 2064.
_SERIAL_OF_1970 = 25_569


def as_words(date: str) -> str:
    """Returns numbers and three-letter words between spaces. A quarter gets its first month."""
    date = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", _NOISE.sub("", date))
    parts = re.findall(r"[0-9]+|[^\W\d_]+", re.sub("[年月日년월일]", " ", date))
    words = " ".join(part if part.isdigit() else part[:3] for part in parts)
    if found := re.fullmatch(r"(\d{4})? ?q (\d+) ?(\d{4})?", words):
        return f"{found[1] or found[3]} q {3 * int(found[2]) - 2}"
    return words if len(parts) > 1 else ""


def _words(formats: str, texts: pd.Index) -> np.ndarray:
    return np.asarray(np.fmax.reduce([_parse(texts, form) for form in formats.split("|")]))


def _digits(formats: str, numbers: np.ndarray) -> np.ndarray:
    seconds = np.full(len(numbers), np.nan)
    for form in formats.split("|"):
        width = len(datetime.date(2000, 1, 1).strftime(form))
        # A spreadsheet drops the zero before 01022024.
        fits = (numbers % 1 == 0) & (numbers >= 10 ** (width - 2)) & (numbers < 10**width)
        texts = pd.Index(numbers[fits].astype("int64")).astype("str").str.zfill(width)
        seconds[fits] = _parse(texts, form)
    return _within(seconds, -70 * 365.25 * DAY, _UNIX[1])  # From 1900.


def _quarters(numbers: np.ndarray) -> np.ndarray:
    """Reads a year and a quarter's number, as in 20241."""
    year, quarter = np.divmod(numbers, 10)
    first_month = np.where(np.isin(quarter, [1, 2, 3, 4]), 3 * quarter - 2, np.nan)
    return _digits("%Y%m", 100 * year + first_month)


def _quarters_in_words(texts: pd.Index) -> np.ndarray:
    digits = texts.where(texts.str.fullmatch(r"[0-9]{4} [1-4]")).str.replace(" ", "")
    return _quarters(digits.astype("float64").to_numpy())


def _parse(texts: pd.Index, form: str) -> np.ndarray:
    if "%V" in form and "%u" not in form:  # A week stands for its Monday.
        texts, form = texts + " 1", f"{form} %u"
    dates = pd.to_datetime(texts, format=form, errors="coerce")
    if "%y" in form:
        too_late = dates.year > datetime.date.today().year + 10
        dates = dates.where(~too_late, dates - pd.DateOffset(years=100))
    return np.where(dates.isna(), np.nan, dates.as_unit("s").asi8)


def _within(numbers: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.where((low <= numbers) & (numbers < high), numbers, np.nan)


Formats = Mapping[str, Callable[..., np.ndarray]]

OF_WORDS: Formats = {
    "iso": partial(_words, "%Y %m %d"),
    "day-first": partial(_words, "%d %m %Y|%d %m %y"),
    "month-first": partial(_words, "%m %d %Y|%m %d %y"),
    "year-first": partial(_words, "%y %m %d"),
    "month-names": partial(_words, "%d %b %Y|%b %d %Y|%Y %b %d|%d %b %y|%b %d %y"),
    "months": partial(_words, "%Y %m|%m %Y|%Y m %m|%Y %b|%b %Y|%b %y|%Y q %m"),
    "weeks": partial(_words, "%G w %V %u|%G w %V|%G %V|%V %G"),
    "quarters": _quarters_in_words,
}
OF_NUMBERS: Formats = {
    "iso": partial(_digits, "%Y%m%d|%Y%m%d%H|%Y%m%d%H%M|%Y%m%d%H%M%S"),
    "months": partial(_digits, "%Y%m"),
    "weeks": partial(_digits, "%G%V"),
    "quarters": _quarters,
    "unix": lambda numbers: np.fmax(_within(numbers, *_UNIX), _within(numbers / 1000, *_UNIX)),
    "spreadsheet": lambda numbers: (_within(numbers, *_SERIAL_DAYS) - _SERIAL_OF_1970) * DAY,
    "day-first": partial(_digits, "%d%m%y|%d%m%Y"),
    "month-first": partial(_digits, "%m%d%y|%m%d%Y"),
    "year-first": partial(_digits, "%y%m%d"),
    "steps": lambda numbers: np.where(numbers % 1 == 0, _within(numbers, -1e15, 1e15), np.nan),
}
