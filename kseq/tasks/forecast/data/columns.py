"""The parts that a table's columns play."""

import zoneinfo
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from kseq.data.tables import plain_name

Names = str | Sequence[str]
ROLES = ("time", "target", "id", "past", "known", "static")


@dataclass(frozen=True)
class Columns:
    """The part that each column plays. `Forecaster.for_data` describes them."""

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
        if len(self.time) not in (1, 2) or not self.target:
            raise ValueError("Name a target, and as time one column, or a date and an hour column.")
        names = [*self.time, *self.target, *self.covariates]
        names += [name for name in self.id if name not in self.static]
        if twice := [name for name in names if sum(_same(name, other) for other in names) > 1]:
            raise ValueError(f"The column {twice[0]} is given two parts. It can play only one.")
        if self.timezone and self.timezone not in zoneinfo.available_timezones():
            raise ValueError(f"{self.timezone!r} is not a time zone, such as 'Europe/Paris'.")

    @classmethod
    def of(cls, table: pd.DataFrame, names: Mapping[str, Names], timezone: str | None) -> "Columns":
        """`names` by role. A lone column of dates is the time, and a lone other one the target."""
        roles = {role: as_names(own) for role, own in names.items()}
        dates = [name for name, kind in table.dtypes.items() if kind.kind == "M" or name == "time"]
        roles["time"] = roles["time"] or as_names(dates if len(dates) == 1 else None)
        others = [name for name in as_names(table.columns) if name not in roles["time"]]
        roles["target"] = roles["target"] or as_names(others if len(others) == 1 else None)
        return cls(**roles, timezone=timezone)

    @property
    def covariates(self) -> tuple[str, ...]:
        return (*self.past, *self.known, *self.static)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.id, *self.time, *self.target, *self.covariates)))


def as_names(names: Any) -> tuple[str, ...]:
    return (
        (names,)
        if isinstance(names, str)
        else tuple(map(str, () if names is None or names is False else names))
    )


def _same(name: str, other: str) -> bool:
    return plain_name(name) == plain_name(other)
