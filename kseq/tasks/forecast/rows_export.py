"""The protocol by which a forecaster's file takes a table's rows, and the check of its steps."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from kseq.export.plan import ExportPlan
from kseq.export.protocol import job_signatures, with_steps
from kseq.export.text import add_check
from kseq.runtime.model import ExportedModel
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.steps.chunks import NOTES, YES, Chunks
from kseq.tasks.forecast.data.steps.job import answer_rows, rows_job
from kseq.text.job import Job
from kseq.text.protocol import Step, Table, fitted

_PROBE_ROWS = 60


def add_rows_protocol(
    plan: ExportPlan, schema: Schema, run: Callable[[dict[str, Any]], Mapping[str, Any]]
) -> ExportPlan:
    """Returns `plan` with the checked steps around its signature `forecast`, which is `run`."""
    chunks = Chunks(schema)
    job = rows_job(chunks, run)
    sentences = {"faults": [*chunks.faults.values()], "warnings": chunks.warnings, "notes": NOTES}
    plan = with_steps(plan, job_signatures(plan, job), "rows", job.choices, **sentences)
    return add_check(plan, "the protocol", partial(_step_agreements, job, schema))


def _step_agreements(job: Job, schema: Schema, exported: ExportedModel) -> Iterator[bool]:
    """Runs the file's job on made-up rows, and yields whether each output is NumPy's too."""
    file, agreements = exported.file, []

    def checked(name: str, step: Step, table: Table) -> dict[str, Any]:
        outputs = step(table)
        for key, expected in (
            job.run(name, table).items() if name not in ("forecast", "update") else ()
        ):
            found = outputs[key]
            expected = fitted(expected, found.shape, found.dtype)
            limit = 1e-3 * np.abs(np.nan_to_num(expected)).max() * (found.dtype == "float32")
            agreements.append(bool(np.allclose(found, expected, 0, limit, equal_nan=True)))
        return outputs

    steps = [partial(checked, name, step) for name, step in file.steps.items()]
    horizon = min(_PROBE_ROWS, schema.horizon) if schema.general else schema.horizon + 1
    table = {"dated": schema.frequency.dated, "horizon": horizon, "horizon_length": 1, "adapt": YES}
    windows = sum(1 for _ in answer_rows(steps, file.capacity, _probe(schema, horizon), table))
    yield from (windows > 0, *agreements)


def _probe(schema: Schema, horizon: int) -> np.ndarray:
    """Returns the rows of a series with a gap, and with `horizon` future rows."""
    steps = np.delete(np.arange(_PROBE_ROWS + horizon), _PROBE_ROWS // 2)
    day, second = schema.frequency.day_and_second(np.array(1_700_000_000), steps)
    is_reading = steps < _PROBE_ROWS
    target = np.where(is_reading, np.round(9 + 4 * np.sin(steps)) * schema.typical / 9, np.nan)
    covariates = [np.ones(len(steps))] * len(schema.covariates)
    return np.stack([day, second, np.zeros(len(steps)), is_reading, target, *covariates], axis=1)
