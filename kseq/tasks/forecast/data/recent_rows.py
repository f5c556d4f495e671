"""Keeps a stream's latest raw rows, because `aggregate` may need several updates for a period."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from kseq.tasks.forecast.data.results.forecast import time_columns
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.grid import describe_faulty_series, read_rows
from kseq.tasks.forecast.data.series.panel import Panel, series_names
from kseq.tasks.forecast.data.timing.periods import Periods

_KEPT_PERIODS = 28  # They show when the rows of a period usually end.


@dataclass(frozen=True)
class RecentRows:
    """The rows with a target of each series' last periods, indexed by their wall-clock times."""

    schema: Schema
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    def joined(self, data: object) -> tuple[pd.DataFrame, "RecentRows", tuple[str, ...]]:
        """Puts the kept rows of each series in `data` before its new ones.

        New rows that start before the last kept time may repeat kept ones, which then count once.

        Returns:
            The joined table, the rows to keep of all series, and the faults of `data`.
        """
        schema, targets = self.schema, list(self.schema.columns.target)
        rows, periods = read_rows(schema, data), Periods.of(schema.frequency, schema.due)
        faults, usable = describe_faulty_series(rows), np.flatnonzero(rows.is_usable())
        wall, series = rows.times.wall[usable], rows.series[usable]
        table = rows.ids.iloc[series].reset_index(drop=True)
        table = table.join(time_columns(schema, rows.times.to_timestamps(wall, usable)))
        table = table.assign(**{n: np.asarray(cells[usable]) for n, cells in rows.values.items()})
        names, kept, parts = series_names(rows.ids), dict(self.tables), []
        for index, new in table.set_axis(wall).groupby(series):
            if new.index[0] > new.index[-1]:  # The table has its latest rows first.
                new = new[::-1]
            if (old := kept.get(names[index])) is not None:
                if new.index.min() < old.index.max():
                    new = new[~_identities(new[targets]).isin(_identities(old[targets]))]
                new = pd.concat([old, new])
            parts.append(new := new.sort_index(kind="stable"))
            past = new[new[targets].notna().any(axis=1)]
            if len(past):
                number = periods.number(past.index.to_numpy())
                kept[names[index]] = past[number > number[-1] - _KEPT_PERIODS]
        return pd.concat(parts, ignore_index=True), RecentRows(schema, kept), faults

    def settled_steps(self, panel: Panel, series: int) -> int:
        """Returns the number of steps of a series' history that no later row can change."""
        history = int(panel.history[series])
        ids = panel.keys.iloc[[series], : len(self.schema.columns.id)]
        if (kept := self.tables.get(series_names(ids)[0])) is None:
            return history
        periods = Periods.of(self.schema.frequency, self.schema.due)
        latest = periods.time(periods.number(kept.index.to_numpy()[-1:]))
        return min(history, round(panel.frequency.steps(panel.anchor[[series]], latest).item()))

    def without(self, series: str) -> "RecentRows":
        """Returns a copy that has no rows of one series."""
        return RecentRows(self.schema, {n: t for n, t in self.tables.items() if n != series})


def _identities(targets: pd.DataFrame) -> pd.MultiIndex:
    """Returns each row's time and targets, and how many equal rows come before it."""
    keys = [targets.index, *(targets[name].to_numpy() for name in targets)]
    return pd.MultiIndex.from_arrays([*keys, targets.groupby(keys, dropna=False).cumcount()])
