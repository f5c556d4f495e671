"""The signatures that take one reading at a time, and their check."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import keras
import numpy as np
from keras import ops

from kseq.export.plan import Signature
from kseq.layers.types import Tensor
from kseq.networks import RecurrentEncoder
from kseq.runtime.file import ModelFile
from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.traced import tracking
from kseq.tasks.forecast.model.forecaster import Forecaster
from kseq.tasks.forecast.model.window_reader import input_specs

Inputs: TypeAlias = dict[str, np.ndarray]

_CHECKED_READINGS = 12


def stream_signatures(model: Forecaster, step: bool | None) -> dict[str, Signature]:
    """Returns `update`, and `step` if it is asked for or, by default, for a recurrent encoder."""
    schema = model.schema
    forecast = keras.InputSpec("float32", (1, schema.horizon, len(schema.levels)))
    specs = {
        "reading": keras.InputSpec("float32", (1,)),
        "observed": keras.InputSpec("int32", (1,)),
        "quantiles": forecast,
        "total": forecast,
        "state": keras.InputSpec("float32", tracking.empty_tracker(schema).shape),
    }
    signatures = {"update": Signature(partial(tracking.update, schema), specs)}
    if schema.general:
        if step:
            raise ValueError("A general forecaster has no step signature. Leave step out.")
        return signatures
    if step is None:
        step = any(isinstance(network.encoder, RecurrentEncoder) for network in model.networks)
    if step:
        state = keras.InputSpec("float32", _empty_state(schema).shape)
        specs = {**input_specs(schema, 1 + schema.horizon, 1), "state": state}
        signatures["step"] = Signature(partial(_step, model), specs)
    return signatures


def stream_errors(
    model: Forecaster, file: ModelFile, window: Inputs, error: Callable[[Inputs, Inputs], float]
) -> dict[str, float]:
    """Feeds `window` to the file's signatures row by row, and returns the `error` of each."""
    outputs = model.run_windows(window)
    errors = {"error of update": _update_error(model.schema, file, outputs, error)}
    if "step" in file.signatures:
        errors["error of step"] = error(_run_steps(model.schema, file, window), outputs)
    return errors


def _update_error(
    schema: Schema, file: ModelFile, forecast: Inputs, error: Callable[[Inputs, Inputs], float]
) -> float:
    """Returns the largest error of the file's `update` against NumPy's, or 1 for a wrong flag."""
    low, median, high = forecast["quantiles"][0, 0, [0, len(schema.levels) // 2, -1]]
    far = np.round(10 * (high - low) + abs(median) + 10)
    state, errors = tracking.empty_tracker(schema), []
    for reading in np.resize([median, median + far, np.nan, median - far], _CHECKED_READINGS):
        inputs = {name: forecast[name] for name in ("quantiles", "total")} | {"state": state}
        inputs |= {"reading": np.array([reading], "float32"), "observed": np.ones(1, "int32")}
        actual, expected = file.run("update", **inputs), tracking.update(schema, **inputs)
        errors.append(error(forecast | actual, forecast | expected))
        errors += [
            float((actual[name] != expected[name]).item()) for name in ("outside", "anomaly")
        ]
        state = actual["next_state"]
    return float(np.max(errors))


def _empty_state(schema: Schema) -> np.ndarray:
    """Returns the `state` input of the `step` signature before any reading."""
    return np.zeros((1, schema.context, 2 * schema.width + 1), "float32")


def _step(
    model: Forecaster, values: Tensor, observed: Tensor, day: Tensor, second: Tensor, state: Tensor
) -> dict[str, Tensor]:
    """Appends one reading to `state`, and returns the forecast from there with the `next_state`.

    The state is the context window itself. Scaling and lags change as the context slides, which a
    recurrent cell's state could not follow. So after any number of readings, the result is exactly
    that of `forecast`.
    """
    context, width = model.schema.context, model.schema.width
    rows = [values, ops.cast(observed, "float32"), ops.cast(day[..., None], "float32")]
    rows = ops.concatenate([state, ops.concatenate(rows, axis=2)], axis=1)[:, 1:]
    inputs = {
        "values": rows[..., :width],
        "observed": ops.cast(rows[..., width:-1], "int32"),
        "day": ops.cast(rows[..., -1], "int32"),
        "second": ops.pad(second, ((0, 0), (context - 1, 0))),  # The model reads only future ones.
    }
    return {**model.forecast_windows(inputs), "next_state": rows[:, :context]}


def _run_steps(schema: Schema, file: ModelFile, inputs: Inputs) -> Inputs:
    """Feeds a window's context to the `step` signature row by row, and returns the last outputs."""
    outputs = {"next_state": _empty_state(schema)}
    for row in range(schema.context):
        rows = {name: array[:, row : row + 1 + schema.horizon] for name, array in inputs.items()}
        outputs = file.run("step", **rows, state=outputs["next_state"])
    return outputs
