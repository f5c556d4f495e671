"""Series on a grid of steps, from which windows are cut as they are needed."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from kseq.tasks.forecast.data.dates import DAY
from kseq.tasks.forecast.data.frequency import Frequency
from kseq.tasks.forecast.data.hashing import hashed
from kseq.tasks.forecast.data.spelling import Spelling
from kseq.tasks.forecast.data.times import Times

Until: TypeAlias = int | Mapping[str, int] | None
"""A time in seconds since 1970. Step numbers share no clock, so each series has its own,
under the hash of its name."""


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
        spelling: What the first table was written in.
        kept_rows: For each row of the tables, whether it has a place in `times`.
        faults: A sentence on each kind of thing that could not be used, such as faulty series.
        weights: Each step's weight in the loss, if the user gave any.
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
    spelling: Spelling
    kept_rows: np.ndarray
    faults: tuple[str, ...]
    weights: np.ndarray | None = None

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
            ends, starts = with_hashed_ids(until), self.anchor - 1
            pairs = zip(map(hashed, self.names), starts, strict=True)
            wall = np.array([ends.get(name, start) for name, start in pairs])
        steps = np.floor(self.frequency.steps(self.anchor, wall)).astype(int)
        return np.asarray(np.clip(steps + 1, 0, self.history))

    def latest(self, earlier: Until) -> Until:
        """The end of the history, or `earlier` where that is later."""
        ends = self.wall(np.arange(len(self)), self.history - 1).tolist()
        started = np.flatnonzero(self.history).tolist()
        if self.frequency.dated:
            before = [earlier] if isinstance(earlier, int) else []
            return int(max([*(ends[series] for series in started), *before]))
        latest = with_hashed_ids(earlier) if isinstance(earlier, Mapping) else {}
        for series in started:
            name = hashed(self.names[series])
            latest[name] = max(ends[series], latest.get(name, ends[series]))
        return dict(sorted(latest.items()))

    def weighted(self, row_weights: np.ndarray) -> "Panel":
        """Returns it with a weight for each row of its tables. A step with no row weighs 1."""
        if row_weights.shape != self.kept_rows.shape:
            raise ValueError(
                f"sample_weight takes a number for each of the {len(self.kept_rows):,} rows, "
                f"but has the shape {row_weights.shape}."
            )
        if not (np.isfinite(row_weights) & (row_weights >= 0)).all() or not row_weights.any():
            raise ValueError("sample_weight must be finite, not negative, and not all zero.")
        weights, rows = np.ones(len(self.values), "float32"), self.supplied
        weights[self.start[rows.series] + rows.step] = row_weights[self.kept_rows][rows.row]
        return replace(self, weights=weights)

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
        arrays = [self.values, self.length, *([] if self.weights is None else [self.weights])]
        return hashlib.sha256(b"".join(array.data for array in arrays)).hexdigest()


def series_names(keys: pd.DataFrame) -> list[str]:
    """What a message, a plot or an embedding calls each series."""
    return [" / ".join(map(str, key)) for key in keys.to_numpy(object)]


def with_hashed_ids(until: Mapping[str, int]) -> dict[str, int]:
    return {hashed(name): step for name, step in until.items()}


def listing(what: str, items: Iterable[str]) -> str:
    """Returns a sentence that says `what`, and then names the first few of `items`."""
    named = list(filter(None, items))
    more = f"; and {len(named) - 5:,} more" * (len(named) > 5)
    return f"{what}: {'; '.join(named[:5])}{more}." if named else f"{what}."
