"""Read dates in the usual spellings. A whole column settles the order of day and month."""

import datetime
import itertools
import re
from collections.abc import Sequence

import numpy as np

_ORDERS = {
    "day": ("%d %m %Y", "%d %m %y"),
    "month": ("%m %d %Y", "%m %d %y"),
    "year": ("%y %m %d",),
}
_PLAIN = (
    *("%Y %m %d", "%Y %m", "%m %Y", "%Y m %m", "%G w %V %u", "%Y %b %d", "%Y %b"),
    *("%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y", "%b %Y", "%b %y"),
)
_NOISE = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\b(of|at)\b")


def parse_dates(texts: Sequence[str], column: str, day_first: bool | None) -> np.ndarray:
    """Each distinct text as a `datetime64[D]`, or NaT."""
    words = [_words(text) for text in texts]
    _check_for_years(words, texts, column)
    plain = _read(words, _PLAIN)
    rest = [text if np.isnat(date) else "" for text, date in zip(words, plain, strict=True)]
    orders = list(_ORDERS) if day_first is None else ["day" if day_first else "month"]
    readings = {
        order: np.where(np.isnat(plain), _read(rest, _ORDERS[order]), plain) for order in orders
    }
    fewest = min(np.isnat(dates).sum() for order, dates in readings.items() if order != "year")
    readings = {
        order: dates for order, dates in readings.items() if np.isnat(dates).sum() <= fewest
    }
    # Monthly data on the 1st reads either way, but only one way is a regular series.
    regular = [order for order, dates in readings.items() if _is_regular(dates)]
    if len(regular) == 1:
        return readings[regular[0]]
    # Days that are taken for years scatter a series over decades.
    if min(reversed(readings), key=lambda order: _span(readings[order])) != "year":
        readings.pop("year", None)
    if "day" in readings and any(re.match(r"\d\d?\.\d", text) for text in texts):
        readings.pop("month", None)  # Those who write dots put the day first.
    first, *others = readings.values()
    for other in others:
        if len(unclear := np.flatnonzero(first.view("int64") != other.view("int64"))):
            raise ValueError(
                f"In the column {column}, {texts[unclear[0]]} may have its day or its month first, "
                "and no other date settles it. Give --day-first or --month-first (in Python, "
                "day_first to kseq.read_table), or write dates as 2024-01-31."
            )
    return first


def _check_for_years(words: Sequence[str], texts: Sequence[str], column: str) -> None:
    """Jan 01 and Feb 01 are months, but Jan 01 and Jan 02 are days of an unknown year."""
    months = [text[:3] for text in words if re.fullmatch(r"[a-z]{3} ([0-2]\d|3[01])", text)]
    if 2 * sum(one == other for one, other in itertools.pairwise(months)) > max(1, len(words) - 1):
        raise ValueError(f"In the column {column}, dates such as {texts[0]} need a year.")


def _words(text: str) -> str:
    """Numbers and three-letter words between spaces, with quarters as months."""
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", _NOISE.sub("", text.lower()))
    parts = re.findall(r"[0-9]+|[^\W\d_]+", re.sub("[年月日년월일]", " ", text))
    words = " ".join(part if part.isdigit() else part[:3] for part in parts)
    if found := re.fullmatch(r"(\d{4} )?q ([1-4])( \d{4})?", words):
        return f"{found[1] or found[3]} {3 * int(found[2]) - 2}".strip()
    return f"{words} 1" if re.fullmatch(r"\d{4} w \d\d?", words) else words


def _read(texts: Sequence[str], formats: Sequence[str]) -> np.ndarray:
    dates = np.full(len(texts), "NaT", "datetime64[D]")
    for place, text in enumerate(texts):
        for form in formats:
            if text and form.count(" ") == len(text.split()) - 1:
                try:
                    date = datetime.datetime.strptime(text, form)
                except ValueError:
                    continue
                too_late = "%y" in form and date.year > datetime.date.today().year + 10
                dates[place] = date.replace(year=date.year - 100 * too_late)
                break
    return dates


def _span(dates: np.ndarray) -> int:
    days = dates[~np.isnat(dates)].astype(int)
    return int(np.ptp(days)) if len(days) else 0


def _is_regular(dates: np.ndarray) -> bool:
    days = np.unique(dates[~np.isnat(dates)])
    gaps = (np.diff(days.astype(f"datetime64[{unit}]")).astype(int) for unit in "DM")
    return any(len(gap) and gap.min() == gap.max() > 0 for gap in gaps)
