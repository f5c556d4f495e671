"""A country's public holidays, as a model stores them."""

import datetime
from dataclasses import dataclass

import numpy as np

from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.frequency import Frequency

MIN_POSITIVE_SHARE = 0.9
"""Holidays scale a series only if its sum is at least this share of the sum of its magnitudes."""

_EPOCH = datetime.date(1970, 1, 1)
_YEARS_AHEAD = 10


@dataclass(frozen=True)
class Holidays:
    """A country's holidays from `first_year` to `last_year`, as days since 1970.

    `names` lists the distinct holidays, and `name_indices` has the index there of each of `days`.
    """

    country: str
    first_year: int
    last_year: int
    days: tuple[int, ...]
    names: tuple[str, ...] = ()
    name_indices: tuple[int, ...] = ()

    @classmethod
    def for_country(
        cls, country: str, first_year: int, data_year: int, last_year: int | None
    ) -> "Holidays":
        """Looks up a country's holidays in the `holidays` package.

        Args:
            country: An ISO 3166 code such as "US", or one with a region, such as "AU-VIC".
            first_year: The first year to include.
            data_year: The last year of the training data.
            last_year: The last year to include. By default, it is ten years after `data_year` or
                the current year, whichever is later.
        """
        import holidays  # Imported lazily: a device has the stored days, but not this package.

        last_year = last_year or max(data_year, datetime.date.today().year) + _YEARS_AHEAD
        if not data_year <= last_year <= 2100:
            raise ValueError(f"holidays_until is a year from {data_year} to 2100, not {last_year}.")
        code, _, region = country.upper().partition("-")
        try:
            years = range(first_year, last_year + 1)
            dates = holidays.country_holidays(code, region or None, years)
        except NotImplementedError as error:
            raise ValueError(
                f"No holidays for {country!r} ({error}). Give a code such as US or AU-VIC."
            ) from error
        named = {(date - _EPOCH).days: dates.get_list(date)[0] for date in sorted(dates)}
        names = tuple(dict.fromkeys(named.values()))
        indices = tuple(map(names.index, named.values()))
        return cls(country.upper(), first_year, last_year, tuple(named), names, indices)

    @property
    def num_kinds(self) -> int:
        """The number of kinds of step that `kinds_at` tells apart."""
        return 1 + 3 * len(self.names)

    def kinds_at(self, days: np.ndarray, period: int) -> np.ndarray:
        """Returns the kind of each step of `period` days that starts on one of `days`.

        An ordinary step is 0. For the holiday with the name `n`, a step that holds it is `3n + 1`,
        the step after is `3n + 2`, and the step before is `3n + 3`. The first that applies counts.
        Steps of over a week are all ordinary, as a month's holidays are a part of its season.
        """
        kinds = np.zeros(days.shape, int)
        if not self.names or period > 7:
            return kinds
        holidays, indices = np.array(self.days), np.array(self.name_indices)
        for kind, starts in {3: days + period, 2: days - period, 1: days}.items():
            first = np.minimum(np.searchsorted(holidays, starts), len(holidays) - 1)
            holds = (holidays[first] - starts) // period == 0
            kinds = np.where(holds, 3 * indices[first] + kind, kinds)
        return kinds

    @property
    def span(self) -> range:
        """The range of all days in the covered years, as days since 1970."""
        first, end = datetime.date(self.first_year, 1, 1), datetime.date(self.last_year + 1, 1, 1)
        return range((first - _EPOCH).days, (end - _EPOCH).days)


def step_days(frequency: Frequency) -> int:
    """Returns the number of days in a step, or 1 for a shorter step."""
    return max(1, round(frequency.seconds / DAY))
