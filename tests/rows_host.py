"""A host for a forecaster's protocol, which leaves the parsing of cells to kseq."""

from functools import partial

import numpy as np
import pandas as pd

from kseq.tasks.forecast.data.parsing.table import as_tables
from kseq.tasks.forecast.data.series.rows import Rows
from kseq.tasks.forecast.data.steps.chunks import Chunks
from kseq.tasks.forecast.data.steps.job import answer_rows, rows_job
from kseq.tasks.forecast.data.steps.writing import FORECAST
from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.text.protocol import chosen_entries


class RowsHost:
    """Runs the steps of a `file`, or else those of NumPy around `run`, on chunks of `size` rows."""

    def __init__(self, schema, run=None, size=16, file=None):
        self.schema, self.chunks = schema, Chunks(schema, size)
        job = rows_job(self.chunks, run)
        self.choices, self.capacity = job.choices, size * self.chunks.width
        self.steps = [partial(job.run, name) for name in job.steps]
        if file:
            self.steps, self.capacity = list(file.steps.values()), file.capacity

    def predict(self, table, columns=None, memory=0, **chosen):
        """Returns each forecast step's `time`, and then its mean, quantiles and totals."""
        schema, columns, found = self.schema, columns or self.schema.columns, []
        labelled = [column.name for column in schema.covariates if not column.is_numeric]
        known_form = None if schema.general else schema
        rows = Rows(as_tables(table, columns.names), columns, labelled, known_form)
        wall, offsets, is_reading = rows.times.wall, rows.times.utc_offset, rows.has_target()
        times = [*np.divmod(wall, DAY), 0 * wall if offsets is None else offsets, is_reading]
        covariates = [column.to_numbers(rows.values[column.name]) for column in schema.covariates]
        start = chosen_entries(self.choices, chosen) | {"dated": rows.times.dated, "memory": memory}
        order = np.argsort(wall, kind="stable")
        for target in columns.target:
            numbers = np.stack([*times, rows.values[target], *covariates], axis=1)
            if len(rows.ids) > 1:
                self._run(numbers, order, start | {"whole": 1})
                start["overview"] = self.table["overview"]
            for series in range(len(rows.ids)):
                found += self._run(numbers, order[rows.series[order] == series], dict(start))
        return pd.DataFrame(found).rename(columns={0: "time"})

    def _run(self, numbers, own, table):
        wall, self.table = (numbers[own, 0] * DAY + numbers[own, 1]).astype("int64"), table
        windows = answer_rows(self.steps, self.capacity, numbers[own], table)
        found = [step for arrays in windows for step in self._steps_of(arrays, wall)]
        if table["fault"]:
            place = f"Row {own[table['fault_row'] - 1]}: " if table["fault_row"] else ""
            raise ValueError(place + [*self.chunks.faults.values()][table["fault"]])
        return found

    def _steps_of(self, arrays, wall):
        horizon, now = self.schema.horizon, self.schema.context
        values = [
            np.reshape(arrays[name], (horizon, -1)) for name in ("mean", "quantiles", "total")
        ]
        grid = arrays["day"].astype("int64") * DAY + arrays["second"]
        times = np.where(arrays["rows"] > 0, wall[arrays["rows"] - 1], grid)
        steps, values = np.flatnonzero(arrays["kinds"] == FORECAST), np.hstack(values)
        return [[times[step], *values[step - now]] for step in steps]


def assert_same(found, forecast, tolerance=1e-4):
    """Checks the result of `RowsHost.predict` against a `Forecast`."""
    table = forecast.table(forecast.schema.levels, mean=True, total=True)
    times = table[forecast.schema.columns.time[0]]
    if forecast.schema.frequency.dated:
        times = times.dt.tz_localize(None).dt.as_unit("s").astype("int64")
    assert found["time"].tolist() == times.tolist()
    expected = table.loc[:, "mean":].to_numpy()
    np.testing.assert_allclose(found.iloc[:, 1:], expected, atol=tolerance * abs(expected).max())
