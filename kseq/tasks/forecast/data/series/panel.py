"""A set of time series on a regular grid, from which windows are cut on demand."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from kseq.tasks.forecast.data.hashing import hashed
from kseq.tasks.forecast.data.parsing.formats import TableFormat
from kseq.tasks.forecast.data.parsing.times import Times
from kseq.tasks.forecast.data.timing.frequency import Frequency

Cutoff: TypeAlias = int | Mapping[str, int] | None
"""A cutoff time in seconds since 1970. Series with step numbers share no clock, so for them it
is a mapping from the hash of each series' name to its own cutoff."""


class RowPositions(NamedTuple):
    """The series and step of each input row, sorted by series and time."""

    series: np.ndarray
    step: np.ndarray  # Counted from the first step of the row's series.
    row: np.ndarray  # The row's index in `Panel.times`.


@dataclass(frozen=True, eq=False)
class Panel:
    """All series concatenated in one array, so that memory grows with steps and not with windows.

    Attributes:
        values: The target and then the covariates, shape `(steps, columns)`, with NaN if missing.
        length: The number of steps in each series.
        history: The number of steps before each series' forecast. The others are future rows.
        anchor: The time of each series' first step.
        keys: Each series' id columns and, if there are several targets, its target's name.
        static: A mask of the columns that are constant within a series.
        frequency: The time step.
        positions: The position of each input row on the grid.
        times: The parsed time of each input row.
        spelling: The number and date formats of the first table.
        row_is_kept: For each row of the input tables, whether it has an entry in `times`.
        faults: One sentence for each kind of problem, such as series that could not be used.
        location: Returns how messages refer to the row at an index of `times`, such as "line 7".
        merged_into: If rows were aggregated, the entry in `times` that each kept one went into.
        weights: Each step's weight in the loss, if the user gave weights.
    """

    values: np.ndarray
    length: np.ndarray
    history: np.ndarray
    anchor: np.ndarray
    keys: pd.DataFrame
    static: np.ndarray
    frequency: Frequency
    positions: RowPositions
    times: Times
    spelling: TableFormat
    row_is_kept: np.ndarray
    faults: tuple[str, ...]
    location: Callable[[int], str]
    merged_into: np.ndarray | None = None
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.length)

    @cached_property
    def start(self) -> np.ndarray:
        """The index in `values` of each series' first step."""
        return np.asarray(self.length.cumsum() - self.length)

    @cached_property
    def names(self) -> list[str]:
        return series_names(self.keys)

    def target(self, series: int) -> np.ndarray:
        """Returns the target values in the history of one series."""
        return self.values[self.start[series] :][: self.history[series], 0]

    def wall_times(self, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Returns the wall-clock time of each step, as seconds since 1970 or as a step number."""
        return self.frequency.time_after(self.anchor[series], steps)

    def steps_until(self, until: Cutoff) -> np.ndarray:
        """Returns the number of steps in each series' history that are at or before `until`."""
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

    def end_time(self, earlier: Cutoff) -> Cutoff:
        """Returns the time at which the history ends, or `earlier` where that is later."""
        ends = self.wall_times(np.arange(len(self)), self.history - 1).tolist()
        started = np.flatnonzero(self.history).tolist()
        if self.frequency.dated:
            before = [earlier] if isinstance(earlier, int) else []
            return int(max([*(ends[series] for series in started), *before]))
        latest = with_hashed_ids(earlier) if isinstance(earlier, Mapping) else {}
        for series in started:
            name = hashed(self.names[series])
            latest[name] = max(ends[series], latest.get(name, ends[series]))
        return dict(sorted(latest.items()))

    def with_weights(self, row_weights: np.ndarray) -> "Panel":
        """Returns a copy with a weight for each input row. A step without a row has weight 1."""
        if row_weights.shape != self.row_is_kept.shape:
            raise ValueError(
                f"sample_weight takes a number for each of the {len(self.row_is_kept):,} rows, "
                f"but has the shape {row_weights.shape}."
            )
        if not (np.isfinite(row_weights) & (row_weights >= 0)).all() or not row_weights.any():
            raise ValueError("sample_weight must be finite, not negative, and not all zero.")
        weights, rows = np.ones(len(self.values), "float32"), self.positions
        row_weights = row_weights[self.row_is_kept]
        if self.merged_into is not None:  # A period has the mean weight of its rows.
            means = pd.Series(row_weights).groupby(self.merged_into).mean()
            row_weights = means.drop(-1, errors="ignore").to_numpy()
        weights[self.start[rows.series] + rows.step] = row_weights[rows.row]
        return replace(self, weights=weights)

    def cut(
        self, series: np.ndarray, steps: np.ndarray, column: int | slice = slice(None)
    ) -> np.ndarray:
        """Returns the values at `steps`, shape `(windows, time)`, with NaN outside the series.

        If `column` is a slice, the result has a further axis of columns.
        """
        inside = (steps >= 0) & (steps < self.length[series, None])
        values = self.values[self.start[series, None] + steps * inside, column]
        values[~inside] = np.nan
        return np.asarray(values)

    def windows(
        self, series: np.ndarray, origins: np.ndarray, context: int, horizon: int
    ) -> dict[str, np.ndarray]:
        """Returns model inputs for `context` steps before each origin and `horizon` from it on."""
        steps = origins[:, None] + np.arange(-context, horizon)
        values = self.cut(series, steps)
        values[..., self.static] = self.values[self.start[series], None][..., self.static]
        observed = ~np.isnan(values)
        values[~observed] = 0
        day, second = self.frequency.day_and_second(self.anchor[series, None], steps)
        return {
            "values": values,
            "observed": observed.astype("int32"),
            "day": day.astype("int32") * self.frequency.dated,
            "second": second.astype("int32") * self.frequency.dated,
        }

    def fingerprint(self) -> str:
        """Returns a hash of the values, the series' lengths and any weights."""
        arrays = [self.values, self.length, *([] if self.weights is None else [self.weights])]
        return hashlib.sha256(b"".join(array.data for array in arrays)).hexdigest()


def series_names(keys: pd.DataFrame) -> list[str]:
    """Returns the name of each series in messages, plots and embeddings: its joined keys."""
    return [" / ".join(map(str, key)) for key in keys.to_numpy(object)]


def with_hashed_ids(until: Mapping[str, int]) -> dict[str, int]:
    """Returns per-series cutoffs with each series' name replaced by its hash."""
    return {hashed(name): step for name, step in until.items()}


def sentence_listing(lead: str, items: Iterable[str]) -> str:
    """Returns a sentence that starts with `lead` and lists the first five non-empty `items`."""
    names = list(filter(None, items))
    more = f"; and {len(names) - 5:,} more" * (len(names) > 5)
    return f"{lead}: {'; '.join(names[:5])}{more}." if names else f"{lead}."
