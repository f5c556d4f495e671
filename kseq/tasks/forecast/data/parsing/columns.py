"""The roles of a table's columns in forecasting."""

import zoneinfo
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from kseq.data.tables import normalize_column_name

Names = str | Sequence[str]
ROLES = ("time", "target", "id", "past", "known", "static")


@dataclass(frozen=True)
class Columns:
    """The names of the columns in each role. `Forecaster.for_data` describes the roles."""

    time: tuple[str, ...]
    target: tuple[str, ...]
    id: tuple[str, ...] = ()
    past: tuple[str, ...] = ()
    known: tuple[str, ...] = ()
    static: tuple[str, ...] = ()
    timezone: str | None = None

    def __post_init__(self) -> None:
        for role in ROLES:
            object.__setattr__(self, role, as_names(getattr(self, role)))
        if len(self.time) not in (1, 2, 3, 4) or not self.target:
            raise ValueError("Name a target, and as time one column, or up to four with its parts.")
        names = [*self.time, *self.target, *self.covariates]
        names += [name for name in self.id if name not in self.static]
        normalized = list(map(normalize_column_name, names))
        if twice := [name for name in names if normalized.count(normalize_column_name(name)) > 1]:
            raise ValueError(f"The column {twice[0]} is given two parts. It can play only one.")
        if self.timezone and self.timezone not in zoneinfo.available_timezones():
            raise ValueError(f"{self.timezone!r} is not a time zone, such as 'Europe/Paris'.")

    @classmethod
    def from_table(
        cls, table: pd.DataFrame, names: Mapping[str, Names], timezone: str | None
    ) -> "Columns":
        """Builds the roles from `names`, which maps each role to its columns, with defaults.

        The time defaults to the only column of dates, and the target to the only other column.
        """
        roles = {role: as_names(role_names) for role, role_names in names.items()}
        dates = [name for name, kind in table.dtypes.items() if kind.kind == "M" or name == "time"]
        roles["time"] = roles["time"] or as_names(dates if len(dates) == 1 else None)
        non_time = [name for name in as_names(table.columns) if name not in roles["time"]]
        roles["target"] = roles["target"] or as_names(non_time if len(non_time) == 1 else None)
        return cls(**roles, timezone=timezone)

    @property
    def covariates(self) -> tuple[str, ...]:
        return (*self.past, *self.known, *self.static)

    @property
    def names(self) -> tuple[str, ...]:
        """All column names, each listed once."""
        return tuple(dict.fromkeys((*self.id, *self.time, *self.target, *self.covariates)))


def as_names(names: Iterable[object] | Literal[False] | None) -> tuple[str, ...]:
    """Returns one name, several names, or none (`None` or `False`) as a tuple of strings."""
    if isinstance(names, str):
        return (names,)
    return tuple(map(str, () if names is None or names is False else names))
