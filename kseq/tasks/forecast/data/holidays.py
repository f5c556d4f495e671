"""A country's public holidays, as a model stores them."""

import datetime
from dataclasses import dataclass

_EPOCH = datetime.date(1970, 1, 1)
_YEARS_AHEAD = 10


@dataclass(frozen=True)
class Holidays:
    """A country's holidays from `first_year` to `last_year`, as days since 1970."""

    country: str
    first_year: int
    last_year: int
    days: tuple[int, ...]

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
        days = tuple(sorted((date - _EPOCH).days for date in dates))
        return cls(country.upper(), first_year, last_year, days)

    @property
    def span(self) -> range:
        """The range of all days in the covered years, as days since 1970."""
        first, end = datetime.date(self.first_year, 1, 1), datetime.date(self.last_year + 1, 1, 1)
        return range((first - _EPOCH).days, (end - _EPOCH).days)
