"""The `forecast` and `step` signatures of a `Forecaster` file, and the check of that file."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

import keras
import numpy as np
from keras import ops

from kseq.export.plan import Agreement, ExportPlan, Signature, time_each
from kseq.layers.types import Tensor
from kseq.networks import RecurrentEncoder
from kseq.tasks.forecast.data.dates import DAY
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.windows import Span
from kseq.tasks.forecast.model.forecaster import Forecaster
from kseq.tasks.forecast.model.window_reader import input_specs

Inputs: TypeAlias = dict[str, np.ndarray]

# The most for the mean window and for the worst, as shares of the width of the 80% interval.
TOLERANCES = {"none": (0.001, 0.03), "float16": (0.005, 0.05), "int8": (0.03, 0.2)}
_SAME = 0.02
_WINDOWS, _PROBES = 200, 24


def export_plan(model: Forecaster, step: bool | None = None) -> ExportPlan:
    """Returns the plan of a file. `step` adds the signature for one reading at a time."""
    schema = model.schema
    specs = input_specs(schema, schema.context + schema.horizon, 1)
    signatures = {"forecast": Signature(lambda **inputs: model.forecast_windows(inputs), specs)}
    if step is None:
        step = any(isinstance(one.encoder, RecurrentEncoder) for one in model.networks)
    if step:
        state = keras.InputSpec("float32", (1, schema.context, 2 * schema.width + 1))
        specs = {**input_specs(schema, 1 + schema.horizon, 1), "state": state}
        signatures["step"] = Signature(partial(_step, model), specs)
    return ExportPlan(
        task="forecast",
        signatures=signatures,
        manifest={
            "schema": schema.get_config(),
            "levels": schema.levels,
            "trained_until": model.trained_until,
        },
        prepare=partial(_prepare, schema),
        probes=partial(_probes, schema),
        compare=partial(_compare, model),
        format=2,  # An older host would take a hashed category for an unknown one.
    )


def _step(
    model: Forecaster,
    values: Tensor,
    observed: Tensor,
    day: Tensor,
    second: Tensor,
    state: Tensor,
) -> dict[str, Tensor]:
    """The state is the context itself.

    Scaling and lags follow the context as it slides, which a cell's state could not. So after
    any number of readings the result is exactly that of `forecast`.
    """
    context, width = model.schema.context, model.schema.width
    rows = [values, ops.cast(observed, "float32"), ops.cast(day[..., None], "float32")]
    rows = ops.concatenate([state, ops.concatenate(rows, axis=2)], axis=1)[:, 1:]
    inputs = {
        "values": rows[..., :width],
        "observed": ops.cast(rows[..., width:-1], "int32"),
        "day": ops.cast(rows[..., -1], "int32"),
        "second": ops.pad(second, ((0, 0), (context - 1, 0))),  # Only the future's are used.
    }
    return {**model.forecast_windows(inputs), "next_state": rows[:, :context]}


def _prepare(schema: Schema, table: Any) -> list[Inputs]:
    span = Span.whole(schema.panel(table, strict=False))  # Any sound series can check a file.
    if not span.size:
        raise ValueError("The check table has no targets, so nothing would be checked.")
    windows, _ = span.sample(1, _WINDOWS).batch(span.panel, schema.context, schema.horizon)
    return [
        {name: one[[row]] for name, one in windows.items()} for row in range(len(windows["day"]))
    ]


def _probes(schema: Schema) -> list[Inputs]:
    """Noisy waves of the usual size, with more and more of their history missing."""
    random, probes = np.random.default_rng(0), []
    steps = np.arange(schema.context + schema.horizon)
    for missing in np.linspace(0, 1, _PROBES) ** 3:
        wave = np.sin(2 * np.pi * (steps / max(schema.season, 4) + random.random()))
        target = schema.typical * abs(1 + wave / 2 + random.normal(0, 0.2, len(steps)))
        columns = [target.round() if schema.counts else target] + [
            random.integers(len(one.categories) + 1, size=len(steps))
            if one.categories
            else random.normal(one.mean, one.deviation, len(steps))
            for one in schema.covariates
        ]
        values = np.stack(columns, axis=1)
        observed = (random.random(values.shape) >= missing) | (steps >= schema.context)[:, None]
        days = schema.holidays.span if schema.holidays else range(20_000, 21_000)
        wall = schema.frequency.time_after(
            np.array(random.choice(days) * DAY), steps - schema.context
        )
        arrays = (values, observed, *np.divmod(wall * schema.frequency.dated, DAY))
        specs = input_specs(schema, len(steps), 1).items()
        probes.append(
            {
                name: one[None].astype(spec.dtype)
                for one, (name, spec) in zip(arrays, specs, strict=True)
            }
        )
    return probes


def _compare(
    model: Forecaster, file: Any, windows: Sequence[Inputs], quantize: str, probed: bool
) -> Agreement:
    outputs, milliseconds = time_each(lambda inputs: file.file.run("forecast", **inputs), windows)
    errors, statuses = [], []
    for inputs, found in zip(windows, outputs, strict=True):
        expected = model.run_windows(inputs)
        errors.append(_error(model.schema, found, expected))
        statuses.append(found["status"].item() != expected["status"].item())
    mean_limit, worst_limit = TOLERANCES[quantize]
    measures = {
        "mean quantile error": (float(np.mean(errors)), mean_limit),
        "worst window's error": (float(np.max(errors)), worst_limit),
        "wrong statuses": (float(sum(statuses)), 0.0),
    }
    if "step" in file.file.signatures:
        inputs = windows[len(windows) // 2]
        error = _error(model.schema, _stepped(file, inputs), model.run_windows(inputs))
        measures["error of step"] = (error, worst_limit)
    return Agreement(
        inputs=len(windows),
        identical=sum(error <= _SAME for error in errors),
        errors=measures,
        milliseconds=milliseconds,
    )


def _stepped(file: Any, inputs: Inputs) -> Inputs:
    schema, found = file.schema, {"next_state": file.empty_state()}
    for row in range(schema.context):
        rows = {name: one[:, row : row + 1 + schema.horizon] for name, one in inputs.items()}
        found = file.file.run("step", **rows, state=found["next_state"])
    return found


def _error(schema: Schema, found: Inputs, expected: Inputs) -> float:
    """The largest of the outputs' mean differences, each as a share of its 80% interval."""
    low, high = (schema.levels.index(level) for level in (0.1, 0.9))
    errors = []
    for name, measure in {"quantiles": "quantiles", "total": "total", "mean": "quantiles"}.items():
        quantiles = expected[measure].astype("float64")
        width = np.mean(quantiles[..., high] - quantiles[..., low])
        grain = schema.counts + 1e-3 * (abs(quantiles).mean() + schema.typical)
        errors.append(abs(found[name] - expected[name]).mean() / (width + grain))
    return float(np.max(errors))
