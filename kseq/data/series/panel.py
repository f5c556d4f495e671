"""Series on a grid of steps, from which windows are cut as they are needed."""

import hashlib
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from kseq.data.series.frequency import Frequency
from kseq.data.series.times import DAY, Times

Until: TypeAlias = int | Mapping[str, int] | None
"""A time in seconds since 1970. Step numbers share no clock, so each series has its own."""


class Supplied(NamedTuple):
    """The table's rows, in order, with where each went."""

    series: np.ndarray
    step: np.ndarray  # Counted from its series' first.
    row: np.ndarray  # Its place in `Panel.times`.


@dataclass(frozen=True, eq=False)
class Panel:
    """All series end to end in one array, so that memory follows the rows and not the windows.

    Attributes:
        values: `(steps, columns)`, with the target first and NaN for what is missing.
        length: Each series' number of steps.
        history: How many of these come before its forecast. The others are future rows.
        anchor: The time of its first step.
        keys: Its id columns and, if there are several targets, the name of its own.
        static: Which columns hold for a whole series.
    """

    values: np.ndarray
    length: np.ndarray
    history: np.ndarray
    anchor: np.ndarray
    keys: pd.DataFrame
    static: np.ndarray
    frequency: Frequency
    supplied: Supplied
    times: Times

    def __len__(self) -> int:
        return len(self.length)

    @cached_property
    def start(self) -> np.ndarray:
        return np.asarray(self.length.cumsum() - self.length)

    @cached_property
    def names(self) -> list[str]:
        return series_names(self.keys)

    def target(self, series: int) -> np.ndarray:
        """The history of one series."""
        return self.values[self.start[series] :][: self.history[series], 0]

    def wall(self, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return self.frequency.after(self.anchor[series], steps)

    def steps_until(self, until: Until) -> np.ndarray:
        """How many steps of each series' history are not after `until`."""
        if until is None:
            return np.zeros_like(self.history)
        if isinstance(until, int):
            wall = np.array([until])
        else:
            wall = np.array(
                [until.get(*pair) for pair in zip(self.names, self.anchor - 1, strict=True)]
            )
        steps = np.floor(self.frequency.steps(self.anchor, wall)).astype(int)
        return np.asarray(np.clip(steps + 1, 0, self.history))

    def latest(self, earlier: Until) -> Until:
        """The end of the history, or `earlier` where that is later."""
        ends = self.wall(np.arange(len(self)), self.history - 1).tolist()
        own = {name: end for name, end, n in zip(self.names, ends, self.history, strict=True) if n}
        if self.frequency.dated:
            return int(max([*own.values(), *([earlier] if isinstance(earlier, int) else [])]))
        before = earlier if isinstance(earlier, Mapping) else {}
        return {**before, **{name: max(end, before.get(name, end)) for name, end in own.items()}}

    def cut(
        self, series: np.ndarray, steps: np.ndarray, column: int | slice = slice(None)
    ) -> np.ndarray:
        """The values at `steps` `(windows, time)`; NaN where those are outside their series."""
        inside = (steps >= 0) & (steps < self.length[series, None])
        values = self.values[self.start[series, None] + steps * inside, column]
        values[~inside] = np.nan
        return np.asarray(values)

    def windows(
        self, series: np.ndarray, origins: np.ndarray, context: int, horizon: int
    ) -> dict[str, np.ndarray]:
        """A model's inputs: `context` steps before each origin, and `horizon` steps from it on."""
        steps = origins[:, None] + np.arange(-context, horizon)
        values = self.cut(series, steps)
        values[..., self.static] = self.values[self.start[series], None][..., self.static]
        observed = ~np.isnan(values)
        values[~observed] = 0
        day, second = np.divmod(self.wall(series[:, None], steps) * self.frequency.dated, DAY)
        return {
            "values": values,
            "observed": observed.astype("int32"),
            "day": day.astype("int32"),
            "second": second.astype("int32"),
        }

    def fingerprint(self) -> str:
        return hashlib.sha256(b"".join([self.values.data, self.length.data])).hexdigest()


def series_names(keys: pd.DataFrame) -> list[str]:
    """What a message, a plot or an embedding calls each series."""
    return [" / ".join(map(str, key)) for key in keys.to_numpy(object)]


def report(what: str, faults: Mapping[str, str]) -> None:
    """Warn of series, by name, with what is wrong with the first few."""
    if faults:
        told = [": ".join(filter(None, pair)) for pair in faults.items()]
        more = f"; and {len(told) - 5:,} more" * (len(told) > 5)
        warnings.warn(f"{what} {'; '.join(told[:5])}{more}".strip(" .") + ".", stacklevel=5)
