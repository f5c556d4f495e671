"""A forecaster's job, and a host that runs it on rows that are already parsed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kseq.tasks.forecast.data.steps.chunks import AGGREGATES, Chunks, finish
from kseq.tasks.forecast.data.steps.grids import TrainedGrid
from kseq.tasks.forecast.data.steps.inferred_grid import FREQUENCIES, MAX_CYCLE, InferredGrid
from kseq.tasks.forecast.data.steps.overview import OVERVIEW_SIZE, Overview
from kseq.tasks.forecast.data.steps.surveying import SPACING_SIZE, Surveyor
from kseq.tasks.forecast.data.steps.windows import Windows
from kseq.tasks.forecast.data.steps.writing import MEMORY_HEAD, Writer
from kseq.tasks.forecast.data.timing.opening_hours import HOURS_IN_WEEK
from kseq.tasks.forecast.data.traced import tracking
from kseq.tasks.forecast.data.traced.rolling import RollState
from kseq.text import ops
from kseq.text.job import FLOAT, Entries, Job, floats, integers
from kseq.text.ops import Tensor
from kseq.text.protocol import Step, run_pass


def rows_job(chunks: Chunks, run: Callable[[dict[str, Tensor]], Mapping[str, Tensor]]) -> Job:
    """Returns the job that forecasts a series from its rows. `run` takes a batch of windows."""
    schema, surveyor, windows = chunks.schema, Surveyor(chunks), Windows(chunks)

    def forecast(
        values: Tensor,
        observed: Tensor,
        day: Tensor,
        second: Tensor,
        seasons: Tensor,
        steps: Tensor,
        keep_glitches: Tensor,
    ) -> Entries:
        cells = {"values": values, "observed": observed}
        inputs = {name: ops.reshape(x, (-1, schema.width)) for name, x in cells.items()}
        inputs |= {"day": day, "second": second}
        if schema.general:
            inputs |= {"seasons": seasons, "steps": steps, "keep_glitches": keep_glitches}
        outputs = run({name: array[None] for name, array in inputs.items()})
        return {name: array[0] for name, array in outputs.items()}

    def update(
        reading: Tensor, observed: Tensor, quantiles: Tensor, total: Tensor, state: Tensor
    ) -> Entries:
        steps, total = (ops.reshape(x, (1, schema.horizon, -1)) for x in (quantiles, total))
        outputs = tracking.update(schema, reading[None], observed[:1], steps, total, state[None])
        return {name: array[0] for name, array in outputs.items()}

    overview, writer = Overview(chunks), Writer(chunks)
    grid = InferredGrid(chunks) if schema.general else TrainedGrid(chunks)
    steps: dict[str, Callable[..., Entries]] = {
        "read": grid.read,
        "track": writer.track,  # It follows `forecast` in a new pass, as a `status` ends a pass.
        "update": update,
        "remember": writer.remember,
        "write": writer.write,
        "scan": overview.scan,
        **({"cover": overview.cover} if chunks.may_aggregate("sum") else {}),
        "start": grid.start,
        "locate": grid.locate,
        "survey": surveyor.survey,
        "plan": surveyor.plan,
        "place": windows.place,
        "frame": windows.frame,
        **({"measure": grid.measure} if isinstance(grid, InferredGrid) else {}),
        "forecast": forecast,
        "finish": finish,
    }
    choices: dict[str, Any] = {"horizon": {"kind": "number"}}
    choices["hold_known"] = choices["adapt"] = {"values": ["no", "yes"], "default": "no"}
    if schema.general:
        choices["frequency"] = {"values": FREQUENCIES, "default": None}
        choices["aggregate"] = {"values": AGGREGATES, "default": None}
    return Job(steps, _buffers(chunks), choices)


def _buffers(chunks: Chunks) -> dict[str, np.ndarray]:
    schema, rows, window = chunks.schema, chunks.size, chunks.window
    cells, past = window * schema.width, schema.context * schema.width
    tracker = tracking.empty_tracker(schema).size
    codes = sum(Windows(chunks).label_columns.values()) if schema.aggregate else 0
    return {
        "input": floats(rows * chunks.width),
        **dict.fromkeys(["overview", "ends"], integers(OVERVIEW_SIZE)),
        "widest": integers(5),
        "tally": integers(8),
        "hour_ends": integers(4 * HOURS_IN_WEEK),
        "is_closed": integers(HOURS_IN_WEEK),
        "closures": integers(window),
        **dict.fromkeys(["row_since", "row_until"], integers(rows)),
        "votes": integers(window * codes or 1),
        **dict.fromkeys(["horizon", "reading"], FLOAT),
        **dict.fromkeys(["row_day", "row_second", "row_step", "row_is_off"], integers(rows)),
        **dict.fromkeys(["anchor", "seasons"], integers(2)),
        "grid": integers(4),
        "is_open": integers(MAX_CYCLE),
        "spacing": integers(SPACING_SIZE),
        "kept": floats(2 * schema.width),
        "firsts": integers(2 + 2 * len(schema.columns.known)),
        **dict.fromkeys(["day", "second", "rows", "sizes", "kinds", "notes"], integers(window)),
        **dict.fromkeys(["sums", "counts", "values"], floats(cells)),
        **dict.fromkeys(["observed", "window_observed"], integers(cells)),
        **dict.fromkeys(["state", "next_state"], floats(tracker)),
        "memory": floats(MEMORY_HEAD + tracker),
        "last_time": floats(2),
        "expected": floats(len(schema.levels)),
        "verdict": floats(5),
        "targets": floats(window),
        "past_values": floats(past),
        "past_observed": integers(past),
        **dict.fromkeys(["quantiles", "total"], floats(schema.horizon * len(schema.levels))),
        "mean": floats(schema.horizon),
        "glitches": integers(schema.context),
        "roll_state": floats(sum(field.size for field in RollState.zeros(schema, 1))),
    }


def answer_rows(
    steps: Sequence[Step], capacity: int, rows: np.ndarray, table: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    """Runs a job as a host does, and yields `table` whenever it holds a new part of the answer.

    Args:
        steps: The steps of a pass.
        capacity: The size of `input`.
        rows: One series' rows, in the form of `export/FORMAT.md`.
        table: The choices. It ends with the job's `fault`.
    """
    start, numbers = 0, rows.astype("float32").ravel()
    while not table.get("done"):
        chunk = numbers[start : start + capacity]
        is_final = start + capacity >= len(numbers)
        table |= {"input": chunk, "input_length": len(chunk), "final": is_final, "kinds": None}
        run_pass(steps, table)
        start += int(table["consumed"])
        if table["kinds"] is not None:
            yield table
